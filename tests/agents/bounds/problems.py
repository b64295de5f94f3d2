"""Problems made of given counts, and environments that keep their model to themselves."""

import gymnasium as gym
import numpy as np

from hf_agents._bounds.sets.balls import kl_balls, tally
from hf_agents._bounds.sets.support import least_probabilities, support_of
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import objective_with
from hf_agents._core.split import Split
from hf_agents._data.candidates import Bets, Rollouts
from hf_agents._data.counts import ROW, batch_of
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_envs import TabularEnv, TabularMDP
from hf_envs._spaces import Codec

SETS_ALONE = Split(sets=1)


def problem_with(
    rows,
    states=2,
    declared=None,
    reward_range=(0, 1),
    starts=(),
    split=SETS_ALONE,
    horizon=10,
    **more,
):
    """Rows are (pair, reward, successor, count), with one action in each state."""
    observations, actions = (Codec(gym.spaces.Discrete(n)) for n in (declared or states, 1))
    objective = objective_with(horizon)
    data = Dataset.empty([observations], [actions], objective, 10**6)
    data.index.add_unmasked(list(range(states)))
    table = np.array([(*row, 1, 0, 0) for row in rows], ROW)
    data.counts.add(batch_of(table, np.array(starts, np.int64), 0, data.index.layout))
    return Problem(data, objective, Declarations(reward_range, **more), split)


def tally_of(problem):
    return tally(problem.counts, problem.index, problem.declared.reward_range)


def balls_of(problem):
    return kl_balls(tally_of(problem), problem.counts.sizes, UnionBound.of(problem).balls())[0]


def support_in(problem):
    least = least_probabilities(problem.declared, problem.num_pairs)
    return support_of(problem.counts, problem.data.hidden, least, UnionBound.of(problem).support())


def rollouts_with(returns, stake=0.0, number=1, unfinished=0, tail=0.0):
    """Rollouts whose rewards and costs both had these totals."""
    bets = Bets(list(returns), [stake] * len(returns), stake)
    return Rollouts(number, None, None, [tail] * len(returns), bets, bets, unfinished)


def hidden(mdp):
    return gym.Wrapper(TabularEnv(mdp))


def bandit(*arms, horizon=1):
    """Each arm is a list of (chance, reward)."""
    return TabularMDP.from_outcomes([[[(p, 0, r, True) for p, r in arm] for arm in arms]], horizon)
