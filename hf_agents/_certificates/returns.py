"""A confidence sequence for the mean of bounded returns, by betting (Waudby-Smith & Ramdas, 2024)."""

import numpy as np
from scipy.special import logsumexp

from hf_envs._inputs import Range

_STAKES = 0.9 * 0.5 ** np.arange(12)


def mean_bounds(returns: np.ndarray, return_range: Range, cost: float) -> Range:
    """Bounds that contain the mean, for all numbers of returns at once. Each fails at `cost`.

    Scale the returns x to [0, 1]. If their mean is m, then the wealth Π(1 + λ·(x - m)/m), averaged
    over stakes λ < 1, is a martingale, and ever reaches exp(cost) with probability exp(-cost).
    It falls as m rises, so each m below the crossing is ruled out. The upper end is the mirror image.
    """
    low, high = return_range
    if len(returns) == 0 or low == high:
        return low, high
    values, counts = np.unique(np.clip((returns - low) / (high - low), 0, 1), return_counts=True)

    def lower_end(x: np.ndarray) -> float:
        ruled_out, plausible = 0.0, 1.0
        for _ in range(30):
            m = (ruled_out + plausible) / 2
            wealth = logsumexp(np.log1p(_STAKES[:, None] * (x - m) / m) @ counts)
            if wealth >= cost + np.log(len(_STAKES)):
                ruled_out = m
            else:
                plausible = m
        return ruled_out

    return low + (high - low) * lower_end(values), high - (high - low) * lower_end(1 - values)
