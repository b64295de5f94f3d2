"""Checks that the observed returns agree with the bounds that were computed from the counts."""

import math
from collections.abc import Sequence

import numpy as np

from hf_agents._bounds.betting import mean_at_least
from hf_agents._bounds.candidates import completed_returns
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import Measurement
from hf_agents._planning.robust.limits import return_limits
from hf_envs._inputs import Range

_ROUNDING = 1e-5
_ADVICE = (
    "So the environment is not Markov, or a declaration is false. If outcomes depend on the step, "
    "pass step_dependent=True (--step-dependent)."
)


def returns_outside(problem: Problem, bounds: Range, own: Sequence[Rollouts]) -> str | None:
    """A message if the observed returns contradict the bounds, and otherwise None.

    In an MDP no policy's mean return exceeds the upper bound, and the mean of the certified policy's
    `own` rollouts is at least the lower bound. Only recent returns are kept, so a union bound covers
    the choice of the episode at which they begin.
    """
    if problem.objective.kind != "mdp":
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
    for rollouts in own:
        returns = np.append(
            np.full(rollouts.unfinished, high), completed_returns(problem, rollouts, 0)
        )
        if (most := -mean_at_least(-returns, -high, log_inv_delta)) < lower:
            return (
                f"Episodes returned at most {most:.4g} on average, below the lower bound of "
                f"{lower:.4g}. {_ADVICE}"
            )
    return None


def estimate_outside(certificate: Certificate, measurement: Measurement) -> str | None:
    """A message if fresh episodes miss a bound by more than their estimate's whole width."""
    claims = [("returned", measurement.reward, certificate.lower, certificate.upper)]
    if measurement.cost and certificate.cost_upper is not None:
        # Only a policy within the limit need earn less than `upper`.
        claims = [
            ("returned", measurement.reward, certificate.lower, math.inf),
            ("cost", measurement.cost, -math.inf, certificate.cost_upper),
        ]
    for verb, estimate, lower, upper in claims:
        margin = estimate.high - estimate.low + _ROUNDING * max(abs(estimate.value), 1)
        if estimate.episodes and (estimate.high + margin < lower or estimate.low - margin > upper):
            return (
                f"Fresh episodes {verb} about {estimate.value:.4g}, far outside the bounds. So the "
                "environment has changed, or is not Markov, or a declaration is false."
            )
    return None


def crossed_bounds(lower: float, upper: float) -> str | None:
    if lower <= upper + 1e-7 * abs(upper):
        return None
    return (
        f"The returns and the model disagree: one proves at least {lower:.4g}, and the other at "
        f"most {upper:.4g}. {_ADVICE}"
    )
