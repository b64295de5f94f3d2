"""Bounds on values that hold for every model in the sets."""

import numpy as np

from hf_agents._core.layout import Arena
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._planning.limits import value_cap, working_limits
from hf_agents._planning.sets import Sets
from hf_agents._planning.sweep import COARSENESS, sweep, uses_blocks
from hf_envs._inputs import Range

_FINEST = 2e-4


def coarseness_for(gap: float, size: float) -> float:
    """Blocks fine enough to add only a little to `gap`, between values of about `size`."""
    return float(np.clip(gap / (20 * size), _FINEST, COARSENESS)) if size > 0 else COARSENESS


def guarantees(problem: Problem, sets: Sets, first: Strategy, second: Strategy) -> Range:
    """The least that `first` secures, and the most that `second` concedes."""
    return _interval(problem, sets, (problem.arena, first), (problem.arena, second))


def value_bounds(problem: Problem, sets: Sets, joint: Strategy) -> Range:
    """The least and the most that a strategy over pairs is worth."""
    return _interval(
        problem, sets, *((problem.arena.controlled_by(side), joint) for side in (0, 1))
    )


def _interval(problem: Problem, sets: Sets, *held: tuple[Arena, Strategy]) -> Range:
    """Hold side 0 to its strategy for the lower end, and side 1 for the upper."""

    def bound(side: int, coarseness: float) -> float:
        limits, (arena, against) = working_limits(problem, side), held[1 - side]
        planned = sweep(sets, arena, problem.steps, limits, side, against, coarseness)
        return min(value_cap(limits, problem.steps), planned.bound)

    lower, upper = -bound(1, COARSENESS), bound(0, COARSENESS)
    finer = coarseness_for(upper - lower, max(abs(lower), abs(upper)))
    if finer < COARSENESS and uses_blocks(problem.steps):
        lower, upper = max(lower, -bound(1, finer)), min(upper, bound(0, finer))
    if lower > upper:
        raise ValueError(
            f"The data contradict the declared ranges: the lower bound {lower:.6g} exceeds the "
            f"upper bound {upper:.6g}. Widen value_range, or leave it out."
        )
    return float(lower) + 0.0, float(upper) + 0.0  # No negative zero.
