"""The value of the policy that played a log, from the log's own returns."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._estimates.estimate import NEGLIGIBLE_TAIL, Z
from hf_agents._estimates.policy_evaluation import PolicyEvaluation

_MOST_EXTRAPOLATED = 4  # The unseen part of the returns counts as at most this many times the seen.


class BehaviourValue(NamedTuple):
    """The value, the variance that the drawn actions add to the model's, and a further allowance."""

    value: float
    variance: float
    doubt: float = 0.0


def behaviour_value(modelled: PolicyEvaluation) -> BehaviourValue:
    """The mean logged return, in which the empirical model completes each episode that was cut.

    `modelled` evaluates what each state did on average. That is not the behaviour policy if that
    keeps to a choice within an episode, as in an A/B test. So where the returns clearly differ from
    the model, the completions are doubted in the same proportion.
    """
    problem = modelled.model.problem
    totals, cuts = problem.data.behaviour_returns.T
    if len(totals) < 2:
        return BehaviourValue(modelled.value, modelled.variance_from_actions())
    cut, tails = cuts > 0, np.where(cuts > 0, problem.objective.gamma**cuts, 0)
    returns = totals.copy()
    returns[cut] += tails[cut] * modelled.value_after(
        problem.data.behaviour_last_pairs[cut], cuts[cut] - 1
    )
    value, sampling = returns.mean(), returns.var(ddof=1) / len(returns)
    variance = max(sampling - modelled.errors @ modelled.errors, 0)
    if (unseen := tails.mean()) < NEGLIGIBLE_TAIL:
        return BehaviourValue(value, variance)
    excess = max(abs(value - modelled.value) - Z * math.sqrt(sampling), 0)
    doubt = excess * unseen / max(1 - unseen, 1 / _MOST_EXTRAPOLATED)
    return BehaviourValue(value, max(variance, modelled.variance_from_actions()), doubt)
