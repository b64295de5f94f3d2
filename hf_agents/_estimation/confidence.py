"""Confidence sets that hold for every pair at all times. docs/certificate.md has the proof.

An outcome is a successor, or the end, with a level of reward. Let a pair have n samples, n_i of
outcome i, and let M be their probability under a prior fixed in advance. By Ville's inequality,
with probability 1 - δ' the true distribution p satisfies, for all n at once,

    n·KL(p̂ ‖ p) ≤ ln(1/δ') + Σ n_i·ln(n_i/n) - ln M.

To *idle* is to keep the state and pay nothing; any other outcome is a *move*. Once a pair has idled,
this is applied twice: to where its moves lead, and to how often it moves. So a million idle steps
add nothing to the price of learning the moves.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from hf_agents._core.counts import START
from hf_agents._core.layout import END
from hf_agents._core.task import Task
from hf_agents._estimation.sets import Sets
from hf_envs._inputs import Range

_END_SHARE = 1 / 3  # Of the prior on successors; the declared states share the rest evenly.
_MOVE_SHAPE = 1 / 16  # Beta(1/16, 1) on the chance of a move is nearly even over its magnitudes.
_NEVER_IDLE, _MOVES, _RATE = 1 / 2, 3 / 8, 1 / 8  # The shares of a pair's δ' for its three bounds.
_K = 2000  # In a large space, about this many pairs share delta evenly; later ones get less.
_STIRLING = 1e4
_NEXT_TO_NONE = 1e-100  # Stands in for 0 as a divisor.


class Tally(NamedTuple):
    """The distinct outcomes of each pair, with fractional counts. The start is the last pair."""

    pairs: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray
    log_priors: np.ndarray  # The prior's chance of drawing this outcome into a support.
    idle: np.ndarray  # Whether the outcome keeps the state and pays nothing.

    def where(self, rows: np.ndarray) -> "Tally":
        return Tally(*(column[rows] for column in self))

    def totals(self, size: int) -> np.ndarray:
        """The samples of each of `size` pairs."""
        return np.bincount(self.pairs, self.counts, size).astype(float)


@functools.lru_cache
def reward_levels(reward_range: Range) -> np.ndarray:
    """The ends of the range, and within it 0, ±1 and the last power of two before each end."""
    low, high = reward_range
    powers = [math.copysign(2.0 ** (math.ceil(math.log2(abs(e))) - 1), e) for e in (low, high) if e]
    return np.unique(np.clip([low, high, 0, 1, -1, *powers], low, high))


def tally(task: Task, weights: np.ndarray, rewards: np.ndarray, reward_range: Range) -> Tally:
    """Split each reward between the two levels around it, in the shares that keep its mean.

    `weights` and `rewards` have one value for each entry of the task's counts.
    No level lies inside a cell of `Counts`, so splitting an entry's mean splits all its samples.
    """
    entries, layout, levels = task._counts.entries, task._index.layout, reward_levels(reward_range)
    starting = entries["pair"] == START
    rewards = np.clip(rewards, *reward_range)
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
    log_state_share = math.log(1 - _END_SHARE) - task._index.log_declared_states
    log_priors += np.where(successors == END, math.log(_END_SHARE), log_state_share)
    states = layout.menus().joint.first.searchsorted(pairs, "right") - 1
    idle = (successors == states) & (paid == 0)
    return Tally(pairs, successors, paid, np.bincount(merged, shares[shares > 0]), log_priors, idle)


def moves_regret(moves: Tally, size: int) -> np.ndarray:
    """An upper bound on Σ n_i·ln(n_i/n) - ln M, over the moves of each of `size` pairs.

    The prior draws a size k with probability 2^-k, then k outcomes independently, then
    Dirichlet(1/2) weights on them. M is at least the term of the support that was seen.
    """
    n, k = moves.totals(size), np.maximum(np.bincount(moves.pairs, minlength=size), 1)
    support = k * math.log(2) - gammaln(k + 1) - np.bincount(moves.pairs, moves.log_priors, size)
    # With Γ(x + a) = exp(x·ln x - x + _excess(x, a)), the large terms cancel on paper.
    each = np.bincount(moves.pairs, _excess(moves.counts, 0.5) - gammaln(0.5), size)
    shares = _excess(n, k / 2) - gammaln(k / 2) - each
    return (n > 0) * (support + shares)


def rate_regret(moves: np.ndarray, idles: np.ndarray) -> np.ndarray:
    """Σ n_i·ln(n_i/n) - ln M for moving against idling, under Beta(1/16, 1) on the chance to move."""
    a = _MOVE_SHAPE
    return _excess(moves + idles, a + 1) - _excess(moves, a) - _excess(idles, 1) - math.log(a)


def rate_interval(rate: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on every chance q with KL(rate ‖ q) ≤ c."""
    deviation, skew = np.sqrt(2 * rate * (1 - rate) * c), (1 - 2 * rate) * c
    floor = rate * np.exp(-1 - c / np.maximum(rate, _NEXT_TO_NONE))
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


def _log_inverse_shares(task: Task, delta: float) -> np.ndarray:
    """ln(1/δ') for each pair and then the start.

    A small declared space shares δ evenly. In a large one the start is number 0, the i-th pair to
    be discovered gets δ' = δ·K/((i + K)(i + K + 1)), and these sum to δ too.
    """
    declared = task._index.declared_states * task.num_actions + 1
    order = np.append(np.arange(1, len(task._counts.visits) + 1), 0.0)
    if declared <= 4 * _K:
        return np.full(len(order), math.log(declared / delta))
    return np.log((order + _K) * (order + _K + 1) / (_K * delta))


def confidence_sets(task: Task, delta: float | None = None) -> Sets:
    """Sets that all contain the truth, at all times at once, with probability 1 - delta."""
    assert task.reward_range is not None
    entries, sizes = task._counts.entries, (task.num_states, task._index.layout.num_pairs)
    seen = tally(task, entries["count"], entries["reward"], task.reward_range)
    moving, size = seen.where(~seen.idle), sizes[1] + 1
    moves, idles = moving.totals(size), np.bincount(seen.pairs, seen.counts * seen.idle, size)
    idled, confidence = idles > 0, _log_inverse_shares(task, delta or task.delta)

    budgets = confidence - np.log(np.where(idled, _MOVES, _NEVER_IDLE)) + moves_regret(moving, size)
    radii = budgets / np.maximum(moves, _NEXT_TO_NONE)
    sets = Sets.of(moving.pairs, moving.successors, moving.counts, moving.rewards, sizes)
    sets = sets.with_balls(radii[:-1], radii[-1])
    if not idled.any():
        return sets

    moves, idles, rates = moves[idled], idles[idled], np.ones((2, size))
    rate_budgets = confidence[idled] - math.log(_RATE) + rate_regret(moves, idles)
    rates[:, idled] = rate_interval(moves / (moves + idles), rate_budgets / (moves + idles))
    return sets._replace(least_rates=rates[0], most_rates=rates[1])
