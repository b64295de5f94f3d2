"""With no horizon, an answer is right or it is refused, however long play takes to end."""

import contextlib
import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from hf_agents import average_reward, evaluate, solve
from hf_agents._planning import chains
from hf_envs import TabularMDP
from tests.support import rngs


def two_ladders(length, chances=(0.7,), again=False):
    """From the middle, climb left with one of these chances, or else right. Each rung may drop back.

    The left ladder's top pays 1 (Haddad & Monmege, 2018). With `again`, play then starts over, and
    what pays is each step of a long stay at that top.
    """

    def actions(rung):
        return chances if rung == 0 else [None] * (again or abs(rung) < length)

    def outcomes(rung, left):
        if rung == 0:
            return [(left, -1, 0), (1 - left, 1, 0)]
        if abs(rung) == length:
            return [(1e-200, 0, rung < 0), (1, rung, rung < 0)]
        higher = rung + (1 if rung > 0 else -1)
        return [(0.5, higher, higher == -length and not again), (0.5, 0, 0)]

    return TabularMDP.from_rules(0, actions, outcomes)


@pytest.mark.parametrize("length", [20, 60, 99, 400])
def test_a_chain_that_takes_very_long_to_end(length):
    chain = two_ladders(length)
    assert solve(chain).value == pytest.approx(0.7, abs=1e-12)
    assert evaluate(chain, solve(chain).policy) == pytest.approx(0.7, abs=1e-12)


@pytest.mark.parametrize("length", [10, 30, 45, 60, 150, 1200])
@pytest.mark.parametrize("chances", [(0.7,), (0.7, 0.8), (0.8, 0.7)])
def test_a_choice_that_rounding_hides_is_refused_and_never_guessed(length, chances):
    try:
        assert solve(two_ladders(length, chances)).value == pytest.approx(max(chances), abs=1e-3)
    except ArithmeticError as error:
        assert length > 20 and "horizon" in str(error)


def test_the_gain_of_a_chain_that_mixes_very_slowly():
    assert average_reward.solve(two_ladders(80, again=True)).gain == pytest.approx(0.7)


def exact_values(moves, rewards):
    """Gaussian elimination in fractions."""
    size = len(rewards)
    rows = np.frompyfunc(Fraction, 1, 1)(np.c_[-moves[:, :size], rewards])
    rows[range(size), range(size)] = [
        sum(map(Fraction, np.delete(moves[s], s))) for s in range(size)
    ]
    for s in range(size):
        rows[s] /= rows[s, s]
        rows -= np.outer(rows[:, s] * (np.arange(size) != s), rows[s])
    return rows[:, -1].astype(float)


@given(rngs)
def test_chances_of_any_size_against_exact_fractions(rng):
    moves = 10.0 ** -rng.integers(0, 25, (4, 2, 4)) * (rng.random((4, 2, 4)) < 0.7)
    moves[..., -1] += 1e-30
    moves /= moves.sum(axis=2, keepdims=True)
    rewards, states = moves[..., -1] * rng.uniform(-1, 1, (4, 2)), np.arange(3)
    policies = itertools.product(range(2), repeat=3)
    truth = np.max([exact_values(moves[states, p], rewards[states, p]) for p in policies], axis=0)
    with contextlib.suppress(ArithmeticError):
        assert solve(TabularMDP(moves, rewards, terminal=[3])).values()[:3] == pytest.approx(
            truth, abs=1e-3
        )


def test_large_components_agree_with_elimination(monkeypatch):
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.full(300, 0.01), (300, 3))
    mdp = TabularMDP(moves, rng.normal(-1, 0.1, (300, 3)), terminal=range(290, 300))
    factorised = solve(mdp).values()
    monkeypatch.setattr(chains, "_SMALL", 400)
    assert solve(mdp).values() == pytest.approx(factorised, abs=1e-10)


def settle_or_try(length, chance, others):
    """Settle at once, or try for `length` successes in a row. `others` has the states' own outcomes."""

    def outcomes(state, action):
        if action == "try":
            return [(chance, state + 1 if state + 1 < length else "best", 0), (1 - chance, 0, 0)]
        return others[state] if action == "stay" else [(1, action, 0)]

    def actions(state):
        if state in others:
            return ["stay"] * bool(others[state])
        return ["try", *(name for name in ("settled", "pit") if name in others)]

    return TabularMDP.from_rules(0, actions, outcomes)


@pytest.mark.parametrize(("length", "chance"), [(50, 0.5), (15, 0.1), (5, 0.001)])
def test_a_higher_gain_is_found_however_long_it_takes_to_reach(length, chance):
    others = {"settled": [(1, "settled", 0.5)], "best": [(1, "best", 1)]}
    assert average_reward.solve(settle_or_try(length, chance, others)).gain == pytest.approx(1)


def test_a_huge_value_elsewhere_does_not_loosen_the_tolerance():
    others = {
        "settled": [(0.5, "end", 1), (0.5, "end", 0)],
        "best": [(0.7, "paid", 0), (0.3, "end", 0)],
        "paid": [(1, "end", 1)],
        "pit": [(1, "end", -1e10)],
        "end": [],
    }
    value = 0.7
    with contextlib.suppress(ArithmeticError):
        value = solve(settle_or_try(46, 0.5, others)).value
    assert value == pytest.approx(0.7, abs=1e-3)


def test_a_free_loop_beside_a_tied_exit_is_not_refused():
    """Between states 1 and 2 nothing is paid. Leaving them costs just what state 0 then pays."""
    moves = [
        [[0, 2, 0, 2], [0, 3, 1, 0]],
        [[0, 0, 4, 0], [1, 1, 0, 2]],
        [[0, 0, 4, 0], [0, 3, 1, 0]],
        [[0, 0, 0, 4]] * 2,
    ]
    mdp = TabularMDP(np.divide(moves, 4), [[0, 1], [0, -0.25], [0, 0], [0, 0]], terminal=[3])
    assert solve(mdp).values() == pytest.approx([1, 0, 0, 0])
