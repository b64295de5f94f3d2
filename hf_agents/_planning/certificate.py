"""Certificates: bounds on values that hold for every model in the confidence sets."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._core.layout import Menus
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._estimation.confidence import confidence_sets
from hf_agents._estimation.sets import Sets
from hf_agents._planning.limits import Limits, value_cap, working_limits
from hf_agents._planning.sweep import COARSENESS, sweep, uses_blocks
from hf_envs._inputs import Range

_FINEST = 2e-4


@dataclass(frozen=True)
class Certificate:
    """Bounds that hold with probability at least 1 - `delta`, at all times at once.

    From an `Agent`: lower ≤ the value of its policy ≤ the optimal value ≤ upper. From `SelfPlay`:
    lower ≤ what the maximiser guarantees ≤ the game's value ≤ what the minimiser concedes ≤ upper.
    From `certify`: the ends bound the given policy's value, or in a game its duality gap.
    """

    lower: float
    upper: float
    delta: float
    episodes: int

    @property
    def gap(self) -> float:
        return self.upper - self.lower


def require_reward_range(task: Task) -> None:
    if task.reward_range is None:
        raise ValueError(
            "A certificate needs a bound on one reward. Declare reward_range=(low, high), or "
            "--reward-range LOW HIGH; also declare value_range if you can, for tighter bounds."
        )
    check_rewards(task, task._counts.reward_span)


def check_rewards(task: Task, span: Range | None) -> None:
    """Raise if rewards that reach the ends of `span` break the declared range."""
    if task.reward_range is None or span is None:
        return
    low, high = task.reward_range
    # Vector environments round rewards to float32.
    if span[0] < low - 1e-7 * abs(low) or span[1] > high + 1e-7 * abs(high):
        raise ValueError(
            f"A reward of {span[0] if span[0] < low else span[1]:g} is outside reward_range="
            f"({low:g}, {high:g}). Widen the range; setting agent.reward_range keeps the data."
        )


def coarseness_for(gap: float, size: float) -> float:
    """Blocks fine enough to add only a little to `gap`, between values of about `size`."""
    return float(np.clip(gap / (20 * size), _FINEST, COARSENESS)) if size > 0 else COARSENESS


def guarantees(task: Task, sets: Sets, first: Strategy, second: Strategy) -> Range:
    """The least that `first` secures, and the most that `second` concedes."""
    return _interval(task, sets, (task._menus, first), (task._menus, second))


def value_bounds(task: Task, sets: Sets, joint: Strategy) -> Range:
    """The least and the most that a strategy over pairs is worth."""
    return _interval(task, sets, *((task._menus.controlled_by(side), joint) for side in (0, 1)))


def _interval(task: Task, sets: Sets, *held: tuple[Menus, Strategy]) -> Range:
    """Hold side 0 to its strategy for the lower end, and side 1 for the upper."""

    def bound(side: int, coarseness: float) -> float:
        limits, (menus, against) = working_limits(task, side), held[1 - side]
        planned = sweep(sets, menus, task._steps, limits, side, against, coarseness)
        return min(value_cap(limits, task._steps), planned.bound)

    lower, upper = -bound(1, COARSENESS), bound(0, COARSENESS)
    finer = coarseness_for(upper - lower, max(abs(lower), abs(upper)))
    if finer < COARSENESS and uses_blocks(task._steps):
        lower, upper = max(lower, -bound(1, finer)), min(upper, bound(0, finer))
    if lower > upper:
        raise ValueError(
            f"The data contradict the declared ranges: the lower bound {lower:.6g} exceeds the "
            f"upper bound {upper:.6g}. Widen value_range, or leave it out."
        )
    return float(lower) + 0.0, float(upper) + 0.0  # No negative zero.


def checked_sets(task: Task, delta: float | None = None) -> Sets:
    """The task's confidence sets, unless the data contradict its declarations."""
    require_reward_range(task)
    sets = confidence_sets(task, delta)
    _check_value_range(task, sets)
    return sets


def _check_value_range(task: Task, sets: Sets) -> None:
    """Raise if the data prove that some policy's value lies outside `value_range`."""
    if task.value_range is None or task.num_states == 0:
        return
    for side in (0, 1):
        limits = working_limits(task, side)
        if limits.value >= value_cap(Limits(limits.reward), task._steps):
            continue  # The rewards alone imply this end.
        menus, other = task._menus.controlled_by(side), working_limits(task, 1 - side)

        def secured(steps: int) -> np.ndarray:
            planned = sweep(sets, menus, steps, other, 1 - side)  # noqa: B023
            return -planned.values - planned.rounding

        # The range is promised only for the steps that can remain in a state, so plan again.
        suspects = np.flatnonzero(secured(task._steps) > limits.value)
        depths = _depths(task, sets)[suspects] if len(suspects) else suspects
        for depth in np.unique(depths[depths < task._steps])[:8]:
            worth = secured(task._steps - int(depth))[suspects[depths == depth]].max()
            if worth > limits.value:
                claim = f"at least {worth:.6g}" if side == 0 else f"at most {-worth:.6g}"
                raise ValueError(
                    f"The data contradict value_range={task.value_range}: from a reachable state, "
                    f"some policy expects {claim}. Widen value_range, or leave it out."
                )


def _depths(task: Task, sets: Sets) -> np.ndarray:
    """The first step at which each state is known to be reachable."""
    size = task.num_states
    sources = np.append(task._menus.joint.owners(), size + 1)[sets.owners()]
    edges = sources.astype(np.int32), sets.successors.astype(np.int32)
    graph = sparse.csr_array((sets.probabilities, edges), (size + 2, size + 2))
    return csgraph.dijkstra(graph, indices=size + 1, unweighted=True)[:size] - 1
