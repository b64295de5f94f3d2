"""Solves and evaluates known models over a finite horizon, by backward induction.

If the horizon is too long to take step by step, sweeps cover many steps at once. They then bracket
the answer from both sides, and are refined until the bracket is within a tolerance.

In a `Sweep`, `free` is the strategy of the side that was planned for, and `held` is its opponent's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import ULP
from hf_agents._core.layout import Arena
from hf_agents._planning.exact.answer import Answer, unproven
from hf_agents._planning.exact.backward_induction import backward_induction
from hf_agents._planning.exact.equilibria import equilibria
from hf_agents._planning.robust.limits import Limits, Timing
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import COARSENESS, STEPWISE, Sweep, sweep, uses_blocks
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy, product
from hf_envs._inputs import Range

# Work is counted in backups of one outcome, each of which takes a few nanoseconds.
_SMALL_WORK, _CHEAP_WORK, _AFFORDABLE_WORK = 1e6, 3e7, 4e9
_STEP_OVERHEAD, _CAREFUL_OVERHEAD = 100, 100_000
_FINEST = 2e-5
# A negative reward larger than this, and than any positive one, may only be there to forbid an action.
_PENALTY = 100.0
_EXPLOITABLE = 1e-7  # The largest duality gap, relative to the values, that counts as exact.

Bracket = tuple[Any, Any]  # A lower and an upper bound, on one value or on each state's.


@dataclass(frozen=True, eq=False)
class FiniteSum:
    """The solver for a finite horizon."""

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

    def optimum(self, tolerance: float) -> Answer:
        value, strategies = self._solved(tolerance, _at_start)
        return Answer(float(value), strategies, partial(self._values, None, tolerance))

    def reply(self, side: int, against: Strategy, tolerance: float) -> Answer:
        value, best = self._replied(side, against, tolerance, _at_start)
        strategies = [against, best] if side else [best, against]
        return Answer(float(value), strategies, partial(self._values, (side, against), tolerance))

    def value_of(self, first: Strategy, second: Strategy, tolerance: float) -> float:
        joint = product(self.arena, first, second)

        def bracket(coarseness: float) -> Bracket:
            high = self.sweep(0, joint, coarseness, self.arena.controlled_by(1))
            if coarseness == STEPWISE:
                return high.value, high.value
            return -self.sweep(1, joint, coarseness, self.arena.controlled_by(0)).bound, high.bound

        return float(self._prove(bracket, tolerance))

    def _values(
        self, reply: tuple[int, Strategy] | None, tolerance: float, step: int
    ) -> np.ndarray:
        """Each state's value at `step`. No table by step is kept, so the rest is planned again."""
        if step == self.timing.steps:
            return np.zeros(self.arena.joint.num_states)
        rest = replace(self, timing=self.timing._replace(steps=self.timing.steps - step))
        if reply is None:
            return rest._solved(tolerance, _at_states)[0]  # noqa: SLF001
        return rest._replied(reply[0], reply[1].after(step), tolerance, _at_states)[0]  # noqa: SLF001

    def _solved(self, tolerance: float, read: Callable[[Sweep], Any]) -> tuple[Any, list[Strategy]]:
        if self._is_small_mdp:
            values, best = backward_induction(self.mdp, self.timing.steps, self.timing.layers)
            forced = Strategy.trivial(len(values))
            return read(self._swept(values, best, forced)), [best, forced]
        strategies: list[Strategy] = []

        def bracket(coarseness: float) -> Bracket:
            high = self.sweep(0, None, coarseness)
            if coarseness == STEPWISE:
                high = self._checked(high, tolerance)
                strategies[:] = high.free, high.held
                return read(high), read(high)
            low = self.sweep(1, None, coarseness)
            strategies[:] = low.held, high.held
            return -read(low) - low.rounding, read(high) + high.rounding

        return self._prove(bracket, tolerance), strategies

    def _replied(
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

        return self._prove(bracket, tolerance), replies[-1]

    def _prove(self, bracket: Callable[[float], Bracket], tolerance: float) -> Any:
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

    def _checked(self, high: Sweep, tolerance: float) -> Sweep:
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
        work = steps * (outcomes * (self.timing.layers is None) + _CAREFUL_OVERHEAD)
        if work <= _AFFORDABLE_WORK:
            return self._careful_sweep(_EXPLOITABLE * min(unit, tolerance * 1e3) / steps)
        if gaps.max() > tolerance:
            raise self._unproven(low, high.values)
        return high

    def _careful_sweep(self, slack: float) -> Sweep:
        """Backward induction that checks each stage game's equilibrium, and corrects it if need be."""
        mdp, steps, unrolled = self.mdp, self.timing.steps, self.timing.layers is not None
        values, rows = np.zeros(self.arena.joint.num_states + 1), []
        size = (len(values) - 1) // (steps if unrolled else 1)
        for step in reversed(range(steps)):
            states = np.arange(size) + step * size * unrolled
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
        return self._swept(values[:-1], first, second)

    def _swept(self, values: np.ndarray, first: Strategy, second: Strategy) -> Sweep:
        start = slice(self.sets.offsets[-2], None)
        value = self.sets.probabilities[start] @ values[self.sets.successors[start]]
        return Sweep(float(value), values, 0.0, first, second, self.timing.steps)


def _at_start(swept: Sweep) -> float:
    return swept.value


def _at_states(swept: Sweep) -> np.ndarray:
    return swept.values
