"""The best policy of an MDP whose expected cost is within a limit (Altman, 1999).

    keep two deterministic policies: one within the limit, and one beyond it
    repeat:
        λ = the slope of the line between their (cost, value)
        the best policy for r - λ·c replaces the one on its side of the limit
    until that policy lies on the line

The optimum is the mixture of the two that spends the whole limit. Weighting each action by its
occupancy turns the mixture into one Markov policy with the same value and cost.
"""

import bisect
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.objectives import backups_to_converge
from hf_agents._planning.exact.finite_horizon import backward_induction
from hf_agents._planning.exact.policy_iteration import discounted_optimum
from hf_agents._planning.sparse_mdp import Rows, SparseMDP
from hf_agents._policies.strategy import Strategy, weight

_ROUNDING = 1e-11  # Relative to a total.
_NEGLIGIBLE_MASS = 1e-18
_MOST_NUMBERS = 10**8  # In a policy that has a row for each step.


class Point(NamedTuple):
    """A policy, with its expected totals."""

    strategy: Strategy
    value: float
    cost: float


class Mixture(NamedTuple):
    """Before each episode, choose `bold` with probability `share`, and otherwise `careful`."""

    careful: Point
    bold: Point
    share: float
    price: float  # The Lagrange multiplier λ.


@dataclass(eq=False)
class ConstrainedMDP:
    """An MDP with an expected cost for each pair. With `layers`, state s occurs only at that step."""

    mdp: SparseMDP
    costs: np.ndarray
    initial: np.ndarray
    horizon: int | None
    layers: np.ndarray | None = None

    @cached_property
    def frontier(self) -> list[Point]:
        """The deterministic policies found so far that are best at some price, the cheapest first."""
        rewards, costs = (np.abs(each).max() or 1.0 for each in (self.mdp.rewards, self.costs))
        # The best policy may have a cheaper twin, and the cheapest a better one. The search finds them.
        ends = [self._best(-self.costs / costs), self._best(self.mdp.rewards / rewards)]
        return sorted(ends, key=attrgetter("cost"))

    @property
    def least_cost(self) -> float:
        return self.frontier[0].cost

    @cached_property
    def rounding(self) -> float:
        """The allowance on a limit. The cheapest policy scales it, as others may cost any sum."""
        return _ROUNDING * float(self.occupancy(self.frontier[0].strategy)[0] @ np.abs(self.costs))

    def mixture(self, limit: float) -> Mixture:
        """The best mixture within `limit`, or the best of the cheapest policies if none is within it."""
        points, limit = self.frontier, max(limit, self.least_cost)
        allowed = limit + self.rounding
        while True:
            careful = max((p for p in points if p.cost <= allowed), key=attrgetter("value"))
            beyond = [p for p in points if p.cost > allowed and p.value > careful.value]
            if not beyond:
                return Mixture(careful, careful, 0.0, 0.0)
            bold = beyond[0]
            price = (bold.value - careful.value) / (bold.cost - careful.cost)
            found = self._best(self.mdp.rewards - price * self.costs)
            gain = (found.value - careful.value) - price * (found.cost - careful.cost)
            rounding = _ROUNDING * sum(abs(p.value) + price * abs(p.cost) for p in (careful, bold))
            if gain <= rounding or found.value <= careful.value or found.cost >= bold.cost:
                share = (limit - careful.cost) / (bold.cost - careful.cost)
                return Mixture(careful, bold, share if share > 100 * _ROUNDING else 0.0, price)
            bisect.insort(points, found, key=attrgetter("cost"))

    def optimum(self, limit: float) -> Point:
        """The Markov policy that has the value and the cost of the best mixture."""
        careful, bold, share, _ = mixture = self.mixture(limit)
        if not share:
            return careful
        by_step = self.horizon is not None and self.layers is None
        if by_step and self._steps * len(self.costs) > _MOST_NUMBERS:
            raise ValueError(
                f"A random policy for {self.horizon:,} steps and {len(self.costs):,} pairs would not "
                "fit in memory. Use a shorter horizon, or a discount with none."
            )
        value = careful.value + share * (bold.value - careful.value)
        cost = careful.cost + share * (bold.cost - careful.cost)
        return Point(self.markov(mixture, by_step), value, cost)

    def markov(self, mixture: Mixture, by_step: bool = False) -> Strategy:
        """The policy with the mixture's occupancies: at each step, or else summed over the steps."""
        careful, bold = (self.occupancy(each.strategy, by_step) for each in mixture[:2])
        legal, weights = self.mdp.legal, careful + mixture.share * (bold - careful)
        totals = np.add.reduceat(weights, legal.first[:-1], axis=1)[:, legal.owners()]
        unreached = [mixture.careful.strategy.weights(legal, h) for h in range(len(weights))]
        return Strategy.mixed(
            np.divide(weights, totals, np.array(unreached), where=totals > 0), legal
        )

    def point(self, strategy: Strategy) -> Point:
        occupancy = self.occupancy(strategy)[0]
        return Point(strategy, float(occupancy @ self.mdp.rewards), float(occupancy @ self.costs))

    def occupancy(self, strategy: Strategy, by_step: bool = False) -> np.ndarray:
        """The discounted probability of playing each pair: in a row for each step, or in one in all."""
        rows = np.zeros((self._steps if by_step else 1, len(self.costs)))
        start = np.append(self.initial, 0.0)
        _occupy(self.mdp.rows(), self.mdp.gamma, strategy, start, self._steps, rows)
        return rows

    @property
    def _steps(self) -> int:
        return self.horizon or backups_to_converge(self.mdp.gamma)

    def _best(self, rewards: np.ndarray) -> Point:
        mdp = self.mdp._replace(rewards=rewards)
        if self.horizon is None:
            return self.point(Strategy.pure(discounted_optimum(mdp)[1] - mdp.legal.first[:-1]))
        return self.point(backward_induction(mdp, self.horizon, self.layers)[1])


@kernel
def _occupy(
    rows: Rows,
    gamma: float,
    strategy: Strategy,
    here: np.ndarray,
    steps: int,
    occupancy: np.ndarray,
) -> None:
    """Add each step to its row of `occupancy`, or to the last row. `here` is overwritten."""
    first, offsets, successors, probabilities, _ = rows
    run, arriving = 0, np.zeros(len(here))
    for step in range(steps):
        if run + 1 < len(strategy.starts) and strategy.starts[run + 1] == step:
            run += 1
        left = 0.0
        for s in range(len(first) - 1):
            for pair in range(first[s], first[s + 1] if here[s] > 0 else 0):
                share = weight(strategy.choices[run, s], strategy.mixtures, pair - first[s])
                mass = here[s] * share
                occupancy[min(step, len(occupancy) - 1), pair] += mass
                for at in range(offsets[pair], offsets[pair + 1] if mass > 0 else 0):
                    arriving[successors[at]] += gamma * mass * probabilities[at]
            left, here[s] = left + here[s], 0.0
        here, arriving = arriving, here
        if left < _NEGLIGIBLE_MASS:
            break
