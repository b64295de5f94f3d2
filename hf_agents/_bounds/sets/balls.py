"""KL confidence balls that contain every pair's true distribution, at all times at once.

Let a pair have n samples, n_i of outcome i, and let M be their probability under a prior fixed in
advance. By Ville's inequality, with probability 1 - δ' the true distribution p satisfies, for all n,

    n·KL(p̂ ‖ p) ≤ ln(1/δ') + Σ n_i·ln(n_i/n) - ln M.

A *self-loop* here keeps the state and pays nothing; any other outcome is a *move*. Once a pair has
had a self-loop, the bound is applied twice: to where its moves lead, and to how often it moves. So a
million self-loops do not widen the ball around the moves.
"""

import math

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from hf_agents._bounds.sets.outcomes import Tally
from hf_agents._bounds.union_bound import BallShares
from hf_agents._planning.robust.sets import ConfidenceSets

_MOVE_SHAPE = 1 / 16  # The prior Beta(1/16, 1) on the rate of moving is nearly log-uniform.
_STIRLING = 1e4
_TINY = 1e-100  # Stands in for 0 as a divisor.


def moves_regret(moves: Tally, size: int) -> np.ndarray:
    """An upper bound on Σ n_i·ln(n_i/n) - ln M, over the moves of each of `size` pairs.

    The prior draws a size k with probability 2^-k, then k outcomes independently, then
    Dirichlet(1/2) weights on them. M is at least the mixture's term for the observed support.
    """
    n, k = moves.totals(size), np.maximum(np.bincount(moves.pairs, minlength=size), 1)
    support = k * math.log(2) - gammaln(k + 1) - np.bincount(moves.pairs, moves.log_priors, size)
    # With Γ(x + a) = exp(x·ln x - x + _excess(x, a)), the large terms cancel analytically.
    each = np.bincount(moves.pairs, _excess(moves.counts, 0.5) - gammaln(0.5), size)
    shares = _excess(n, k / 2) - gammaln(k / 2) - each
    return (n > 0) * (support + shares)


def rate_regret(moves: np.ndarray, loops: np.ndarray) -> np.ndarray:
    """Σ n_i·ln(n_i/n) - ln M for moves against self-loops, under a Beta(1/16, 1) prior on moving."""
    a = _MOVE_SHAPE
    return _excess(moves + loops, a + 1) - _excess(moves, a) - _excess(loops, 1) - math.log(a)


def rate_interval(rate: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An interval that contains every probability q with KL(rate ‖ q) ≤ c."""
    deviation, skew = np.sqrt(2 * rate * (1 - rate) * c), (1 - 2 * rate) * c
    floor = rate * np.exp(-1 - c / np.maximum(rate, _TINY))
    low = np.maximum(rate - deviation + np.minimum(skew, 0), floor)
    return low, np.minimum(rate + deviation + np.maximum(skew, 0), 1)


def _excess(x: np.ndarray, a: np.ndarray | float) -> np.ndarray:
    """ln Γ(x + a) - (x·ln x - x), by Stirling's series where the subtraction would lose digits."""
    direct = gammaln(x + a) - xlogy(x, x) + x
    if x.max(initial=0) <= _STIRLING:
        return direct
    y = np.maximum(x, 1) + a
    series = xlog1py(x, a / np.maximum(x, 1)) + (a - 0.5) * np.log(y) - a
    return np.where(x > _STIRLING, series + 0.5 * math.log(2 * math.pi) + 1 / (12 * y), direct)


def kl_balls(
    seen: Tally, sizes: tuple[int, int], log_inv_delta: BallShares
) -> tuple[ConfidenceSets, np.ndarray]:
    """The confidence sets, and each one's *budget*: its bound on n·KL, which is n times its radius."""
    moving, size = seen.where(~seen.self_loop), sizes[1] + 1
    moves, loops = moving.totals(size), np.bincount(seen.pairs, seen.counts * seen.self_loop, size)
    looped = loops > 0
    budgets = np.where(looped, log_inv_delta.moves, log_inv_delta.no_self_loop)
    budgets = budgets + moves_regret(moving, size)
    radii = budgets / np.maximum(moves, _TINY)
    sets = ConfidenceSets.of(moving.pairs, moving.successors, moving.counts, moving.rewards, sizes)
    sets = sets.with_balls(radii[:-1], radii[-1])
    if not looped.any():
        return sets, budgets

    moves, loops, rates = moves[looped], loops[looped], np.ones((2, size))
    rate_budgets = log_inv_delta.rate[looped] + rate_regret(moves, loops)
    rates[:, looped] = rate_interval(moves / (moves + loops), rate_budgets / (moves + loops))
    return sets._replace(least_rates=rates[0], most_rates=rates[1]), budgets
