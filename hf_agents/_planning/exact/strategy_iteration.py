"""Strategy iteration for zero-sum stochastic games with no horizon.

Each side's strategy is evaluated against a best response, which gives the values that it guarantees.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hf_agents._core.layout import Arena
from hf_agents._planning.exact.discounted import accuracy, discounted_optimum
from hf_agents._planning.exact.equilibria import equilibria
from hf_agents._planning.exact.total_reward import TotalOptimum
from hf_agents._planning.sparse_mdp import SparseMDP

_ROUNDS = 300
_STALLED_ROUNDS = 5  # Stop after this many rounds in a row that hardly narrow the duality gap.
# Values of 1 - γ to pass through, relative to the highest probability of leaving a state.
_DECAYS = 10.0 ** -np.arange(1, 11)


def optimal_values(
    mdp: SparseMDP, tolerance: float = 1e-6, endless: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """An MDP's optimal values, and the pairs that attain them. See `TotalOptimum` for `endless`."""
    if mdp.gamma < 1:
        return discounted_optimum(mdp)
    best = TotalOptimum(mdp, endless=endless).proved(tolerance)
    return best.values, best.pairs


class Guarantee(NamedTuple):
    """One side's action probabilities, and the return that they guarantee it from each state."""

    weights: np.ndarray
    values: np.ndarray


class Game(NamedTuple):
    mdp: SparseMDP
    arena: Arena

    def equilibrium(self, initial: np.ndarray) -> list[Guarantee]:
        """Both sides' equilibrium strategies.

        An undiscounted game is solved for discounts that approach 1, and each side keeps the
        strategy that guarantees most from the start distribution `initial`.
        """
        if self.mdp.gamma < 1:
            *_, last = self._continuation()
            return last
        tried, starts = [], initial > 0
        try:
            for found in self._continuation():
                tried.append([self.guarantee(i, side.weights) for i, side in enumerate(found)])
                if np.allclose(tried[-1][0].values, -tried[-1][1].values, rtol=1e-9, atol=1e-9):
                    break
        except ArithmeticError:  # Play can last too long to evaluate in floating point.
            if not tried:
                raise
        return [
            max(side, key=lambda each: initial[starts] @ each.values[starts])
            for side in zip(*reversed(tried), strict=True)
        ]

    def _continuation(self) -> Iterator[list[Guarantee]]:
        """Solve for increasing γ, each from the last solution, since convergence is slow near 1."""
        rate, gamma = self.mdp.leaving().max(), self.mdp.gamma
        smaller = [1 - decay for decay in _DECAYS * rate if decay > max(2 * (1 - gamma), 1e-13)]
        both = self.greedy(np.zeros(self.arena.joint.num_states))
        for each in smaller if gamma == 1 and smaller else [*smaller, min(gamma, 1 - 1e-13)]:
            sides = self._replace(mdp=self.mdp._replace(gamma=each)).improved(both)
            both = [side.weights for side in sides]
            yield sides

    def guarantee(self, side: int, weights: np.ndarray) -> Guarantee:
        faced = self.mdp.against(self.arena, 1 - side, weights)
        return Guarantee(weights, -optimal_values(faced)[0])

    def greedy(self, values: np.ndarray) -> list[np.ndarray]:
        """Each side's equilibrium strategy in the one-step games with next-state values `values`."""
        advantages, sizes = self.mdp.advantages(values)
        slack = 1e-11 * (1 - self.mdp.gamma) * np.abs(values).max()
        return list(equilibria(self.arena, advantages, slack + 1e-14 * np.median(sizes))[1:])

    def improved(self, both: list[np.ndarray]) -> list[Guarantee]:
        """Improve both sides' strategies until their guarantees meet.

        Newton steps (Pollatschek & Avi-Itzhak, 1969) are quick, but may cycle. So each side also
        improves on its own guarantee (Hoffman & Karp, 1966), which is sure to converge.
        """
        sides, total, stalled = [self.guarantee(*each) for each in enumerate(both)], np.inf, 0
        for _ in range(_ROUNDS):
            low, high = sides[0].values, -sides[1].values
            before, total, size = total, (high - low).sum(), np.abs(low).max()
            stalled = stalled + 1 if total > 0.9999 * before else 0
            wanted = max(10 * accuracy(len(low)) * min(size, 10), 4e-12 * size)
            if (high - low).max() <= wanted or stalled == _STALLED_ROUNDS:
                break
            played = optimal_values(self.mdp.under(self.arena, *both))[0]
            both = self.greedy(np.clip(played, low, high))
            for side, bound in enumerate((low, high)):
                for weights in (both[side], self.greedy(bound)[side]):
                    sides[side] = self._better(side, sides[side], weights)
        return sides

    def _better(self, side: int, old: Guarantee, weights: np.ndarray) -> Guarantee:
        """Combine two strategies, taking in each state the one that guarantees more there.

        The combination guarantees at least as much as either.
        """
        new = self.guarantee(side, weights)
        takes = (new.values >= old.values)[self.arena[side].owners()]
        if takes.all():
            return new
        # Evaluated afresh, since rounding may have decided which is more.
        joined = self.guarantee(side, np.where(takes, weights, old.weights))
        return max(joined, old, new, key=lambda each: each.values.sum())
