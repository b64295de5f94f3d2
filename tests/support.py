"""Small environments, and plain references that share no code with the package."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import strategies
from scipy import optimize

from hf_agents._cli.app import main
from hf_agents._learners.learner import problem_of
from hf_agents._sources.environments.connect import EnvRecipe
from hf_envs import TabularGame, TabularMDP, model_of

UNIT = {"reward_range": (0, 1), "value_range": (0, 1)}

rngs = strategies.integers(0, 2**32).map(np.random.default_rng)

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"


def model(name, **options):
    return model_of(EnvRecipe(name, options).make())


def random_arrays(rng, size, *actions):
    transitions = rng.dirichlet(np.full(size, 0.4), (size, *actions))
    return transitions, rng.uniform(-1, 1, (size, *actions))


def random_model(rng, horizon, players=1):
    arrays = random_arrays(rng, rng.integers(2, 6), *rng.integers(1, 4, players))
    return (TabularMDP, TabularGame)[players - 1](*arrays, horizon), *arrays


def matrix_value(payoffs):
    """By HiGHS."""
    rows, columns = payoffs.shape
    return -optimize.linprog(
        np.append(np.zeros(rows), -1),
        A_ub=np.hstack([-payoffs.T, np.ones((columns, 1))]),
        b_ub=np.zeros(columns),
        A_eq=[np.append(np.ones(rows), 0)],
        b_eq=[1],
        bounds=[(0, None)] * rows + [(None, None)],
    ).fun


def induction(transitions, rewards, horizon, choose=lambda q, step: q.max(axis=1)):
    values = np.zeros(len(rewards))
    for step in reversed(range(horizon)):
        values = choose(rewards + transitions @ values, step)
    return values


def successors_seen(agent):
    """{(observation, action): the observations that followed}, with None for the end."""
    task = agent.learner.task
    names, observations = (
        problem_of(task).index.pair_names(),
        [*problem_of(task).index.observations(), None],
    )
    seen = {}
    for pair, successor in problem_of(task).counts.entries[["pair", "successor"]].tolist():
        if pair >= 0:
            seen.setdefault(names[pair], set()).add(observations[successor])
    return seen


class Ring(gym.Env):
    """Four states in a ring, whatever the action. It never terminates, and starts at 0."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, reward=lambda state, action: float(action)):
        self.reward, self.steps = reward, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        reward, self.state = self.reward(self.state, action), (self.state + 1) % 4
        return self.state, reward, False, False, {}


def ring(limit=6, **options):
    return gym.wrappers.TimeLimit(Ring(**options), limit)


def follows_the_ring(agent):
    seen = successors_seen(agent)
    return len(seen) >= 4 and all(after == {(s + 1) % 4} for (s, _), after in seen.items())


def exit_code(arguments):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    return exit_.value.code
