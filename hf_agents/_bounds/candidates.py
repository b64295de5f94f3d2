"""Lower bounds for candidate policies, from their rollouts or from held-out samples.

A candidate was frozen before the samples that evaluate it. Its bound holds for no other policy.
"""

import math

import numpy as np

from hf_agents._bounds.costs import cost_by_rollouts
from hf_agents._bounds.induction import Bound
from hf_agents._bounds.returns.betting import completed, mean_at_least
from hf_agents._bounds.sets.direction import one_direction_balls
from hf_agents._bounds.sets.evidence import with_given_start
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.compiled import padded
from hf_agents._data.candidates import Candidate, HeldOut, Rollouts
from hf_agents._data.counts import Counts
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import return_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy


def lower_bound(problem: Problem, candidate: Candidate) -> float:
    if isinstance(candidate, Rollouts):
        low, _ = return_limits(problem.objective, problem.declared)
        log_inv_delta = UnionBound.of(problem).rollouts(candidate.number)
        return mean_at_least(
            all_returns(problem, candidate, 1), low, log_inv_delta, all_stakes(candidate)
        )
    if problem.declared.reward_range is None:
        return -math.inf
    # The held-out samples alone give a valid bound. The minimum with the bound from all samples is
    # still valid, and keeps a log that was sorted by outcome from flattering the policy.
    samples = candidate.later, problem.counts
    return min(_held_out_lower(problem, candidate, counts) for counts in samples)


def merit(problem: Problem, candidate: Candidate) -> float:
    """Its lower bound. Under a cost limit it is the mean return, or -inf until it is proved safe."""
    if (limit := problem.objective.cost_limit) is None or not isinstance(candidate, Rollouts):
        return lower_bound(problem, candidate)
    if not candidate.returns or cost_by_rollouts(problem, candidate) > limit:
        return -math.inf
    return float(np.mean(candidate.returns, axis=0)[0])


def all_returns(problem: Problem, rollouts: Rollouts, side: int) -> np.ndarray:
    """The return of every rollout that began, with truncated ones completed in favour of `side`.

    An unfinished one is NaN, which counts as the worst return. Dropping it would bias the mean.
    Those come first, since their places are not kept.
    """
    ended = completed(rollouts.returns, side, problem.objective, problem.declared)
    return np.append(np.full(rollouts.unfinished, np.nan), ended)


def all_stakes(rollouts: Rollouts) -> np.ndarray | None:
    """The stake on each of `all_returns`. An unfinished one loses the highest stake that was made."""
    if rollouts.stakes is None:
        return None
    return np.append(np.full(rollouts.unfinished, rollouts.highest_stake), rollouts.stakes)


def candidates_for(problem: Problem, strategy: Strategy) -> list[Candidate]:
    """The candidates whose policy equals `strategy` in every state and step, and share one fallback.

    The recommended policy takes that fallback, so it equals them in states that were never seen too.
    """
    layout, default = problem.layout, strategy.choices[0]
    own = [
        each for each in problem.data.candidates if each.policy_on(layout, default).equals(strategy)
    ]
    fallbacks = [each.table(layout).fallback for each in own if isinstance(each, Rollouts)]
    if len(np.unique(np.array(fallbacks), axis=0)) > 1:
        return [max(own, key=lambda each: merit(problem, each))]
    return own


def _held_out_lower(problem: Problem, held: HeldOut, counts: Counts) -> float:
    """The policy was fixed before the held-out samples, so one-direction bounds apply to it."""
    sets = one_direction_balls(counts, UnionBound.of(problem).held_out())
    untried = np.append(~padded(held.tried, problem.num_pairs), False)
    unconstrained = ConfidenceSets.of([], [], [], [], counts.sizes).with_balls(sets.radii[:-1])
    sets = with_given_start(sets.replaced(untried, unconstrained), problem.data)
    policy = held.policy_on(problem.layout, np.zeros(problem.num_states, np.int32))
    return -Bound(problem, sets, 1, policy).at()
