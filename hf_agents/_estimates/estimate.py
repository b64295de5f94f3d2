"""`Estimate`: a value with an approximate 95% interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

_BLUR = 1e-7  # A narrower interval is only rounding.
Z = 1.96  # Standard errors to each side.
NEGLIGIBLE_TAIL = 1e-3  # An episode counts as whole once the discount has fallen this far.


@dataclass(frozen=True)
class Estimate:
    """A value with an approximate 95% interval. It is no proof; for one, see `Certificate`.

    The interval allows for the sampling error that the data show. It cannot allow for a rare
    outcome that was never seen.

    Attributes:
        note: Any reason to trust this estimate less than usual, in words.
    """

    value: float
    low: float
    high: float
    note: str = ""

    def __str__(self) -> str:
        """The figures have two more digits than the interval's width needs."""
        width, size = self.high - self.low, max(abs(self.value), 1)
        digits = max(2 - math.floor(math.log10(width)), 0) if _BLUR * size < width < math.inf else 4
        value, low, high = (f"{x:z,.{digits}f}" for x in (self.value, self.low, self.high))
        return f"about {value} (approximate 95% interval: {low} to {high}). {self.note}".strip()


def around(value: float, below: float, above: float, notes: Iterable[str] = ()) -> Estimate:
    note = " ".join(dict.fromkeys(filter(None, notes)))
    return Estimate(
        float(value) + 0.0, float(value - below) + 0.0, float(value + above) + 0.0, note
    )


def mean_of(samples: np.ndarray) -> Estimate:
    """Student's interval, after adding two samples at each extreme (Agresti & Coull, 1998).

    Those keep it honest where one of the outcomes is rare.
    """
    mean, size = samples.mean(), len(samples)
    if size == 1:
        return around(mean, math.inf, math.inf)
    if not np.ptp(samples):
        note = f"All {size:,} were the same, and a rarer outcome would not have shown."
        return around(samples[0], 0, 0, [note])
    padded = np.append(samples, [samples.min(), samples.max()] * 2)
    error = stdtrit(size - 1, 0.975) * padded.std() / math.sqrt(len(padded))
    shift = padded.mean() - mean
    return around(mean, max(error - shift, 0), max(error + shift, 0))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Of two estimates from independent samples."""
    for sign, each in ((1, first), (-1, second)):
        if math.isinf(each.value):
            return never_ending(sign if each.value > 0 else -sign)
    below = math.hypot(first.value - first.low, second.high - second.value)
    above = math.hypot(first.high - first.value, second.value - second.low)
    return around(first.value - second.value, below, above, [first.note, second.note])


def clipped(estimate: Estimate, low: float, high: float) -> Estimate:
    """Within limits that no value can pass."""
    value, least, most = np.clip([estimate.value, estimate.low, estimate.high], low, high).tolist()
    return Estimate(value + 0.0, least + 0.0, most + 0.0, estimate.note)


def mean_return(returns: np.ndarray, others: np.ndarray | None = None) -> Estimate:
    """The mean of rows of (total, discount left), less that of the `others` that pair with them.

    What truncation hid is taken to be worth the mean return, and may be off by as much.
    """

    def completed(totals: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, float]:
        mean = totals.mean() / max(1 - tails.mean(), NEGLIGIBLE_TAIL)
        return totals + tails * mean, tails.mean() * abs(mean) * (tails.mean() >= NEGLIGIBLE_TAIL)

    samples, hidden = completed(*returns.T)
    if others is not None:
        theirs, more = completed(*others.T)
        samples, hidden = samples - theirs, hidden + more
    found = mean_of(samples)
    notes = [found.note, "Episodes were truncated early, so it extrapolates." * bool(hidden)]
    return around(
        found.value, found.value - found.low + hidden, found.high - found.value + hidden, notes
    )


def estimate_figures(name: str, estimate: Estimate | None) -> dict[str, float | None]:
    """As `--json` prints them. What is unknown or infinite is None."""
    ends = (estimate.value, estimate.low, estimate.high) if estimate else [math.inf] * 3
    keys = name, f"{name}_low", f"{name}_high"
    return {key: x if math.isfinite(x) else None for key, x in zip(keys, ends, strict=True)}


def never_ending(sign: int) -> Estimate:
    """Of a total whose rewards do not stop."""
    note = "Some episodes seem never to end, while their rewards go on."
    return Estimate(sign * math.inf, -math.inf, math.inf, note)
