"""Exact answers about known models that never end."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._core.policy import Policy
from hf_agents._core.policy_table import PolicyTable
from hf_agents._core.strategy import Strategy, weight
from hf_agents._planning.chains import Dynamics, chain_gains
from hf_agents._planning.exact import KnownModel
from hf_envs._models import TabularMDP, model_table


class Solution:
    """The optimum of a model: gain + bias(s) = max_a (r + P·bias), with a least bias of 0."""

    gain: float
    bias: np.ndarray
    policy: Policy

    def __init__(self, dynamics: Dynamics, rewards: np.ndarray, num_actions: int) -> None:
        self._dynamics = dynamics
        self.gain, self.bias, pairs = dynamics.optimum(rewards)
        self.policy = Policy(
            PolicyTable(Strategy.pure(pairs % num_actions), dynamics.legal, num_actions)
        )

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
    picks = sparse.csr_array((weights, (dynamics.legal.owners(), np.arange(len(weights)))))
    return float(model.initial @ chain_gains(picks @ dynamics.moves, picks @ rewards))


def _read(model: TabularMDP) -> tuple[KnownModel, Dynamics, np.ndarray]:
    known, table = KnownModel(model), model_table(model).outcomes
    if known.is_game or table.terminated.any():
        raise ValueError(
            "Average reward needs a communicating MDP that never terminates. For an episodic "
            "model or a game, use hf_agents.solve."
        )
    shape = len(known.arena.joint.actions), model.num_states
    places = table.pairs.astype(np.int32), table.successors.astype(np.int32)
    dynamics = Dynamics(known.arena.joint, sparse.csr_array((table.probabilities, places), shape))
    return known, dynamics, np.bincount(table.pairs, table.probabilities * table.rewards)
