"""Robust value iteration: bounds on values that hold for every model in the confidence sets.

At long horizons a sweep covers many steps at once, in blocks. Its `coarseness` sets their length: a
coarser sweep is faster, and its bound is looser but still valid.
"""

import math
from functools import partial

import numpy as np

from hf_agents._bounds.sets.support import FLOAT32, float32_error
from hf_agents._core.layout import Arena
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import Limits, Timing, timing_of, value_cap, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import COARSENESS, Sweep, in_threads, sweep, uses_blocks
from hf_agents._planning.robust.total import total_sweep
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range

_FINEST = 2e-4


def coarseness_for(gap: float, size: float) -> float:
    """A coarseness that adds only a little to `gap`, between values of about `size`."""
    wanted = np.clip(gap / (20 * size), _FINEST, COARSENESS) if 0 < size < math.inf else COARSENESS
    return COARSENESS / 2 ** round(math.log2(COARSENESS / wanted))  # Few values, to reuse sweeps.


def _rounds_rewards(problem: Problem) -> bool:
    return problem.declared.has_few_outcomes and float32_error(problem.counts) > 0


def reward_rounding(problem: Problem) -> float:
    """The most that rounding rewards to float32 can have moved a value, if some pairs are exact."""
    if not _rounds_rewards(problem):
        return 0.0
    return value_cap(Limits(float32_error(problem.counts)).timed(timing_of(problem)), problem.steps)


def bounding_sweep(
    problem: Problem,
    sets: ConfidenceSets,
    arena: Arena,
    timing: Timing,
    limits: Limits,
    side: int,
    against: Strategy,
    coarseness: float = COARSENESS,
) -> Sweep:
    """The sweep that proves a bound for the problem's objective, with every allowance for rounding."""
    if not problem.objective.is_total:
        swept = sweep(sets, arena, timing, limits, side, against, coarseness)
        return swept._replace(rounding=swept.rounding + reward_rounding(problem))
    if _rounds_rewards(problem):  # The number of steps has no limit, so each reward is raised.
        sets = sets._replace(rewards=sets.rewards + (1 - 2 * side) * FLOAT32 * np.abs(sets.rewards))
    return total_sweep(sets, arena, limits, side, against, coarseness, problem.data.longest)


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
        timing, limits = timing_of(problem), working_limits(problem, side)
        self._sweep = partial(bounding_sweep, problem, sets, arena, timing, limits, side, strategy)
        self.slack, self.size = 0.0, len(sets.rewards)
        self.is_approximate = problem.objective.is_infinite or (
            uses_blocks(timing.steps) and timing.layers is None
        )
        self._found = {math.inf: value_cap(limits, timing.steps)}

    def at(self, coarseness: float = COARSENESS) -> float:
        if coarseness not in self._found:
            swept = self._sweep(coarseness)
            self._found[coarseness], self.slack = swept.bound, max(self.slack, swept.slack)
        # `min` keeps its first argument, the trivial bound, in place of a NaN.
        return float(min(self._found[math.inf], self._found[coarseness]))


def interval(lower: Bound, upper: Bound) -> Range:
    """Combine a bound for side 1 and one for side 0, at a coarseness that suits their gap."""
    low, high = _ends(lower, upper, COARSENESS)
    finer = coarseness_for(high - low, max(abs(low), abs(high)))
    if lower.slack + upper.slack > (high - low) / 200:
        finer = min(finer, COARSENESS / 8)
    elif not upper.is_approximate:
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
    low, high = in_threads(lambda bound: bound.at(coarseness), [lower, upper], upper.size)
    return -low, high
