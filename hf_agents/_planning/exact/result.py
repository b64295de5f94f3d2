"""What the exact solvers return, and the error for a result that misses its tolerance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hf_agents._policies.strategy import Strategy


class SolverResult(NamedTuple):
    value: float
    strategies: list[Strategy]  # One for each side.
    values: Callable[[int], np.ndarray]  # Gives every state's value at a time step.


def unproven(setting: str, low: float, high: float) -> ArithmeticError:
    return ArithmeticError(
        f"{setting} the answer could be proven only within {high - low:.3g}: it lies between "
        f"{low:.10g} and {high:.10g}. Pass a tolerance at least that large."
    )
