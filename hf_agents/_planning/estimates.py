"""Strategies planned on a task's own counts, which the model-based learners share."""

import numpy as np

from hf_agents._core.counts import START
from hf_agents._core.strategy import Strategy, product
from hf_agents._core.task import Task
from hf_agents._estimation.sets import Sets, empirical
from hf_agents._planning.limits import Limits, working_limits
from hf_agents._planning.sweep import COARSENESS, Sweep, sweep

_TIMELESS_CANDIDATES = 12


def plan_for(
    task: Task,
    sets: Sets,
    side: int,
    against: Strategy | None = None,
    coarseness: float = COARSENESS,
    horizon: int | None = None,
    limits: Limits | None = None,
) -> Sweep:
    """`sweep`, by default with the task's own horizon and limits."""
    limits = limits or working_limits(task, side)
    return sweep(sets, task._menus, horizon or task._steps, limits, side, against, coarseness)


def choosing_sides(task: Task) -> tuple[int, ...]:
    return (0, 1) if task.kind == "game" else (0,)


def hopeful(task: Task, sweeps: list[Sweep]) -> Strategy:
    """Each choosing side plays for its own upper bound."""
    if len(sweeps) == 1:
        return sweeps[0].free
    return product(task._menus, sweeps[0].free, sweeps[1].free)


def cautious(task: Task, sets: Sets, coarseness: float = COARSENESS) -> list[Sweep]:
    """For each choosing side, the sweep whose `held` strategy is the safest for it."""
    return [plan_for(task, sets, 1 - side, None, coarseness) for side in choosing_sides(task)]


def timeless_row(task: Task, strategy: Strategy, side: int) -> np.ndarray:
    """The row of choices that does best on the counts when played at every step.

    The first row is often too patient for that. In start states it is kept all the same: a first
    call to `predict` has no state yet, and its action must be the one that the certificate covers.
    """
    if len(strategy.starts) == 1:
        return strategy.choices[0]
    entries, sets = task._counts.entries, empirical(task._counts)
    starts = entries["successor"][entries["pair"] == START]
    runs = np.linspace(0, len(strategy.starts) - 1, _TIMELESS_CANDIDATES).astype(int)
    rows = strategy.choices[np.unique(runs)]
    rows[:, starts] = strategy.choices[0, starts]
    conceded = [plan_for(task, sets, 1 - side, strategy.holding(row)).value for row in rows]
    return rows[np.argmin(conceded)]
