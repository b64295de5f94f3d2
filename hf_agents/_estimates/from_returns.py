"""Estimates from whole episodes: the mean return, allowing for the unseen rest of any that were cut."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import NEGLIGIBLE_TAIL, Objective
from hf_agents._data.candidates import Returns
from hf_agents._estimates.result import Estimate, Z, around, clipped, difference
from hf_agents._planning.robust.limits import rest_limits, return_limits
from hf_envs._inputs import Range


class _Completed(NamedTuple):
    """For each episode, its likely return, and the least and the most that it may be."""

    likely: np.ndarray
    least: np.ndarray
    most: np.ndarray


@dataclass(frozen=True)
class ReturnsEstimator:
    """Estimates a policy's value from its episodes.

    Attributes:
        earlier: The least and the greatest return of other episodes in this environment.
        swings: How far below and above its mean one of the policy's returns may lie, within `earlier`.
        is_random: Whether the environment or the policy has been seen to involve chance.
        cut_at: Under a horizon, the step at which any episodes with a tail were cut.
    """

    objective: Objective
    declared: Declarations
    earlier: Range | None = None
    swings: Range = (0.0, 0.0)
    is_random: bool = False
    cut_at: int = 0

    def value(self, returns: Returns) -> Estimate:
        filled = self._likely_and_extremes(returns)
        extremes = (
            self.earlier
            and np.clip(filled.likely.mean() + np.array(self.swings), *self.earlier).tolist()
        )
        found = _interval(filled, [returns], extremes if any(self.swings) else None)
        if not np.ptp(returns.totals):
            found = self._with_rare_outcome(found, len(returns.totals))
        return clipped(found, *return_limits(self.objective, self.declared))

    def lead(self, returns: Returns, others: Returns) -> Estimate:
        """The value less that of a policy whose episodes were played from the same seeds."""
        if not (np.ptp(returns.totals) or np.ptp(others.totals)):
            return difference(self.value(returns), self.value(others))
        own, other = self._likely_and_extremes(returns), self._likely_and_extremes(others)
        paired = own.likely - other.likely, own.least - other.most, own.most - other.least
        return _interval(_Completed(*paired), [returns, others])

    def _likely_and_extremes(self, returns: Returns) -> _Completed:
        """An unseen rest counts at the declared ends, or failing those at the ends that were seen."""
        (totals, tails), objective = returns, self.objective
        left = objective.horizon - self.cut_at if objective.horizon else 0
        if objective.horizon and objective.gamma == 1:
            rest, seen = totals * left / max(self.cut_at, 1), (-math.inf, math.inf)
        else:
            rest, seen = _rest_as_seen(returns)
        likely, cut = totals + tails * rest, tails >= NEGLIGIBLE_TAIL
        ends = []
        limits = rest_limits(objective, self.declared, left)
        for declared, fallback in zip(limits, seen, strict=True):
            end = likely.copy()
            end[cut] = totals[cut] + tails[cut] * declared
            end = np.clip(end, *return_limits(objective, self.declared))
            unbounded = np.isinf(end)
            end[unbounded] = totals[unbounded] + tails[unbounded] * fallback
            ends.append(end)
        return _Completed(np.clip(likely, *ends), *ends)

    def _with_rare_outcome(self, found: Estimate, size: int) -> Estimate:
        """Allow for an outcome that `size` equal episodes could have missed: the rule of three.

        That outcome lies as far away as an earlier episode did, or else as the declarations allow.
        """
        declared, value = self.declared, found.value
        low, high = return_limits(self.objective, declared)
        may_be_random = not declared.deterministic_steps and (
            math.isfinite(high - low) or not value
        )
        if not (self.is_random or may_be_random or (declared.min_probability or 1) < 1):
            return found
        least, most = self.earlier or (value, value)
        reaches = (
            value - (least if least < value else low),
            (most if most > value else high) - value,
        )
        below, above = (reach if math.isfinite(reach) else 0.0 for reach in reaches)
        if not (below or above):
            below = above = max(abs(value), 1)
        chance = 1 - 0.05 ** (1 / size)
        return replace(found, low=found.low - chance * below, high=found.high + chance * above)


def _rest_as_seen(returns: Returns) -> tuple[float, Range]:
    """The value of an unseen rest if it is like a new episode, and the range of the returns seen.

    The first solves v = mean(totals) + mean(tails)·v. The range includes what v would be if endings
    were as rare as the data allow, since most of a return may be unseen.
    """
    totals, ended = returns.totals, 1 - returns.tails
    mean, rarest = totals.mean(), ended.mean() - Z * ended.std() / math.sqrt(len(ended))
    furthest = mean / rarest if rarest > 0 else math.copysign(math.inf, mean) if mean else 0.0
    seen = np.concatenate([[0, furthest], totals, totals[ended > 0] / ended[ended > 0]])
    return mean / ended.mean() if ended.any() else 0.0, (seen.min(), seen.max())


def _interval(
    filled: _Completed, played: list[Returns], extremes: Sequence[float] | None = None
) -> Estimate:
    likely, least, most = filled
    value = likely.mean() if np.ptp(likely) else likely[0]
    notes = []
    if cut := sum(np.count_nonzero(each.tails >= NEGLIGIBLE_TAIL) for each in played):
        notes.append(f"{cut:,} episodes were cut before they ended, which widens the interval.")
    elif not np.ptp(likely):
        notes.append("All were the same, and a rarer outcome would not have shown.")
    low, high = extremes or (math.inf, -math.inf)
    return around(value, value - _lower_end(least, low), -_lower_end(-most, -high) - value, notes)


def _lower_end(samples: np.ndarray, worst: float) -> float:
    """Student's lower end, after adding two samples at each extreme (Agresti & Coull, 1998).

    Those keep it honest where one of the outcomes is rare. One of them lies at `worst`, if that is
    lower, since these episodes may have missed a failure that others have shown.
    """
    if len(samples) == 1 or np.isinf(samples).any():
        return -math.inf
    if not np.ptp(samples):
        return float(samples[0])
    padded = np.append(samples, [min(samples.min(), worst), samples.min(), *[samples.max()] * 2])
    error = stdtrit(len(samples) - 1, 0.975) * padded.std() / math.sqrt(len(padded))
    return float(min(padded.mean() - error, samples.mean()))
