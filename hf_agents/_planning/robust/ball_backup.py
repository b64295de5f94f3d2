"""The Bellman backup over a KL ball, which certificates rest on: section 4 of docs/proof.md.

Let outcome i have the empirical probability p_i and the Bellman target u_i = r + γ·V(s'), and let
`top` be the highest target of any unseen outcome. The highest mean target within the radius c is

    min over ν ≥ max(top, max u_i) of  ν - exp(Σ p_i·ln(ν - u_i) - c).

If the support is known there is no unseen outcome, and `top` drops out. Any such ν gives an upper
bound, so the search for it need not converge. Below, ν is the mean plus x, d_i = u_i - mean and
z_i = d_i/x, so that nothing large cancels when c is tiny.
"""

import math

import numpy as np

from hf_agents._core.compiled import Index, inlined_kernel, kernel_part
from hf_agents._planning.robust.workspace import Backups


@kernel_part
def widen_by_balls(
    work: Backups, values: np.ndarray, top: float, first: Index, last: Index, keep_best_case: bool
) -> None:
    """Turn each pair's mean advantage into a bound over its ball."""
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
            w = 1 / x
            lost = work.unseen_mass[pair] + (1 - work.unseen_mass[pair]) * w * w * (
                m2 / 2 + w * (m3 + w * m4) / 3
            )
        else:
            x, lost = _search(p, d, begin, end, c, x, least, highest)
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
def _search(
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
    for attempt in range(12):
        logs = t1 = t2 = 0.0
        for e in range(begin, end):
            z = d[e] / x
            odds = z / (1 - z)
            logs, t1, t2 = logs + p[e] * math.log1p(-z), t1 + p[e] * odds, t2 + p[e] * odds * odds
        divergence = logs + math.log1p(t1)  # The best case's KL, which is c at the optimal x.
        done = (x == least and divergence <= c) or abs(divergence - c) <= 0.02 * c
        if done or attempt == 11 or not (divergence > 0 and t2 > t1 * t1):
            break
        # Newton's step on logarithmic axes, on which the divergence is nearly a line.
        slope = (t2 - t1 * t1) / (1 + t1) * (x - d_max) / (x * divergence)
        stride = min(max(math.log(divergence / c) / slope, -4.0), 4.0)
        x = max(least, d_max + (x - d_max) * math.exp(stride))
    return x, -math.expm1(logs - c)
