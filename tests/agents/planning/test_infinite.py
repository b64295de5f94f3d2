"""Discounted sums and total rewards."""

import itertools
import math
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from quantecon.markov import DiscreteDP

from hf_agents import assumptions, best_response, duality_gap, evaluate, solve
from hf_envs import TabularGame, TabularMDP, model_of
from tests.support import induction, matrix_value, model, random_arrays, rngs


def sparse_arrays(rng, size, *actions):
    """With one or two successors a pair, so that there are periods, traps and ties."""
    successors = np.eye(size)[rng.integers(size, size=(2, size, *actions))]
    split = rng.choice([0, 0.5], (size, *actions, 1))
    rewards = rng.choice([-1.0, 0, 0, 1], (size, *actions))
    return split * successors[0] + (1 - split) * successors[1], rewards


@pytest.mark.parametrize("gamma", [0, 0.5, 0.95, 0.9999])
@given(rng=rngs)
def test_discounted_mdps_against_quantecon(gamma, rng):
    transitions, rewards = (random_arrays, sparse_arrays)[rng.integers(2)](rng, 12, 3)
    rewards[:, 1:][rng.random((12, 2)) < 0.2] = -np.inf
    truth = DiscreteDP(rewards, transitions, gamma).solve("policy_iteration")
    mdp = TabularMDP(transitions, rewards, gamma=gamma)
    best, q = solve(mdp), rewards + gamma * transitions @ truth.v
    assert best.values() == pytest.approx(truth.v, abs=1e-6)
    assert best.q_values(9) == pytest.approx(np.where(mdp.legal, q, np.nan), abs=1e-6, nan_ok=True)
    for policy in (best.policy, truth.sigma):
        assert evaluate(mdp, policy) == pytest.approx(truth.v[0], abs=1e-6)


@pytest.mark.parametrize("terminal", [[], [7]])
def test_a_large_dense_model_against_quantecon(terminal):
    transitions, rewards = random_arrays(np.random.default_rng(0), 300, 2)
    mdp = TabularMDP(transitions, rewards, gamma=0.99, terminal=terminal)
    truth = DiscreteDP(mdp.rewards, mdp.transitions, 0.99).solve().v
    assert solve(mdp).values() == pytest.approx(truth, abs=1e-8)


def exact_values(chain, rewards, gamma):
    """By elimination in fractions."""
    exact = np.frompyfunc(Fraction, 1, 1)
    rows = np.c_[exact(np.eye(len(chain))) - Fraction(gamma) * exact(chain), exact(rewards)]
    for i in range(len(rows)):
        pivot = rows[i] / rows[i, i]
        rows -= np.outer(rows[:, i], pivot)
        rows[i] = pivot
    return rows[:, -1].astype(float)


@settings(max_examples=30)
@given(rngs)
def test_a_slight_discount_against_fractions(rng):
    (transitions, rewards), gamma, states = sparse_arrays(rng, 4, 2), 1 - 1e-8, np.arange(4)
    policies = map(list, itertools.product(range(2), repeat=4))
    each = [exact_values(transitions[states, a], rewards[states, a], gamma) for a in policies]
    found = solve(TabularMDP(transitions, rewards, gamma=gamma)).values()
    assert found == pytest.approx(np.max(each, axis=0), rel=1e-11, abs=1e-7)


@pytest.mark.parametrize("factor", [1.5, 1e6, 1e10])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "hf/RiverSwim-v0", "hf/RandomGame-v0"])
def test_a_stretch_keeps_every_discounted_value(name, factor):
    ours = name.startswith("hf/")
    plain = model(name, gamma=0.99) if ours else TabularMDP.from_gymnasium(name, gamma=0.99)
    slow = plain.stretch(factor)
    assert 1 / (1 - slow.gamma) == pytest.approx(100 * factor, rel=1e-3)
    assert (slow.horizon, slow.value_range) == (None, plain.value_range)
    assert slow.reward_range == plain.reward_range
    assert solve(slow).values() == pytest.approx(solve(plain).values(), abs=1e-7)
    assert evaluate(slow, solve(plain).policy) == pytest.approx(solve(plain).value, abs=1e-7)


@given(rngs)
def test_a_discount_with_a_horizon(rng):
    transitions, rewards = random_arrays(rng, 4, 3)
    best = solve(TabularMDP(transitions, rewards, 6, gamma=0.7))
    assert best.values(2) == pytest.approx(induction(0.7 * transitions, rewards, 4))
    assert best.q_values(2).max(axis=1) == pytest.approx(best.values(2))


def test_which_horizon_a_discounted_model_has():
    def horizon(*given, **options):
        return TabularMDP.from_gymnasium("FrozenLake-v1", *given, **options).horizon

    assert [horizon(), horizon(gamma=0.9), horizon(7, gamma=0.9)] == [100, None, 7]
    assert horizon(math.inf) is None
    assert model_of(gym.make("hf/RiverSwim-v0", gamma=0.9, max_episode_steps=5)).horizon is None
    assert model("hf/RiverSwim-v0", gamma=0.9, horizon=5).horizon == 5


def test_sutton_and_bartos_gridworld():
    """Figures 3.2 and 3.5, of which these are the first and last rows."""

    def step(row, column, down, right):
        if (row, column) in ((0, 1), (0, 3)):
            return (21, 10) if column == 1 else (13, 5)
        inside = 0 <= row + down < 5 and 0 <= column + right < 5
        return (5 * (row + down) + column + right, 0) if inside else (5 * row + column, -1)

    moves = (-1, 0), (1, 0), (0, 1), (0, -1)
    P = [[[(1, *step(*divmod(s, 5), *move), False)] for move in moves] for s in range(25)]
    values = solve(TabularMDP.from_outcomes(P, gamma=0.9)).values().round(1).reshape(5, 5)
    assert values[[0, 4]].tolist() == [[22, 24.4, 22, 19.4, 17.5], [14.4, 16, 14.4, 13, 11.7]]
    starts = (TabularMDP.from_outcomes(P, gamma=0.9, initial=s) for s in range(5))
    random = [round(evaluate(mdp, np.full((25, 4), 0.25)), 1) for mdp in starts]
    assert random == [3.3, 8.8, 4.4, 5.3, 1.5]


def test_sutton_and_bartos_gambler_does_not_stake_nothing():
    """Example 4.3. Bold play is optimal, and a stake of 0 ties with it."""
    P = {
        s: {
            stake: [(0.4, s + stake, s + stake == 100, False), (0.6, s - stake, 0, False)]
            for stake in range(min(s, 100 - s) + 1)
        }
        for s in range(1, 100)
    } | {0: {}, 100: {}}
    best = solve(TabularMDP.from_outcomes(P, initial=50))
    assert best.values()[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64], abs=1e-12)
    assert all(best.policy.predict(s)[0] > 0 for s in range(1, 100))


@pytest.mark.parametrize(
    ("name", "options", "total"),
    [
        ("FrozenLake-v1", {}, 14 / 17),
        ("FrozenLake-v1", {"is_slippery": False}, 1),
        ("FrozenLake8x8-v1", {}, 1),
        ("CliffWalking-v1", {}, -13),
        ("Taxi-v4", {}, 7.93),
    ],
)
def test_total_rewards(name, options, total):
    mdp = TabularMDP.from_gymnasium(gym.make(name, **options), math.inf)
    for each in (mdp, mdp.stretch(1e8)):
        best = solve(each)
        assert (best.value, evaluate(mdp, best.policy)) == pytest.approx((total, total), abs=1e-9)


@settings(max_examples=50)
@given(rngs)
def test_totals_of_one_sign_are_the_limit_of_long_horizons(rng):
    transitions, rewards = sparse_arrays(rng, 5, 2)
    rewards = np.abs(rewards) * rng.choice([-1, 1]) * (rng.random((5, 2)) < 0.6)
    mdp = TabularMDP(transitions, rewards, terminal=[4])
    transitions[4], rewards[4] = 0, 0
    long, longer = (induction(transitions, rewards, horizon) for horizon in (2000, 2100))
    truth = np.where(np.abs(longer - long) < 1e-3, longer, np.copysign(np.inf, longer))
    if np.isinf(truth[0]):
        with pytest.raises(ValueError, match="not finite"):
            solve(mdp)
    else:
        assert solve(mdp).values() == pytest.approx(truth, abs=1e-2)
        assert evaluate(mdp, solve(mdp).policy) == pytest.approx(solve(mdp).value)


def test_a_zero_reward_loop_is_taken_only_if_it_is_better_than_ending():
    def best(exit_reward):
        found = solve(TabularMDP([np.eye(2)] * 2, [[0, exit_reward], [0, 0]], terminal=[1]))
        return found.value, found.policy.predict(0)[0]

    assert [best(-1), best(0), best(1)] == [(0, 0), (0, 1), (1, 1)]


def test_a_loop_of_gains_and_losses_counts_by_its_sum():
    def loop(back):
        transitions = np.eye(3)[[[1, 2], [0, 2], [2, 2]]]
        return TabularMDP(transitions, [[2, 0], [back, 1], [0, 0]], terminal=[2])

    assert solve(loop(-3)).value == solve(loop(-2)).value == 3
    for call in (lambda: solve(loop(-1)), lambda: evaluate(loop(-2), [0, 0, 0])):
        with pytest.raises(ValueError, match="not finite"):
            call()


@pytest.mark.parametrize("gamma", [0.9, 0.9999])
@settings(max_examples=12)
@given(rng=rngs)
def test_discounted_games_satisfy_shapleys_equation(gamma, rng):
    transitions, rewards = (random_arrays, sparse_arrays)[rng.integers(2)](rng, 4, 3, 2)
    game = TabularGame(transitions, rewards, gamma=gamma)
    best = solve(game)
    stages = rewards + gamma * transitions @ best.values()
    assert best.q_values() == pytest.approx(stages)
    assert [*map(matrix_value, stages)] == pytest.approx(best.values(), abs=1e-6)
    assert duality_gap(game, best.policy) < 1e-6

    x = rng.dirichlet(np.ones(3), 4)
    faced = -np.einsum("sab,sa->sb", rewards, x), np.einsum("sabt,sa->sbt", transitions, x)
    reply, truth = best_response(game, x, "player_0"), DiscreteDP(*faced, gamma).solve().v
    assert reply.q_values().max(axis=1) == pytest.approx(truth, abs=1e-6)
    assert evaluate(game, {"player_0": x, "player_1": reply.policy}) == pytest.approx(-truth[0])


def test_littmans_soccer_at_his_discount():
    game = model("hf/Soccer-v0", gamma=0.9)
    best = solve(game)
    assert (best.value, duality_gap(game, best.policy)) == pytest.approx((0, 0), abs=1e-7)
    mixed = [s for s in range(760) if best.policy["player_0"].probabilities(s).max() < 0.99]
    stages = best.q_values()[mixed[::10]]
    assert len(stages) > 2
    assert [*map(matrix_value, stages)] == pytest.approx(best.values()[mixed[::10]], abs=1e-7)


def test_soccer_under_a_slight_discount():
    game = model("hf/Soccer-v0", gamma=0.9999)
    assert duality_gap(game, solve(game).policy) < 1e-6


def test_the_total_reward_of_a_game():
    duel = model("hf/StayAliveDuel-v0", horizon=None)
    assert solve(duel).value == pytest.approx(1 / 28, abs=1e-8)
    assert duality_gap(duel, solve(duel).policy) < 1e-8
    with pytest.raises(ValueError, match="not finite"):
        solve(model("hf/MatrixGame-v0", payoffs=np.eye(2), horizon=None))


def test_assumptions_under_a_discount():
    mdp = TabularMDP([[[1], [1]]], [[0.1, -0.3]], gamma=0.9)
    assert assumptions.tightest_value_range(mdp) == pytest.approx((-3, 1))
    assert assumptions.max_expected_visits(mdp) == pytest.approx(np.full((1, 2), 10))
    assert assumptions.describe(mdp)["optimal_value"] == pytest.approx(1)
    assert not assumptions.has_bounded_expectations(mdp)


def test_a_value_range_is_widened_under_another_discount():
    assert model("hf/StayAlive-v0", gamma=0.5).value_range == (0, 1)
    chain = np.eye(3)[[1, 2, 2], None], [[5], [-10], [0]]
    loan = TabularMDP(*chain, gamma=0.5, value_range=(-10, 0))
    assert loan.auxiliary([(1, 0)]).value_range == (-10, 5)
