"""Bellman backups with an exploration bonus or a confidence box. No certificate uses them."""

import math

import numpy as np

from hf_agents._core.compiled import Index, inner_kernel, kernel_part
from hf_agents._planning.robust.workspace import Backups


@kernel_part
def add_bonuses(
    work: Backups, values: np.ndarray, top: float, first: Index, last: Index, keep_best_case: bool
) -> None:
    """Add the bonus that `ConfidenceSets` describes. `first:last` must cover whole states."""
    sets, p, one = work.sets, work.sets.probabilities, np.uint64(1)
    while first < last:
        state, stop, best = work.owners[first], first, -np.inf
        here = values[state]
        while stop < last and work.owners[stop] == state:
            at, end, variance = np.uint64(sets.offsets[stop]), sets.offsets[stop + one], 0.0
            while at < end:
                target = sets.rewards[at] + (values[sets.successors[at]] - here)
                spread = work.spreads[at] = target - work.advantages[stop]
                best, variance, at = max(best, target), variance + p[at] * spread * spread, at + one
            work.variances[stop], stop = variance, stop + one

        for pair in range(first, stop):
            begin, end = sets.offsets[pair], sets.offsets[pair + one]
            if begin == end or not work.needed[pair]:
                continue
            mean, deviation = work.advantages[pair], math.sqrt(work.variances[pair])
            room = max(top - here - mean, 1e-300)
            unseen = sets.bonuses[pair] * min(room, sets.reach) + sets.near_bonuses[pair] * (
                best - mean
            )
            unseen = max(unseen - sets.negligible * abs(here + mean), 0.0)
            share = -math.expm1(-(sets.deviations[pair] * deviation + unseen) / room)
            work.advantages[pair] = mean + room * share
            if keep_best_case:  # Nearly the derivative, which is all that Newton's method needs.
                kept = (
                    math.exp(-sets.bonuses[pair] - sets.near_bonuses[pair]) if unseen > 0 else 1.0
                )
                total = 0.0
                for e in range(begin, end):
                    lean = sets.deviations[pair] * work.spreads[e] / max(deviation, 1e-300)
                    work.best_case[e] = kept * p[e] * (1 + max(lean, -1.0))
                    total += work.best_case[e]
                for e in range(begin, end if total > 1 else begin):
                    work.best_case[e] /= total
        first = stop


@kernel_part
def fill_boxes(work: Backups, values: np.ndarray, first: Index, last: Index) -> None:
    for pair in range(first, last):
        begin, end = work.sets.offsets[pair], work.sets.offsets[pair + np.uint64(1)]
        if begin < end and work.needed[pair]:
            work.advantages[pair] += work.sets.bonuses[pair]
            work.advantages[pair] += _fill_box(work, values, values[work.owners[pair]], begin, end)


@inner_kernel
def _fill_box(work: Backups, values: np.ndarray, here: float, begin: int, end: int) -> float:
    """Li & Yang's BoxMax: the advantage gained by giving spare probability to the best outcomes."""
    sets, order = work.sets, work.order
    spare = 1.0
    for at in range(np.int64(begin), np.int64(end)):  # An insertion sort: the order changes little.
        e, place = order[at], at
        spare -= sets.probabilities[e]
        target = sets.rewards[e] + values[sets.successors[e]]
        while place > begin:
            other = order[place - 1]
            if sets.rewards[other] + values[sets.successors[other]] >= target:
                break
            order[place], place = other, place - 1
        order[place] = e
    gained = 0.0
    for at in range(begin, end):
        e = order[at]
        extra = min(sets.rooms[e], max(spare, 0.0))
        spare -= extra
        gained += extra * (sets.rewards[e] + (values[sets.successors[e]] - here))
        work.best_case[e] = sets.probabilities[e] + extra
    return gained
