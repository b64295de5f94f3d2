import numpy as np
import pytest
from hypothesis import given, settings
from scipy import optimize

from hf_agents._core.layout import Arena
from hf_agents._planning.robust.limits import Limits
from hf_agents._planning.robust.sets import BOX, ConfidenceSets
from hf_agents._planning.robust.sweep import sweep
from tests.support import rngs


def one_step(sets, top, side=0):
    """The compiled backup of one pair whose outcomes all end the episode."""
    return sweep(sets, Arena.full(1, (1, 1)), 1, Limits(top), side).values[0]


def ending(probabilities, rewards):
    zeros = np.zeros(len(rewards))
    return ConfidenceSets.of(zeros, zeros - 1, probabilities, rewards, (1, 1))


def dual_minimum(p, targets, radius, top):
    """In extended precision, by golden sections on a logarithmic axis."""
    p, targets = np.longdouble(p) / np.longdouble(p).sum(), np.longdouble(targets)

    def dual(log_room):
        nu = top + np.exp(np.longdouble(log_room))
        return float(nu - np.exp(p @ np.log(nu - targets) - radius))

    return optimize.minimize_scalar(dual, bounds=(-40, 16), options={"xatol": 1e-9}).fun


@settings(max_examples=400)
@given(rngs)
def test_the_kl_backup_is_never_below_the_optimum_and_barely_above(rng):
    size = rng.integers(1, 6)
    p, targets = rng.dirichlet(np.full(size, 0.5)) + 1e-9, rng.uniform(-1, 1, size)
    radius, top = 10 ** rng.uniform(-9, 1), targets.max() + rng.choice([0, 0.01, 1, 100])
    exact, mean = dual_minimum(p, targets, radius, top), p @ targets / p.sum()
    found = one_step(ending(p, targets).with_balls(np.array([radius])), top)
    assert exact - 1e-11 <= found <= exact + 0.02 * (exact - mean) + 1e-8


@pytest.mark.parametrize("radius", [1e-3, 0.1, 2])
def test_the_kl_backup_matches_a_search_over_distributions(radius):
    p, grid = np.array([0.7, 0.3]), np.linspace(1e-9, 1, 1500)
    first, second = np.meshgrid(grid, grid)
    inside = (first + second <= 1) & (
        p[0] * np.log(p[0] / first) + p[1] * np.log(p[1] / second) <= radius
    )
    best = (0.5 * second + 2 * (1 - first - second))[inside].max()
    assert best <= one_step(ending(p, [0, 0.5]).with_balls(np.array([radius])), 2) <= best + 0.005


def test_an_outcome_never_seen_may_still_be_the_best():
    ball = ending([1], [0]).with_balls(np.array([0.1]))
    assert one_step(ball, 100) == pytest.approx(100 * (1 - np.exp(-0.1)))
    assert one_step(ending([], []), 100) == 100


@pytest.mark.parametrize(("reward", "rate"), [(1, 0.3), (-1, 0.1)])
def test_a_pair_moves_as_often_as_suits_it_best(reward, rate):
    """It pays once and ends, so its value over four steps is the chance of having moved."""
    rates = {"least_rates": np.array([0.1, 1]), "most_rates": np.array([0.3, 1])}
    sets = ending([1], [reward]).with_balls(np.zeros(1))._replace(**rates)
    planned = sweep(sets, Arena.full(1, (1, 1)), 4, Limits(1.0), 0)
    assert planned.values[0] == pytest.approx(reward * (1 - (1 - rate) ** 4))


def test_box_max():
    box = ending([0.5, 0.3, 0.2], [0, 1, 0.5])._replace(
        kind=BOX,
        probabilities=np.array([0.4, 0.2, 0.1]),
        rooms=np.full(3, 0.2),
        bonuses=np.zeros(2),
    )
    assert (one_step(box, 1), -one_step(box, 1, side=1)) == pytest.approx((0.5, 0.3))


def test_bonuses_scale_with_the_deviation():
    sets = ending([0.5, 0.5], [0, 2]).with_bonuses(np.array([0.25]), 0.5)
    assert one_step(sets, 10) == pytest.approx(10 - 9 * np.exp(-0.5 / 9 - 0.25))


@settings(max_examples=30)
@given(rngs)
def test_bonuses_match_their_formula(rng):
    p, paid = rng.dirichlet(np.ones(3), (2, 2)), rng.uniform(-1, 1, (2, 2, 3))
    (far, deviations, near), negligible, top = rng.random((3, 2, 2)), rng.random() / 2, 2.0
    mean = (p * paid).sum(axis=2)
    deviation = np.sqrt((p * (paid - mean[..., None]) ** 2).sum(axis=2))
    unseen = far * (top - mean) + near * (paid.max(axis=(1, 2))[:, None] - mean)
    bonus = deviations * deviation + np.maximum(unseen - negligible * abs(mean), 0)
    expected = top - (top - mean) * np.exp(-bonus / (top - mean))

    sets = ConfidenceSets.of(np.arange(12) // 3, np.full(12, -1), p.ravel(), paid.ravel(), (2, 4))
    sets = sets.with_bonuses(far.ravel(), deviations.ravel(), near.ravel(), negligible)
    values = sweep(sets, Arena.full(2, (2, 1)), 1, Limits(top), 0).values
    assert values == pytest.approx(expected.max(axis=1))
