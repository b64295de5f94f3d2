import numpy as np
import pytest

from hf_agents._bounds import union_bound
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core import split as splits
from hf_agents._policies.strategy import Strategy
from tests.agents.bounds.problems import problem_with

SPLITS = {name: split for name, split in vars(splits).items() if isinstance(split, splits.Split)}


def offline(problem):
    problem.data.declared_space, problem.data.inferred_time_limit = False, 0
    problem.data.counts.visits[:] = 1
    return problem


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.parametrize("declared", [7000, 10**12])
def test_all_the_shares_sum_to_no_more_than_delta(name, declared):
    """Each ln(1/δ') is listed once for every event that it pays for."""
    problem, is_offline = problem_with([], 7000, declared, split=SPLITS[name]), "OFFLINE" in name
    union = UnionBound.of(offline(problem) if is_offline else problem)
    events = [*union.balls(), union.support(), [union.behaviour()], 2 * [union.returns()]]
    given = union.fixed(Strategy.trivial(7000))
    for pairs in range(1, 1000) if is_offline else ():  # Two ends, and as much for two more counts.
        problem.data.behaviour_steps = np.ones(pairs)
        events += [4 * [union.frequencies()]]
    policies = 2 if name.startswith("TWO") else 1
    held_out = len(union_bound._HELD_OUT_SIZES) * [union.held_out()]
    for each in (union.optimum(), *(2 * policies * [given]), *held_out):
        events += [np.tile(each[:-1], problem.horizon), each[-1:]]
    events += [[union.rollouts(number), union.cost_rollouts(number)] for number in range(1, 1000)]
    priced = union.lagrangian() - np.log(len(union_bound.PRICES))  # All the prices at once.
    events += [np.tile(priced[:-1], problem.horizon), priced[-1:]]
    spent, choices = np.exp(-np.concatenate(events)).sum(), []
    for limit in range(1000) if is_offline else [None]:  # All of that again, for each time limit.
        problem.data.inferred_time_limit = limit
        choices.append(np.exp(-union._over_inferences()))
    assert (
        (0 if is_offline else 0.7 * 0.05) < spent * sum(choices) / choices[0] <= 0.05 * (1 + 1e-9)
    )


def test_states_with_no_declared_space_share_one_whole_in_the_order_of_discovery():
    parts = np.exp([-union_bound._last_discovered(n) for n in range(1, 100_000)])
    assert (np.diff(parts) < 0).all() and 0.99 < parts.sum() <= 1


def test_the_shares_of_a_held_out_policy_and_of_a_fixed_one_are_spent_in_full():
    """A lone state pays as the first of many, so the shares of the others are added back."""
    held, fixed = (
        UnionBound.of(offline(problem_with([], 1, split=split)))
        for split in (splits.OFFLINE, splits.FIXED_OFFLINE)
    )
    for log_inv_delta, events, share in (
        (held.held_out(), len(union_bound._HELD_OUT_SIZES), 0.53),
        (fixed.fixed(Strategy.trivial(1)), 2, 0.95),
    ):
        pair, start = np.exp(-log_inv_delta)
        spent = events * (pair * 10 * np.exp(union_bound._last_discovered(1)) + start)
        assert spent == pytest.approx(0.05 * share * 3 / 4)
