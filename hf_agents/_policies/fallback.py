"""What a policy plays where its strategy has no choice, as in a state that it never saw.

A fallback gives each action a preference, and the best legal action is played. An array has the same
preferences everywhere. The others *generalise*: they answer for each observation.
"""

from typing import Any

import numpy as np

from hf_agents._policies.components import FactoredQ
from hf_agents._policies.interpolation import Interpolation

Fallback = np.ndarray | Interpolation | FactoredQ


def generalises(fallback: Fallback | None) -> bool:
    return not (fallback is None or isinstance(fallback, np.ndarray))


def are_same(first: Fallback, second: Fallback) -> bool:
    both_arrays = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
    return first is second or (both_arrays and np.array_equal(first, second))  # type: ignore[arg-type]


def pack_fallback(fallback: Fallback | None) -> Any:
    return fallback.state_dict() if isinstance(fallback, Interpolation | FactoredQ) else fallback


def unpack_fallback(saved: Any, num_actions: int) -> Any:
    if saved is None:
        return None
    row = saved["q_values"].sum(axis=0) if isinstance(saved, dict) else saved
    if (row.shape, row.dtype) != ((num_actions,), float):
        raise ValueError("its fallback does not match its actions")
    if not isinstance(saved, dict):
        return saved
    return (FactoredQ if "components" in saved else Interpolation).from_state_dict(saved)
