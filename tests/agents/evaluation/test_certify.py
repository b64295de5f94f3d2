import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN

from hf_agents import Agent, SelfPlay, certify, duality_gap, evaluate, solve
from hf_agents._bounds import certifier
from hf_agents._evaluation import by_counts
from tests.support import UNIT, model, ring

LAKE, DUEL = model("FrozenLake-v1"), model("hf/StayAliveDuel-v0")


@pytest.mark.parametrize(("declared", "most"), [({"return_range": (0, 1)}, 1500), (UNIT, 30_000)])
def test_the_optimal_policy_is_certified_quickly(declared, most):
    certificate = certify(LAKE, solve(LAKE).policy, epsilon=0.1, seed=0, **declared)
    assert certificate.lower <= 0.7441902878 <= certificate.upper <= certificate.lower + 0.1
    assert certificate.episodes <= most


@pytest.mark.parametrize("declared", [{"return_range": (0, 6)}, {"reward_range": (0, 1)}])
def test_any_kind_of_policy(declared):
    network, rng = DQN("MlpPolicy", ring(), seed=0), np.random.default_rng(0)
    for policy, value in [
        ([[0, 1], [1, 0], [0.5, 0.5], [1, 0]], 2.5),
        (lambda state: state % 2, 3),
        (lambda _: [0.75, 0.25], 1.5),
        (lambda _: int(rng.random() < 0.25), 1.5),
        (Agent(ring(), seed=0).learn(200), 6),
        (network, sum(network.predict(s % 4, deterministic=True)[0] for s in range(6))),
    ]:
        certificate = certify(ring(), policy, epsilon=0.5, seed=0, **declared)
        assert certificate.lower <= value <= certificate.upper <= certificate.lower + 0.5


def test_a_function_may_read_a_mask_in_the_observation():
    space = gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(2), state=gym.spaces.Discrete(4))
    env = gym.wrappers.TransformObservation(
        ring(), lambda s: {"action_mask": [1, s % 2], "state": s}, space
    )
    certificate = certify(
        env, lambda seen: seen["action_mask"][1], epsilon=0.5, reward_range=(0, 1)
    )
    assert certificate.lower <= 3 <= certificate.upper


def test_advisory_masks_do_not_improve_the_policy():
    stubborn = np.tile(np.eye(6)[4], (500, 1))
    env = gym.make("Taxi-v4", max_episode_steps=5)
    certificate = certify(env, stubborn, episodes=1000, reward_range=(-10, 20), seed=0)
    assert (
        certificate.lower
        <= evaluate(model("Taxi-v4", max_episode_steps=5), stubborn)
        <= certificate.upper
        < -40
    )


def test_a_policy_at_a_long_horizon():
    certificate = certify(
        model("hf/StayAlive-v0").stretch(1e6), [[0.5, 0.5]] * 2, epsilon=0.1, seed=0
    )
    assert certificate.lower <= 1 / 3 <= certificate.upper


def test_duality_gaps_are_bounded_from_both_sides():
    lopsided = {"player_0": np.eye(2)[[0, 0]], "player_1": np.full((2, 2), 0.5)}
    by_function = {"player_0": lambda _: 0, "player_1": lambda _: np.array([0.5, 0.5])}
    learned = SelfPlay(DUEL, seed=0).learn(episodes=100)
    for policy, table in ((lopsided, lopsided), (by_function, lopsided), (learned, learned.policy)):
        certificate = certify(DUEL, policy, epsilon=0.1, seed=0)
        assert (
            certificate.lower
            <= duality_gap(DUEL, table)
            <= certificate.upper
            <= certificate.lower + 0.1
        )


def test_a_fixed_side_that_changes_with_the_step_is_not_pooled():
    game = model("hf/MatrixGame-v0", payoffs=np.eye(2) / 2, horizon=2)
    policy = {"player_0": [[0.5, 0.5]], "player_1": np.eye(2)[:, None]}
    certificate = certify(game, policy, epsilon=0.1, seed=0)
    assert 0.4 <= certificate.lower <= 0.5 <= certificate.upper


def test_a_turn_based_game():
    def first_free(observation):
        return observation["action_mask"].argmax()

    policy = dict.fromkeys(["player_1", "player_2"], first_free)
    certificate = certify(
        "classic/tictactoe-v3", policy, episodes=50, horizon=9, reward_range=(-1, 1), seed=0
    )
    assert certificate.lower <= 2 <= certificate.upper


class Recurrent:
    def predict(self, observation, state, episode_start, deterministic):
        return int(state is None), (1,)


def test_a_policy_with_memory_needs_returns():
    assert certify(ring(), Recurrent(), epsilon=0.5, return_range=(0, 6)).upper < 1.5
    with pytest.raises(ValueError, match="Declare return_range"):
        certify(ring(), Recurrent(), episodes=5, reward_range=(0, 1))


@pytest.mark.parametrize(
    ("env", "policy", "options", "message"),
    [
        (ring(), lambda _: 1, {"episodes": None}, "needs a budget"),
        (ring(), lambda _: 1, {}, "return_range, or else reward_range"),
        (ring(), lambda _: 1, {"return_range": (0, 1)}, "outside return_range"),
        (ring(), lambda _: 7, {"return_range": (0, 6)}, "outside the action space"),
        (ring(), 3, {}, "A policy is"),
        (ring(), "best", {}, "no file best or best.zip. A policy is"),
        (DUEL, solve(DUEL).policy, {"return_range": (-1, 1)}, "cannot bound a duality gap"),
        (DUEL, dict.fromkeys(["player_0", "player_1"], Recurrent()), {}, "random or has a state"),
    ],
)
def test_bad_input_is_explained(env, policy, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        certify(env, policy, **{"episodes": 5, **options})


@pytest.mark.parametrize("horizon", [6, 3000])
def test_the_bounds_that_are_intersected_share_delta(monkeypatch, horizon):
    spent = {}
    for module, name in ((certifier, "checked_evidence"), (by_counts, "MeanBounds")):
        bound = getattr(module, name)

        def recording(*arguments, name=name, bound=bound):
            spent[name] = arguments
            return bound(*arguments)

        monkeypatch.setattr(module, name, recording)
    certificate = certify(ring(horizon), [[1, 0]] * 4, episodes=1, reward_range=(0, 1), delta=0.2)
    for_counts = sum(spent["checked_evidence"][0].split._replace(returns=0))
    assert 0.2 * for_counts + 2 * np.exp(-spent["MeanBounds"][1]) <= certificate.delta + 1e-12
    assert certificate.delta == 0.2


def test_none_is_no_policy():
    with pytest.raises(TypeError, match="not None"):
        certify("FrozenLake-v1", None, against=[0] * 16, episodes=10)
