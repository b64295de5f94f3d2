"""An upper bound on the behaviour policy's average value, even if it was learning.

Let x_i ≥ 0 be the highest possible return minus that of episode i, and let m_i be its mean given the
earlier episodes. For a fixed stake t, Π (1 + t·x_i)/(1 + t·m_i) is a martingale, and Π (1 + t·m_i)
is at most (1 + t·m)^n, where m is the average of the m_i.
"""

import math

import numpy as np

from hf_agents._bounds.returns.betting import histogram
from hf_agents._core.terms import Declarations, Objective
from hf_agents._planning.robust.limits import (
    declared_limits,
    return_limits,
    value_cap,
)

_STAKES = 2.0 ** np.arange(-10, 6)  # In units of 1/(the width of the range of returns).


def average_at_least(x: np.ndarray, width: float, log_inv_delta: float) -> float:
    """A lower bound on the average of the m_i, for all sample sizes at once, with probability 1 - δ'.

    `width` scales the stakes, and must not depend on the data.
    """
    (values, counts), stakes = histogram(x), _STAKES / width
    growth = np.log1p(stakes[:, None] * values) @ counts - log_inv_delta - math.log(len(stakes))
    return max(float((np.expm1(growth / len(x)) / stakes).max()), 0.0)


def behaviour_upper(
    returns: np.ndarray, objective: Objective, declared: Declarations, log_inv_delta: float
) -> float:
    """The bound from `Dataset.behaviour_returns`. A truncated episode gets the best possible tail."""
    (totals, cuts), (low, high) = returns.T, return_limits(objective, declared)
    if math.isinf(high):
        return high
    if declared.reward_range is None:
        best = np.where(cuts > 0, high, totals)
    else:
        limits = declared_limits(objective, declared, 0)
        lengths, rows = np.unique(cuts, return_inverse=True)
        left = [0 if objective.infinite else objective.steps - int(n) for n in lengths]
        tails = objective.gamma**lengths * [value_cap(limits, steps) for steps in left]
        best = totals + np.where(cuts > 0, tails[rows], 0)
    width = (
        high - low
        if 0 < high - low < math.inf
        else max(map(abs, (*(declared.reward_range or ()), 1e-9)))
    )
    shortfall = average_at_least(np.maximum(high - best, 0), width, log_inv_delta)
    return min(high - shortfall, (declared.value_range or (low, high))[1])
