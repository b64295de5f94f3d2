"""How far a sampled score is behind its rivals, allowing for the noise in both.

All scores of a task come from the same seeds, so returns are compared episode by episode. The bounds
are those of multiple comparisons with the best (Hsu, 1984), with a union bound over the task's scores.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

_ERROR_RATE = 0.05


class Gap(NamedTuple):
    """A gap, which is 0 unless it exceeds the noise, and approximate bounds on the true one."""

    value: float
    low: float
    high: float


def gap_behind(rivals: np.ndarray, returns: np.ndarray, comparisons: int) -> Gap:
    """The gap to the best of `rivals`, which has a row of returns for each."""
    differences = rivals - returns
    means, margins = differences.mean(axis=1), _margins(differences, comparisons)
    low, high = float((means - margins).max()), float((means + margins).max())
    return Gap(float(means.max()) if low > 0 else 0.0, max(low, 0.0), max(high, 0.0))


def _margins(samples: np.ndarray, comparisons: int) -> np.ndarray:
    """The margin of error of each row's mean.

    Where rare outcomes matter, a sample with too few of them also understates its variance. So, as in
    Wilson's interval, the variance may grow with the error, at the rate that the skew implies:

        margin² = t²·(variance + margin·|third moment| / variance) / n.
    """
    n = samples.shape[1]
    deviations = samples - samples.mean(axis=1, keepdims=True)
    variances = samples.var(axis=1, ddof=1)
    rates = np.abs((deviations**3).mean(axis=1)) / np.where(variances > 0, variances, 1)
    scale = special.stdtrit(n - 1, _ERROR_RATE / (2 * comparisons)) ** 2 / n
    shifts = scale * rates / 2
    return shifts + np.sqrt(shifts**2 + scale * variances)
