import json
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from hf_agents import Agent, NotMarkovWarning, certify
from hf_agents._learners.learner import problem_of
from tests.agents.bounds.problems import hidden
from tests.support import UNIT, model


class Corridor(gym.Env):
    """Six cells. `pay` gives the reward for reaching the last, and `slip` the chance of staying."""

    observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(3)

    def __init__(self, pay=lambda t, noise: 1.0, slip=lambda t: 0, dies_at=None):
        self.pay, self.slip, self.dies_at = pay, slip, dies_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        if self.np_random.random() >= self.slip(self.t):
            self.cell = max(0, self.cell + int(action) - 1)
        won = self.cell == 5
        reward = self.pay(self.t, self.np_random.random()) if won else 0.0
        return self.cell, reward, won or self.t == self.dies_at, False, {}


KINDS = {
    "MiniGrid's reward": {"pay": lambda t, _: 1 - 0.9 * t / 100},
    "a slow drift": {"pay": lambda t, _: 1 - t / 1e5, "slip": lambda t: 0.2},
    "a drift under noise": {"pay": lambda t, noise: 0.8 - t / 400 + noise / 5},
    "seasons": {"slip": lambda t: 0.2 + 0.3 * (t % 4 == 0)},
    "a late wind": {"slip": lambda t: 0.2 + 0.2 * (t > 15)},
    "a limit that terminates": {"slip": lambda t: 0.9, "dies_at": 100},
}


@pytest.mark.parametrize("kind", KINDS)
def test_dependence_on_the_step_is_found_within_100000_steps(kind):
    agent = Agent(Corridor(**KINDS[kind]), horizon=100, seed=0, **UNIT)
    with pytest.warns(NotMarkovWarning, match="step_dependent=True"):
        agent.learn(100_000, epsilon=0.01)
    assert "depends on the step" in agent.certificate().refuted


def test_a_refuted_certificate_says_so_everywhere(tmp_path):
    with pytest.warns(NotMarkovWarning):
        agent = Agent(Corridor(**KINDS["MiniGrid's reward"]), horizon=100, seed=0, **UNIT)
        agent.learn(30_000, epsilon=0.05).save(tmp_path / "agent")
    with pytest.warns(NotMarkovWarning):
        loaded = Agent.load(tmp_path / "agent")
        loaded.value_range = None
        assert "refuted='The environment is not Markov" in repr(loaded.certificate())
    assert "REFUTED" in str(agent.report())
    assert "not Markov" in json.dumps(agent.report().figures)
    assert "proves nothing" in agent.explain()
    with pytest.warns(NotMarkovWarning):
        env, policy = Corridor(**KINDS["seasons"]), np.eye(3)[[2] * 6]
        assert certify(env, policy, horizon=100, episodes=3000, seed=0, **UNIT).refuted


class Remembered(gym.Env):
    """The third step repeats the first one's action for a reward, but hides what that was."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.actions = []
        return 0, {}

    def step(self, action):
        self.actions.append(action)
        if len(self.actions) < 3:
            return len(self.actions), 0.0, False, False, {}
        return 0, float(action == self.actions[0]), True, False, {}


def test_returns_that_beat_the_models_bound_refute_it():
    """Random play shows every third action to pay half the time; then one policy always wins."""
    agent = Agent(Remembered(), "uniform", horizon=3, seed=0, **UNIT).learn(episodes=20_000)
    assert agent.certificate().upper < 0.6
    assert agent.certificate().refuted is None
    problem_of(agent.learner.task).data.add_returns([1.0] * 2000)
    agent.return_range = 0, 1
    with pytest.warns(NotMarkovWarning, match="above the upper bound"):
        assert agent.certificate().refuted


class Cued(gym.Env):
    """Starts in cell 0 or 1, and then wanders among cells 2 to 4. `pays` sees what is hidden."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def __init__(self, pays):
        self.pays = pays

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.previous = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        paid = self.np_random.random() < self.pays(self.cue, self.previous, action)
        self.previous = action
        return int(self.np_random.integers(2, 5)), float(paid), False, False, {}


# The first step of each has the previous action 0, so the first kind also varies with the step.
HIDDEN = {
    "the previous observation and action": lambda cue, previous, action: 0.1 + 0.8 * previous,
    "the episode's first observation": lambda cue, previous, action: 0.1 + 0.8 * cue,
}


def log_of(env, episodes, seed=0):
    rng, rows = np.random.default_rng(seed), []
    env.reset(seed=seed + 1)
    for episode in range(episodes):
        state, _ = env.reset()
        for _ in range(6):
            successor, reward, *_ = env.step(action := int(rng.integers(2)))
            rows.append((episode, state, action, reward, successor, False))
            state = successor
    names = "episode", "state", "action", "reward", "next_state", "terminated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def agent_on(route, pays, **terms):
    terms = {"horizon": 6, "reward_range": (0, 1), "seed": 0, **terms}
    if route == "log":
        return Agent(log_of(Cued(pays), 700, terms["seed"]), **terms)
    env = Cued(pays) if route == "single" else SyncVectorEnv([lambda: Cued(pays)] * 3)
    return Agent(env, "uniform", **terms).learn(4200)


@pytest.mark.parametrize("step_dependent", [False, True])
@pytest.mark.parametrize("route", ["single", "vector", "log"])
@pytest.mark.parametrize("cause", HIDDEN)
def test_a_hidden_history_is_named(cause, route, step_dependent):
    with warnings.catch_warnings(action="ignore", category=NotMarkovWarning):
        found = agent_on(route, HIDDEN[cause], step_dependent=step_dependent).certificate()
    assert f"depends on {cause}" in str(found.refuted)
    assert "step_dependent" not in found.refuted


@pytest.mark.parametrize("route", ["single", "vector", "log"])
def test_markov_histories_raise_no_alarm(route):
    with warnings.catch_warnings(action="ignore", category=NotMarkovWarning):
        for seed in range(3):
            agent = agent_on(route, lambda *seen: 0.2 + 0.5 * seen[2], seed=seed, delta=0.5)
            assert agent.certificate().refuted is None


def test_sub_envs_whose_chances_differ_refute_the_certificate():
    def coin(chance):
        rng = np.random.default_rng(
            round(10 * chance)
        )  # It ignores its seed, so no replay can tell.
        return Corridor(pay=lambda *_: float(rng.random() < chance))

    env = SyncVectorEnv([lambda: coin(0.3), lambda: coin(0.7)])
    with pytest.warns(NotMarkovWarning, match="depends on the sub-environment"):
        Agent(env, horizon=20, seed=0, **UNIT).learn(5000)


def test_false_alarms_are_rarer_than_delta():
    def alarmed(seed):
        mdp = model("hf/RandomMDP-v0", size=3, horizon=12, noise="uniform", instance_seed=seed)
        agent = Agent(hidden(mdp), reward_range=(0, 1), delta=0.5, seed=seed)
        return any(
            agent.learn(steps, epsilon=0.01).certificate().refuted for steps in (500, 7, 2500)
        )

    with warnings.catch_warnings(action="ignore"):
        assert sum(map(alarmed, range(20))) <= 1
