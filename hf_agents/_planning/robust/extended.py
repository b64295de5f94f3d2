"""Extended value iteration: the best gain of any model in a confidence set, for average reward.

    Q(s, a) = r + min(L1Max(u), BoxMax(u), p̂·u + β),     F(u) = Proj(max_a Q),
    Proj(u)(y) = min_x u(x) + W(x, y),                    u ← (u + F(u))/2 until sp(F(u) - u) is small

Averaging stops the iteration from oscillating on periodic models. UCRL2 uses the L1 ball alone.
`sweep` cannot serve these learners, since it has no L1 balls, no projection and no gain.
"""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel, kernel

_MAX_WORK = 3e8  # In multiplications. An unfinished iteration still yields a policy.
_FEWEST_SWEEPS, _MOST_SWEEPS = 100, 200_000


class Region(NamedTuple):
    """A set of models, with a row for each pair; state s has the pairs `first[s]:first[s + 1]`."""

    first: np.ndarray
    rewards: np.ndarray  # Upper confidence bounds.
    p: np.ndarray  # p̂, over successors. A row of zeros may lead anywhere.
    l1: np.ndarray  # Bounds ‖p - p̂‖₁.
    box: np.ndarray  # Bounds each |p - p̂|.
    beta: np.ndarray  # Bounds (p - p̂)·h.
    gaps: np.ndarray  # W(x, y) bounds h(y) - h(x), and obeys the triangle inequality.

    @classmethod
    def ball(
        cls, first: np.ndarray, rewards: np.ndarray, p: np.ndarray, l1: np.ndarray
    ) -> "Region":
        unbounded = np.full(len(p), np.inf), np.full((p.shape[1],) * 2, np.inf)
        return cls(first, rewards, p, l1, np.ones(p.shape), *unbounded)


@kernel
def extended_value_iteration(region: Region, tolerance: float) -> tuple[np.ndarray, float]:
    """The greedy position in each state's action set, and the optimistic gain."""
    size = len(region.first) - 1
    u, best, positions = np.zeros(size), np.zeros(size), np.zeros(size, np.int64)
    order, gain = np.arange(size), 0.0
    for _ in range(max(_FEWEST_SWEEPS, min(_MOST_SWEEPS, int(_MAX_WORK / region.p.size)))):
        for i in range(1, size):  # An insertion sort, highest first: the order changes little.
            while i > 0 and u[order[i - 1]] < u[order[i]]:
                order[i - 1], order[i], i = order[i], order[i - 1], i - 1
        for s in range(size):
            best[s] = -np.inf
            for pair in range(region.first[s], region.first[s + 1]):
                q = region.rewards[pair] + _highest_mean(region, pair, u, order)
                if q > best[s]:
                    best[s], positions[s] = q, pair - region.first[s]
        gain, least, floor = -np.inf, np.inf, u[order[size - 1]]
        for y in range(size):
            projected = best[y]
            for x in range(size):
                projected = min(projected, best[x] + region.gaps[x, y])
            gain, least = max(gain, projected - u[y]), min(least, projected - u[y])
            u[y] = (u[y] + projected) / 2 - floor
        if gain - least < tolerance:
            break
    return positions, gain


@kernel
def extended_induction(region: Region, horizon: int) -> np.ndarray:
    """The greedy positions for each step of an episode."""
    size = len(region.first) - 1
    u, positions = np.zeros(size), np.zeros((horizon, size), np.int32)
    for step in range(horizon - 1, -1, -1):
        order, best = np.argsort(-u), np.full(size, -np.inf)
        for s in range(size):
            for pair in range(region.first[s], region.first[s + 1]):
                q = region.rewards[pair] + _highest_mean(region, pair, u, order)
                if q > best[s]:
                    best[s], positions[step, s] = q, pair - region.first[s]
        u = best
    return positions


@inner_kernel
def _highest_mean(region: Region, pair: int, u: np.ndarray, order: np.ndarray) -> float:
    """The least of three upper bounds on p·u: from the L1 ball, from the box, and from β."""
    mean = in_box = total = 0.0
    spare = 1.0
    for s in range(len(u)):
        low = max(region.p[pair, s] - region.box[pair, s], 0.0)
        mean, total = mean + region.p[pair, s] * u[s], total + region.p[pair, s]
        in_box, spare = in_box + low * u[s], spare - low
    if total == 0:
        return u[order[0]]
    in_ball, movable = mean, region.l1[pair] / 2
    for rank in range(len(u)):
        s, worst = order[rank], order[len(u) - 1 - rank]
        p, width = region.p[pair, s], region.box[pair, s]
        extra = min(p + width - max(p - width, 0.0), max(spare, 0.0))
        in_box, spare = in_box + extra * u[s], spare - extra
        moved = min(movable, region.p[pair, worst])
        in_ball, movable = in_ball + moved * (u[order[0]] - u[worst]), movable - moved
    return min(in_ball, in_box, mean + region.beta[pair])
