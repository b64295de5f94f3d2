"""Strategies planned on a task's own counts, which the model-based learners share."""

from collections.abc import Callable, Sequence

import numpy as np

from hf_agents._core.layout import START
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import Limits, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets, empirical
from hf_agents._planning.robust.sweep import COARSENESS, Sweep, sweep
from hf_agents._planning.robust.threads import side_by_side
from hf_agents._planning.robust.timing import timing_of
from hf_agents._policies.strategy import Strategy, product

_FEWEST_ROWS, _MOST_ROWS = 3, 48  # That are tried as the stationary one.
_STATIONARY_WORK = 3e7  # In backups of one outcome. A large table tries fewer rows.


def plan_for(
    problem: Problem,
    sets: ConfidenceSets,
    side: int,
    against: Strategy | None = None,
    coarseness: float = COARSENESS,
    horizon: int | None = None,
    limits: Limits | None = None,
) -> Sweep:
    """`sweep`, by default with the task's own horizon and limits."""
    limits = limits or working_limits(problem, side)
    timing = timing_of(problem)
    if horizon is not None and not timing.infinite and timing.layers is None:
        timing = timing._replace(steps=horizon)
    return sweep(sets, problem.arena, timing, limits, side, against, coarseness)


def for_each_side(problem: Problem, plan: Callable[[int], Sweep]) -> list[Sweep]:
    problem.layout.owners()  # Fills the layout's caches, which threads must only read.
    return side_by_side(plan, problem.sides, len(problem.counts.entries))


def optimistic(problem: Problem, sweeps: list[Sweep]) -> Strategy:
    """Each choosing side plays for its own upper bound."""
    if len(sweeps) == 1:
        return sweeps[0].free
    return product(problem.arena, sweeps[0].free, sweeps[1].free)


def with_reply(
    problem: Problem,
    sets: ConfidenceSets,
    strategies: Sequence[Strategy],
    side: int,
    limits: Limits | None = None,
) -> Strategy:
    """The joint strategy in which `side` replies at its best to the other's."""
    sides = list(strategies)
    sides[side] = plan_for(problem, sets, side, sides[1 - side], limits=limits).free
    return product(problem.arena, *sides)


def robust_optimum(
    problem: Problem, sets: ConfidenceSets, coarseness: float = COARSENESS
) -> list[Sweep]:
    """For each choosing side, the sweep whose `held` strategy is the safest for it."""
    return for_each_side(problem, lambda side: plan_for(problem, sets, 1 - side, None, coarseness))


def stationary_row(problem: Problem, strategy: Strategy, side: int) -> np.ndarray:
    """The row of choices that does best on the counts when played at every step.

    The first row is often too patient for that. In start states it is kept all the same: a first
    call to `predict` has no state yet, and its action must be the one that the certificate covers.
    """
    if len(strategy.starts) == 1:
        return strategy.choices[0]
    entries, sets = problem.counts.entries, empirical(problem.counts)
    starts = entries["successor"][entries["pair"] == START]
    affordable, horizon = _STATIONARY_WORK / (len(entries) + problem.num_states), problem.steps
    count = int(affordable / min(horizon, 2000))
    if count < _FEWEST_ROWS:  # Then a shorter episode must do, if the first row fills half of it.
        varying = horizon - int(strategy.starts[1])
        horizon = min(horizon, max(int(affordable / _FEWEST_ROWS), 2 * varying))
    count = min(max(count, _FEWEST_ROWS), _MOST_ROWS)
    rows = strategy.choices[np.unique(np.arange(count) * len(strategy.starts) // count)]
    rows[:, starts] = strategy.choices[0, starts]
    conceded = [
        plan_for(problem, sets, 1 - side, strategy.holding(row), horizon=horizon).value
        for row in rows
    ]
    return rows[np.argmin(conceded)]


def with_stationary_opening(problem: Problem, strategy: Strategy) -> Strategy:
    """`strategy`, but with its stationary row at step 0, where the two differ only in unseen starts."""
    if len(strategy.starts) == 1:
        return strategy
    starts = np.union1d(strategy.starts, [1])
    choices = strategy.choices[strategy.starts.searchsorted(starts, "right") - 1]
    choices[0] = stationary_row(problem, strategy, 0)
    return strategy._replace(starts=starts, choices=choices)


def estimated_values(problem: Problem, seen: ConfidenceSets, strategy: Strategy) -> np.ndarray:
    """Of each state under `strategy`, in the model `seen`, with untried pairs at their worst."""
    return -plan_for(problem, seen, 1, strategy).values
