"""Solves and evaluates known models with no horizon: the discounted return, or else the total reward."""

import contextlib
from functools import partial

import numpy as np

from hf_agents._core.layout import Arena
from hf_agents._planning.exact.answer import Answer, unproven
from hf_agents._planning.exact.strategy_iteration import Game, Guarantee, optimal_values
from hf_agents._planning.exact.turn_based import is_turn_based, turn_based_guarantees
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy

_ROUNDING = 1e-8  # Relative to a value. Rounded probabilities can shift it that much in 1e8 steps.


class NotFiniteError(ValueError):
    """A total reward is infinite, or has no value."""


class InfiniteSum:
    def __init__(
        self, mdp: SparseMDP, arena: Arena, initial: np.ndarray, endless: float = 0.0
    ) -> None:
        """`endless` is as in `TotalOptimum`."""
        self.mdp, self._arena, self._initial, self._endless = mdp, arena, initial, endless

    def optimum(self, tolerance: float) -> Answer:
        if len(self._arena.second_side.actions) == len(self._initial):
            return self._best(self.mdp, 0, Strategy.trivial(len(self._initial)), tolerance)
        first, second = self._equilibrium(tolerance)
        low, high = self._at_start(first.values), -self._at_start(second.values)
        if high - low > max(tolerance, _ROUNDING * abs(low)):
            raise unproven("Without a horizon", low, high)
        sides = enumerate((first, second))
        strategies = [Strategy.mixed(side.weights[None], self._arena[i]) for i, side in sides]
        with np.errstate(invalid="ignore"):
            values = (first.values - second.values) / 2
        return Answer((low + high) / 2, strategies, partial(_at_any_step, values))

    def _equilibrium(self, tolerance: float) -> list[Guarantee]:
        if self.mdp.gamma == 1 and is_turn_based(self._arena):
            with contextlib.suppress(ArithmeticError):
                first, second = turn_based_guarantees(self.mdp, self._arena, tolerance)
                if np.allclose(first.values, -second.values, rtol=1e-7, atol=min(tolerance, 1e-7)):
                    return [first, second]
        return Game(self.mdp, self._arena).equilibrium(self._initial)

    def value_of(self, first: Strategy, second: Strategy, tolerance: float) -> float:
        weights = first.weights(self._arena[0]), second.weights(self._arena[1])
        return self._at_start(
            optimal_values(self.mdp.under(self._arena, *weights), tolerance, self._endless)[0]
        )

    def reply(self, side: int, against: Strategy, tolerance: float) -> Answer:
        faced = self.mdp.against(self._arena, side, against.weights(self._arena[1 - side]))
        return self._best(faced, side, against, tolerance)

    def _best(self, mdp: SparseMDP, side: int, against: Strategy, tolerance: float) -> Answer:
        values, pairs = optimal_values(mdp, tolerance, self._endless)
        best = Strategy.pure(pairs - mdp.legal.first[:-1])
        strategies = [against, best] if side else [best, against]
        return Answer(self._at_start(values), strategies, partial(_at_any_step, values))

    def _at_start(self, values: np.ndarray) -> float:
        starts = self._initial > 0
        if not (self._endless or np.isfinite(values[starts]).all()):
            raise NotFiniteError(
                "With no horizon and no discount the total reward is not finite, since play can "
                "go on for ever with rewards that do not stop. Give the model a horizon or a gamma "
                "below 1, or use hf_agents.average_reward for a task that never ends."
            )
        return float(self._initial[starts] @ values[starts])


def _at_any_step(values: np.ndarray, step: int) -> np.ndarray:
    return values
