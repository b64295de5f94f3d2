"""Solves and evaluates known models with no horizon: the discounted return, or else the total reward.

An MDP goes to policy_iteration.py or total_reward.py. In a game, each side's strategy is evaluated
against a best response, which gives the values that it guarantees, and the game's value lies between.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import Arena
from hf_agents._planning.exact.policy_iteration import accuracy, discounted_optimum
from hf_agents._planning.exact.result import SolverResult, unproven
from hf_agents._planning.exact.total_reward import TotalOptimum, mask_of
from hf_agents._planning.graph import Components, Graph
from hf_agents._planning.matrix_game import equilibria
from hf_agents._planning.sparse_mdp import Rows, SparseMDP
from hf_agents._policies.strategy import Strategy

_ROUNDING = 1e-8  # Relative to a value. Rounded probabilities can shift it that much in 1e8 steps.

_ROUNDS = 300  # Of strategy iteration, for one discount.
_STALLED_ROUNDS = 5  # Stop after this many rounds in a row that hardly narrow the duality gap.
# Values of 1 - γ to pass through, relative to the highest probability of leaving a state.
_DECAYS = 10.0 ** -np.arange(1, 11)
_LEAST_DECAY = 1e-13

_SETTLED = 1e-10  # A change of values, relative to the largest reward.
_MOST_BACKUPS = 30_000_000  # Of the states of one component.


class NotFiniteError(ValueError):
    """A total reward is infinite, or has no value."""


class Guarantee(NamedTuple):
    """One side's action probabilities, and the return that they guarantee it from each state."""

    weights: np.ndarray
    values: np.ndarray


def optimal_values(
    mdp: SparseMDP, tolerance: float = 1e-6, endless: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """An MDP's optimal values, and the pairs that attain them. See `TotalOptimum` for `endless`."""
    if mdp.gamma < 1:
        return discounted_optimum(mdp)
    best = TotalOptimum(mdp, endless=endless).proved(tolerance)
    return best.values, best.pairs


@dataclass(frozen=True, eq=False)
class InfiniteHorizonSolver:
    """Solves and evaluates a model with no horizon. `endless` is as in `TotalOptimum`."""

    mdp: SparseMDP
    arena: Arena
    initial: np.ndarray
    endless: float

    def optimum(self, tolerance: float) -> SolverResult:
        if len(self.arena.second_side.actions) == len(self.initial):
            return self._solve_mdp(self.mdp, 0, Strategy.trivial(len(self.initial)), tolerance)
        first, second = self._equilibrium(tolerance)
        low, high = self._at_start(first.values), -self._at_start(second.values)
        if high - low > max(tolerance, _ROUNDING * abs(low)):
            raise unproven("Without a horizon", low, high)
        sides = enumerate((first, second))
        strategies = [Strategy.mixed(side.weights[None], self.arena[i]) for i, side in sides]
        with np.errstate(invalid="ignore"):
            values = (first.values - second.values) / 2
        return SolverResult((low + high) / 2, strategies, partial(_at_any_step, values))

    def _equilibrium(self, tolerance: float) -> list[Guarantee]:
        if self.mdp.gamma == 1 and _is_turn_based(self.arena):
            with contextlib.suppress(ArithmeticError):
                first, second = _turn_based_guarantees(self.mdp, self.arena, tolerance)
                if np.allclose(first.values, -second.values, rtol=1e-7, atol=min(tolerance, 1e-7)):
                    return [first, second]
        return _StrategyIteration(self.mdp, self.arena).equilibrium(self.initial)

    def value_of(self, first: Strategy, second: Strategy, tolerance: float) -> float:
        weights = first.weights(self.arena[0]), second.weights(self.arena[1])
        return self._at_start(
            optimal_values(self.mdp.under(self.arena, *weights), tolerance, self.endless)[0]
        )

    def best_response(self, side: int, against: Strategy, tolerance: float) -> SolverResult:
        faced = self.mdp.against(self.arena, side, against.weights(self.arena[1 - side]))
        return self._solve_mdp(faced, side, against, tolerance)

    def _solve_mdp(
        self, mdp: SparseMDP, side: int, against: Strategy, tolerance: float
    ) -> SolverResult:
        values, pairs = optimal_values(mdp, tolerance, self.endless)
        best = Strategy.pure(pairs - mdp.legal.first[:-1])
        strategies = [against, best] if side else [best, against]
        return SolverResult(self._at_start(values), strategies, partial(_at_any_step, values))

    def _at_start(self, values: np.ndarray) -> float:
        starts = self.initial > 0
        if not (self.endless or np.isfinite(values[starts]).all()):
            raise NotFiniteError(
                "With no horizon and no discount the total reward is not finite, since play can "
                "go on for ever with rewards that do not stop. Give the model a horizon or a gamma "
                "below 1, or use hf_agents.average_reward for a task that never ends."
            )
        return float(self.initial[starts] @ values[starts])


def _at_any_step(values: np.ndarray, step: int) -> np.ndarray:
    return values


class _StrategyIteration(NamedTuple):
    """Solves any zero-sum stochastic game, including one that needs mixed strategies."""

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
        smaller = [
            1 - decay for decay in _DECAYS * rate if decay > max(2 * (1 - gamma), _LEAST_DECAY)
        ]
        both = self.greedy(np.zeros(self.arena.joint.num_states))
        for each in smaller if gamma == 1 and smaller else [*smaller, min(gamma, 1 - _LEAST_DECAY)]:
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


def _is_turn_based(arena: Arena) -> bool:
    return not ((arena.first_side.widths > 1) & (arena.second_side.widths > 1)).any()


def _turn_based_guarantees(mdp: SparseMDP, arena: Arena, tolerance: float) -> list[Guarantee]:
    """Solve an undiscounted turn-based game, some fifteen times as quickly as strategy iteration.

    Value iteration proposes a deterministic strategy for each side. Since it may settle on the wrong
    values, each strategy is then evaluated against a best response.
    """
    graph, signs = Graph(mdp), np.where(arena.second_side.widths > 1, -1.0, 1.0)
    everything, pairs = np.ones(len(mdp.rewards), bool), mdp.legal.first[:-1].copy()
    settled = _SETTLED * np.abs(mdp.rewards).max()
    _value_iteration(mdp.rows(), signs, graph.components(everything), settled, pairs)
    guarantees, played = [], mask_of(pairs, everything)
    for side, sign in enumerate((1, -1)):
        replies = played | (signs != sign)[graph.owners]
        faced = mdp._replace(rewards=-sign * mdp.rewards)
        values = TotalOptimum(faced, replies, pairs, graph=graph).proved(tolerance).values
        weights = np.zeros(len(arena[side].actions))
        positions = np.where(signs == sign, pairs - mdp.legal.first[:-1], 0)
        weights[arena[side].first[:-1] + positions] = 1
        guarantees.append(Guarantee(weights, -values))
    return guarantees


@kernel
def _value_iteration(
    rows: Rows, signs: np.ndarray, components: Components, settled: float, pairs: np.ndarray
) -> None:
    """Fill `pairs` by Gauss-Seidel sweeps of one strongly connected component at a time.

    A choice is kept unless another beats it, so that a side does not turn to a loop that ties.
    """
    first, offsets, successors, probabilities, rewards = rows
    values, (_, order, bounds) = np.zeros(len(first)), components
    for c in range(len(bounds) - 1):
        for _ in range(100 + _MOST_BACKUPS // (100 + bounds[c + 1] - bounds[c])):
            change = 0.0
            for i in range(bounds[c], bounds[c + 1]):
                s = order[i]
                best, own, choice = -np.inf, 0.0, 0
                for pair in range(first[s], first[s + 1]):
                    q, at, stop = rewards[pair], np.uint64(offsets[pair]), offsets[pair + 1]
                    while at < stop:
                        q, at = q + probabilities[at] * values[successors[at]], at + np.uint64(1)
                    q *= signs[s]
                    own = q if pair == pairs[s] else own
                    best, choice = (q, pair) if q > best else (best, choice)
                if best > own + 1e-14 * abs(own):
                    pairs[s] = choice
                change, values[s] = max(change, abs(signs[s] * best - values[s])), signs[s] * best
            if change <= settled:
                break
