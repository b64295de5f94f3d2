"""Exact answers about known models that never end."""

from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._core.policy import Policy
from hf_agents._core.policy_table import PolicyTable
from hf_agents._core.strategy import Strategy
from hf_agents._planning.chains import Dynamics, chain_gains
from hf_agents._planning.known import KnownModel
from hf_envs._models import TabularMDP


class Solution:
    """The optimum of a model: gain + bias(s) = max_a (r + P·bias), with a least bias of 0."""

    gain: float
    bias: np.ndarray
    policy: Policy

    def __init__(self, dynamics: Dynamics, rewards: np.ndarray, num_actions: int) -> None:
        if (optimum := dynamics.optimum(rewards)) is None:
            raise ValueError(
                "The model is not communicating, even weakly: play can be trapped away from the "
                "best loop, so the optimal gain may depend on the start. Keep only states that can "
                "all reach each other, and those that lead to them."
            )
        self._dynamics, (self.gain, self.bias, pairs) = dynamics, optimum
        positions = pairs - dynamics.legal.first[:-1]
        self.policy = Policy(PolicyTable(Strategy.pure(positions), dynamics.legal, num_actions))

    @cached_property
    def diameter(self) -> float:
        """The longest of the least expected times from one state to another; it may be infinite."""
        return self._dynamics.diameter()

    def __repr__(self) -> str:
        return f"<Solution: gain {self.gain:.6g}, span of the bias {self.bias.max():.6g}>"


def solve(model: TabularMDP) -> Solution:
    """The exact optimum of a weakly communicating model, periodic or not.

    Any horizon or discount is ignored.
    """
    process = _read(model).process
    dynamics = Dynamics(process.legal, process.moves[:, :-1])
    return Solution(dynamics, process.rewards, model.num_actions)


def evaluate(model: TabularMDP, policy: Any) -> float:
    """The exact long-run reward per step of a stationary `Policy` or table, from the start."""
    known = _read(model)
    sides = known.strategies({0: policy})
    if len(sides[0].starts) > 1:
        raise ValueError(
            "A gain needs a stationary policy. Give a table of shape (states, actions)."
        )
    chain = known.process.under(known.arena, *map(Strategy.weights, sides, known.arena))
    return float(model.initial @ chain_gains(chain.moves[:, :-1], chain.rewards))


def _read(model: TabularMDP) -> KnownModel:
    known = KnownModel(model)
    if known.is_game or known.table.endings().any():
        raise ValueError(
            "Average reward needs a communicating MDP that never terminates. For an episodic or "
            "step-dependent model, or a game, use hf_agents.solve."
        )
    return known
