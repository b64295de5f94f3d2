"""Exact answers where a model has no horizon: the discounted sum, or else the total reward."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hf_agents._core.layout import Arena
from hf_agents._core.strategy import Strategy
from hf_agents._planning.answer import Answer, unproven
from hf_agents._planning.discounted import accuracy, discounted_optimum
from hf_agents._planning.equilibria import equilibria
from hf_agents._planning.process import Process
from hf_agents._planning.total_reward import total_optimum

_ROUNDS = 200
_IDLE_ROUNDS = 5  # In a row, in which the gap hardly narrows.
_VANISHING_LEAKS = 1e-3, 1e-6, 1e-9, 1e-12


def optimal_values(process: Process) -> tuple[np.ndarray, np.ndarray]:
    """And the pairs that attain them."""
    return discounted_optimum(process) if process.gamma < 1 else total_optimum(process)


class _Guarantee(NamedTuple):
    """One side's probabilities, and what they secure from each state, in its own sign."""

    weights: np.ndarray
    values: np.ndarray


class InfiniteSum:
    def __init__(self, process: Process, arena: Arena, initial: np.ndarray) -> None:
        self.process, self._arena, self._initial = process, arena, initial

    def optimum(self, tolerance: float) -> Answer:
        if len(self._arena.second_side.actions) == len(self._initial):
            return self._best(self.process, 0, Strategy.trivial(len(self._initial)))
        first, second = self._equilibrium() if self.process.gamma < 1 else self._limit()
        low, high = self._at_start(first.values), -self._at_start(second.values)
        if high - low > max(tolerance, 1e-11 * abs(low)):
            raise unproven("Without a horizon", low, high)
        sides = enumerate((first, second))
        strategies = [Strategy.mixed(side.weights[None], self._arena[i]) for i, side in sides]
        with np.errstate(invalid="ignore"):
            values = (first.values - second.values) / 2
        return Answer((low + high) / 2, strategies, partial(_at_any_step, values))

    def value_of(self, first: Strategy, second: Strategy, tolerance: float) -> float:
        weights = first.weights(self._arena[0]), second.weights(self._arena[1])
        return self._at_start(optimal_values(self.process.under(self._arena, *weights))[0])

    def reply(self, side: int, against: Strategy, tolerance: float) -> Answer:
        faced = self.process.against(self._arena, side, against.weights(self._arena[1 - side]))
        return self._best(faced, side, against)

    def _best(self, process: Process, side: int, against: Strategy) -> Answer:
        values, pairs = optimal_values(process)
        best = Strategy.pure(pairs - process.legal.first[:-1])
        strategies = [against, best] if side else [best, against]
        return Answer(self._at_start(values), strategies, partial(_at_any_step, values))

    def _at_start(self, values: np.ndarray) -> float:
        starts = self._initial > 0
        if not np.isfinite(values[starts]).all():
            raise ValueError(
                "With no horizon and no discount the total reward is not finite, since play can "
                "go on for ever with rewards that do not stop. Give the model a horizon or a gamma "
                "below 1, or use hf_agents.average_reward for a task that never ends."
            )
        return float(self._initial[starts] @ values[starts])

    def _guarantee(self, side: int, weights: np.ndarray) -> _Guarantee:
        return _Guarantee(
            weights, -optimal_values(self.process.against(self._arena, 1 - side, weights))[0]
        )

    def _greedy(self, values: np.ndarray) -> list[np.ndarray]:
        """The equilibria of one step, after which the game is worth `values`."""
        advantages, sizes = self.process.advantages(values)
        slack = 1e-10 * (1 - self.process.gamma) * np.abs(values).max()
        return list(equilibria(self._arena, advantages, slack + 1e-14 * np.median(sizes))[1:])

    def _better(self, side: int, old: _Guarantee, weights: np.ndarray) -> _Guarantee:
        """Following in each state whichever strategy secures more there secures at least as much."""
        new = self._guarantee(side, weights)
        takes = (new.values >= old.values)[self._arena[side].owners()]
        return _Guarantee(np.where(takes, weights, old.weights), np.maximum(old.values, new.values))

    def _equilibrium(self) -> list[_Guarantee]:
        """Newton's steps (Pollatschek & Avi-Itzhak, 1969) are quick, but may circle. So each side
        also improves on its own guarantee (Hoffman & Karp, 1966), which is sure to converge.
        """
        pair = self._greedy(np.zeros(len(self._initial)))
        sides, gap, idle = [self._guarantee(*each) for each in enumerate(pair)], np.inf, 0
        for _ in range(_ROUNDS):
            low, high = sides[0].values, -sides[1].values
            before, gap = gap, float((high - low).max())
            idle = idle + 1 if gap > 0.999 * before else 0
            size = np.abs(low).max()
            if (
                gap <= max(10 * accuracy(len(low)) * min(size, 10), 4e-12 * size)
                or idle == _IDLE_ROUNDS
            ):
                break
            played = optimal_values(self.process.under(self._arena, *pair))[0]
            pair = self._greedy(np.clip(played, low, high))
            for side, bound in enumerate((low, high)):
                for weights in (pair[side], self._greedy(bound)[side]):
                    sides[side] = self._better(side, sides[side], weights)
        return sides

    def _limit(self) -> list[_Guarantee]:
        """Strategies from ever slighter discounts, judged by what they secure with none."""
        rate, tried = max(self.process.leaving().max(), 1e-9), []
        for leak in _VANISHING_LEAKS:
            process = self.process._replace(gamma=1 - max(leak * rate, 1e-13))
            found = InfiniteSum(process, self._arena, self._initial)._equilibrium()  # noqa: SLF001
            tried.append([self._guarantee(side, each.weights) for side, each in enumerate(found)])
            low, high = tried[-1][0].values, -tried[-1][1].values
            if np.allclose(low, high, rtol=1e-9, atol=1e-9):
                break
        starts = self._initial > 0
        return [
            max(side, key=lambda each: self._initial[starts] @ each.values[starts])
            for side in zip(*reversed(tried), strict=True)
        ]


def _at_any_step(values: np.ndarray, step: int) -> np.ndarray:
    return values
