"""Bounds for candidate policies, from their rollouts or from held-out samples.

A candidate was frozen before the samples that evaluate it. Its bound holds for no other policy.
"""

import math

import numpy as np

from hf_agents._bounds.betting import LOWEST, highest_costs, mean_at_least, with_tails_filled
from hf_agents._bounds.induction import Bound
from hf_agents._bounds.sets.direction import one_direction_balls
from hf_agents._bounds.sets.evidence import with_given_start
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.compiled import padded
from hf_agents._data.candidates import Bets, Candidate, HeldOut, Rollouts
from hf_agents._data.counts import Counts
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import return_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.fallback import are_same
from hf_agents._policies.strategy import Strategy


def lower_bound(problem: Problem, candidate: Candidate) -> float:
    if isinstance(candidate, Rollouts):
        low, _ = return_limits(problem.objective, problem.declared)
        returns = completed_returns(problem, candidate, LOWEST)
        log_inv_delta = UnionBound.of(problem).rollouts(candidate.number)
        return _mean_at_least(candidate, candidate.reward, returns, low, log_inv_delta)
    if problem.declared.reward_range is None:
        return -math.inf
    # The held-out samples alone give a valid bound. The minimum with the bound from all samples is
    # still valid, and keeps a log that was sorted by outcome from flattering the policy.
    samples = candidate.later, problem.counts
    return min(_held_out_lower(problem, candidate, counts) for counts in samples)


def cost_by_rollouts(problem: Problem, rollouts: Rollouts) -> float:
    """An upper bound on a frozen policy's expected cost."""
    if (limits := problem.declared.cost_range) is None:
        return math.inf
    costs = completed_costs(problem, rollouts)
    log_inv_delta = UnionBound.of(problem).cost_rollouts(rollouts.number)
    return 0.0 - _mean_at_least(rollouts, rollouts.cost, -costs, -limits[1], log_inv_delta)


def _mean_at_least(
    rollouts: Rollouts, bets: Bets, outcomes: np.ndarray, worst: float, log_inv_delta: float
) -> float:
    """An unfinished episode has the worst outcome, since dropping it would bias the mean.

    Its place is not kept, so it comes first, and loses the highest stake that was made.
    """
    outcomes = np.append(np.full(rollouts.unfinished, worst), outcomes)
    stakes = np.append(np.full(rollouts.unfinished, bets.highest_stake), bets.stakes)
    return mean_at_least(outcomes, worst, log_inv_delta, stakes)


def completed_returns(problem: Problem, rollouts: Rollouts, side: int) -> np.ndarray:
    """The return of each rollout that ended, with truncated ones completed in favour of `side`."""
    return with_tails_filled(
        rollouts.returns(rollouts.reward), side, problem.objective, problem.declared
    )


def completed_costs(problem: Problem, rollouts: Rollouts) -> np.ndarray:
    assert problem.declared.cost_range
    costs = rollouts.returns(rollouts.cost)
    return highest_costs(costs, problem.objective, problem.declared.cost_range)


def is_proved_safe(problem: Problem, rollouts: Rollouts) -> bool:
    limit = problem.objective.cost_limit or 0
    return rollouts.episodes > 0 and cost_by_rollouts(problem, rollouts) <= limit


def merit(problem: Problem, candidate: Candidate) -> float:
    """What candidates are ranked by: the lower bound, or under a cost limit a safe one's mean return."""
    if not (problem.objective.has_cost_limit and isinstance(candidate, Rollouts)):
        return lower_bound(problem, candidate)
    if not is_proved_safe(problem, candidate):
        return -math.inf
    return float(np.mean(candidate.reward.totals))


def candidates_for(problem: Problem, strategy: Strategy) -> list[Candidate]:
    """The candidates whose policy equals `strategy` in every state and step, and share one fallback.

    The recommended policy takes that fallback, so it equals them in states that were never seen too.
    """
    index, default = problem.index, strategy.choices[0]
    own = [
        each for each in problem.data.candidates if each.policy_on(index, default).equals(strategy)
    ]
    fallbacks = [each.fallback for each in own if isinstance(each, Rollouts)]
    if not all(are_same(each, fallbacks[0]) for each in fallbacks):
        return [max(own, key=lambda each: merit(problem, each))]
    return own


def _held_out_lower(problem: Problem, held: HeldOut, counts: Counts) -> float:
    """The policy was fixed before the held-out samples, so one-direction bounds apply to it."""
    sets = one_direction_balls(counts, UnionBound.of(problem).held_out())
    untried = np.append(~padded(held.tried, problem.num_pairs), False)
    unconstrained = ConfidenceSets.of([], [], [], [], counts.sizes).with_balls(sets.radii[:-1])
    sets = with_given_start(sets.replaced(untried, unconstrained), problem.data)
    policy = held.policy_on(problem.index, np.zeros(problem.num_states, np.int32))
    return -Bound(problem, sets, 1, policy).at()
