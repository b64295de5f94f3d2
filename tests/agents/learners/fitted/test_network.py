"""The kernels of a fitted network, against plain NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from scipy.special import gammaln

from hf_agents._learners.fitted.imagined import _features, _mean_features
from hf_agents._learners.fitted.network import Network, Steps
from hf_agents._learners.fitted.sums import fit_sum
from hf_agents._learners.fitted.trees import _best_split, fit_tree
from hf_agents._policies.components import Basis
from tests.support import rngs

RADICES = np.array([2, 3, 4])
STATES = np.array([*np.ndindex(*RADICES)], np.int16)
ACTIONS = np.array([[0], [1]], np.int16)


def digits(rng, *shape):
    return rng.integers(RADICES, size=(*shape, 3)).astype(np.int16)


@given(rngs)
def test_the_best_split_is_that_of_a_search_of_all(rng):
    inputs, classes, weights = digits(rng, 40), rng.integers(3, size=40), rng.random(40) + 0.1
    counts = np.bincount(classes, weights, 3)
    prior = 1 / np.count_nonzero(counts)

    def evidence(rows):
        own = np.bincount(classes[rows], weights[rows], 3)
        return (gammaln(own + prior) - gammaln(prior)).sum() - gammaln(own.sum() + 1)

    tests = [
        test(column, v) for column in inputs.T for v in range(4) for test in (np.equal, np.less)
    ]
    best = max(evidence(t) + evidence(~t) for t in tests if 0 < t.sum() < 40) - evidence(
        slice(None)
    )
    offsets = np.append(0, RADICES.cumsum())
    gain, *_ = _best_split(inputs, offsets, classes, weights, np.arange(40), counts)
    assert gain == pytest.approx(best)


def test_a_tree_and_a_sum_find_the_true_parents_and_no_others():
    inputs = digits(rng := np.random.default_rng(0), 2000)
    chances = np.where((inputs[:, 0] == 1) & (inputs[:, 2] < 2), 0.9, 0.2)
    tree = fit_tree(inputs, RADICES, 1 * (rng.random(2000) < chances), 2, np.ones(2000))
    assert tree.parents == {0, 2} and tree.predict(inputs)[:, 1] == pytest.approx(chances, abs=0.05)
    means = 2 * inputs[:, 2] + 5 * (inputs[:, 1] == 1) * (inputs[:, 2] == 3)
    fitted = fit_sum(inputs, means + rng.normal(size=2000), np.ones(2000), 0)
    assert fitted.parents == {1, 2} and fitted.predict(inputs) == pytest.approx(means, abs=0.2)


@given(rngs)
def test_mean_features_are_the_means_of_the_features(rng):
    basis, drawn, ended = Basis.of(RADICES, [(0, 2)]), digits(rng, 5, 7), rng.random((5, 7)) < 0.3
    plain = [
        (_features(basis, own) * ~over[:, None]).mean(axis=0)
        for own, over in zip(drawn, ended, strict=True)
    ]
    assert _mean_features(basis, drawn, ended) == pytest.approx(np.array(plain), abs=1e-6)


def steps_of(states, actions, successors, ended):
    size, rewards = len(states), successors[:, 1] - 0.5 * actions[:, 0]
    return Steps(
        np.arange(size), states, actions, successors, ended, np.ones(size), rewards, np.zeros(size)
    )


def test_draws_follow_the_networks_own_chances():
    states = digits(rng := np.random.default_rng(0), 3000)
    actions, ended = ACTIONS[rng.integers(2, size=3000)], rng.random(3000) < 0.3 * states[:, 0]
    successors = np.where(rng.random((3000, 3)) < 0.4 + 0.4 * actions, states, digits(rng, 3000))
    successors[ended] = states[ended]
    network = Network(
        steps_of(states, actions, successors, ended), np.ones(3000), RADICES, np.array([2])
    )

    draws = network.draw(STATES, ACTIONS, 4000, rng)
    for pair, (state, action) in enumerate(itertools.product(STATES, ACTIONS)):
        outcomes, ends = np.r_[STATES, [state]], np.arange(25) == 24
        steps = steps_of(np.tile(state, (25, 1)), np.tile(action, (25, 1)), outcomes, ends)
        chances = np.exp(network.log_chances(steps))
        drawn = np.where(
            draws.ended[pair], 24, np.ravel_multi_index(draws.successors[pair].T, RADICES)
        )
        assert np.bincount(drawn, minlength=25) / 4000 == pytest.approx(chances, abs=0.03)
        assert draws.mean_rewards[pair] == pytest.approx(chances @ steps.rewards, abs=0.05)


def test_a_sum_finds_two_digits_that_matter_only_together():
    inputs = np.random.default_rng(0).integers(4, size=(300, 6)).astype(np.int16)
    matches = 1.0 * (inputs[:, 1] == inputs[:, 4])
    assert fit_sum(inputs, matches, np.ones(300), 0).predict(inputs) == pytest.approx(
        matches, abs=1e-6
    )
