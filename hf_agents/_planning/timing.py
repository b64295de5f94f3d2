"""Which rewards a sweep adds up."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.problem import Problem


class Timing(NamedTuple):
    """`steps` rewards, each worth `discount` times the one before.

    If `infinite`, all rewards count, and `steps` is only the most backups to make. With `layers`,
    state s occurs at step `layers[s]` alone.
    """

    steps: int
    discount: float = 1.0
    infinite: bool = False
    layers: np.ndarray | None = None

    @classmethod
    def forever(cls, discount: float) -> "Timing":
        """Enough backups to shrink the highest value to the rounding error of one reward."""
        return cls(math.ceil((36 - math.log1p(-discount)) / (1 - discount)), discount, True)


def timing_of(problem: Problem) -> Timing:
    objective = problem.objective
    if objective.infinite:
        return Timing.forever(objective.gamma)
    layers = problem.index.layers() if objective.step_dependent else None
    return Timing(problem.steps, objective.gamma, layers=layers)
