import numpy as np
import pytest

from hf_agents import assumptions
from hf_envs import TabularMDP
from tests.support import model

ALIVE = model("hf/StayAlive-v0", horizon=10)
STEADY = TabularMDP([[[1]]], [[0.1]], 10)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        (STEADY, [True, True, True]),
        (model("FrozenLake-v1"), [False, True, True]),
        (STEADY.with_noise("bernoulli"), [False, False, True]),
        (ALIVE, [False, False, True]),
        (ALIVE.stretch(1e6), [False, False, True]),
        (model("hf/StayAliveDuel-v0"), [False, False, True]),
        (model("hf/RiverSwim-v0"), [False, False, False]),
        # The mean reward is 0, but its size is 1.
        (TabularMDP.from_outcomes([[[(0.5, 0, 1, False), (0.5, 0, -1, False)]]], 2), [False] * 3),
    ],
)
def test_the_three_assumptions(known, expected):
    checks = (
        assumptions.has_uniform_rewards,
        assumptions.has_bounded_totals,
        assumptions.has_bounded_expectations,
    )
    assert [check(known) for check in checks] == expected


def test_expected_visits_in_stay_alive():
    assert assumptions.max_expected_visits(ALIVE) == pytest.approx(
        np.array([[2 - 2**-9, 1], [9, 9]])
    )


def test_the_tightest_range_counts_only_what_is_reachable():
    assert assumptions.tightest_value_range(ALIVE) == pytest.approx((0, 1 - 2**-10))
    late = TabularMDP(np.eye(4)[[1, 2, 2, 3], None], [[0], [0], [1], [50]], 4)
    assert assumptions.tightest_value_range(late) == (1, 2)
    assert assumptions.tightest_value_range(ALIVE.stretch(1e6)) == pytest.approx(
        (0, 1 - np.exp(-5)), abs=2e-3
    )


def test_good_conditioning_needs_both_parts():
    side_track = TabularMDP([[[0, 0.05, 0.95]], [[0, 1, 0]], [[0, 0, 1]]], np.zeros((3, 1)), 1000)
    assert assumptions.omitted_reach(side_track, [(1, 0)]) == pytest.approx(0.05)
    assert assumptions.is_good_conditioned(side_track, [(1, 0)], [1, 0, 100], 0.1)
    assert not assumptions.is_good_conditioned(side_track, [(1, 0)], [1, 0, 100], 0.01)
    assert not assumptions.is_good_conditioned(side_track, [(1, 0)], [1, 0, 10], 0.1)
    assert not assumptions.is_good_conditioned(side_track, [], {(0, 0): 1, (1, 0): 100}, 0.1)
