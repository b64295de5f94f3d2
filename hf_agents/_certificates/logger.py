"""An upper bound on what the logger's episodes were worth on average, even if it was learning.

Let x_i ≥ 0 have the mean m_i, given the episodes before it. For a stake t, Π (1 + t·x_i)/(1 + t·m_i)
is a martingale, and Π (1 + t·m_i) is at most (1 + t·m)^n, where m is the average of the m_i.
"""

import math

import numpy as np

from hf_agents._certificates.returns import histogram
from hf_agents._certificates.shares import logger_cost
from hf_agents._core.problem import Problem
from hf_agents._planning.limits import return_limits, value_cap, working_limits

_STAKES = 2.0 ** np.arange(-10, 6)  # Over the width of the range of returns.


def average_at_least(x: np.ndarray, width: float, cost: float) -> float:
    """Holds for all numbers of samples at once, but with chance exp(-cost). `width` must be fixed."""
    (values, counts), stakes = histogram(x), _STAKES / width
    growth = np.log1p(stakes[:, None] * values) @ counts - cost - math.log(len(stakes))
    return max(float((np.expm1(growth / len(x)) / stakes).max()), 0.0)


def logger_upper(problem: Problem) -> float:
    """An episode that was cut is completed at its best."""
    (totals, cuts), (low, high) = problem.experience.logged.returns.T, return_limits(problem)
    if problem.declared.reward_range is None:
        best = np.where(cuts > 0, high, totals)
    else:
        limits, (lengths, rows) = working_limits(problem, 0), np.unique(cuts, return_inverse=True)
        left = [0 if problem.objective.infinite else problem.steps - int(n) for n in lengths]
        tails = problem.objective.gamma**lengths * [value_cap(limits, steps) for steps in left]
        best = totals + np.where(cuts > 0, tails[rows], 0)
    shortfall = average_at_least(np.maximum(high - best, 0), high - low or 1, logger_cost(problem))
    return min(high - shortfall, (problem.declared.value_range or (low, high))[1])
