"""An environment is recognised by what it does."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformReward
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from hf_agents import Agent, FixedOpponent, NotMarkovWarning, SelfPlay, estimate, explore
from hf_agents._agents.base import agent_state
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.replay import _first_mismatch, script_of
from hf_envs import AddCost, TabularEnv
from tests.agents.bounds.problems import bandit
from tests.support import FIXTURES, Ring, ring

SAFELY = {"cost_limit": 5, "cost_range": (0, 10)}


class Walk(gym.Env):
    """A slippery walk to the last of four cells. With `rng`, it ignores its seed."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, slip=0.3, prize=1.0, toll=0.0, rng=None):
        self.slip, self.prize, self.toll, self.rng, self.steps = slip, prize, toll, rng, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        if (self.rng or self.np_random).random() >= self.slip:
            self.cell = max(self.cell + 2 * int(action) - 1, 0)
        won = self.cell == 3
        return self.cell, self.prize * won, won, False, {"cost": self.toll * (self.cell == 2)}


def unseeded(stream, **options):
    return Walk(rng=np.random.default_rng(stream), **options)


def learned(env, steps=1500, **options):
    return Agent(env, horizon=10, seed=0, reward_range=(0, 1), **options).learn(steps)


@pytest.mark.parametrize(
    ("change", "results"),
    [
        (
            {"prize": 0.999},
            "action 1 at the observation 2 gives the end with reward 0.999, not .* 1",
        ),
        ({"toll": 0.5}, "same seed.* 2 with reward 0 and cost 0.5, not .* reward 0 and cost 0"),
        ({"slip": 0.28}, r"same seed.* gives the .*, not the "),
    ],
)
def test_a_replay_names_both_results(change, results, tmp_path):
    learned(Walk(), **SAFELY).save(tmp_path / "agent")
    Agent.load(tmp_path / "agent", Walk())
    with pytest.raises(ValueError, match=results):
        Agent.load(tmp_path / "agent", Walk(**change))


@pytest.mark.parametrize(
    ("change", "results"),
    [
        ({"prize": 0.9}, "observation 2 gave the end with reward 1 .* the end with reward 0.9 "),
        ({"toll": 0.5}, "gave the observation 2 with cost 0 .* with cost 0.5 "),
        ({"slip": 0.6}, r"gave the .* of \d+ samples\), and now gives"),
    ],
)
def test_new_samples_show_a_change_where_the_seed_is_ignored(change, results):
    agent = learned(unseeded(0), **SAFELY)
    before = agent.certificate()
    with pytest.raises(ValueError, match=results):
        agent.set_env(unseeded(1, **change))
    assert agent.certificate() == before


def test_a_few_samples_show_that_a_constant_has_changed():
    agent = learned(unseeded(0), 150, **SAFELY)
    with pytest.raises(ValueError, match="and now gives the end with reward 2"):
        agent.set_env(unseeded(1, prize=2))


@pytest.mark.parametrize("slip", [0.3, 0.004])
def test_an_environment_that_ignores_its_seed_is_not_refused(slip):
    refusals = 0
    for stream in range(15):
        try:
            learned(unseeded(stream, slip=slip), 250).set_env(unseeded(stream + 99, slip=slip))
        except ValueError:
            refusals += 1
    assert refusals == 0


def test_an_environment_that_shares_the_global_generator_is_not_refused():
    class Global(Walk):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                np.random.seed(seed)  # noqa: NPY002
            return super().reset()

    agent = learned(DummyVecEnv([lambda: Global(rng=np.random)] * 2), 400)
    agent.set_env(Global(rng=np.random))
    assert agent.learn(10).num_timesteps == 410


def timed():
    return gym.wrappers.TimeLimit(Walk(), 12)


VECTORS = {
    "sb3": lambda: DummyVecEnv([timed] * 3),
    "monitored sb3": lambda: VecMonitor(DummyVecEnv([timed] * 3)),
    "async": lambda: AsyncVectorEnv([timed] * 2),
    **{
        mode.value: partial(SyncVectorEnv, [timed] * 3, autoreset_mode=mode)
        for mode in AutoresetMode
    },
    **{
        f"monitored {mode.value}": lambda mode=mode: RecordEpisodeStatistics(
            SyncVectorEnv([timed] * 3, autoreset_mode=mode)
        )
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("make", VECTORS.values(), ids=VECTORS)
@pytest.mark.parametrize("terms", [{"horizon": 5, "step_dependent": True}, {"horizon": 12}])
def test_what_a_vector_recorded_replays_in_a_single_environment(make, terms):
    agent = Agent(env := make(), seed=0, reward_range=(0, 1), **terms)
    agent.learn(200).learn(100, lambda *_: True).learn(600, epsilon=0.01)
    script = script_of(agent_state(agent).problem)
    assert len(script.events) > 250
    assert _first_mismatch(script, adapter_for(single := timed())) is None
    assert single.unwrapped.steps == sum(event.action is not None for event in script.events)
    env.close()


def test_a_change_is_found_in_another_process():
    agent, envs = learned(Walk()), [AsyncVectorEnv([partial(Walk, s)] * 2) for s in (0.3, 0.28)]
    agent.set_env(envs[0])
    with pytest.raises(ValueError, match="with the same seed"):
        agent.set_env(envs[1])
    for env in envs:
        env.close()


@pytest.mark.parametrize("vector", [DummyVecEnv, AsyncVectorEnv])
def test_sub_envs_that_behave_differently_are_refused(vector):
    env = vector([lambda k=k: TransformReward(ring(), lambda r: k * r) for k in (1, 1, 2)])
    with pytest.raises(ValueError, match=r"sub-environments differ.* reward 2, not"):
        Agent(env)
    with pytest.raises(ValueError, match="sub-environments differ"):
        estimate(env, np.eye(2)[[0] * 4], episodes=4)
    env.close()


def test_an_unchecked_change_is_found_while_learning(tmp_path):
    learned(Walk()).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent", env := Walk(prize=0.5), check_env=False)
    assert env.steps == 0
    with pytest.raises(ValueError, match=r"does not match.* reward 0\.5"):
        agent.learn(500)
    with pytest.warns(NotMarkovWarning):
        assert "does not match" in agent.certificate().refuted


def test_the_check_and_saving_change_nothing(tmp_path):
    agent = learned(env := Walk())
    agent.save(tmp_path / "agent")
    assert env.steps == 1500
    monitor = Monitor(Walk())
    checked, unchecked = (
        Agent.load(tmp_path / "agent", each, check_env=each is monitor)
        for each in (monitor, Walk())
    )
    assert not monitor.get_episode_lengths()
    assert checked.learn(300).certificate() == unchecked.learn(300).certificate()


def test_a_wrapper_that_changes_nothing_is_accepted():
    agent = learned(Walk(), 100)
    agent.set_env(AddCost(TransformReward(Walk(), float), lambda *_: 1))
    assert agent.learn(5).num_timesteps == 105


def test_a_file_without_a_recording_is_checked_by_new_samples():
    path, env = FIXTURES / "v3" / "agent.zip", Agent.load(FIXTURES / "v3" / "agent.zip").recipe.make
    Agent.load(path, TransformReward(env(), float)).learn(100)
    with pytest.raises(ValueError, match="and now gives"):
        Agent.load(path, TransformReward(env(), lambda reward: reward - 0.25))


def test_an_exploration_of_another_environment_is_refused():
    found = explore(ring(), epsilon=0.5, seed=0)
    with pytest.raises(ValueError, match="does not match"):
        Agent(gym.wrappers.TimeLimit(Ring(lambda *_: 2.0), 6), exploration=found)


def test_another_opponent_is_refused():
    rock, paper = (FixedOpponent("hf/MatrixGame-v0", [row], "player_0") for row in np.eye(3)[:2])
    with pytest.raises(ValueError, match="does not match"):
        Agent(rock, seed=0).learn(20).set_env(paper)


def test_a_changed_game_is_refused():
    class Scaled(BaseParallelWrapper):
        def __init__(self, factor):
            super().__init__(make_env("hf/RandomGame-v0"))
            self.factor = factor

        def step(self, actions):
            views, rewards, *rest = self.env.step(actions)
            return views, {player: self.factor * paid for player, paid in rewards.items()}, *rest

    agent = SelfPlay(Scaled(1), seed=0).learn(200)
    agent.set_env(Scaled(1))
    with pytest.raises(ValueError, match=r"the action \(\d, \d\) at"):
        agent.set_env(Scaled(0.5))


class Job(gym.Env):
    """One step with a noisy cost, which it draws from NumPy's global generator."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, cost=0.51, verbose=False):
        self.cost = cost

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        return 0, {}

    def step(self, action):
        cost = self.cost + 0.04 * np.random.random()  # noqa: NPY002
        return 0, 1.5 - cost, True, False, {"cost": cost}


def proved_safe_in(env):
    limits = {"cost_limit": 0.7, "cost_range": (0, 1), "reward_range": (0, 1)}
    agent = Agent(env, horizon=1, seed=0, **limits).learn(episodes=2000)
    assert agent.certificate().safe
    return agent


def test_a_noisy_value_that_moves_within_its_cell_is_found_without_a_replay():
    agent = proved_safe_in(Job())
    agent.set_env(Job())
    with pytest.raises(ValueError, match=r"reward of about 0\.9\d*, and now gives 0\.5"):
        agent.set_env(Job(0.95))


@pytest.mark.filterwarnings("ignore::hf_agents.NotMarkovWarning")
def test_a_change_that_is_found_in_the_agents_own_environment_refutes_its_proof():
    agent = proved_safe_in(env := Job())
    env.cost = 0.95
    with pytest.raises(ValueError, match="does not match"):
        agent.set_env(env)
    assert not agent.certificate().safe


@pytest.mark.filterwarnings("ignore::hf_agents.NotMarkovWarning")
def test_fresh_episodes_refute_a_proof_that_they_contradict():
    agent = proved_safe_in(env := Job())
    env.cost = 0.95
    figures = agent.report().figures
    assert not figures["safe"] and "Fresh episodes" in figures["refuted"]
    assert agent.certificate().refuted


def test_a_tiny_delta_does_not_hide_what_a_replay_finds(monkeypatch):
    monkeypatch.setattr("hf_agents._sources.environments.replay._MOST_REPLAYED", 500)
    agent = Agent(TransformReward(ring(), float), horizon=5, delta=1e-9, seed=0).learn(20)
    with pytest.raises(ValueError, match="with the same seed"):
        agent.set_env(TransformReward(ring(), lambda reward: reward + 1))


def test_an_option_that_restates_its_default_is_no_change():
    spec = gym.envs.registration.EnvSpec("Job-v0", Job, max_episode_steps=1)
    agent = Agent(gym.make(spec), seed=0).learn(20)
    agent.set_env(gym.make(spec, cost=0.51, verbose=False))
    with pytest.raises(ValueError, match=r"its cost is 0\.52, not 0\.51"):
        agent.set_env(gym.make(spec, cost=0.52))


def test_a_log_with_rounded_rewards_shows_no_change():
    env = TransformReward(TabularEnv(bandit([(1, 1)])), lambda reward: reward / 3)
    log = {"episode": range(200), "state": [0] * 200, "action": [0] * 200}
    log |= {"reward": [0.333333] * 200, "terminated": [True] * 200}
    agent = Agent(env, seed=0).learn(log=log)
    agent.set_env(env)
    assert agent.learn(episodes=200).num_episodes == 400
