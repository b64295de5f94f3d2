"""Equilibria of games with no horizon, each side's strategy judged by what it secures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hf_agents._core.layout import Arena
from hf_agents._planning.exact.discounted import accuracy, discounted_optimum
from hf_agents._planning.exact.equilibria import equilibria
from hf_agents._planning.exact.total_reward import total_optimum
from hf_agents._planning.sparse_mdp import SparseMDP

_ROUNDS = 300
_IDLE_ROUNDS = 5  # In a row, in which the gaps hardly narrow.
_LEAKS = 10.0 ** -np.arange(1, 11)  # Relative to the fastest rate at which a pair leaves its state.


def optimal_values(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
    """And the pairs that attain them."""
    return discounted_optimum(mdp) if mdp.gamma < 1 else total_optimum(mdp)


class Guarantee(NamedTuple):
    """One side's probabilities, and what they secure from each state, in its own sign."""

    weights: np.ndarray
    values: np.ndarray


class Game(NamedTuple):
    mdp: SparseMDP
    arena: Arena

    def equilibrium(self, initial: np.ndarray) -> list[Guarantee]:
        """With no discount, the best for `initial` of the strategies of ever slighter discounts."""
        if self.mdp.gamma < 1:
            *_, last = self._continuation()
            return last
        tried, starts = [], initial > 0
        try:
            for found in self._continuation():
                tried.append([self.guarantee(i, side.weights) for i, side in enumerate(found)])
                if np.allclose(tried[-1][0].values, -tried[-1][1].values, rtol=1e-9, atol=1e-9):
                    break
        except ArithmeticError:  # Finer strategies can drag play out beyond what floats can judge.
            if not tried:
                raise
        return [
            max(side, key=lambda each: initial[starts] @ each.values[starts])
            for side in zip(*reversed(tried), strict=True)
        ]

    def _continuation(self) -> Iterator[list[Guarantee]]:
        """Strategies improve slowly under a slight discount, so they start from a steeper one's."""
        rate, gamma = self.mdp.leaving().max(), self.mdp.gamma
        steeper = [1 - leak for leak in _LEAKS * rate if leak > max(2 * (1 - gamma), 1e-13)]
        pair = self.greedy(np.zeros(self.arena.joint.num_states))
        for each in steeper if gamma == 1 and steeper else [*steeper, min(gamma, 1 - 1e-13)]:
            sides = self._replace(mdp=self.mdp._replace(gamma=each)).improved(pair)
            pair = [side.weights for side in sides]
            yield sides

    def guarantee(self, side: int, weights: np.ndarray) -> Guarantee:
        faced = self.mdp.against(self.arena, 1 - side, weights)
        return Guarantee(weights, -optimal_values(faced)[0])

    def greedy(self, values: np.ndarray) -> list[np.ndarray]:
        """The equilibria of one step, after which the game is worth `values`."""
        advantages, sizes = self.mdp.advantages(values)
        slack = 1e-11 * (1 - self.mdp.gamma) * np.abs(values).max()
        return list(equilibria(self.arena, advantages, slack + 1e-14 * np.median(sizes))[1:])

    def improved(self, pair: list[np.ndarray]) -> list[Guarantee]:
        """Newton's steps (Pollatschek & Avi-Itzhak, 1969) are quick, but may circle. So each side
        also improves on its own guarantee (Hoffman & Karp, 1966), which is sure to converge.
        """
        sides, total, idle = [self.guarantee(*each) for each in enumerate(pair)], np.inf, 0
        for _ in range(_ROUNDS):
            low, high = sides[0].values, -sides[1].values
            before, total, size = total, (high - low).sum(), np.abs(low).max()
            idle = idle + 1 if total > 0.9999 * before else 0
            wanted = max(10 * accuracy(len(low)) * min(size, 10), 4e-12 * size)
            if (high - low).max() <= wanted or idle == _IDLE_ROUNDS:
                break
            played = optimal_values(self.mdp.under(self.arena, *pair))[0]
            pair = self.greedy(np.clip(played, low, high))
            for side, bound in enumerate((low, high)):
                for weights in (pair[side], self.greedy(bound)[side]):
                    sides[side] = self._better(side, sides[side], weights)
        return sides

    def _better(self, side: int, old: Guarantee, weights: np.ndarray) -> Guarantee:
        """Following in each state whichever strategy secures more there secures at least as much."""
        new = self.guarantee(side, weights)
        takes = (new.values >= old.values)[self.arena[side].owners()]
        if takes.all():
            return new
        # Evaluated afresh, since rounding may have decided which is more.
        joined = self.guarantee(side, np.where(takes, weights, old.weights))
        return max(joined, old, new, key=lambda each: each.values.sum())
