"""Models as they come, and as they are read back."""

import numpy as np
import pytest
from hypothesis import given
from scipy import sparse

from hf_envs import TabularGame, TabularMDP
from tests.support import induction, model, random_arrays, rngs


def by_action(table):
    return [sparse.csr_matrix(table[:, action]) for action in range(table.shape[1])]


@given(rngs)
def test_one_sparse_matrix_for_each_action(rng):
    transitions, paid = random_arrays(rng, 4, 3)[0], rng.random((4, 3, 4))
    means, boxed = (transitions * paid).sum(axis=2), np.empty(3, object)
    boxed[:] = by_action(transitions)
    for matrices in (boxed, tuple(boxed)):
        for rewards in (means, paid, paid.swapaxes(0, 1), by_action(paid)):
            mdp = TabularMDP(matrices, rewards)
            assert mdp.transitions == pytest.approx(transitions)
            assert mdp.rewards == pytest.approx(means)
    assert (TabularMDP(boxed, means[:, 0]).rewards == means[:, :1]).all()


@pytest.mark.parametrize("actions", [(2,), (2, 4)])
def test_a_step_dependent_model_is_read_back(actions):
    rng, kind = np.random.default_rng(0), (TabularMDP, TabularGame)[len(actions) - 1]
    transitions, rewards = rng.dirichlet(np.ones(3), (5, 3, *actions)), rng.random((5, 3, *actions))
    for given_as in (transitions, [sparse.csr_array(step.reshape(-1, 3)) for step in transitions]):
        read = kind(given_as, rewards)
        assert (read.step_dependent, read.horizon, read.num_states) == (True, 5, 3)
        assert read.transitions == pytest.approx(transitions)
        assert (read.rewards == rewards).all()


def test_endings_outside_terminal_states_are_read_back_as_lost_probability():
    taxi = model("Taxi-v4")
    assert taxi.initial @ induction(taxi.transitions, taxi.rewards, 30) == pytest.approx(7.93)


def test_a_large_model_is_read_back_sparse():
    mdp = model("hf/RandomMDP-v0", size=10_000)
    assert TabularMDP(mdp.transitions, mdp.rewards).transitions.shape == (30_000, 10_000)


def test_every_way_to_forbid_an_action_agrees():
    moves, legal = np.eye(3)[[[1, 2], [2, 2], [2, 2]]], np.array([[1, 1], [0, 1], [0, 0]], bool)
    table = {0: {0: [(1, 1, 1, False)], 1: [(1, 2, 1, True)]}, 1: {1: [(1, 2, 1, False)]}, 2: {}}
    forbidding = np.where(legal, 1, -np.inf)
    for mdp in (
        TabularMDP(moves * legal[..., None], np.ones((3, 2)), legal=legal.tolist(), terminal=2),
        TabularMDP(moves, forbidding, terminal=2),
        TabularMDP(moves * legal[..., None], np.dstack([forbidding] * 3), terminal=2),
        TabularMDP.from_outcomes(table),
    ):
        assert mdp.legal[:2].tolist() == legal[:2].tolist()
        assert mdp.rewards.tolist() == [[1, 1], [-np.inf, 1], [0, 0]]
        assert (mdp.terminal.tolist(), mdp.reward_range) == ([2], (1, 1))
        assert mdp.stretch(3).auxiliary([(0, 0)]).legal[:2].tolist() == legal[:2].tolist()


def test_tables_normalised_in_float32():
    table = np.random.default_rng(0).random((1500, 1500), np.float32)
    table /= table.sum(axis=0)
    mdp = TabularMDP(table.T[:, None], np.zeros((1500, 1)), initial=table[:, 0])
    assert mdp.transitions.sum(axis=2) == pytest.approx(1, abs=1e-12)


EVEN, STEPS = np.full((2, 2, 2), 0.5), np.full((3, 2, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TabularMDP(by_action(EVEN), EVEN), r"\(S, A, S\) or \(A, S, S\)"),
        (lambda: TabularMDP(STEPS[..., 0], EVEN[0]), "swapaxes"),
        (lambda: TabularMDP(STEPS, EVEN[0]), "leading axis"),
        (lambda: TabularMDP(EVEN, STEPS[..., 0], 3), "leading axis"),
        (lambda: TabularMDP(STEPS, STEPS, 4), "3 steps, but the horizon is 4"),
        (lambda: TabularMDP(STEPS, STEPS).stretch(2), "cannot be stretched"),
        (lambda: TabularMDP(STEPS * [[[[1]]], [[[2]]], [[[1]]]], STEPS), "step 1, state 0"),
        (lambda: TabularMDP(EVEN, EVEN, gamma=1.1), "gamma must"),
        (lambda: TabularMDP(EVEN, EVEN, gamma=0.9).stretch(1e15), "past the limit"),
        (lambda: TabularMDP(EVEN, EVEN, legal=[1, 1]), r"shape \(2, 2\)"),
        (lambda: TabularMDP(EVEN, EVEN, legal=[[1, 1], [0, 0]]), "no action in state 1"),
        (lambda: TabularGame(STEPS[:2], EVEN, legal=EVEN[0] > 0), "a pair of arrays"),
        (lambda: TabularGame(STEPS[:2], EVEN - np.inf), "forbid actions with `legal`"),
        (lambda: TabularMDP.from_outcomes({"a": {0: [(1, 0, 0, True)]}}), "numbered from 0"),
    ],
)
def test_bad_layouts_are_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()
