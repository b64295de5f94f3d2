"""Solves and evaluates known models over a finite horizon, by backward induction.

If the horizon is too long to take step by step, sweeps cover many steps at once. They then bracket
the answer from both sides, and are refined until the bracket is within a tolerance.

In a `Sweep`, `free` is the strategy of the side that was planned for, and `held` is its opponent's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import ULP, kernel
from hf_agents._core.layout import Arena
from hf_agents._planning.exact.result import SolverResult, unproven
from hf_agents._planning.matrix_game import equilibria
from hf_agents._planning.robust.limits import Limits, Timing
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import COARSENESS, STEPWISE, Sweep, sweep, uses_blocks
from hf_agents._planning.sparse_mdp import Rows, SparseMDP
from hf_agents._policies.strategy import Strategy, product
from hf_envs._inputs import Range

# Work is counted in backups of one outcome, each of which takes a few nanoseconds.
_SMALL_WORK = 1e6  # Up to here an MDP is solved without `sweep`.
_CHEAP_WORK = 3e7  # Up to here every step is backed up, without trying blocks.
_AFFORDABLE_WORK = 4e9
_STEP_OVERHEAD, _CAREFUL_OVERHEAD = 100, 100_000  # The fixed work of a step of each kind of sweep.
_FINEST = 2e-5  # The least coarseness that is tried.
# A negative reward larger than this, and than any positive one, may only be there to forbid an action.
_PENALTY = 100.0
_EXPLOITABLE = 1e-7  # The largest duality gap, relative to the values, that counts as exact.

_at_start, _at_states = attrgetter("value"), attrgetter("values")  # Of a `Sweep`.
Bracket = tuple[Any, Any]  # A lower and an upper bound, on one value or on each state's.

_TIE = 1e-14  # Q-values are equal if they differ by less, relative to their size.


@dataclass(frozen=True, eq=False)
class FiniteHorizonSolver:
    """Solves and evaluates a model with a horizon."""

    sets: ConfidenceSets
    arena: Arena
    timing: Timing
    reward_range: Range

    @cached_property
    def mdp(self) -> SparseMDP:
        sets, pairs = self.sets, len(self.arena.joint.actions)
        entries = sets.probabilities, *(c.astype(np.int32) for c in (sets.successors, sets.offsets))
        moves = sparse.csr_array(entries, (pairs + 1, self.arena.joint.num_states + 1))
        rewards = np.bincount(sets.owners(), sets.probabilities * sets.rewards)
        return SparseMDP(self.arena.joint, moves[:-1], rewards[:-1], self.timing.discount)

    @property
    def _is_mdp(self) -> bool:
        return len(self.arena.second_side.actions) == self.arena.joint.num_states

    @property
    def _is_small_mdp(self) -> bool:
        work = self.timing.steps * len(self.sets.rewards)
        return self._is_mdp and work <= _SMALL_WORK and not uses_blocks(self.timing.steps)

    def sweep(
        self, side: int, against: Strategy | None, coarseness: float, arena: Arena | None = None
    ) -> Sweep:
        limits = Limits.of(self.reward_range, None, side)
        if -self.reward_range[0] > (scale := max(self.reward_range[1], _PENALTY)):
            limits = limits._replace(scale=float(scale))
        return sweep(self.sets, arena or self.arena, self.timing, limits, side, against, coarseness)

    def optimum(self, tolerance: float) -> SolverResult:
        value, strategies = self._solve(tolerance, _at_start)
        return SolverResult(float(value), strategies, partial(self._values, None, tolerance))

    def best_response(self, side: int, against: Strategy, tolerance: float) -> SolverResult:
        value, best = self._respond(side, against, tolerance, _at_start)
        strategies = [against, best] if side else [best, against]
        return SolverResult(
            float(value), strategies, partial(self._values, (side, against), tolerance)
        )

    def value_of(self, first: Strategy, second: Strategy, tolerance: float) -> float:
        joint = product(self.arena, first, second)

        def bracket(coarseness: float) -> Bracket:
            high = self.sweep(0, joint, coarseness, self.arena.controlled_by(1))
            if coarseness == STEPWISE:
                return high.value, high.value
            return -self.sweep(1, joint, coarseness, self.arena.controlled_by(0)).bound, high.bound

        return float(self._narrow(bracket, tolerance))

    def _values(
        self, reply: tuple[int, Strategy] | None, tolerance: float, step: int
    ) -> np.ndarray:
        """Each state's value at `step`. No table by step is kept, so the rest is planned again."""
        if step == self.timing.steps:
            return np.zeros(self.arena.joint.num_states)
        rest = replace(self, timing=self.timing._replace(steps=self.timing.steps - step))
        if reply is None:
            return rest._solve(tolerance, _at_states)[0]  # noqa: SLF001
        return rest._respond(reply[0], reply[1].after(step), tolerance, _at_states)[0]  # noqa: SLF001

    def _solve(self, tolerance: float, read: Callable[[Sweep], Any]) -> tuple[Any, list[Strategy]]:
        """The optimal value or values that `read` takes from a sweep, and both sides' strategies."""
        if self._is_small_mdp:
            values, best = backward_induction(self.mdp, self.timing.steps, self.timing.layers)
            forced = Strategy.trivial(len(values))
            return read(self._as_sweep(values, best, forced)), [best, forced]
        strategies: list[Strategy] = []

        def bracket(coarseness: float) -> Bracket:
            high = self.sweep(0, None, coarseness)
            if coarseness == STEPWISE:
                high = self._checked_equilibrium(high, tolerance)
                strategies[:] = high.free, high.held
                return read(high), read(high)
            low = self.sweep(1, None, coarseness)
            strategies[:] = low.held, high.held
            return -read(low) - low.rounding, read(high) + high.rounding

        return self._narrow(bracket, tolerance), strategies

    def _respond(
        self, side: int, against: Strategy, tolerance: float, read: Callable[[Sweep], Any]
    ) -> tuple[Any, Strategy]:
        replies = []

        def bracket(coarseness: float) -> Bracket:
            best = self.sweep(side, against, coarseness)
            replies.append(best.free)
            if coarseness == STEPWISE:
                return read(best), read(best)
            joint = product(self.arena, *((against, best.free) if side else (best.free, against)))
            worst = self.sweep(1 - side, joint, coarseness, self.arena.controlled_by(side))
            return -read(worst) - worst.rounding, read(best) + best.rounding

        return self._narrow(bracket, tolerance), replies[-1]

    def _narrow(self, bracket: Callable[[float], Bracket], tolerance: float) -> Any:
        """Call `bracket` with ever finer blocks until its ends lie within `tolerance`."""
        horizon, step_work = self.timing.steps, len(self.sets.rewards) + _STEP_OVERHEAD
        coarseness, width = COARSENESS, math.inf
        while (
            self.timing.layers is None
            and uses_blocks(horizon)
            and horizon * step_work > _CHEAP_WORK
        ):
            low, high = bracket(coarseness)
            if (gap := np.max(high - low)) <= tolerance:
                return (low + high) / 2
            rounding = 2 * ULP * horizon * np.abs([low, high]).max()
            stalled, width = gap > 0.7 * width or rounding > tolerance, min(width, gap)
            coarseness *= max(0.05, min(0.5, 0.5 * tolerance / width))
            if stalled or coarseness < _FINEST or 100 * step_work / coarseness > _AFFORDABLE_WORK:
                if horizon * step_work <= _AFFORDABLE_WORK:
                    break
                raise self._unproven(low, high)
        return sum(bracket(STEPWISE)) / 2

    def _unproven(self, low: Any, high: Any) -> ArithmeticError:
        worst = np.argmax(high - low)
        setting = f"At a horizon of {self.timing.steps:,}"
        return unproven(setting, np.ravel(low)[worst], np.ravel(high)[worst])

    def _checked_equilibrium(self, high: Sweep, tolerance: float) -> Sweep:
        """Check a game's solution, and solve it more carefully if the check fails.

        `high` is the most that side 1's strategy concedes. That is the game's value only if side 0's
        strategy guarantees as much.
        """
        if self._is_mdp:
            return high
        low = -self.sweep(1, high.free, STEPWISE).values
        gaps, unit = high.values - low, min(1.0, np.abs(self.reward_range).max())
        if (gaps <= np.minimum(_EXPLOITABLE * np.maximum(np.abs(low), unit), tolerance)).all():
            return high
        steps, outcomes = self.timing.steps, len(self.sets.rewards)
        work = steps * (_CAREFUL_OVERHEAD + (outcomes if self.timing.layers is None else 0))
        if work <= _AFFORDABLE_WORK:
            return self._careful_sweep(_EXPLOITABLE * min(unit, tolerance * 1e3) / steps)
        if gaps.max() > tolerance:
            raise self._unproven(low, high.values)
        return high

    def _careful_sweep(self, slack: float) -> Sweep:
        """Backward induction on a game whose payoffs differ too much in size for `sweep`."""
        mdp, steps, unrolled = self.mdp, self.timing.steps, self.timing.layers is not None
        values, rows = np.zeros(self.arena.joint.num_states + 1), []
        size = (len(values) - 1) // (steps if unrolled else 1)
        for step in reversed(range(steps)):
            states = np.arange(size) + (step * size if unrolled else 0)
            pairs = slice(*mdp.legal.first[[states[0], states[-1] + 1]])
            q_values = mdp.rewards[pairs] + mdp.gamma * (mdp.moves[pairs] @ values)
            values[states], *both = equilibria(
                self.arena.between(states[0], states[-1] + 1), q_values, slack
            )
            rows.append(both)
        first, second = (
            Strategy.mixed(np.concatenate(side).reshape(-1, len(legal.actions)), legal)
            for side, legal in zip(zip(*rows[::-1], strict=True), self.arena, strict=False)
        )
        return self._as_sweep(values[:-1], first, second)

    def _as_sweep(self, values: np.ndarray, first: Strategy, second: Strategy) -> Sweep:
        start = slice(self.sets.offsets[-2], None)
        value = self.sets.probabilities[start] @ values[self.sets.successors[start]]
        return Sweep(float(value), values, 0.0, first, second, self.timing.steps)


def backward_induction(
    mdp: SparseMDP, horizon: int, layers: np.ndarray | None = None
) -> tuple[np.ndarray, Strategy]:
    """The optimal values at step 0, and strategy. With `layers`, state s occurs only at that step.

    This is V_h(s) = max_a r(s, a) + γ·Σ P(s' | s, a)·V_{h+1}(s'), with a row of choices for every step.
    It is no quicker than `sweep`, but compiles in a tenth of the time, which a first `solve` waits for.
    """
    size = mdp.legal.num_states
    layers = np.zeros(0, np.int64) if layers is None else layers
    choices = np.zeros((1 if len(layers) else horizon, size), np.int32)
    values = np.zeros(size + 1)
    settled = _induce(mdp.rows(), float(mdp.gamma), layers, horizon, choices, values)
    choices = choices[settled:]
    runs = np.flatnonzero(np.append(True, (choices[1:] != choices[:-1]).any(axis=1)))
    return values[:size], Strategy(np.append(0, runs[1:] + settled), choices[runs], np.zeros(0))


@kernel
def _induce(
    rows: Rows,
    gamma: float,
    layers: np.ndarray,
    horizon: int,
    choices: np.ndarray,
    values: np.ndarray,
) -> int:
    """Fill `values` and `choices`. Return the step before which neither changes any more.

    A tie keeps the next step's choice, so that the policy does not dawdle.
    """
    first, offsets, successors, probabilities, rewards = rows
    later = np.zeros(len(values))
    for step in range(horizon - 1, -1, -1):
        changed = len(layers) > 0
        for s in range(len(first) - 1):
            if len(layers) and layers[s] != step:
                continue
            choice = choices[min(step + 1, len(choices) - 1), s]
            best, kept, best_choice = -np.inf, 0.0, 0
            for pair in range(first[s], first[s + 1]):
                mean, at = 0.0, np.uint64(offsets[pair])
                while at < offsets[pair + 1]:
                    mean += probabilities[at] * later[successors[at]]
                    at += np.uint64(1)
                q = rewards[pair] + gamma * mean
                if q > best:
                    best, best_choice = q, pair - first[s]
                if pair - first[s] == choice:
                    kept = q
            values[s], changed = best, changed or best != later[s]
            tied = kept >= best - _TIE * abs(best)
            choices[min(step, len(choices) - 1), s] = choice if tied else best_choice
        if not changed:
            return step
        for s in range(len(first) - 1):
            later[s] = values[s]
    return 0
