"""The optimistic Bellman backup: the highest mean of r + γ·V(s') in each pair's confidence set.

Certificates rest on the backup over KL balls. Those with bonuses and boxes only guide learners.

Results are kept as advantages, Q(s, a) - V(s). That keeps their precision when one step changes the
values very little, as in a model made mostly of self-loops.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import (
    Index,
    in_place_kernel,
    inlined_kernel,
    kernel,
    kernel_part,
)
from hf_agents._core.layout import Arena
from hf_agents._planning.robust.limits import Limits, unseen_value
from hf_agents._planning.robust.sets import BONUS, BOX, KL_BALL, ConfidenceSets

_DUAL_STEPS, _DUAL_TOLERANCE = 12, 0.02  # The tolerance is relative to the radius.


class Backups(NamedTuple):
    """The arrays that the backups of one sweep read and fill. An outcome's *target* is r + γ·V(s')."""

    sets: ConfidenceSets  # With rewards as the maximising side sees them.
    owners: np.ndarray  # The state of each pair.
    mean_rewards: np.ndarray
    needed: np.ndarray  # The pairs to back up.
    unseen_mass: np.ndarray  # 1 - exp(-radius): the most that a KL ball gives to unseen outcomes.
    order: np.ndarray  # For boxes, each pair's outcomes in order of their targets.
    advantages: np.ndarray
    discounted: np.ndarray  # Scratch space for γ·V.
    spreads: np.ndarray  # Each outcome's target minus its pair's mean target.
    variances: np.ndarray  # The variance of each pair's target.
    best_case: np.ndarray  # The maximising distribution. Any missing mass is on an unseen outcome.
    rates: np.ndarray  # The maximising probability of an outcome other than a self-loop.


def backups_of(sets: ConfidenceSets, owners: np.ndarray, sign: int) -> Backups:
    pairs = len(sets.offsets) - 1
    return Backups(
        sets._replace(rewards=sign * sets.rewards),
        owners.astype(np.uint32),
        sign * np.bincount(sets.owners(), sets.probabilities * sets.rewards, pairs).astype(float),
        np.ones(pairs, bool),
        -np.expm1(-sets.radii),
        np.arange(len(sets.rooms)),
        np.zeros(pairs),
        np.zeros(owners[-1] + 2),
        np.zeros(len(sets.rewards)),
        np.zeros(len(sets.bonuses)),
        sets.probabilities.copy(),
        np.ones(pairs),
    )


@in_place_kernel
def highest_target(work: Backups, values: np.ndarray, limits: Limits, cap: float) -> float:
    """The highest Bellman target of an unseen outcome, given `cap`, the prior limit on values.

    Once all states have been discovered, the highest of their values takes the place of the cap.
    """
    values[-1] = highest = cap
    if work.sets.complete:
        highest = 0.0
        for s in range(len(values) - 2):
            highest = max(highest, values[s])
    return unseen_value(limits, highest)


@in_place_kernel
def back_up(
    work: Backups,
    values: np.ndarray,
    top: float,
    discount: float,
    first: int,
    last: int,
    keep_best_case: bool,
) -> None:
    """Fill `work.advantages[first:last]`, and if `keep_best_case` also `work.best_case`.

    `top` is the highest Bellman target that an unseen outcome can have, and so also the Q-value of
    an untried pair.
    """
    sets, begin, end, undiscounted = work.sets, np.uint64(first), np.uint64(last), values
    if discount < 1:
        values = work.discounted
        for s in range(len(values)):
            values[s] = discount * undiscounted[s]
    for pair in range(begin, end):
        if work.needed[pair]:
            at, stop = np.uint64(sets.offsets[pair]), sets.offsets[pair + np.uint64(1)]
            here = values[work.owners[pair]]
            mean = work.mean_rewards[pair] if at < stop else top - here
            while at < stop:  # A `for` would be unrolled, which is slower on rows this short.
                mean += sets.probabilities[at] * (values[sets.successors[at]] - here)
                at += np.uint64(1)
            work.advantages[pair] = mean
    if sets.kind == KL_BALL:
        _widen_by_balls(work, values, top, begin, end, keep_best_case)
    elif sets.kind == BONUS:
        _add_bonuses(work, values, top, begin, end, keep_best_case)
    elif sets.kind == BOX:
        _fill_boxes(work, values, begin, end)
    if discount < 1:
        for pair in range(begin, end):
            work.advantages[pair] -= (1 - discount) * undiscounted[work.owners[pair]]


@kernel_part
def _widen_by_balls(
    work: Backups, values: np.ndarray, top: float, first: Index, last: Index, keep_best_case: bool
) -> None:
    """Turn each pair's mean advantage into a bound over its KL ball: section 4 of docs/proof.md.

    Let outcome i have the empirical probability p_i and the Bellman target u_i = r + γ·V(s'). The
    highest mean target within the radius c is

        min over ν ≥ max(top, max u_i) of  ν - exp(Σ p_i·ln(ν - u_i) - c).

    If the support is known there is no unseen outcome, and `top` drops out. Any such ν gives an upper
    bound, so the search for it need not converge. Below, ν is the mean plus x, d_i = u_i - mean and
    z_i = d_i/x, so that nothing large cancels when c is tiny. m2, m3 and m4 are the moments of d.
    """
    sets, advantages, p, d = work.sets, work.advantages, work.sets.probabilities, work.spreads
    for pair in range(first, last):
        begin, end = sets.offsets[pair], sets.offsets[pair + np.uint64(1)]
        if begin == end or not work.needed[pair] or sets.radii[pair] == 0:
            continue
        mean, here, c = advantages[pair], values[work.owners[pair]], sets.radii[pair]
        m2 = m3 = m4 = highest = lowest = d[begin] = 0.0
        for e in range(begin, end if end - begin > 1 else begin):
            y = d[e] = sets.rewards[e] + (values[sets.successors[e]] - here) - mean
            m2, m3, m4 = m2 + p[e] * y * y, m3 + p[e] * y * y * y, m4 + p[e] * y * y * y * y
            highest, lowest = max(highest, y), min(lowest, y)

        # Rounding can put the mean on the best outcome, and x must not be 0.
        unseen = 0.0 if sets.known_support[pair] else top - here - mean
        least = max(unseen, highest * (1 + 1e-9), -1e-18 * lowest)
        x = max(least, math.sqrt(m2 / (2 * c)) + 2 * m3 / (3 * m2))
        if highest - lowest <= 1e-15 * least or m2 == 0:  # In effect a single outcome.
            x, lost, mean = least, work.unseen_mass[pair], mean + highest
        elif 5 * max(highest, -lowest) <= x and c < 0.01:
            # -ln(1 - z) ≤ z + z²/2 + z³/3 + z⁴/3 for |z| ≤ 1/5, and 1 - exp(-a) ≤ a.
            w = 1 / x
            lost = c + w * w * (m2 / 2 + w * (m3 + w * m4) / 3)
        elif 30 * max(highest, -lowest) <= x:  # The same series, for a wide ball and a high `top`.
            w, unseen_mass = 1 / x, work.unseen_mass[pair]
            lost = unseen_mass + (1 - unseen_mass) * w * w * (m2 / 2 + w * (m3 + w * m4) / 3)
        else:
            x, lost = _search_dual(p, d, begin, end, c, x, least, highest)
        # If the search gave NaN, fall back on the least ν, which is a bound too.
        advantages[pair] = mean + (least if math.isnan(x * lost) else x * lost)
        if keep_best_case:
            total = 0.0
            for e in range(begin, end):
                work.best_case[e] = p[e] * (1 - lost) * (x / (x - d[e]) if x > d[e] else 1.0)
                total += work.best_case[e]
            for e in range(begin, end if x > least or total > 1 else begin):
                work.best_case[e] /= total  # The unseen outcome gets nothing.

    # A self-loop has advantage 0. So the best case moves as often as possible if moving has a positive
    # advantage, and otherwise as rarely as possible.
    for pair in range(first, last if len(sets.most_rates) else first):
        work.rates[pair] = sets.most_rates[pair] if advantages[pair] > 0 else sets.least_rates[pair]
        advantages[pair] *= work.rates[pair] if work.needed[pair] else 1.0


@inlined_kernel
def _search_dual(
    p: np.ndarray,
    d: np.ndarray,
    begin: int,
    end: int,
    c: float,
    x: float,
    least: float,
    d_max: float,
) -> tuple[float, float]:
    """A nearly optimal x ≥ `least`, and 1 - exp(Σ p_i·ln(1 - z_i) - c) at that x."""
    for attempt in range(_DUAL_STEPS):
        logs = t1 = t2 = 0.0
        for e in range(begin, end):
            z = d[e] / x
            odds = z / (1 - z)
            logs, t1, t2 = logs + p[e] * math.log1p(-z), t1 + p[e] * odds, t2 + p[e] * odds * odds
        divergence = logs + math.log1p(t1)  # The best case's KL, which is c at the optimal x.
        done = (x == least and divergence <= c) or abs(divergence - c) <= _DUAL_TOLERANCE * c
        if done or attempt == _DUAL_STEPS - 1 or not (divergence > 0 and t2 > t1 * t1):
            break
        # Newton's step on logarithmic axes, on which the divergence is nearly a line.
        slope = (t2 - t1 * t1) / (1 + t1) * (x - d_max) / (x * divergence)
        stride = min(max(math.log(divergence / c) / slope, -4.0), 4.0)
        x = max(least, d_max + (x - d_max) * math.exp(stride))
    return x, -math.expm1(logs - c)


@kernel_part
def _add_bonuses(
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
            unseen = sets.bonuses[pair] * min(room, sets.max_distance)
            unseen += sets.near_bonuses[pair] * (best - mean)
            unseen = max(unseen - sets.negligible * abs(here + mean), 0.0)
            share = -math.expm1(-(sets.deviations[pair] * deviation + unseen) / room)
            work.advantages[pair] = mean + room * share
            if keep_best_case:  # Nearly the derivative, which is all that Newton's method needs.
                shift = sets.bonuses[pair] + sets.near_bonuses[pair]
                kept = math.exp(-shift) if unseen > 0 else 1.0
                total = 0.0
                for e in range(begin, end):
                    lean = sets.deviations[pair] * work.spreads[e] / max(deviation, 1e-300)
                    work.best_case[e] = kept * p[e] * (1 + max(lean, -1.0))
                    total += work.best_case[e]
                for e in range(begin, end if total > 1 else begin):
                    work.best_case[e] /= total
        first = stop


@kernel_part
def _fill_boxes(work: Backups, values: np.ndarray, first: Index, last: Index) -> None:
    for pair in range(first, last):
        begin, end = work.sets.offsets[pair], work.sets.offsets[pair + np.uint64(1)]
        if begin < end and work.needed[pair]:
            work.advantages[pair] += work.sets.bonuses[pair]
            work.advantages[pair] += _fill_box(work, values, values[work.owners[pair]], begin, end)


@in_place_kernel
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


class QBackup:
    """One backup of every pair, for loops in Python that need the Q-values themselves.

    They are upper bounds on the mean of `sign` × reward + discount × V(s'), in any model of the sets.
    """

    def __init__(self, sets: ConfidenceSets, arena: Arena, sign: int, discount: float) -> None:
        self._owners, self._discount = arena.joint.owners(), discount
        self._work = backups_of(sets, np.append(self._owners, arena.joint.num_states), sign)

    def of_pairs(self, values: np.ndarray, top: float) -> np.ndarray:
        """`top` is the highest Bellman target of an outcome that was never seen."""
        pairs = len(self._owners)
        _back_up(self._work, np.append(values, [0.0, 0.0]), float(top), self._discount, 0, pairs)
        return self._work.advantages[:-1] + values[self._owners]

    def of_start(self, values: np.ndarray, top: float) -> float:
        pairs = len(self._owners)
        _back_up(self._work, np.append(values, [0.0, 0.0]), float(top), 1.0, pairs, pairs + 1)
        return float(self._work.advantages[-1])


@kernel
def _back_up(
    work: Backups, values: np.ndarray, top: float, discount: float, first: int, last: int
) -> None:
    back_up(work, values, top, discount, first, last, False)
