import itertools

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from hf_agents import Agent, Policy
from hf_agents._learners.learner import problem_of
from hf_envs._encoders import AnyText
from hf_envs._spaces import Codec
from tests.random_envs import Scripted

FLOATS, TWO = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(2)


@pytest.mark.parametrize(
    ("space", "shown"),
    [
        (spaces.Discrete(200, start=-100), [np.int8(49), np.uint8(0), np.array(-100)]),
        (TWO, [np.False_, True]),
        (spaces.Box(0, 3, (), np.int8), [np.array(1, np.int8), 2]),
        (spaces.Box(0, 1, (2,)), [np.float32([0, 1]), np.float64([1, 1])]),
        (FLOATS, [np.float32([0, -7]), np.float32([1e9, 1])]),
        (spaces.Text(3, min_length=0, charset="aé"), ["", "a", "aé"]),
        (spaces.Tuple([AnyText(), AnyText()]), [("a", "bc"), ("ab", "c")]),
        (spaces.Dict(x=FLOATS, y=AnyText()), [{"x": [0, 1], "y": y} for y in ("a", "a\0")]),
    ],
    ids=str,
)
def test_what_a_space_contains_is_learned_and_saved(space, shown, tmp_path):
    env = Scripted(space, shown, reward=float)
    agent = Agent(env, horizon=len(shown), reward_range=(0, 1), seed=0).learn(episodes=600)
    agent.save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent", env).learn(episodes=1)
    assert agent.learner.task.num_states == len(shown)
    assert [agent.predict(each)[0] for each in shown] == [1] * len(shown)
    assert agent.predict(Codec(space).batch(shown))[0].tolist() == [1] * len(shown)
    assert len(shown) / 2 < agent.certificate().lower <= len(shown) <= agent.certificate().upper


@pytest.mark.parametrize(
    ("space", "known", "invalid"),
    [
        (TWO, 1, 1.5),
        (TWO, 1, "1"),
        (spaces.MultiBinary(2), [0, 1], np.array([256, 1])),
        (spaces.MultiBinary(2), [0, 1], [0.5, 1]),
        (spaces.MultiBinary(2), [0, 1], [[0], [1]]),
        (spaces.Box(0, 1, (1,), bool), [True], [2]),
        (spaces.Tuple([TWO]), (1,), (1, 0)),
        (spaces.Dict(x=TWO), {"x": 1}, {"x": 1, "y": 0}),
        (FLOATS, [2**24, 0], np.float64([2**24 + 1, 0])),
        (FLOATS, [0, 0], np.float32([np.inf, 0])),
        (spaces.Text(2), "ab", "abc"),
    ],
    ids=str,
)
def test_an_invalid_observation_is_not_merged_with_a_known_one(space, known, invalid):
    with pytest.raises(ValueError, match="outside the observation space"):
        Agent(Scripted(space, [known, invalid]), horizon=2).learn(2)


def test_a_vector_may_not_cast_an_invalid_observation():
    with pytest.raises(ValueError, match="outside the observation space"):
        Agent(DummyVecEnv([lambda: Scripted(TWO, [1, 1.5])]), horizon=2).learn(2)


def test_the_two_zeros_are_one_state():
    agent = Agent(Scripted(FLOATS, np.float32([[0, 0], [-0.0, 0]])), horizon=2).learn(2)
    assert agent.learner.task.num_states == 1


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        (Scripted(spaces.Sequence(TWO), [()]), "TransformObservation"),
        (Scripted(TWO, [0], spaces.Text(2)), "TransformAction"),
        (Scripted(TWO, [0], spaces.Box(0, np.inf)), "bounded"),
        ("Maze-v0", "module:Maze-v0"),
    ],
)
def test_advice_fits_the_case(env, advice):
    with pytest.raises(ValueError, match=advice):
        Agent(env, horizon=2).learn(2)


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(3, start=-1, dtype=np.int8),
        spaces.Tuple([spaces.Discrete(2, dtype=np.uint8), spaces.MultiBinary(2)]),
        spaces.MultiDiscrete([2, 2], np.int16),
        spaces.Box(0, 2, (), np.int32),
    ],
    ids=str,
)
def test_actions_are_in_the_action_space(actions, tmp_path):
    agent = Agent(env := Scripted(TWO, [0], actions), horizon=1).learn(20)
    agent.save(tmp_path / "agent")
    agent.policy.save(tmp_path / "policy")
    for each in (agent, Agent.load(tmp_path / "agent"), Policy.load(tmp_path / "policy")):
        assert each.predict(0)[0] in actions
    assert all(action in actions for action in env.played)


@pytest.mark.parametrize(
    ("space", "elements", "total"),
    [
        (spaces.Box(-np.inf, np.inf, (1,)), [[n] for n in range(-98, 99)], 0.99),
        (
            spaces.Text(9, min_length=0, charset="ab"),
            ["".join(word) for n in range(9) for word in itertools.product("ab", repeat=n)],
            0.9,
        ),
        (spaces.Tuple([TWO, AnyText()]), [(0, ""), (1, "")], 0.5),
    ],
)
def test_the_prior_on_a_space_without_size_is_a_distribution(space, elements, total):
    """Sizes below m together have chance 1 − 1/(m + 1), whatever the order of discovery."""
    for shown in (elements, elements[::-1]):
        agent = Agent(Scripted(space, shown), "uniform", horizon=len(shown)).learn(episodes=1)
        priors = problem_of(agent.learner.task).index.log_prior(np.arange(len(shown)))
        assert np.exp(priors).sum() == pytest.approx(total)
