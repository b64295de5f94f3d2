import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from scipy import sparse

from hf_agents import evaluate, solve
from hf_agents.assumptions import tightest_value_range
from hf_envs import TabularEnv, TabularGame, TabularMDP
from hf_envs._models import model_table, with_horizon
from tests.support import induction, model, random_arrays, random_model, rngs

STAY = [[[1.0]]]


@pytest.mark.parametrize(
    ("name", "options", "optimum"),
    [
        ("FrozenLake-v1", {"max_episode_steps": 5}, 0),
        ("FrozenLake-v1", {"max_episode_steps": 6}, 1 / 243),
        ("FrozenLake-v1", {"max_episode_steps": 20}, 0.1991327008),
        ("FrozenLake-v1", {}, 0.7441902878),
        ("FrozenLake-v1", {"map_name": "8x8"}, 0.640719),
        ("FrozenLake-v1", {"success_rate": 1}, 1),
        ("FrozenLake8x8-v1", {}, 0.913220),
        ("CliffWalking-v1", {"max_episode_steps": 100}, -13),
        ("CliffWalkingSlippery-v1", {"max_episode_steps": 100}, -63.0134),
        ("Taxi-v4", {}, 7.93),
        ("Taxi-v4", {"is_rainy": True}, 3.95457),
        ("hf/StayAlive-v0", {"horizon": 7, "size": 4}, 1 - 2**-7),
        ("hf/DeepSea-v0", {"size": 6}, 0.99),
        ("hf/StayAliveDuel-v0", {"horizon": 3}, (1 - 2**-3) / 28),
        ("hf/MatrixGame-v0", {"payoffs": [[0.75, -0.25], [-0.5, 0.25]], "horizon": 28}, 1),
        ("hf/Soccer-v0", {"size": "2x4"}, 0),
    ],
)
def test_known_optima(name, options, optimum):
    assert solve(model(name, **options)).value == pytest.approx(optimum, rel=2e-6, abs=1e-9)


@given(rngs)
def test_every_way_to_write_a_model_agrees(rng):
    transitions, rewards = random_arrays(rng, 4, 3)
    by_successor = np.repeat(rewards[..., None], 4, axis=2)
    table = [
        [[(p, t, rewards[s, a], False) for t, p in enumerate(row)] for a, row in enumerate(rows)]
        for s, rows in enumerate(transitions)
    ]
    for mdp in (
        TabularMDP(transitions.tolist(), rewards.tolist(), 1e1),
        TabularMDP(transitions.astype(np.float32), by_successor, np.int8(10)),
        TabularMDP(sparse.csr_matrix(transitions.reshape(12, 4)), rewards, 10),
        TabularMDP.from_outcomes(table, 10),
    ):
        assert solve(mdp).value == pytest.approx(induction(transitions, rewards, 10)[0], abs=1e-5)


def test_a_sparse_game_takes_its_shape_from_the_rewards():
    transitions, rewards = random_arrays(np.random.default_rng(0), 3, 2, 4)
    game = TabularGame(sparse.coo_array(transitions.reshape(-1, 3)), rewards, 5)
    assert game.num_actions == (2, 4)
    assert solve(game).value == pytest.approx(solve(TabularGame(transitions, rewards, 5)).value)


def test_rows_of_terminal_states_are_ignored():
    assert solve(TabularMDP([[[0, 1]], [[0, 0]]], [[1], [7]], 5, terminal={1})).value == 1


@pytest.mark.parametrize("noise", ["bernoulli", "Uniform"])
@pytest.mark.parametrize("players", [1, 2])
@given(rng=rngs)
def test_noise_keeps_values_and_stays_in_range(noise, players, rng):
    exact, *_ = random_model(rng, 5, players)
    noisy = exact.with_noise(noise)
    assert solve(noisy).value == pytest.approx(solve(exact).value, abs=1e-8)
    low, high = model_table(noisy).outcomes.reward_range()
    assert noisy.reward_range[0] <= low <= high <= noisy.reward_range[1]


def test_uniform_noise_is_continuous():
    env = TabularEnv(TabularMDP(STAY, [[0.25]], 2000).with_noise("uniform"))
    env.reset(seed=0)
    rewards = np.array([env.step(0)[1] for _ in range(2000)])
    assert len(set(rewards)) == 2000
    assert (rewards.min(), rewards.mean(), rewards.max()) == pytest.approx((0, 0.25, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("mdp", "threshold", "chance"),
    [
        (model("hf/StayAlive-v0"), 1, 1 / 4),
        (TabularMDP(STAY, [[0.1]], 10).with_noise("bernoulli"), 1, 0.2639010709),
    ],
)
def test_returns_exceed_their_expected_bound(mdp, threshold, chance):
    env, over = TabularEnv(mdp), 0
    env.reset(seed=0)
    for _ in range(4000):
        total, done = 0, env.reset() is None
        while not done:
            _, reward, terminated, truncated, _ = env.step(0)
            total, done = total + reward, terminated or truncated
        over += total > threshold
    assert over / 4000 == pytest.approx(chance, abs=0.025)


@given(rngs)
def test_stretch_mixes_in_self_loops(rng):
    mdp, transitions, rewards = random_model(rng, 4)
    slow = transitions / 5 + 0.8 * np.eye(len(rewards))[:, None]
    assert mdp.stretch(5).horizon == 20
    assert solve(mdp.stretch(5)).value == pytest.approx(induction(slow, rewards / 5, 20)[0])


def test_a_value_range_is_widened_when_more_moves_could_break_it():
    # The prize is three moves away: out of reach in two steps, but not once stretched.
    line = TabularMDP(np.eye(4)[[1, 2, 3, 3], None], [[0], [0], [1], [0]], 2, value_range=(0, 0))
    assert line.stretch(10).value_range[1] >= tightest_value_range(line.stretch(10))[1] > 0
    assert model("hf/StayAlive-v0").stretch(1e6).value_range == (0, 1)


def test_a_value_range_is_widened_when_the_episode_is_cut_short():
    loan = TabularMDP(np.eye(3)[[1, 2, 2], None], [[5], [-5], [0]], 2, value_range=(-5, 0))
    assert with_horizon(loan, 1).value_range == (-5, 5)


def test_soccer_follows_littmans_rules():
    game = model("hf/Soccer-v0", size=(1, 4), horizon=3)
    west, stand = (np.tile(np.eye(5)[a], (game.num_states, 1)) for a in (3, 4))
    # The dribbler runs into the defender and loses the ball, so nobody scores.
    assert evaluate(game, {"player_0": west, "player_1": stand}) == 0
    # If the defender backs away it blocks the goal line; with the ball it scores an own goal.
    assert evaluate(game, {"player_0": stand, "player_1": west}) == 0.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TabularMDP([[[0.5]]], [[0]], 1), "sum to 0.5"),
        (lambda: TabularMDP([[[1.5, -0.5]], [[0, 1]]], [[0], [0]], 1), "negative"),
        (lambda: TabularMDP(STAY, [[np.nan]], 1), "NaN"),
        (lambda: TabularMDP(STAY, [0, 1], 1), "rewards has shape"),
        (lambda: TabularMDP([[1]], [[0]], 1), "transitions has shape"),
        (lambda: TabularMDP(STAY, [[2]], 1, reward_range=(0, 1)), "outside reward_range"),
        (lambda: TabularMDP(STAY, [[0]], 1, value_range=(1, 0)), "reversed"),
        (lambda: TabularMDP(STAY, [[0]], 1.5), "whole number"),
        (lambda: TabularMDP(STAY, [[0]], 1, initial=3), "states from 0 to 0"),
        (lambda: TabularMDP(np.eye(2)[:, None], [[0], [0]], initial={0, 1}), "one state, or 2"),
        (lambda: TabularMDP(STAY, [[0]], 1).with_noise("pink"), "bernoulli, uniform"),
        (lambda: TabularMDP(STAY, [[0]], 1).stretch(0.5), "at least 1"),
        (lambda: TabularMDP(STAY, [[0]], 100).stretch(1e12), "past the limit"),
        (lambda: TabularMDP.from_outcomes([[[(1, 5, 0, False)]]], 1), "unknown successor"),
        (lambda: TabularMDP.from_gymnasium(gym.make("Blackjack-v1")), "does not expose"),
    ],
)
def test_bad_models_are_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()
