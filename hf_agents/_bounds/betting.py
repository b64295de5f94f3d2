"""A confidence sequence for the mean of returns, by betting (Waudby-Smith & Ramdas, 2024)."""

import math

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import Objective
from hf_agents._data.candidates import Returns
from hf_agents._planning.robust.limits import (
    declared_limits,
    return_limits,
    value_cap,
)
from hf_envs._inputs import Range

HIGHEST, LOWEST = 0, 1  # The sides that a missing tail may favour.
STAKES = 0.9 * 0.5 ** np.arange(12)
AIMED = 0.96  # The share of the wealth on stakes that are aimed, if there are any.
_BOLD = 1.2  # A mean stays ruled out once luck has done it, so a higher stake pays.
_GRID = 1024
_FOLLOWED = 8192  # The wealth is followed through this many of the latest returns, one by one.


def mean_at_least(
    returns: np.ndarray, low: float, log_inv_delta: float, stakes: np.ndarray | None = None
) -> float:
    """A lower bound on the mean return, for all sample sizes at once, with probability 1 - δ'.

    No return may be below `low`, and a NaN counts as `low`. Let x be a return minus `low`. If its
    mean is m, then the wealth Π(1 + λ·(x - m)/m), averaged over a grid of λ < 1, is a martingale, and
    ever reaches 1/δ' with probability at most δ'. The wealth falls as m rises, so bisection finds
    the greatest m that is ruled out.

    `stakes` has a number s for each return, which was fixed before that episode began. Most of the
    wealth then goes to Π(1 + min(s, 0.9/m)·(x - m)), which also falls as m rises. An m is ruled out
    for good once that has been high enough, so the returns must be in the order in which they began.
    """
    if math.isinf(low) or math.isinf(log_inv_delta):
        return low
    gains = np.fmax(returns - low, 0)
    x, counts = histogram(gains)
    early = max(len(gains) - _FOLLOWED, 0)
    aimed = None if stakes is None else _by_stake(gains[:early], stakes[:early])
    ruled_out, plausible = 0.0, float(x.max(initial=0))
    for _ in range(32 if plausible else 0):
        m = (ruled_out + plausible) / 2
        wealth = np.logaddexp.reduce(np.log1p(STAKES[:, None] * (x - m) / m) @ counts)
        wealth -= math.log(len(STAKES))
        if aimed is not None and stakes is not None:
            path = _log_growth(stakes[early:], gains[early:], m).cumsum()
            path += _log_growth(aimed[0], aimed[1], m) @ aimed[2] + math.log(AIMED)
            wealth = max(np.logaddexp(wealth + math.log1p(-AIMED), path[-1]), path.max())
        if wealth >= log_inv_delta:
            ruled_out = m
        else:
            plausible = m
    return low + ruled_out


def _log_growth(stakes: np.ndarray, x: np.ndarray, m: float) -> np.ndarray:
    return np.log1p(np.minimum(stakes, STAKES[0] / m) * (x - m))


def _by_stake(x: np.ndarray, stakes: np.ndarray) -> np.ndarray:
    """Three rows: a stake, a value, and how often the two came together."""
    columns = [np.zeros((3, 0))]
    for stake in np.unique(stakes):
        values, counts = histogram(x[stakes == stake])
        columns.append(np.stack([np.full(len(values), stake), values, counts]))
    return np.hstack(columns)


def stake_for(margin: float, variance: float) -> float:
    """The stake that soonest rules out a mean at this distance. It takes few distinct values."""
    if not 0 < margin < math.inf or math.isinf(variance):
        return 0.0
    return 2 ** (round(4 * math.log2(margin / (variance + margin**2))) / 4)


class MeanBounds:
    """An interval for the mean of returns that arrive in rounds. Each end fails with probability δ'.

    The stakes of a round depend on the earlier rounds alone. They are aimed at an interval of the width
    `epsilon`, or at one that leaves out `threshold`.
    """

    def __init__(
        self,
        limits: Range,
        log_inv_delta: float,
        epsilon: float | None = None,
        threshold: float | None = None,
    ) -> None:
        self.limits, self._log_inv_delta = limits, log_inv_delta
        self._epsilon, self._threshold = epsilon, threshold
        self._least, self._most, self._stakes = np.zeros((3, 0))

    def add(self, least: np.ndarray, most: np.ndarray) -> None:
        """Add a round. Each return is known to lie between its `least` and its `most`."""
        self._stakes = np.append(self._stakes, np.full(len(least), self._next_stake()))
        self._least, self._most = np.append(self._least, least), np.append(self._most, most)

    def _next_stake(self) -> float:
        (low, high), margin = self.limits, _BOLD * (self._epsilon or 0) / 2
        seen = self._least if math.isfinite(low) else self._most
        if not len(seen := seen[np.isfinite(seen)]):
            return 0.0
        prior = (high - low) ** 2 / 4 if math.isfinite(high - low) else 0.0
        # Two more samples of a high variance keep an early run of luck from raising the stake.
        variance = seen.var() + 2 * min(prior, 4 * np.ptp(seen) ** 2 or prior) / len(seen)
        if self._threshold is not None:
            margin = max(
                margin, abs(seen.mean() - self._threshold), math.sqrt(variance / len(seen))
            )
        return stake_for(margin, variance)

    @property
    def interval(self) -> Range:
        (low, high), log_inv_delta = self.limits, self._log_inv_delta
        stakes = None if self._epsilon is None and self._threshold is None else self._stakes
        upper = 0.0 - mean_at_least(-self._most, -high, log_inv_delta, stakes)
        return mean_at_least(self._least, low, log_inv_delta, stakes), upper

    @property
    def unknown(self) -> float:
        """The mean width of what truncation has hidden, in the later half of the returns."""
        return float(np.mean((self._most - self._least)[len(self._most) // 2 :]))


def with_tails_filled(
    returns: Returns, side: int, objective: Objective, declared: Declarations
) -> np.ndarray:
    """The returns, with the missing tail of each truncated episode set to the best for `side`.

    Only the mean of the tail matters, so `value_range` may bound it.
    """
    totals, tails = returns
    if not tails.any():
        return totals
    limits = declared_limits(objective, declared, side)
    rest = value_cap(limits, 0) if declared.reward_range else limits.value
    with np.errstate(invalid="ignore"):
        totals = totals + np.where(tails > 0, tails * (1 - 2 * side) * rest, 0)
    return np.clip(totals, *return_limits(objective, declared))


def highest_costs(costs: Returns, objective: Objective, cost_range: Range) -> np.ndarray:
    """Each episode's cost, with the most that can follow a truncation."""
    totals, tails = costs
    if not tails.any():
        return totals
    return np.minimum(totals + tails * max(cost_range[1], 0) / (1 - objective.gamma), cost_range[1])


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
