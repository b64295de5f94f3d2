"""Skips over steps in which every state's value rises by the same amount, using one Bellman backup.

Such a *level block* is a block, as in blocks.py, whose slopes are all one number g. So it needs no
solver, and is useful at any horizon. Values soon rise together where the states mix quickly, and
once they have converged, g is 0.
"""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel, kernel_part
from hf_agents._planning.robust.backup import back_up
from hf_agents._planning.robust.limits import Limits, cap_rise, unseen_value, value_cap
from hf_agents._planning.robust.stage import Stages, least_secured, respond
from hf_agents._planning.robust.workspace import Backups


class Level(NamedTuple):
    """How long a level block must be, and how much it may add to a bound."""

    shortest: int  # A shorter one is not worthwhile.
    share: float  # The slack allowed per step, as a share of the slope or of `spread` if less.
    spread: float  # The range of the rewards, so that adding a constant to them loosens nothing.
    floor: float  # Further slack that is allowed per step.


@inner_kernel
def allowance(level: Level, slope: float) -> float:
    return level.share * min(abs(slope), level.spread) + level.floor


@inner_kernel
def top_of(work: Backups, values: np.ndarray, limits: Limits, cap: float) -> float:
    """The highest Bellman target of an unseen outcome, given `cap`, the prior limit on values.

    Once all states have been discovered, the highest of their values takes the place of the cap.
    """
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


@kernel_part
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
    """A slope g that makes `values` + `length`·g an upper bound, and the least rise of any value.

    `opening` is the greatest rise of a value at the first step, with Q-values clipped to `ceiling`.
    An infinite ceiling keeps the backup convex. A finite one must be constant over the block, and
    `opening` must not be negative: then T(V + c) ≤ T(V) + c is enough.
    """
    far, pairs = values.copy(), len(work.advantages) - 1
    for s in range(len(stages.held)):
        far[s] += (length - 1) * opening
    cap = value_cap(limits, done) + (length - 1) * cap_rise(limits, done)
    back_up(work, far, top_of(work, far, limits, cap), limits.discount, 0, pairs, False)
    respond(stages, work.advantages, mixtures, far, ceiling, np.inf, False)
    low, high = extremes(stages.changes)
    return max(opening, high), min(low, least_secured(stages, work.advantages, mixtures, choosing))
