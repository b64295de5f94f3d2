"""The backups of the baselines and of the paper's learners. No certificate uses them."""

import math

import numpy as np

from hf_agents._core.compiled import Index, inner_kernel
from hf_agents._planning.workspace import Backups


@inner_kernel
def add_bonuses(work: Backups, values: np.ndarray, top: float, first: Index, last: Index) -> None:
    sets = work.sets
    for pair in range(first, last):
        begin, end = sets.offsets[pair], sets.offsets[pair + np.uint64(1)]
        if begin < end and work.needed[pair]:
            mean, here, variance = work.advantages[pair], values[work.owners[pair]], 0.0
            for e in range(begin, end if end - begin > 1 else begin):
                spread = sets.rewards[e] + (values[sets.successors[e]] - here) - mean
                variance += sets.probabilities[e] * spread * spread
            room = max(top - here - mean, 1e-300)
            share = sets.deviations[pair] * math.sqrt(variance) / room + sets.bonuses[pair]
            work.advantages[pair] = mean - room * math.expm1(-share)


@inner_kernel
def fill_boxes(work: Backups, values: np.ndarray, first: Index, last: Index) -> None:
    for pair in range(first, last):
        begin, end = work.sets.offsets[pair], work.sets.offsets[pair + np.uint64(1)]
        if begin < end and work.needed[pair]:
            work.advantages[pair] += work.sets.bonuses[pair]
            work.advantages[pair] += _fill_box(work, values, values[work.owners[pair]], begin, end)


@inner_kernel
def _fill_box(work: Backups, values: np.ndarray, here: float, begin: int, end: int) -> float:
    """Li & Yang's BoxMax: the worth of giving the spare probability to the best outcomes first."""
    sets, order = work.sets, work.order
    spare = 1.0
    for at in range(np.int64(begin), np.int64(end)):  # An insertion sort: the order changes little.
        e, place = order[at], at
        spare -= sets.probabilities[e]
        worth = sets.rewards[e] + values[sets.successors[e]]
        while place > begin:
            other = order[place - 1]
            if sets.rewards[other] + values[sets.successors[other]] >= worth:
                break
            order[place], place = other, place - 1
        order[place] = e
    gained = 0.0
    for at in range(begin, end):
        e = order[at]
        extra = min(sets.rooms[e], max(spare, 0.0))
        spare -= extra
        gained += extra * (sets.rewards[e] + (values[sets.successors[e]] - here))
        work.tilted[e] = sets.probabilities[e] + extra
    return gained
