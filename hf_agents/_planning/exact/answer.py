"""The result of an exact solver, and the error for one that misses its tolerance."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hf_agents._policies.strategy import Strategy


class Answer(NamedTuple):
    value: float
    strategies: list[Strategy]  # One for each side.
    values: Callable[[int], np.ndarray]  # Gives every state's value at a time step.


def unproven(setting: str, low: float, high: float) -> ArithmeticError:
    return ArithmeticError(
        f"{setting} the answer could be proven only within {high - low:.3g}: it lies between "
        f"{low:.10g} and {high:.10g}. Pass a tolerance at least that large."
    )


def too_slow(error: float = math.inf) -> ArithmeticError:
    proved = f"The answer is proved only within {error:.3g}. Pass that tolerance, or give"
    return ArithmeticError(
        "Some policy takes so long to end that rounding hides its value. "
        f"{proved if error < 1e6 else 'Give'} the model a horizon or a smaller gamma."
    )
