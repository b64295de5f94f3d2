"""Exact average-reward solutions of known models that never end."""

from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._core.notices import explained
from hf_agents._display.table import Table
from hf_agents._evaluation.model_states import ModelStates
from hf_agents._evaluation.tabulation import tables_on
from hf_agents._planning.exact.average_reward import diameter, optimal_gains
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_envs._environments import facts_of_model
from hf_envs._inputs import as_flag
from hf_envs._models import TabularMDP


class Solution:
    """The optimum of a model. `gains` has each state's long-run reward per step, and `gain` the start's.

    Over the actions that keep the gain, gains(s) + bias(s) = max_a (r + P·bias), or the minimum with
    `minimize`. The least bias is 0.
    """

    gain: float
    gains: np.ndarray
    bias: np.ndarray
    policy: Policy

    def __init__(self, known: KnownModel, sign: int) -> None:
        mdp, model = known.mdp, known.model
        gains, bias, pairs = optimal_gains(mdp)
        self.gains, self.bias = sign * gains + 0.0, sign * bias - (sign * bias).min()
        self.gain = float(np.average(self.gains, weights=model.initial))
        strategy, labels = Strategy.pure(pairs - mdp.legal.first[:-1]), facts_of_model(model).labels
        table = PolicyTable(
            strategy, mdp.legal, known.action_shape[0], labels=next(iter(labels), None)
        )
        self.policy = Policy(table)
        self._mdp, self._states = mdp, ModelStates(model)

    def action(self, state: Any) -> Any:
        """The label of the action to play in the state with this label."""
        return self._states.action([self.policy], state, 0)

    def table(self) -> Table:
        """A dict of columns, with the label, the action, the gain and the bias of each state."""
        return self._states.table([self.policy], 0, gain=self.gains, bias=self.bias)

    @cached_property
    def diameter(self) -> float:
        """The longest of the least expected times from one state to another; it may be infinite."""
        return diameter(self._mdp)

    def __repr__(self) -> str:
        return f"<Solution: gain {self.gain:.6g}, span of the bias {self.bias.max():.6g}>"


@explained("Solving the model.")
def solve(model: TabularMDP, *, minimize: bool = False) -> Solution:
    """The exact optimum of a model that never terminates. Any horizon or discount is ignored.

    Args:
        minimize: Seek the least gain, as for costs. Results keep the model's sign.
    """
    sign = -1 if as_flag(minimize, "minimize") else 1
    return Solution(_continuing_model(model, negate=sign < 0), sign)


def evaluate(model: TabularMDP, policy: Any) -> float:
    """The exact long-run reward per step of a stationary policy, from the start."""
    known = _continuing_model(model)
    sides = known.strategies(tables_on(known, policy))
    if len(sides[0].starts) > 1:
        raise ValueError(
            "A gain needs a stationary policy. Give a table of shape (states, actions)."
        )
    chain = known.mdp.under(known.arena, *map(Strategy.weights, sides, known.arena))
    return float(model.initial @ optimal_gains(chain)[0])


def _continuing_model(model: TabularMDP, negate: bool = False) -> KnownModel:
    known = KnownModel(model, negate)
    if known.is_game or known.table.endings().any():
        raise ValueError(
            "Average reward needs an MDP that never terminates. For an episodic or "
            "step-dependent model, or a game, use hf_agents.solve."
        )
    return known
