"""One task has one answer, by every route, to every verb, with every form of policy.

Each seed draws a small model whose labels clash with their indices, and an objective. The truth is
worked out here, in plain NumPy. `make routes` tries more seeds.
"""

import math
import os
from functools import cached_property
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from hf_agents import Agent, Log, Policy, certify, estimate, evaluate, solve
from hf_envs import TabularEnv, TabularMDP

OBJECTIVES = [{"horizon": 4}, {"gamma": 0.6}, {"horizon": 3, "gamma": 0.5}, {}]
STATES, ACTIONS, END = 3, 3, 4  # The labels count from 1, so each is another's index.
EPISODES, LEARNING_EPISODES, DELTA, MOST_STEPS = 60, 600, 1e-4, 40


class Task:
    def __init__(self, seed, folder):
        self.seed = seed
        rng, self.folder = np.random.default_rng(seed), folder
        self.objective = OBJECTIVES[seed % len(OBJECTIVES)]
        self.horizon, self.gamma = self.objective.get("horizon"), self.objective.get("gamma", 1)
        self.moves = 0.6 * rng.dirichlet(np.ones(STATES), (STATES, ACTIONS))
        self.rewards = rng.permuted(np.tile([0.0, 1, 3], (STATES, 1)), axis=1) + rng.random(
            (STATES, 1)
        )
        self.pure = np.eye(ACTIONS)[rng.integers(ACTIONS, size=STATES)]
        self.mixed = 0.75 * self.pure + 0.25 * np.roll(self.pure, 1, axis=1)
        self.ranges = {"reward_range": (0, 4), "value_range": (0, 10)}
        self.model, self.log = self.built([]), self.logged(rng)
        self.optimum = self.backed_up(lambda q, step: q.max(axis=1))

    def built(self, useless):
        """With `useless` actions, the same labels get other indices."""

        def outcomes(state, action):
            if action in useless:
                return [(1, END, 0)]
            chances, reward = self.moves[state - 1, action - 1], self.rewards[state - 1, action - 1]
            return [(p, after, reward) for after, p in enumerate([*chances, 1 - chances.sum()], 1)]

        def actions(state):
            return [] if state == END else [*useless, 1, 2, 3]

        return TabularMDP.from_rules(1, actions, outcomes, **self.objective)

    def logged(self, rng):
        rows = []
        for episode in range(600):
            state = 1
            while state != END:
                action = rng.integers(ACTIONS)
                chances = self.moves[state - 1, action]
                after = 1 + rng.choice(END, p=[*chances, 1 - chances.sum()])
                rows.append(
                    (episode, state, action + 1, self.rewards[state - 1, action], after == END)
                )
                state = after
        return pd.DataFrame(rows, columns=["episode", "state", "action", "reward", "terminated"])

    def backed_up(self, value_of):
        values = np.zeros(STATES)
        for step in reversed(range(self.horizon or MOST_STEPS)):
            values = value_of(self.rewards + self.gamma * self.moves @ values, step)
        return values[0]

    def value(self, policy, first=0):
        """Of an array, or of whatever has `probabilities` for states that count from `first`."""
        if isinstance(policy, np.ndarray):
            return self.backed_up(lambda q, step: (policy * q).sum(axis=1))
        states = np.arange(STATES) + first
        return self.backed_up(lambda q, step: (policy.probabilities(states, step) * q).sum(axis=1))

    def saved(self, name, write):
        write(path := self.folder / name)
        return path

    def env(self):
        return TabularEnv(self.model)

    @cached_property
    def forms(self):
        """Each form of policy, with its true value."""
        pure, mixed = self.value(self.pure), self.value(self.mixed)
        actions, labels = self.pure.argmax(axis=1), range(1, STATES + 1)
        chances = {s: dict(enumerate(row, 1)) for s, row in zip(labels, self.mixed, strict=True)}
        rows = [(s, a, p) for s, own in chances.items() for a, p in own.items()]
        best, renumbered = solve(self.model), solve(self.built([-1, 0]))
        agent = Agent(self.model, seed=0).learn(episodes=3)
        offline = Agent(self.log[:30], **self.log_objective)

        class Network:
            def predict(self, observation, state, episode_start, deterministic):
                return np.append(actions, 0)[observation], None

        return {
            "dict": (dict(zip(labels, actions + 1, strict=True)), pure),
            "dict of chances": (chances, mixed),
            "data frame": (pd.DataFrame(rows, columns=["state", "action", "probability"]), mixed),
            "array": (np.append(actions, 0), pure),
            "array of chances": (np.r_[self.mixed, self.mixed[:1]], mixed),
            "Policy of an array": (Policy(np.r_[self.pure, self.pure[:1]]), pure),
            "function": (lambda state: actions[state - 1] + 1, pure),
            "object with predict": (Network(), pure),
            "solution": (best.policy, self.optimum),
            "saved solution of other indices": (
                self.saved("best.zip", renumbered.policy.save),
                self.optimum,
            ),
            "agent": (agent, self.value(agent)),
            "saved agent": (self.saved("agent.zip", agent.save), self.value(agent)),
            "agent from a log": (offline, self.value(offline, first=1)),
            "exported file": (
                self.saved("best.csv", best.table().to_csv),
                self.value(best.policy.probabilities(np.arange(STATES))),
            ),
        }

    @property
    def log_objective(self):
        return self.objective or {"horizon": math.inf}


ROUTES = {
    "model": lambda task: task.model,
    "environment": lambda task: gym.wrappers.RecordEpisodeStatistics(task.env()),
    "wrapped": lambda task: gym.Wrapper(task.env()),
    "normalised": lambda task: gym.wrappers.NormalizeReward(task.env()),
    "vector, next step": lambda task: SyncVectorEnv([task.env] * 3),
    "vector, same step, normalised within": lambda task: SyncVectorEnv(
        [lambda: gym.wrappers.NormalizeReward(task.env())] * 3, autoreset_mode="SameStep"
    ),
    "vector, no autoreset": lambda task: SyncVectorEnv([task.env] * 2, autoreset_mode="Disabled"),
    "vector, wrapped": lambda task: gym.wrappers.vector.NormalizeReward(
        SyncVectorEnv([task.env] * 2)
    ),
    "vector in other processes": lambda task: AsyncVectorEnv(
        [lambda model=task.model: TabularEnv(model)] * 2
    ),
    "VecEnv": lambda task: DummyVecEnv([task.env] * 3),
    "VecNormalize": lambda task: VecNormalize(DummyVecEnv([task.env] * 2), norm_obs=False),
    "log": lambda task: Log(task.log),
    "log in a file": lambda task: Log(
        task.saved("log.csv", lambda path: task.log.to_csv(path, index=False))
    ),
}


def refusal(route, form):
    """All that is refused. A log has no indices, so a policy that holds only those is left out there."""
    return "dict of labels" if form == "function" and "log" not in route else None


def holds_only_indices(form):
    return "array" in form or form == "object with predict"


def is_near(found, truth):
    """Within twice the interval, which is about four standard errors."""
    low, high = (2 * end - found.value for end in (found.low, found.high))
    return low - 1e-6 <= truth <= high + 1e-6


@pytest.fixture(autouse=True)
def brief_probes(monkeypatch):
    """Each call compares wrapped sub-environments by play, which would take most of the time."""
    for name in ("_PROBING_STEPS", "_FEWEST_PROBING_STEPS"):
        monkeypatch.setattr(f"hf_agents._sources.environments.identity.{name}", 20)


@pytest.fixture(scope="module", params=range(int(os.environ.get("ROUTE_SEEDS", len(OBJECTIVES)))))
def task(request, tmp_path_factory):
    return Task(request.param, tmp_path_factory.mktemp("routes"))


@pytest.fixture(params=ROUTES)
def route(request, task):
    source = ROUTES[request.param](task)
    yield request.param, source
    getattr(source, "close", int)()


def test_exact_answers(task):
    assert solve(task.model, 1e-7).value == pytest.approx(task.optimum, abs=1e-5)
    for form, (policy, truth) in task.forms.items():
        if cause := refusal("model", form):
            with pytest.raises(ValueError, match=cause):
                evaluate(task.model, policy)
        else:
            assert evaluate(task.model, policy, 1e-7) == pytest.approx(truth, abs=1e-5), form


def test_estimates_and_certificates(task, route):
    name, source = route
    terms = task.log_objective if "log" in name else {"episodes": EPISODES, "seed": 0}
    for form, (policy, truth) in task.forms.items():
        if cause := refusal(name, form):
            with pytest.raises(ValueError, match=cause):
                estimate(source, policy, **terms)
            with pytest.raises(ValueError, match=cause):
                certify(source, policy, **terms, **task.ranges)
        elif not ("log" in name and holds_only_indices(form)):
            proved = certify(source, policy, delta=DELTA, **terms, **task.ranges)
            assert proved.lower <= truth <= proved.upper and not proved.refuted, form
            assert is_near(proved.estimate, truth), form
            assert is_near(estimate(source, policy, **terms), truth), form


def test_learning(task, route):
    name, source = route
    terms = {"delta": DELTA, "seed": 0, **task.ranges}
    if "log" in name:
        agents = [
            Agent(source, **task.log_objective, **terms),
            Agent(task.model, **terms).learn(log=source),
        ]
    else:
        agent = Agent(source, **terms).learn(episodes=LEARNING_EPISODES)
        agents = [
            agent,
            Agent.load(task.saved("learned.zip", agent.save), source).learn(episodes=50),
        ]
    other, its_value = task.forms["dict"]
    for agent in agents:
        value, proved = task.value(agent, first=int(agent.env is None)), agent.certificate()
        assert (agent.horizon, agent.gamma) == (task.horizon, task.gamma)
        assert (
            task.optimum - 0.5
            <= value
            == pytest.approx(evaluate(task.model, agent, 1e-7), abs=1e-5)
        )
        assert proved.lower <= value <= task.optimum + 1e-9 <= proved.upper and not proved.refuted
        assert is_near(agent.estimate(), value)
        assert is_near(agent.estimate(against=other), value - its_value)
        assert {*agent.table()["action"]} <= {1, 2, 3} == {*agent.table()["observation"]}


class WithCoins(gym.ObservationWrapper):
    """Shows five coins beside the state. They matter to nothing, so samples can be shared."""

    observation_space = gym.spaces.MultiDiscrete([END, *[2] * 5])

    def observation(self, state):
        return np.r_[state, self.np_random.integers(2, size=5)]

    @staticmethod
    def showing(state):
        return np.array([(state, *coins) for coins in np.ndindex(*[2] * 5)])


class AsFraction(gym.ObservationWrapper):
    observation_space = gym.spaces.Box(0, 1, (1,), np.float64)

    def observation(self, state):
        return np.array([state / 7])  # The start is a whole number, so the agent changes learner.

    @staticmethod
    def showing(state):
        return np.array([[state / 7]])


STEPPED = [name for name in ROUTES if not {"model", "log", "processes"} & set(name.split())]


@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("wrapper", [WithCoins, AsFraction])
def test_learning_from_similar_states(task, wrapper, turn):
    """These learners are slower, so the tasks take the routes in turn."""
    shown = SimpleNamespace(env=lambda: wrapper(task.env()))
    source = ROUTES[STEPPED[(2 * task.seed + turn) % len(STEPPED)]](shown)
    terms = {"delta": DELTA, "seed": 0, **task.objective, **task.ranges}
    agent = Agent(source, **terms).learn(episodes=100)
    loaded = Agent.load(task.saved("similar.zip", agent.save), source)

    def value_of(policy):
        def expected(q, step):
            rows = [
                policy.probabilities(wrapper.showing(s), step).mean(axis=0) for s in range(STATES)
            ]
            return (rows * q).sum(axis=1)

        return task.backed_up(expected)

    assert value_of(loaded) == value_of(agent)
    for each in (agent, loaded.learn(episodes=50)):
        value, proved = value_of(each), certify(source, each, episodes=EPISODES, **terms)
        assert value > task.value(np.full((STATES, ACTIONS), 1 / ACTIONS))
        assert proved.lower <= value <= proved.upper and not proved.refuted
        assert is_near(proved.estimate, value) and is_near(each.estimate(), value)
        if wrapper is AsFraction:
            with pytest.raises(ValueError, match="certify"):
                each.certificate()
        else:
            assert (
                each.certificate().lower <= value <= task.optimum + 1e-9 <= each.certificate().upper
            )
            assert {"observation[0]", "action"} <= {*each.structure()["depends_on"][-2]}
