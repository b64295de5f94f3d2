"""Exact average-reward solutions of known models that never end."""

from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._core.notices import explained
from hf_agents._evaluation.tabulation import tables_on
from hf_agents._planning.exact.average_reward import diameter, gains_and_bias, optimal_gains
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_envs._environments import facts_of_model
from hf_envs._model_labels import PlayerLabels
from hf_envs._models import TabularMDP


class Solution:
    """The optimum of a model. `gains` has each state's long-run reward per step, and `gain` the start's.

    Over the actions that keep the gain, gains(s) + bias(s) = max_a (r + P·bias). The least bias is 0.
    """

    gain: float
    gains: np.ndarray
    bias: np.ndarray
    policy: Policy

    def __init__(
        self,
        mdp: SparseMDP,
        num_actions: int,
        initial: Any = None,
        labels: PlayerLabels | None = None,
    ) -> None:
        self._mdp, (self.gains, self.bias, pairs) = mdp, optimal_gains(mdp)
        self.gain = float(np.average(self.gains, weights=initial))
        positions = pairs - mdp.legal.first[:-1]
        self.policy = Policy(
            PolicyTable(Strategy.pure(positions), mdp.legal, num_actions, labels=labels)
        )

    @cached_property
    def diameter(self) -> float:
        """The longest of the least expected times from one state to another; it may be infinite."""
        return diameter(self._mdp)

    def __repr__(self) -> str:
        return f"<Solution: gain {self.gain:.6g}, span of the bias {self.bias.max():.6g}>"


@explained("Solving the model.")
def solve(model: TabularMDP) -> Solution:
    """The exact optimum of a model that never terminates. Any horizon or discount is ignored."""
    return Solution(
        _continuing_model(model).mdp,
        model.num_actions,
        model.initial,
        *facts_of_model(model).labels,
    )


def evaluate(model: TabularMDP, policy: Any) -> float:
    """The exact long-run reward per step of a stationary policy, from the start."""
    known = _continuing_model(model)
    sides = known.strategies(tables_on(known, policy))
    if len(sides[0].starts) > 1:
        raise ValueError(
            "A gain needs a stationary policy. Give a table of shape (states, actions)."
        )
    chain = known.mdp.under(known.arena, *map(Strategy.weights, sides, known.arena))
    return float(model.initial @ gains_and_bias(chain)[0])


def _continuing_model(model: TabularMDP) -> KnownModel:
    known = KnownModel(model)
    if known.is_game or known.table.endings().any():
        raise ValueError(
            "Average reward needs an MDP that never terminates. For an episodic or "
            "step-dependent model, or a game, use hf_agents.solve."
        )
    return known
