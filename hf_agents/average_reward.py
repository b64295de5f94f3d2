"""Tasks that never end, after Zhang & Ji (2019). To learn one, use `Agent(env, "ebf")`."""

import itertools
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from hf_agents._agents.session import Session, new_task, random_stream
from hf_agents._agents.training import Budget, train
from hf_agents._core.policy import Policy
from hf_agents._core.strategy import Strategy, weight
from hf_agents._drivers.connect import make_env, open_port
from hf_agents._learners.endless.diameter import Shuttle
from hf_agents._planning.chains import Dynamics, chain_gains
from hf_agents._planning.exact import KnownModel
from hf_envs._inputs import as_count
from hf_envs._models import TabularMDP
from hf_envs._shuttle import with_heading

__all__ = ["Solution", "evaluate", "learn_diameter", "solve"]


class Solution:
    """The optimum of a model: gain + bias(s) = max_a (r + P·bias), with a least bias of 0."""

    gain: float
    bias: np.ndarray
    policy: Policy

    def __init__(self, dynamics: Dynamics, rewards: np.ndarray, num_actions: int) -> None:
        self._dynamics = dynamics
        self.gain, self.bias, pairs = dynamics.optimum(rewards)
        self.policy = Policy._of(Strategy.pure(pairs % num_actions), dynamics.menu, num_actions)

    @cached_property
    def diameter(self) -> float:
        """The longest of the least expected times from one state to another."""
        return self._dynamics.diameter()

    def __repr__(self) -> str:
        return f"<Solution: gain {self.gain:.6g}, span of the bias {self.bias.max():.6g}>"


def solve(model: TabularMDP) -> Solution:
    """The exact optimum of a communicating model, periodic or not. Any horizon is ignored."""
    _, dynamics, rewards = _read(model)
    if not dynamics.is_communicating():
        raise ValueError(
            "The model is not communicating: some state cannot be reached from another, so the "
            "optimal gain may depend on the start. Keep only states that can all reach each other."
        )
    return Solution(dynamics, rewards, model.num_actions)


def evaluate(model: TabularMDP, policy: Any) -> float:
    """The exact long-run reward per step of a stationary `Policy` or table, from the start."""
    known, dynamics, rewards = _read(model)
    starts, (choices, *_), mixtures = known.strategy(policy, 0)
    if len(starts) > 1:
        raise ValueError(
            "A gain needs a stationary policy. Give a table of shape (states, actions)."
        )
    weights = [weight(c, mixtures, action) for c in choices for action in range(model.num_actions)]
    picks = sparse.csr_array((weights, (dynamics.menu.owners(), np.arange(len(weights)))))
    return float(model.initial @ chain_gains(picks @ dynamics.moves, picks @ rewards))


def _read(model: TabularMDP) -> tuple[KnownModel, Dynamics, np.ndarray]:
    known, table = KnownModel(model), model._outcomes
    if known.is_game or table.terminated.any():
        raise ValueError(
            "Average reward needs a communicating MDP that never terminates. For an episodic "
            "model or a game, use hf_agents.solve."
        )
    shape = len(known.menus.joint.actions), model.num_states
    places = table.pairs.astype(np.int32), table.successors.astype(np.int32)
    dynamics = Dynamics(known.menus.joint, sparse.csr_array((table.probabilities, places), shape))
    return known, dynamics, np.bincount(table.pairs, table.probabilities * table.rewards)


def learn_diameter(env: Any, total_timesteps: int, seed: int | None = None) -> float:
    """Estimate the diameter by shuttling between every two states: the paper's Algorithm 3.

    The steps are shared evenly between the pairs of states. The estimate tends to be too high, and
    is infinite if some trip was never completed.
    """
    env, total = make_env(env), as_count(total_timesteps, "total_timesteps")
    port, rng = open_port(env), random_stream(seed, "diameter")
    if not isinstance(env, gym.Env) or port.time_limit is not None:
        raise ValueError("learn_diameter needs one Gymnasium environment with no time limit.")
    size = port.observations[0].size
    pairs = size * (size - 1) // 2
    if total < pairs:
        raise ValueError(f"{size} states make {pairs} pairs. Give many more steps than that.")
    diameter = 0.0
    for ends in itertools.combinations(range(size), 2):
        port = open_port(with_heading(env, ends))
        task = new_task(port, None)
        shuttle = Shuttle(task, rng, ends, total // pairs)
        session = Session(task, shuttle, rng)
        session.connect(port)
        train(session, Budget(total // pairs, None, None))
        diameter = max(diameter, shuttle.longer_trip())
    return diameter
