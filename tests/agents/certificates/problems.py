"""Problems made of given counts, and environments that keep their model to themselves."""

import gymnasium as gym
import numpy as np

from hf_agents._core.counts import ROW, batch_of
from hf_agents._core.experience import Experience
from hf_agents._core.problem import Problem
from hf_agents._core.states import StateIndex
from hf_agents._core.terms import Declarations, Objective
from hf_envs import TabularEnv, TabularMDP
from hf_envs._spaces import Codec


def problem_with(
    rows, states=2, declared=None, reward_range=(0, 1), starts=(), split="balls", horizon=10, **more
):
    """Rows are (pair, reward, successor, count), with one action in each state."""
    observations, actions = (
        Codec(gym.spaces.Discrete(declared or states)),
        Codec(gym.spaces.Discrete(1)),
    )
    index = StateIndex([observations], [actions], 10**6)
    index.add_unmasked(list(range(states)))
    terms = Objective("mdp", horizon), Declarations(reward_range, **more)
    problem = Problem(*terms, Experience(index, horizon), split)
    table = np.array([(*row, 1) for row in rows], ROW)
    problem.counts.add(batch_of(table, np.array(starts, np.int64), 0, index.layout))
    return problem


def hidden(mdp):
    return gym.Wrapper(TabularEnv(mdp))


def bandit(*arms, horizon=1):
    """Each arm is a list of (chance, reward)."""
    return TabularMDP.from_outcomes([[[(p, 0, r, True) for p, r in arm] for arm in arms]], horizon)
