"""A confidence sequence for the mean of returns, by betting (Waudby-Smith & Ramdas, 2024)."""

import math
from collections.abc import Sequence

import numpy as np

from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.candidates import Return
from hf_agents._planning.robust.limits import (
    declared_limits,
    return_limits,
    value_cap,
)
from hf_envs._inputs import Range

STAKES = 0.9 * 0.5 ** np.arange(12)
_GRID = 1024


def mean_at_least(returns: np.ndarray, low: float, log_inv_delta: float) -> float:
    """A lower bound on the mean return, for all sample sizes at once, with probability 1 - δ'.

    No return may be below `low`, and a NaN counts as `low`. Let x be a return minus `low`. If its
    mean is m, then the wealth Π(1 + λ·(x - m)/m), averaged over stakes λ < 1, is a martingale, and
    ever reaches 1/δ' with probability at most δ'. The wealth falls as m rises, so bisection finds
    the greatest m that is ruled out.
    """
    if math.isinf(low) or math.isinf(log_inv_delta):
        return low
    x, counts = histogram(np.maximum(returns[~np.isnan(returns)] - low, 0))
    x, counts = np.append(x, 0), np.append(counts, np.isnan(returns).sum())
    ruled_out, plausible = 0.0, float(x.max())
    for _ in range(32 if plausible else 0):
        m = (ruled_out + plausible) / 2
        wealth = np.logaddexp.reduce(np.log1p(STAKES[:, None] * (x - m) / m) @ counts)
        if wealth >= log_inv_delta + math.log(len(STAKES)):
            ruled_out = m
        else:
            plausible = m
    return low + ruled_out


def mean_bounds(
    least: np.ndarray, most: np.ndarray, return_range: Range, log_inv_delta: float
) -> Range:
    """An interval for the mean of returns, each of which lies between its `least` and its `most`.

    Each end fails with probability at most δ'.
    """
    low, high = return_range
    return mean_at_least(least, low, log_inv_delta), -mean_at_least(
        -most, -high, log_inv_delta
    ) + 0.0


def completed(
    returns: Sequence[Return] | np.ndarray, side: int, objective: Objective, declared: Declarations
) -> np.ndarray:
    """The returns, with the missing tail of each truncated episode set to the best for `side`.

    Only the mean of the tail matters, so `value_range` may bound it.
    """
    totals, left = np.reshape(returns, (-1, 2)).T
    if not left.any():
        return totals
    limits = declared_limits(objective, declared, side)
    tail = value_cap(limits, 0) if declared.reward_range else limits.value
    with np.errstate(invalid="ignore"):
        totals = totals + np.where(left > 0, left * (1 - 2 * side) * tail, 0)
    return np.clip(totals, *return_limits(objective, declared))


def histogram(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of `x`, and their counts.

    If there are many, each is split between the two nearest points of a grid, keeping its mean. That
    can only lower the wealth, so bounds stay valid.
    """
    values, counts = np.unique(x, return_counts=True)
    if len(values) <= _GRID:
        return values, counts
    position = (x - values[0]) / (values[-1] - values[0]) * _GRID
    below = np.minimum(position.astype(np.int64), _GRID - 1)
    shares = np.append(below + 1 - position, position - below)
    counts = np.bincount(np.append(below, below + 1), shares, _GRID + 1)
    return np.linspace(values[0], values[-1], _GRID + 1), counts
