"""A lower bound on a policy's improvement on the behaviour policy: section 15 of docs/proof.md.

The improvement is the sum over pairs of the behaviour policy's discounted frequency of the pair, times
its disadvantage V^π(s) - Q^π(s, a). That is exactly 0 for the policy's own action. No propensity is
needed, and the behaviour policy may have been learning.
"""

import math

import numpy as np

from hf_agents._bounds.betting import histogram
from hf_agents._bounds.difference import is_affordable, q_bounds
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.compiled import padded
from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import Objective
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import (
    Limits,
    declared_limits,
    return_limits,
    timing_of,
    value_cap,
)
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy

_TILTS = 2.0 ** np.arange(-9, 3)[:, None]

_STAKES = 2.0 ** np.arange(-10, 6)  # In units of 1/(the width of the range of returns).


def improvement_at_least(problem: Problem, sets: ConfidenceSets, policy: Strategy) -> float:
    data, objective = problem.data, problem.objective
    episodes, log_inv_delta = len(data.behaviour_returns), UnionBound.of(problem).frequencies()
    if not episodes or math.isinf(log_inv_delta) or not is_affordable(problem):
        return -math.inf
    disadvantages, width = _disadvantages(problem, sets, policy)
    length = value_cap(Limits(1.0).timed(timing_of(problem)), problem.steps)  # Of one episode.
    most = 1.0 if objective.step_dependent else length  # What one episode can add to one pair.
    steps = padded(data.behaviour_steps[:-1], problem.num_pairs) / most
    seen = steps > 0
    # A pair counts from the episode after its first. Until then it is new, and may be worth anything.
    rarely, _ = poisson_bounds(np.maximum(steps[seen] - 1, 0), log_inv_delta)
    _, often = poisson_bounds(steps[seen], log_inv_delta)
    known = most * disadvantages[seen] @ np.where(disadvantages[seen] > 0, rarely, often)
    unknown = np.array([np.count_nonzero(seen), data.behaviour_steps[-1] / length])
    return (
        float(known - width * length * poisson_bounds(unknown, log_inv_delta)[1].sum()) / episodes
    )


def poisson_bounds(sums: np.ndarray, log_inv_delta: float) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on the summed conditional means Λ of numbers in [0, 1], given their sum k, at all times.

    For a fixed t, exp(t·k - (e^t - 1)·Λ) is a supermartingale. Each end fails with probability δ'.
    """
    penalty = log_inv_delta + math.log(len(_TILTS))
    lower = ((_TILTS * sums - penalty) / np.expm1(_TILTS)).max(axis=0)
    return np.maximum(lower, 0), ((_TILTS * sums + penalty) / -np.expm1(-_TILTS)).min(axis=0)


def _disadvantages(
    problem: Problem, sets: ConfidenceSets, policy: Strategy
) -> tuple[np.ndarray, float]:
    """A lower bound on each pair's disadvantage at any step, and a limit on the size of any."""
    owners, objective = problem.layout.owners(), problem.objective
    least, widest = np.full(problem.num_pairs, np.inf), 0.0
    for step, low, high, width in q_bounds(problem, sets, policy):
        if objective.is_infinite and step:
            continue
        played = policy.weights(problem.arena.joint, step)
        now = np.bincount(owners, played * low)[owners] - played * low - (1 - played) * high
        if objective.step_dependent:
            now[problem.index.layers()[owners] != step] = np.inf
        least, widest = np.minimum(least, now), max(widest, width)
    return least, widest


def average_at_least(x: np.ndarray, width: float, log_inv_delta: float) -> float:
    """A lower bound on the average of the m_i, for all sample sizes at once, with probability 1 - δ'.

    Here x_i ≥ 0 has the mean m_i given the earlier ones. For a fixed stake t, Π (1 + t·x_i)/(1 + t·m_i)
    is a martingale, and Π (1 + t·m_i) is at most (1 + t·m)^n, where m is the average of the m_i.
    `width` scales the stakes, and must not depend on the data.
    """
    (values, counts), stakes = histogram(x), _STAKES / width
    growth = np.log1p(stakes[:, None] * values) @ counts - log_inv_delta - math.log(len(stakes))
    return max(float((np.expm1(growth / len(x)) / stakes).max()), 0.0)


def behaviour_upper(
    returns: np.ndarray, objective: Objective, declared: Declarations, log_inv_delta: float
) -> float:
    """An upper bound on the behaviour policy's average value, even if it was learning.

    The `returns` are `Dataset.behaviour_returns`. A truncated episode gets the best possible tail.
    """
    (totals, cuts), (low, high) = returns.T, return_limits(objective, declared)
    if math.isinf(high):
        return high
    if declared.reward_range is None:
        best = np.where(cuts > 0, high, totals)
    else:
        limits = declared_limits(objective, declared, 0)
        lengths, rows = np.unique(cuts, return_inverse=True)
        left = [0 if objective.is_infinite else objective.steps - int(n) for n in lengths]
        tails = objective.gamma**lengths * [value_cap(limits, steps) for steps in left]
        best = totals + np.where(cuts > 0, tails[rows], 0)
    width = (
        high - low
        if 0 < high - low < math.inf
        else max(map(abs, (*(declared.reward_range or ()), 1e-9)))
    )
    shortfall = average_at_least(np.maximum(high - best, 0), width, log_inv_delta)
    return min(high - shortfall, (declared.value_range or (low, high))[1])
