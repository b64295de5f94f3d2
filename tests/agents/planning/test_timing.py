"""Discounted and layered sweeps, against plain backward induction."""

import numpy as np
import pytest
from hypothesis import given
from quantecon.markov import DiscreteDP

from hf_agents._core.layout import Arena
from hf_agents._planning.robust.limits import Limits, Timing
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import STEPWISE, sweep
from tests.support import induction, matrix_value, random_arrays, rngs


def sets_of(transitions, rewards, start=0):
    size = len(transitions)
    pairs, successors = np.nonzero(transitions.reshape(-1, size))
    chances, paid = transitions.reshape(-1, size)[pairs, successors], rewards.ravel()[pairs]
    columns = zip((pairs, successors, chances, paid), (-1, start, 1, 0), strict=True)
    return ConfidenceSets.of(*(np.append(*column) for column in columns), (size, rewards.size))


@pytest.mark.parametrize(("steps", "discount"), [(7, 0.5), (60, 0.95), (5000, 0.999)])
@given(rng=rngs)
def test_a_discounted_horizon(steps, discount, rng):
    transitions, rewards = random_arrays(rng, 4, 2)
    problem = sets_of(transitions, rewards), Arena.full(4, (2, 1)), Timing(steps, discount)
    exact = induction(discount * transitions, rewards, steps)
    assert sweep(*problem, Limits(1.0), 0, None, STEPWISE).values == pytest.approx(exact)
    coarse = sweep(*problem, Limits(1.0), 0)
    assert (exact <= coarse.values + coarse.rounding + 1e-9).all()
    assert (coarse.values <= exact + 0.01 / (1 - discount)).all()


@pytest.mark.parametrize("slowness", [1, 1e3, 1e7])
@given(rng=rngs)
def test_an_infinite_sum_is_bounded_from_above(slowness, rng):
    transitions, rewards = random_arrays(rng, 4, 2)
    exact = induction(0.9 * transitions, rewards, 400)
    discount = 0.9 * slowness / (0.9 * slowness + 0.1)
    slow = transitions / slowness + (1 - 1 / slowness) * np.eye(4)[:, None]
    paid = rewards * (1 - discount) / 0.1
    timing, limits = Timing.forever(discount), Limits(1.0, 10.0)
    planned = sweep(sets_of(slow, paid), Arena.full(4, (2, 1)), timing, limits, 0)
    assert (exact <= planned.values + planned.rounding + 1e-7).all()
    assert planned.values == pytest.approx(exact, abs=0.02)
    assert len(planned.free.starts) == 1


@pytest.mark.parametrize("radius", [None, 1e-9])
@given(rng=rngs)
def test_a_low_guess_is_lifted_to_a_bound(radius, rng):
    """A start below the truth, and too few backups to mend it, stand in for a failed solver."""
    transitions, rewards = random_arrays(rng, 4, 2)
    exact = DiscreteDP(rewards, transitions, 0.999).solve().v
    sets, guess = sets_of(transitions, rewards), exact - rng.uniform(1, 100, 4)
    sets = sets.with_balls(np.full(8, radius)) if radius else sets
    timing = Timing.forever(0.999)._replace(final=guess)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hf_agents._planning.robust.sweep._GUESSING_BACKUPS", 5)
        planned = sweep(sets, Arena.full(4, (2, 1)), timing, Limits(1.0), 0)
    assert (planned.values < exact).all()
    assert (exact <= planned.values + planned.rounding).all()
    assert exact[0] <= planned.bound


@given(rngs)
def test_layers_in_any_order(rng):
    """Three steps of a game on two states, each step with a model of its own."""
    steps = [random_arrays(rng, 2, 2, 3) for _ in range(3)]
    transitions, rewards = np.zeros((4, 2, 2, 3, 4, 2)), np.zeros((4, 2, 2, 3))
    transitions[3, ..., 3, 0], exact = 1, np.zeros((4, 2))
    for h in (2, 1, 0):
        transitions[h, ..., h + 1, :], rewards[h] = steps[h]
        exact[h] = [matrix_value(q) for q in steps[h][1] + 0.8 * steps[h][0] @ exact[h + 1]]
    order = rng.permutation(8)
    shuffled = transitions.reshape(8, 6, 8)[order][..., order], rewards.reshape(8, 6)[order]
    sets, timing = sets_of(*shuffled, order.argmin()), Timing(3, 0.8, layers=order // 2)
    problem = sets, Arena.full(8, (2, 3)), timing, Limits(1.0)
    planned = sweep(*problem, 0)
    assert planned.values == pytest.approx(exact.ravel()[order])
    assert planned.value == pytest.approx(exact[0, 0])
    assert sweep(*problem, 1, planned.free).value == pytest.approx(-exact[0, 0])
