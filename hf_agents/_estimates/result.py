"""`Estimate`: a value with an approximate 95% interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

_BLUR = 1e-7  # A narrower interval is only rounding.
Z = 1.96  # Standard errors to each side.


@dataclass(frozen=True)
class Estimate:
    """A value with an approximate 95% interval. It is no proof; for one, see `Certificate`.

    The interval allows for the sampling error that the data show. It cannot allow for a rare
    outcome that was never seen.

    Attributes:
        note: Any reason to trust this estimate less than usual, in words.
        episodes: The number of fresh episodes that were played for it, or 0 if none were.
        stateless: The same estimate for the plain call `action, _ = agent.predict(observation)`,
            which does not know the step. It is None where that call plays the same policy.
    """

    value: float
    low: float
    high: float
    note: str = ""
    episodes: int = field(default=0, kw_only=True)
    stateless: "Estimate | None" = field(default=None, kw_only=True)

    def __str__(self) -> str:
        played = f", from {self.episodes:,} fresh episodes" if self.episodes else ""
        figures = f"{_figures(self)}{played}. {self.note}".strip()
        return f"{figures}\n{stateless_gap_in_words(self)}".strip()


class Measurement(NamedTuple):
    """The estimates that come from one set of samples. `cost` is None without a cost limit."""

    reward: Estimate
    cost: Estimate | None = None


class NoEstimateError(ValueError):
    """The samples at hand cannot support an estimate. The message names the cause and the cure."""


def _figures(estimate: Estimate) -> str:
    """The value and its interval, with two more digits than the interval's width needs."""
    width, size = estimate.high - estimate.low, max(abs(estimate.value), 1)
    digits = max(2 - math.floor(math.log10(width)), 0) if _BLUR * size < width < math.inf else 4
    value, low, high = (f"{x:z,.{digits}f}" for x in (estimate.value, estimate.low, estimate.high))
    return f"about {value} (approximate 95% interval: {low} to {high})"


def stateless_gap_in_words(estimate: Estimate) -> str:
    """What each way of calling `predict` gives, in words. Empty unless the two clearly differ."""
    if estimate.stateless is None:
        return ""
    lead, rounding = difference(estimate, estimate.stateless), _BLUR * max(abs(estimate.value), 1)
    if not (lead.low > rounding or lead.high < -rounding):
        return ""
    return (
        "That is for the loop `action, state = agent.predict(observation, state)`. The plain call "
        f"`action, _ = agent.predict(observation)` gives {_figures(estimate.stateless)}."
    )


def around(value: float, below: float, above: float, notes: Iterable[str] = ()) -> Estimate:
    note = " ".join(dict.fromkeys(filter(None, notes)))
    return Estimate(
        float(value) + 0.0, float(value - below) + 0.0, float(value + above) + 0.0, note
    )


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Subtract two estimates from independent samples."""
    for sign, each in ((1, first), (-1, second)):
        if math.isinf(each.value):
            return never_ending(sign if each.value > 0 else -sign)
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    found = around(first.value - second.value, below, above, [first.note, second.note])
    return replace(found, episodes=min(first.episodes, second.episodes))


def clipped(estimate: Estimate, low: float, high: float) -> Estimate:
    """Keep an estimate within limits that no value can pass."""
    value, least, most = np.clip([estimate.value, estimate.low, estimate.high], low, high).tolist()
    return replace(estimate, value=value + 0.0, low=least + 0.0, high=most + 0.0)


def never_ending(sign: int) -> Estimate:
    """The estimate of a total whose rewards do not stop."""
    note = "Some episodes seem never to end, while their rewards go on."
    return Estimate(sign * math.inf, -math.inf, math.inf, note)
