"""Backward induction where each state includes its time step, and so is backed up only once.

A *layer* is the set of states of one step. stage.py defines the `free` and `held` sides.
"""

import numpy as np

from hf_agents._core.compiled import ULP, kernel
from hf_agents._core.references import by_reference
from hf_agents._planning.robust.backup import back_up
from hf_agents._planning.robust.limits import Limits, Timing, unseen_value, value_cap
from hf_agents._planning.robust.stage import (
    Stages,
    Tableau,
    between,
    choose_columns,
    choose_mixtures,
    mark_needed,
    respond,
    tableau_of,
)
from hf_agents._planning.robust.workspace import Backups
from hf_agents._policies.strategy import Strategy


def sweep_layers(
    work: Backups, stages: Stages, timing: Timing, limits: Limits, against: Strategy | None
) -> tuple[float, np.ndarray, float, Strategy, Strategy]:
    """The first five fields of a `Sweep`, as `sweep` describes them. Each strategy has one row."""
    assert timing.layers is not None
    size, order = len(stages.held), np.argsort(timing.layers, kind="stable")
    mixtures = np.zeros(stages.rows.sum() + stages.columns.sum())
    if against is not None:
        runs = against.starts.searchsorted(timing.layers, "right") - 1
        stages.held[:], mixtures = against.choices[runs, np.arange(size)], against.mixtures
    by_step = Stages(*(column[order] for column in stages))
    bounds = timing.layers[order].searchsorted(np.arange(timing.steps + 1))
    used = _sweep(
        work, by_step, tableau_of(stages), order, bounds, mixtures, limits, against is None
    )

    rank = np.argsort(order)
    values = by_step.changes[rank]
    free, held = (
        Strategy(np.zeros(1, np.int64), choices[rank][None], mixtures[:used])
        for choices in (by_step.free, by_step.held)
    )
    scale = max(np.abs(values).max(initial=0), np.abs(work.sets.rewards).max(initial=0))
    rounding = 3 * ULP * timing.steps * float(scale)
    return float(work.advantages[-1]), values, rounding, free, against or held


@kernel
def _sweep(
    backups: Backups,
    stages: Stages,
    tableau: Tableau | None,
    order: np.ndarray,
    bounds: np.ndarray,
    mixtures: np.ndarray,
    limits: Limits,
    choosing: bool,
) -> int:
    """The states of step h are `order[bounds[h]:bounds[h + 1]]`. Their values end up in `changes`."""
    work = by_reference(backups)
    size, horizon, pairs = len(order), len(bounds) - 1, len(work.advantages) - 1
    values, zeros, used = np.zeros(size + 2), np.zeros(size), 0 if choosing else len(mixtures)
    if not choosing:
        mark_needed(stages, mixtures, work.needed)
    for step in range(horizon - 1, -1, -1):
        layer = between(stages, bounds[step], bounds[step + 1])
        cap = value_cap(limits, horizon - 1 - step)
        values[size + 1], top = limits.discount * cap, unseen_value(limits, cap)
        for s, first in enumerate(layer.first):
            back_up(work, values, top, 1.0, first, first + layer.rows[s] * layer.columns[s], False)
        if choosing:
            choose_columns(layer, work.advantages, 0.0)
            if tableau is not None:
                used = choose_mixtures(layer, tableau, work.advantages, mixtures, used, 0.0)
        cap = value_cap(limits, horizon - step)
        respond(layer, work.advantages, mixtures, zeros, cap, 0.0, not choosing)
        for s, value in enumerate(layer.changes):  # Discounted, ready for the previous step.
            values[order[bounds[step] + s]] = value * (limits.discount if step else 1.0)

    cap = values[size + 1] = value_cap(limits, horizon)
    back_up(work, values, cap, 1.0, pairs, pairs + 1, False)
    work.advantages[pairs] = min(work.advantages[pairs], cap)
    return used
