"""Crosses the steps over which every state's value rises alike, at the price of one backup.

This is a block, as in blocks.py, whose slopes are all one number g. So it needs no solver, and serves
at any horizon. Values rise alike soon where states mix quickly, and not at all once they have converged.
"""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel
from hf_agents._planning.robust.backup import back_up
from hf_agents._planning.robust.limits import Limits, cap_rise, unseen_value, value_cap
from hf_agents._planning.robust.stage import Stages, least_secured, respond
from hf_agents._planning.robust.workspace import Backups


class Level(NamedTuple):
    """How long a level block must be, and how much it may add to a bound."""

    shortest: int  # A shorter one is not worthwhile.
    share: float  # At each step, of the rise or of `spread`, whichever is less.
    spread: float  # Of the rewards. Adding a constant to them all must not loosen anything.
    floor: float  # At each step.


@inner_kernel
def allowance(level: Level, slope: float) -> float:
    return level.share * min(abs(slope), level.spread) + level.floor


@inner_kernel
def top_of(work: Backups, values: np.ndarray, limits: Limits, cap: float) -> float:
    """What an unseen outcome is worth. Once all states are known, it leads to one of them."""
    values[-1] = highest = cap
    if work.sets.complete:
        highest = 0.0
        for s in range(len(values) - 2):
            highest = max(highest, values[s])
    return unseen_value(limits, highest)


@inner_kernel
def extremes(changes: np.ndarray) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for change in changes:
        low, high = min(low, change), max(high, change)
    return low, high


@inner_kernel
def level_slope(
    work: Backups,
    stages: Stages,
    mixtures: np.ndarray,
    values: np.ndarray,
    limits: Limits,
    done: int,
    length: int,
    opening: float,
    ceiling: float,
    choosing: bool,
) -> tuple[float, float]:
    """A slope g such that `values` + `length`·g is a bound, and the least that a value may rise by.

    `opening` is the most that a value rises at the first step, with no pair worth over `ceiling`. An
    infinite ceiling keeps the step convex. A finite one must not rise, nor `opening` be negative: then
    T(V + c) ≤ T(V) + c is enough.
    """
    far, pairs = values.copy(), len(work.advantages) - 1
    for s in range(len(stages.held)):
        far[s] += (length - 1) * opening
    cap = value_cap(limits, done) + (length - 1) * cap_rise(limits, done)
    back_up(work, far, top_of(work, far, limits, cap), limits.discount, 0, pairs, False)
    respond(stages, work.advantages, mixtures, far, ceiling, np.inf, False)
    low, high = extremes(stages.changes)
    return max(opening, high), min(low, least_secured(stages, work.advantages, mixtures, choosing))
