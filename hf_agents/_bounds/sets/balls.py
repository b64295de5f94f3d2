"""KL confidence balls that contain every pair's true distribution, at all times at once.

Let a pair have n samples, n_i of outcome i, and let M be their probability under a prior fixed in
advance. By Ville's inequality, with probability 1 - δ' the true distribution p satisfies, for all n,

    n·KL(p̂ ‖ p) ≤ ln(1/δ') + Σ n_i·ln(n_i/n) - ln M.

A *self-loop* here keeps the state and pays nothing; any other outcome is a *move*. Once a pair has
had a self-loop, the bound is applied twice: to where its moves lead, and to how often it moves. So a
million self-loops do not widen the ball around the moves.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from hf_agents._bounds.union_bound import BallShares
from hf_agents._core.layout import END, START
from hf_agents._data.counts import Counts
from hf_agents._data.states import StateIndex
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_envs._inputs import Range

_END_SHARE = 1 / 3  # The prior probability of termination. The states share the rest.

_MOVE_SHAPE = 1 / 16  # The prior Beta(1/16, 1) on the rate of moving is nearly log-uniform.
_STIRLING = 1e4
_TINY = 1e-100  # Stands in for 0 as a divisor.


class Tally(NamedTuple):
    """The distinct outcomes of each pair, with fractional counts. The start is the last pair."""

    pairs: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray
    log_priors: np.ndarray  # The log-probability that the prior draws this outcome into a support.
    self_loop: np.ndarray  # Whether the outcome keeps the state and pays nothing.

    def where(self, rows: np.ndarray) -> "Tally":
        return Tally(*(column[rows] for column in self))

    def totals(self, size: int) -> np.ndarray:
        """The number of samples of each of `size` pairs."""
        return np.bincount(self.pairs, self.counts, size).astype(float)


@functools.lru_cache
def reward_levels(reward_range: Range) -> np.ndarray:
    """The ends of the range, and within it 0, ±1 and the last power of two before each end."""
    low, high = reward_range
    powers = [math.copysign(2.0 ** (math.ceil(math.log2(abs(e))) - 1), e) for e in (low, high) if e]
    return np.unique(np.clip([low, high, 0, 1, -1, *powers], low, high))


def tally(counts: Counts, index: StateIndex, reward_range: Range) -> Tally:
    """Split each reward between the two levels around it, in the shares that keep its mean.

    No level lies inside a reward cell of `Counts`, so splitting an entry's mean reward gives the
    same weights as splitting each of its samples.
    """
    entries, layout, levels = counts.entries, counts.layout, reward_levels(reward_range)
    starting = entries["pair"] == START
    weights, rewards = entries["count"], np.clip(entries["reward"], *reward_range)
    below = np.where(starting, 0, levels.searchsorted(rewards, "right") - 1)
    above = np.minimum(below + 1, len(levels) - 1)
    gaps = np.where(above > below, levels[above] - levels[below], 1)
    upper_share = np.where(starting, 0, (rewards - levels[below]) / gaps)

    successor_count = layout.num_states + 1
    pairs = np.where(starting, layout.num_pairs, entries["pair"])
    codes = (pairs * successor_count + entries["successor"] - END) * len(levels)
    shares = np.concatenate([weights * (1 - upper_share), weights * upper_share])
    codes, merged = np.unique(
        np.concatenate([codes + below, codes + above])[shares > 0], return_inverse=True
    )
    codes, level = np.divmod(codes, len(levels))
    pairs, successors = np.divmod(codes, successor_count)
    successors += END

    starting = pairs == layout.num_pairs
    paid = np.where(starting, 0.0, levels[level])
    level_weights = np.where(levels == 0, max(len(levels) - 1, 1), 1)
    log_priors = np.where(starting, 0, np.log(level_weights / level_weights.sum())[level])
    log_state_share = math.log(1 - _END_SHARE) + index.log_prior(successors)
    log_priors += np.where(successors == END, math.log(_END_SHARE), log_state_share)
    self_loop = (successors == np.append(layout.owners(), layout.num_states)[pairs]) & (paid == 0)
    return Tally(
        pairs, successors, paid, np.bincount(merged, shares[shares > 0]), log_priors, self_loop
    )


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
