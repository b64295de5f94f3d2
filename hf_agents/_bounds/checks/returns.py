"""Checks that the observed returns agree with the bounds that were computed from the counts."""

import math
from collections.abc import Sequence

import numpy as np

from hf_agents._bounds.returns.betting import mean_at_least
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import return_limits
from hf_envs._inputs import Range

_ADVICE = (
    "So the environment is not Markov, or a declaration is false. If outcomes depend on the step, "
    "pass step_dependent=True (--step-dependent)."
)


def returns_outside(problem: Problem, bounds: Range, own: Sequence[np.ndarray]) -> str | None:
    """A message if the observed returns contradict the bounds, and otherwise None.

    In an MDP no policy's mean return exceeds the upper bound, and the mean of the certified policy's
    `own` returns is at least the lower bound. Only recent returns are kept, so a union bound covers
    the choice of the episode at which they begin.
    """
    if problem.kind != "mdp":
        return None
    data, (lower, upper) = problem.data, bounds
    low, high = return_limits(problem.objective, problem.declared)
    log_inv_delta = UnionBound.of(problem).alarm() + 2 * math.log(data.episodes + 2)
    recent = np.append(data.recent_returns, np.full(2 * data.concurrent - 2, np.nan))
    if (
        np.nansum(recent - upper) > 0
        and (least := mean_at_least(recent, low, log_inv_delta)) > upper
    ):
        return (
            f"Episodes returned at least {least:.4g} on average, above the upper bound of "
            f"{upper:.4g}. {_ADVICE}"
        )
    for returns in own:
        if (most := -mean_at_least(-returns, -high, log_inv_delta)) < lower:
            return (
                f"Episodes returned at most {most:.4g} on average, below the lower bound of "
                f"{lower:.4g}. {_ADVICE}"
            )
    return None


def crossed_bounds(lower: float, upper: float) -> str | None:
    if lower <= upper + 1e-7 * abs(upper):
        return None
    return (
        f"The returns and the model disagree: one proves at least {lower:.4g}, and the other at "
        f"most {upper:.4g}. {_ADVICE}"
    )
