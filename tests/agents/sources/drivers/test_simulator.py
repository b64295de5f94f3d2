"""The compiled simulator plays what `step` plays."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor

from hf_agents import Agent, SelfPlay, evaluate, solve
from hf_agents._core.layout import END
from hf_agents._core.objectives import objective_with
from hf_agents._data.states import StateIndex
from hf_agents._sources.drivers.simulator import Simulator
from hf_envs import TabularEnv, TabularGame, TabularGameEnv, TabularMDP, model_of
from hf_envs._models import unrolled
from hf_envs._spaces import Codec
from tests.support import random_arrays, successors_seen

LEGAL = np.array([[0, 1, 1], [1, 0, 0], [1, 1, 1], [0, 0, 1]], bool)


def masked(horizon=5):
    return TabularMDP(*random_arrays(np.random.default_rng(0), 4, 3), horizon, legal=LEGAL)


def test_an_environment_offers_the_mask_and_holds_to_it():
    env = TabularEnv(masked())
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match=r"illegal in state 0. Choose from \[1, 2\]"):
        env.step(0)
    observation, *_, info = env.step(1)
    assert LEGAL[observation, env.action_space.sample(info["action_mask"])]


@pytest.mark.parametrize("factor", [1, 1000])
def test_only_legal_actions_are_simulated(factor):
    mdp = masked().stretch(factor)
    agent = Agent(mdp, seed=0, learner_kwargs={"radius": 5}).learn(episodes=20_000)
    bounds = agent.certificate()
    assert set(successors_seen(agent)) == set(map(tuple, np.argwhere(LEGAL).tolist()))
    assert bounds.lower <= evaluate(mdp, agent.policy) <= solve(mdp).value + 1e-3
    assert solve(mdp).value <= bounds.upper < bounds.lower + 1.5


def test_simulated_and_stepped_calls_share_their_masks():
    agent = Agent(masked(), seed=0)
    for callback in (lambda *_: True, None, lambda *_: True, None):
        agent.learn(30, callback=callback)
    assert all(LEGAL[pair] for pair in successors_seen(agent))
    assert len(successors_seen(Agent(Monitor(TabularEnv(masked())), seed=0).learn(900))) == 7


@pytest.mark.parametrize("callback", [None, lambda *_: True], ids=["compiled", "stepped"])
def test_a_game_with_legal_actions_is_certified(callback):
    arrays = random_arrays(np.random.default_rng(1), 4, 3, 3)
    game = TabularGame(*arrays, 3, legal=(LEGAL, LEGAL[::-1]))
    agent = SelfPlay(TabularGameEnv(game), seed=0).learn(episodes=3000, callback=callback)
    bounds = agent.certificate()
    assert all(LEGAL[s, a] and LEGAL[3 - s, b] for s, (a, b) in successors_seen(agent))
    assert bounds.lower <= solve(game).value <= bounds.upper < bounds.lower + 3


def test_an_unrolled_model_has_a_key_for_each_step_and_observation():
    states, actions = Codec(gym.spaces.Discrete(12)), Codec(gym.spaces.Discrete(3), "action")
    index, mdp = StateIndex([states], [actions], 100), masked(3)
    batch = Simulator(
        unrolled(mdp), index, objective_with(3), np.random.default_rng(0)
    ).sample_everywhere(500)
    keys = np.array(index.observations())
    steps, seen = np.divmod(keys[batch.states], 4)
    assert ((batch.next_states == END) == (steps == 2)).all()
    assert (keys[batch.next_states] // 4 == steps + 1)[steps < 2].all()
    assert batch.rewards == pytest.approx(mdp.rewards[seen, batch.actions])


def test_a_step_dependent_environment_shows_plain_states():
    env = TabularEnv(TabularMDP(np.eye(2)[[[[1], [1]], [[1], [1]]]], [[[1], [2]], [[3], [4]]]))
    env.reset()
    assert [env.step(0)[:4] for _ in range(2)] == [(1, 1, False, False), (1, 4, False, True)]


def test_a_model_that_is_changed_later_is_not_played():
    mdp = TabularMDP(np.eye(2)[:, None], [[1], [0]], 2)
    env = TabularEnv(mdp)
    assert env.model is mdp
    with pytest.raises(AttributeError):
        env.model = mdp.stretch(2)
    mdp.horizon, mdp.initial[:] = 1, [0, 1]
    assert (env.reset()[0], env.step(0)[1:4]) == (0, (1, False, False))
    assert solve(model_of(env)).value == 2
    assert Agent(env, seed=0).learn(episodes=200).certificate().lower > 1.5


@pytest.mark.parametrize("target", ["instance", "wrapper", "class", "later"])
def test_a_patched_step_is_played_and_not_simulated(target, monkeypatch):
    core = TabularEnv(TabularMDP([[[1]]], [[1]], 1, reward_range=(0, 1)))
    env, ranges = gym.wrappers.TimeLimit(core, 1), {"reward_range": (0, 1), "seed": 0}
    early = Agent(env, **ranges, value_range=(0, 1), return_range=(0, 1))
    patched = {"wrapper": env, "class": TabularEnv}.get(target, core)
    monkeypatch.setattr(patched, "step", lambda *_: (0, 0.0, False, True, {}))
    assert model_of(env) is None
    agent = early if target == "later" else Agent(env, **ranges)
    assert agent.learn(episodes=200).certificate().upper < 0.5
