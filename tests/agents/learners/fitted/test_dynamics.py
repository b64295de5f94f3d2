"""The fitted model against dynamics that are known."""

import numpy as np
import pytest
from hypothesis import given, settings

from hf_agents._learners.fitted.dynamics import Dynamics, Transitions
from hf_agents._learners.fitted.regression import EndClassifier
from hf_agents._policies.interpolation import Scaling
from tests.support import rngs

PUSHES = np.array([[-1.0], [1.0]])


def moved(states, actions):
    position, speed = states.T[:2]
    return np.c_[
        position + 0.1 * speed, speed + 0.2 * PUSHES[actions, 0] - 0.2 * np.sin(2 * position)
    ]


def fitted(rng, size=1500, noise=0.0, distractors=0, units=(1, 1)):
    states, actions = rng.uniform(-2, 2, (size, 2)), rng.integers(2, size=size)
    successors = moved(states, actions) + [0, noise] * rng.standard_normal((size, 2))
    before, after = (
        np.c_[each * units, rng.random((size, distractors))] for each in (states, successors)
    )
    samples = Transitions(before, actions, -(states[:, 0] ** 2), after, np.zeros(size, bool))
    return Dynamics(samples, PUSHES, np.tile([[-np.inf], [np.inf]], before.shape[1]))


@pytest.mark.parametrize("units", [(1, 1), (1e-6, 1e6)])
def test_smooth_dynamics_are_predicted_in_any_units(units):
    rng = np.random.default_rng(0)
    model = fitted(rng, units=units)
    states, actions = rng.uniform(-1.5, 1.5, (200, 2)), rng.integers(2, size=200)
    step = model.step(model.scaling.scaled(states * units), actions, np.zeros((200, 2)))
    assert model.scaling.unscaled(step.successors) / units == pytest.approx(
        moved(states, actions), abs=0.03
    )
    assert step.rewards == pytest.approx(-(states[:, 0] ** 2), abs=0.15)


def test_the_noise_that_is_drawn_is_the_noise_that_was_seen():
    model = fitted(rng := np.random.default_rng(0), noise=0.1)
    drawn = model.noise(rng.choice(model.points, 5000), rng) * model.scaling.spread
    assert drawn.std(axis=0) == pytest.approx([0, 0.1], abs=0.012)


@settings(max_examples=10)
@given(rngs)
def test_coordinates_of_noise_are_dropped_and_no_others(rng):
    assert fitted(rng, 800, noise=0.05, distractors=3).scaling.coordinates.tolist() == [0, 1]


@pytest.mark.parametrize(
    "ends", [lambda x: np.abs(x[:, 0]) > 1.5, lambda x: np.hypot(x[:, 0] - 1, x[:, 1]) < 0.6]
)
def test_ends_at_a_limit_and_in_a_disc_are_learned(ends):
    seen, unseen = np.random.default_rng(0).uniform(-2, 2, (2, 2000, 3))
    predicted = EndClassifier(seen, ends(seen)).predict(unseen) > 0.5
    assert np.mean(predicted != ends(unseen)) < 0.01 < ends(unseen).mean() / 5


def test_thinning_keeps_rare_places_and_looks_at_no_outcome():
    rng = np.random.default_rng(0)
    states = np.r_[rng.normal(0, 1e-4, (5000, 1)), np.linspace(5, 50, 60)[:, None]]
    samples = Transitions(
        states, np.zeros(5060, int), rng.random(5060), states, np.zeros(5060, bool)
    )
    scaling = Scaling(np.arange(1), states.mean(axis=0), states.std(axis=0))
    kept = samples.thinned(scaling, 100)
    assert (kept.observations > 1).sum() == 60 and len(kept.rewards) < 70
    others = samples._replace(rewards=-samples.rewards).thinned(scaling, 100)
    assert np.array_equal(others.observations, kept.observations)


def test_thinning_in_many_dimensions_keeps_as_many_as_are_allowed():
    points = (rng := np.random.default_rng(0)).normal(size=(900, 12))
    samples = Transitions(
        points, rng.integers(25, size=900), points[:, 0], points, np.zeros(900, bool)
    )
    thinned = samples.thinned(Scaling(np.arange(12), np.zeros(12), np.ones(12)), 600)
    assert len(thinned.actions) == 600 and len({*thinned.actions}) == 25
