"""Bounds the result of many Bellman backups at once, so that long horizons take few backups.

A *block* is m consecutive steps over which the opponent's choices (`held`) are fixed. The Bellman
operator T is then monotone and convex in the values V. So if slopes g satisfy

    T(V + t·g) ≤ V + (t + 1)·g

at t = 0 and at t = m - 1, they do at every t between, and V + m·g bounds the values m steps earlier.
A block's *slack* estimates by how much its bound exceeds that of step-by-step backups.

- In a *uniform block* all states have one slope. It takes one backup and no solver, so it pays at any
  horizon, but only once the values rise together, as they soon do where the states mix quickly.
- A *general block* serves where they do not. Its least slopes solve an optimal-stopping problem with
  discount 1 - 1/m, by Newton's method. Whatever residual that leaves is added to every slope, which is
  enough because T(V + c) ≤ T(V) + c. So the bound holds whether or not the solver converged.
- An *implicit step* uses the same solver to guess the values under a discount near 1. It bounds
  nothing, but learning is several times as quick with it as with blocks.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import spsolve

from hf_agents._core.compiled import ULP, in_place_kernel, inner_kernel, kernel_part
from hf_agents._planning.robust.backup import Backups, back_up, highest_target
from hf_agents._planning.robust.limits import Limits, cap_rise, unseen_value, value_cap
from hf_agents._planning.robust.sets import EXACT
from hf_agents._planning.robust.stage import Stages, least_secured, pair_at, respond
from hf_agents._policies.strategy import weight

SHORTEST_BLOCK = 6  # A block takes about as long as this many backups.
FIRST_IMPLICIT_STRIDE = 8.0
_NEWTON_STEPS = 12
_RELAXATIONS = 150  # The most sweeps of Gauss-Seidel, before a direct solve.
_DENSE = 100  # Up to this many states, a direct solve uses a dense matrix.
_STIFF = 2  # Smoothing is tried if some transition is expected this often within the block.
_CUT = 3  # A general block with too much slack is tried again, shorter by this factor.


class Planner(NamedTuple):
    """What stays the same throughout a sweep. The size and the spread of rewards scale tolerances."""

    work: Backups
    stages: Stages
    limits: Limits
    reward_size: float
    reward_spread: float


class UniformRule(NamedTuple):
    """How long a uniform block must be, and how much it may add to a bound."""

    shortest: int  # A shorter one is not worthwhile.
    share: float  # The slack allowed per step, as a share of the slope or of `spread` if less.
    spread: float  # The range of the rewards, so that adding a constant to them loosens nothing.
    floor: float  # Further slack that is allowed per step.


@inner_kernel
def allowance(rule: UniformRule, slope: float) -> float:
    """The slack that a uniform block of this slope may add at each step."""
    return rule.share * min(abs(slope), rule.spread) + rule.floor


@inner_kernel
def extremes(changes: np.ndarray) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for change in changes:
        low, high = min(low, change), max(high, change)
    return low, high


@kernel_part
def uniform_block(
    planner: Planner,
    mixtures: np.ndarray,
    values: np.ndarray,
    done: int,
    length: int,
    rule: UniformRule,
    choosing: bool,
) -> tuple[int, float]:
    """Advance `values` by a uniform block of up to `length` steps; return its length and its slack.

    A length of 1 means that none was close enough, and that `values` is unchanged.
    """
    work, stages, limits = planner.work, planner.stages, planner.limits
    single, ceiling = stages.changes.copy(), value_cap(limits, done)
    low, opening = extremes(single)
    rise = cap_rise(limits, done)
    if opening < 0 or rise > 0:
        ceiling = np.inf
        respond(stages, work.advantages, mixtures, values, ceiling, np.inf, False)
        opening = extremes(stages.changes)[1]
    if work.sets.kind != EXACT and opening < rise <= low + allowance(rule, rise):
        opening = rise  # Unseen outcomes would pull any lower slope up to this.
    while length >= rule.shortest and opening - low <= allowance(rule, opening):
        slope, least = _uniform_slope(
            planner, mixtures, values, done, length, opening, ceiling, choosing
        )
        spread, allowed = slope - min(low, least), allowance(rule, slope)
        if spread <= allowed:
            cap = value_cap(limits, done + length)
            for s in range(len(single)):
                values[s] = min(values[s] + length * slope, cap)
            return length, length * spread
        length = int(length * min(0.5, max(0.05, 0.8 * allowed / spread)))
    for s in range(len(single)):
        stages.changes[s] = single[s]
    return 1, 0.0


@kernel_part
def _uniform_slope(
    planner: Planner,
    mixtures: np.ndarray,
    values: np.ndarray,
    done: int,
    length: int,
    opening: float,
    ceiling: float,
    choosing: bool,
) -> tuple[float, float]:
    """A slope g that makes `values` + `length`·g an upper bound, and the least rise of any value.

    `opening` is the greatest rise of a value at the first step, with Q-values clipped to `ceiling`.
    An infinite ceiling keeps the backup convex. A finite one must be constant over the block, and
    `opening` must not be negative: then T(V + c) ≤ T(V) + c is enough.
    """
    work, stages, limits = planner.work, planner.stages, planner.limits
    far, pairs = values.copy(), len(work.advantages) - 1
    for s in range(len(stages.held)):
        far[s] += (length - 1) * opening
    cap = value_cap(limits, done) + (length - 1) * cap_rise(limits, done)
    back_up(work, far, highest_target(work, far, limits, cap), limits.discount, 0, pairs, False)
    respond(stages, work.advantages, mixtures, far, ceiling, np.inf, False)
    low, high = extremes(stages.changes)
    return max(opening, high), min(low, least_secured(stages, work.advantages, mixtures, choosing))


class System(NamedTuple):
    """Newton's equations, δ(s)·diagonal(s) = right(s) + Σ weight·δ(target), with δ ≥ floor."""

    offsets: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    diagonal: np.ndarray
    right: np.ndarray
    floor: np.ndarray
    delta: np.ndarray
    slopes: np.ndarray  # The current guess at g, which δ corrects.
    first_changes: np.ndarray  # T·V - V, which the slopes must not fall below.
    capped: np.ndarray  # Flags the pairs that are put at the cap throughout the block.


def system_of(num_states: int, num_pairs: int, num_outcomes: int) -> System:
    indices = np.zeros(num_states + 1, np.int64), np.zeros(num_outcomes, np.int64)
    diagonal, right, floor, delta, slopes, first_changes = np.zeros((6, num_states))
    equations = *indices, np.zeros(num_outcomes), diagonal, right, floor, delta
    return System(*equations, slopes, first_changes, np.zeros(num_pairs, bool))


class BlockSolver(NamedTuple):
    system: System
    coarseness: float
    guessing: bool  # Whether blocks are implicit steps, which bound nothing.


class Block(NamedTuple):
    """`length` steps to plan, beyond the `done` that the values already cover."""

    work: Backups
    stages: Stages
    system: System
    mixtures: np.ndarray
    limits: Limits
    done: int
    length: int
    tolerance: float  # The slack that is acceptable.
    noise: float  # The rounding error of one backup.


@kernel_part
def general_block(
    planner: Planner,
    blocks: BlockSolver,
    mixtures: np.ndarray,
    values: np.ndarray,
    done: int,
    most: int,
    stride: float,
    scale: float,
) -> tuple[int, float]:
    """Advance `values` by a block of about `stride` steps; return its length and the next stride.

    A length of 1 means that no block was worthwhile, and that `values` is unchanged. Blocks grow
    while their slack is small, and never fall below a fixed share of the steps done.
    """
    work, stages, limits, reward_size, _ = planner
    shortest = blocks.coarseness * done
    single = stages.changes.copy()
    while True:
        length = min(int(max(stride, shortest)), most)
        if length < SHORTEST_BLOCK:
            for s in range(len(single)):
                stages.changes[s] = single[s]
            return 1, stride * 1.1 if stride < SHORTEST_BLOCK else stride
        noise = 2 * ULP * scale
        tolerance = blocks.coarseness**2 * math.sqrt(scale * reward_size) + 20 * noise * length
        block = Block(work, stages, blocks.system, mixtures, limits, done, length, tolerance, noise)
        reached, slack = _smoothed_bounds(block, values)
        if slack <= 4 * tolerance or length <= shortest:
            break
        stride = length / _CUT

    cap = value_cap(limits, done + length)
    for s in range(len(single)):
        values[s] = reached[s] if reached[s] < cap else cap  # Also if it is NaN.
    growth = min(2.0, math.sqrt(tolerance / slack)) if slack > 0 else 2.0
    return length, max(stride if length == most else 1.0, length * growth)


@kernel_part
def implicit_step(
    planner: Planner,
    blocks: BlockSolver,
    mixtures: np.ndarray,
    values: np.ndarray,
    done: int,
    stride: float,
    scale: float,
) -> float:
    """Set the stages' changes to those of `stride` backups, roughly; return the next stride.

    Such a step never raises the Bellman residual, unless Newton's method has failed, as it can with
    a bonus, which is not convex. The changes of one backup are then kept, and the stride is cut.
    """
    work, stages, limits = planner.work, planner.stages, planner.limits
    length, single, noise = int(stride), stages.changes.copy(), 2 * ULP * scale
    tolerance = blocks.coarseness**2 * scale
    block = Block(work, stages, blocks.system, mixtures, limits, done, length, tolerance, noise)
    reached = values.copy()
    advance(block, values, length, False, reached)
    low, high = extremes(single)
    allowed, solved = 2 * max(high, -low) + 10 * noise, True
    for change in stages.changes:
        solved &= abs(change) <= allowed  # False for a NaN too.
    for s in range(len(single)):
        change = min(reached[s], value_cap(limits, done)) - values[s]
        stages.changes[s] = change if solved else single[s]
    if not solved:
        return max(stride / 16, FIRST_IMPLICIT_STRIDE)
    return min(4 * stride, 1000 / (1 - limits.discount))


@kernel_part
def _smoothed_bounds(block: Block, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Upper bounds on the values at the other end of the block, and their likely slack.

    An oscillation in V, as on a periodic model, loosens the bound by its amplitude at every step of
    the block. So if the block is long beside the oscillation, V is first raised to a smooth V' ≥ V,
    which loosens it only once.
    """
    size = len(block.stages.held)
    reached = values.copy()
    slack = advance(block, values, block.length, True, reached)
    moves = 0.0
    for e in range(block.system.offsets[size]):
        moves = max(moves, block.system.weights[e])
    if 10 * slack <= block.tolerance or moves < _STIFF:
        return reached, slack

    # An implicit step forward damps the oscillation, and a step back removes the drift.
    smooth, other = values.copy(), values.copy()
    advance(block, values, block.length - 1, False, other)
    advance(block, other, 1 - block.length, False, smooth)
    shortfall = gain = 0.0
    for s in range(size):
        shortfall = max(shortfall, values[s] - smooth[s])
    for s in range(size):
        smooth[s] += shortfall
    other_slack = advance(block, smooth, block.length, True, other)
    for s in range(size):
        gain += reached[s] - other[s]
    return (other, other_slack + shortfall) if gain > 0 else (reached, slack)


@in_place_kernel
def advance(block: Block, values: np.ndarray, steps: int, bounding: bool, far: np.ndarray) -> float:
    """Set `far`, a copy of V, to V + steps·g for the least slopes g. Return the block's likely slack.

    Unless `bounding`, the condition at t = 0 is dropped, which leaves an implicit Euler step.
    """
    work, stages, system, mixtures, limits, done, length, tolerance, noise = block
    enough = tolerance / (100 * length) + noise
    size, pairs, span = len(stages.held), len(work.advantages) - 1, length - 1

    # The cap (the prior limit on values) is concave in time, so use its current tangent. A pair that
    # has reached the cap stays on that line throughout: a minimum at each step would not be convex.
    cap, rise = value_cap(limits, done), cap_rise(limits, done)
    back_up(work, values, unseen_value(limits, cap), limits.discount, 0, pairs, False)
    respond(stages, work.advantages, mixtures, values, cap + rise, np.inf, False)
    slopes, first_changes, capped = system.slopes, system.first_changes, system.capped
    for pair in range(pairs):
        capped[pair] = work.advantages[pair] >= cap + rise - values[work.owners[pair]]
    for s in range(size):
        first_changes[s] = slopes[s] = stages.changes[s]
    far[size + 1] = cap + span * rise

    for attempt in range(_NEWTON_STEPS):
        for s in range(size):
            far[s] = values[s] + span * slopes[s]
        back_up(work, far, unseen_value(limits, far[size + 1]), limits.discount, 0, pairs, True)
        for pair in range(pairs):
            if capped[pair]:
                work.advantages[pair] = far[size + 1] + rise - far[work.owners[pair]]
        respond(stages, work.advantages, mixtures, far, np.inf, np.inf, False)
        residual = slack = 0.0
        for s in range(size):
            system.right[s] = stages.changes[s] - slopes[s]
            system.floor[s] = first_changes[s] - slopes[s] if bounding else -np.inf
            residual = max(residual, system.right[s])
            slack = max(slack, slopes[s] - min(first_changes[s], stages.changes[s]))
        if (attempt > 0 and residual <= enough) or attempt == _NEWTON_STEPS - 1:
            break
        _linearise(block)
        _solve(system, enough / 4)
        for s in range(size):
            if math.isfinite(system.delta[s]):
                slopes[s] += max(system.delta[s], system.floor[s])
    for s in range(size):
        far[s] = values[s] + steps * (slopes[s] + residual if bounding else slopes[s])
    return length * (slack + residual)


@in_place_kernel
def _linearise(block: Block) -> None:
    """Fill `system` from the Markov chain of the best responses and the best-case distributions."""
    work, stages, system, mixtures = block.work, block.stages, block.system, block.mixtures
    capped, span, discount = system.capped, block.length - 1, block.limits.discount
    size, used = len(stages.held), 0
    for s in range(size):
        leaving = 0.0
        for j in range(stages.columns[s]):
            share = weight(stages.held[s], mixtures, j)
            pair = pair_at(stages, s, stages.best_rows[s], j)
            share *= 1.0 if capped[pair] else work.rates[pair]
            leaving += share
            if share == 0 or capped[pair]:
                continue
            for e in range(work.sets.offsets[pair], work.sets.offsets[pair + 1]):
                target = work.sets.successors[e]
                if target == s:
                    leaving -= share * work.best_case[e]
                elif target < size:
                    system.targets[used] = target
                    system.weights[used] = span * discount * share * work.best_case[e]
                    used += 1
        system.offsets[s + 1] = used
        system.diagonal[s] = 1 + span * (1 - discount + discount * max(leaving, 0.0))


@inner_kernel
def _solve(system: System, tolerance: float) -> None:
    """Solve by Gauss-Seidel. If that is slow, as when a block spans long cycles, use sparse LU."""
    offsets, targets, weights, diagonal, right, floor, delta = system[:7]
    for s in range(len(delta)):
        delta[s] = 0
    for _ in range(_RELAXATIONS):
        error = 0.0
        for s in range(len(delta) - 1, -1, -1):  # States discovered later tend to lie downstream.
            total = right[s]
            for e in range(offsets[s], offsets[s + 1]):
                total += weights[e] * delta[targets[e]]
            new = max(total / diagonal[s], floor[s])
            error = max(error, abs(new - delta[s]) * diagonal[s])
            delta[s] = new
        if error <= tolerance:
            return
    with numba.objmode():
        _solve_directly(offsets, targets, weights, diagonal, right, floor, delta)


def _solve_directly(*columns: np.ndarray) -> None:
    """Solve exactly, keeping fixed the states whose δ is at its floor."""
    offsets, targets, weights, diagonal, right, floor, delta = columns
    size, moving = len(delta), delta > floor
    rows = np.repeat(np.arange(size), np.diff(offsets))
    entries = np.append(np.where(moving, diagonal, 1), -weights[: len(rows)] * moving[rows])
    places = np.append(np.arange(size), rows), np.append(np.arange(size), targets[: len(rows)])
    known = np.where(moving, right, floor)
    if size > _DENSE:
        delta[:] = spsolve(sparse.csc_array((entries, places), (size, size)), known)
    else:  # Setting up a sparse solver would take most of the time.
        matrix = np.bincount(places[0] * size + places[1], entries, size**2).reshape(size, size)
        delta[:] = lapack.dgesv(matrix, known)[2]
