"""Robust value iteration: bounds on values that hold for every model in the confidence sets.

At long horizons a sweep covers many steps at once, in blocks. Its `coarseness` sets their length: a
coarser sweep is faster, and its bound is looser but still valid.
"""

import math
from functools import partial

import numpy as np

from hf_agents._bounds.sets.support import float32_error
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import Limits, value_cap, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import COARSENESS, sweep, uses_blocks
from hf_agents._planning.robust.threads import side_by_side
from hf_agents._planning.robust.timing import Timing, timing_of
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range

_FINEST = 2e-4


def coarseness_for(gap: float, size: float) -> float:
    """A coarseness that adds only a little to `gap`, between values of about `size`."""
    wanted = np.clip(gap / (20 * size), _FINEST, COARSENESS) if size > 0 else COARSENESS
    return COARSENESS / 2 ** round(math.log2(COARSENESS / wanted))  # Few values, to reuse sweeps.


def reward_rounding(problem: Problem) -> float:
    """The most that rounding rewards to float32 can have moved a value, if some pairs are exact."""
    if not (problem.declared.deterministic_steps or problem.declared.min_probability):
        return 0.0
    return value_cap(Limits(float32_error(problem.counts)).timed(timing_of(problem)), problem.steps)


class Bound:
    """An upper bound on the return of `side` in any model of `sets`, if the other plays `strategy`.

    Side 1's return is the negated reward. With `joint`, the strategy chooses the actions of both
    sides, so the bound is on its own value.
    """

    def __init__(
        self,
        problem: Problem,
        sets: ConfidenceSets,
        side: int,
        strategy: Strategy,
        joint: bool = False,
    ) -> None:
        arena = problem.arena.controlled_by(1 - side) if joint else problem.arena
        self.timing, self._limits = timing_of(problem), working_limits(problem, side)
        self._sweep = partial(sweep, sets, arena, self.timing, self._limits, side, strategy)
        self._rounding = reward_rounding(problem)
        self.slack, self.size = 0.0, len(sets.rewards)
        self._found = {math.inf: value_cap(self._limits, self.timing.steps)}

    def at(self, coarseness: float = COARSENESS) -> float:
        if coarseness not in self._found:
            swept = self._sweep(coarseness)
            self._found[coarseness], self.slack = (
                swept.bound + self._rounding,
                max(self.slack, swept.slack),
            )
        # `min` keeps its first argument, the trivial bound, in place of a NaN.
        return float(min(self._found[math.inf], self._found[coarseness]))


def interval(lower: Bound, upper: Bound) -> Range:
    """Combine a bound for side 1 and one for side 0, at a coarseness that suits their gap."""
    low, high = _ends(lower, upper, COARSENESS)
    finer = coarseness_for(high - low, max(abs(low), abs(high)))
    if lower.slack + upper.slack > (high - low) / 200:
        finer = min(finer, COARSENESS / 8)
    elif not is_approximate(upper.timing):
        finer = COARSENESS
    if finer < COARSENESS:
        least, most = _ends(lower, upper, finer)
        low, high = max(low, least), min(high, most)
    if low > high:
        raise ValueError(
            f"The data contradict the declared ranges: the lower bound {low:.6g} exceeds the "
            f"upper bound {high:.6g}. Widen value_range, or leave it out."
        )
    return low + 0.0, high + 0.0  # No negative zero.


def _ends(lower: Bound, upper: Bound, coarseness: float) -> Range:
    low, high = side_by_side(lambda bound: bound.at(coarseness), [lower, upper], upper.size)
    return -low, high


def is_approximate(timing: Timing) -> bool:
    return timing.infinite or (uses_blocks(timing.steps) and timing.layers is None)
