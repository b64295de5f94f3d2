"""The optimistic backup of each pair: the most that its set allows r + V(s') to be worth.

Everything is an *advantage*, the worth less V(s). When a step changes little, as in a stretched
model, the difference then keeps all its digits.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel
from hf_agents._estimation.sets import BONUS, EXACT, KL_BALL, Sets


class Backups(NamedTuple):
    """The inputs and outputs of `back_up`."""

    sets: Sets  # With rewards as the maximising side sees them.
    owners: np.ndarray  # The state of each pair.
    mean_rewards: np.ndarray
    needed: np.ndarray  # The pairs to back up.
    leaks: np.ndarray  # 1 - exp(-radius).
    order: np.ndarray  # Boxes keep each pair's outcomes sorted by worth here.
    advantages: np.ndarray
    tilted: np.ndarray  # The maximising distribution; what it lacks of 1 goes to an unseen outcome.
    rates: np.ndarray  # The maximising chance of a move.


def backups_of(sets: Sets, owners: np.ndarray, sign: int) -> Backups:
    pairs = len(sets.offsets) - 1
    return Backups(
        sets._replace(rewards=sign * sets.rewards),
        owners.astype(np.uint32),
        sign * np.bincount(sets.owners(), sets.probabilities * sets.rewards, pairs).astype(float),
        np.ones(pairs, bool),
        -np.expm1(-sets.radii),
        np.arange(len(sets.rooms)),
        np.zeros(pairs),
        sets.probabilities.copy(),
        np.ones(pairs),
    )


@inner_kernel
def back_up(
    work: Backups, values: np.ndarray, top: float, first: int, last: int, tilt: bool
) -> None:
    """Fill `work.advantages[first:last]`, and if `tilt` also `work.tilted`.

    `top` is the most that an unseen outcome can be worth. Over a KL ball of radius c around
    outcomes of probability p_i and worth u_i, the backup is

        min over ν ≥ max(top, max u_i) of  ν - exp(Σ p_i·ln(ν - u_i) - c).

    Any such ν gives an upper bound, so the search for it need not converge. Below, ν is the mean
    plus x, and z_i = (u_i - mean)/x, so that nothing large cancels when c is tiny.
    """
    kind, offsets, successors, p, rewards, radii, bonuses = work.sets[:7]
    _, owners, _, needed, leaks, _, advantages, tilted, rates = work
    for pair in range(np.uint64(first), np.uint64(last)):
        if needed[pair]:
            at, end = np.uint64(offsets[pair]), offsets[pair + np.uint64(1)]
            here = values[owners[pair]]
            mean = work.mean_rewards[pair] if at < end else top - here
            while at < end:  # A `for` would be unrolled, which is slower on rows this short.
                mean += p[at] * (values[successors[at]] - here)
                at += np.uint64(1)
            advantages[pair] = mean
    if kind == EXACT:
        return

    for pair in range(np.uint64(first), np.uint64(last)):
        begin, end = offsets[pair], offsets[pair + np.uint64(1)]
        if begin == end or not needed[pair]:
            continue
        mean, here = advantages[pair], values[owners[pair]]
        if kind != KL_BALL and kind != BONUS:
            advantages[pair] = mean + bonuses[pair] + _fill_box(work, values, here, begin, end)
            continue

        m2 = m3 = m4 = highest = lowest = 0.0
        if end - begin > 1:
            for e in range(begin, end):
                d = rewards[e] + (values[successors[e]] - here) - mean
                m2, m3, m4 = m2 + p[e] * d * d, m3 + p[e] * d * d * d, m4 + p[e] * d * d * d * d
                highest, lowest = max(highest, d), min(lowest, d)
        c = radii[pair]
        if kind == BONUS:
            room = max(top - here - mean, 1e-300)
            advantages[pair] = mean - room * math.expm1(-c * math.sqrt(m2) / room - bonuses[pair])
            continue

        # Rounding can put the mean on the best outcome, and x must not be 0.
        least = max(top - here - mean, highest * (1 + 1e-9), -1e-18 * lowest)
        if highest - lowest <= 1e-15 * least or m2 == 0:  # In effect a single outcome.
            x, kept = least, 1 - leaks[pair]
            advantages[pair] = mean + leaks[pair] * least + highest
        else:
            x = max(least, math.sqrt(m2 / (2 * c)) + 2 * m3 / (3 * m2))
            if 5 * max(highest, -lowest) <= x and c < 0.01:
                # -ln(1 - z) ≤ z + z²/2 + z³/3 + z⁴/3 for |z| ≤ 1/5, and 1 - exp(-a) ≤ a.
                w = 1 / x
                loss = c + w * w * (m2 / 2 + w * (m3 + w * m4) / 3)
                advantages[pair], kept = mean + x * loss, 1 - loss
            else:
                for attempt in range(12):
                    logs = t1 = t2 = 0.0
                    for e in range(begin, end):
                        z = (rewards[e] + (values[successors[e]] - here) - mean) / x
                        odds = z / (1 - z)
                        logs += p[e] * math.log1p(-z)
                        t1, t2 = t1 + p[e] * odds, t2 + p[e] * odds * odds
                    divergence = logs + math.log1p(t1)  # Of the maximiser; c at the best x.
                    done = (x == least and divergence <= c) or abs(divergence - c) <= 0.02 * c
                    if done or attempt == 11 or not (divergence > 0 and t2 > t1 * t1):
                        break
                    # Newton's step on logarithmic axes, on which the divergence is nearly a line.
                    room = x - highest
                    slope = (t2 - t1 * t1) / (1 + t1) * room / (x * divergence)
                    stride = min(max(math.log(divergence / c) / slope, -4.0), 4.0)
                    x = max(least, highest + room * math.exp(stride))
                lost = -math.expm1(logs - c)
                advantages[pair], kept = mean + x * lost, 1 - lost
        if math.isnan(advantages[pair]):  # A maximum would skip it. The least ν is a bound too.
            advantages[pair] = mean + least
        if tilt:
            total = 0.0
            for e in range(begin, end):
                d = rewards[e] + (values[successors[e]] - here) - mean
                tilted[e] = p[e] * kept * (x / (x - d) if x > d else 1.0)
                total += tilted[e]
            if x > least or total > 1:  # The unseen outcome gets nothing.
                for e in range(begin, end):
                    tilted[e] /= total

    if len(work.sets.most_rates):  # Idling has no advantage, so move all one can, or all one must.
        for pair in range(np.uint64(first), np.uint64(last)):
            gains = advantages[pair] > 0
            rates[pair] = work.sets.most_rates[pair] if gains else work.sets.least_rates[pair]
            advantages[pair] *= rates[pair] if needed[pair] else 1.0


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
