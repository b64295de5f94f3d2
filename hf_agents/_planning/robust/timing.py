"""The horizon and the discount that backward induction plans for."""

from typing import NamedTuple

import numpy as np

from hf_agents._core.terms import backups_to_converge
from hf_agents._data.problem import Problem


class Timing(NamedTuple):
    """The return is the sum of `steps` rewards, discounted by `discount`.

    If `infinite`, all rewards count, and `steps` is only the most backups to make. With `layers`,
    state s occurs at step `layers[s]` alone. `final` has the values that follow the last step, if they
    are not the cap.
    """

    steps: int
    discount: float = 1.0
    infinite: bool = False
    layers: np.ndarray | None = None
    final: np.ndarray | None = None

    @classmethod
    def forever(cls, discount: float) -> "Timing":
        return cls(backups_to_converge(discount), discount, True)


def timing_of(problem: Problem) -> Timing:
    """For a total, this is the long horizon that stands in for it in plans, and never in proofs."""
    objective = problem.objective
    if objective.infinite and not objective.total:
        return Timing.forever(objective.gamma)
    layers = problem.index.layers() if objective.step_dependent else None
    return Timing(problem.steps, objective.gamma, layers=layers)
