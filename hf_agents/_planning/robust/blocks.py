"""Bounds the result of many Bellman backups at once, so that long horizons take few backups.

A *block* is m consecutive steps over which the opponent's choices (`held`) are fixed. The Bellman
operator T is then monotone and convex in the values V. So if slopes g satisfy

    T(V + t·g) ≤ V + (t + 1)·g

at t = 0 and at t = m - 1, they do at every t between, and V + m·g bounds the values m steps earlier.
The least such g solves an optimal-stopping problem with discount 1 - 1/m, for which Newton's method
is used. Whatever residual it leaves is added to every slope, which is enough because
T(V + c) ≤ T(V) + c. So the bound holds whether or not any solver converged.

A block's *slack* estimates by how much its bound exceeds that of step-by-step backups.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import spsolve

from hf_agents._core.compiled import inner_kernel, kernel_part
from hf_agents._planning.robust.backup import back_up
from hf_agents._planning.robust.limits import Limits, cap_rise, unseen_value, value_cap
from hf_agents._planning.robust.stage import Stages, respond
from hf_agents._planning.robust.workspace import Backups
from hf_agents._policies.strategy import weight

_NEWTON_STEPS = 12
_RELAXATIONS = 150
_DENSE = 100  # In states.
_STIFF = 2  # Smoothing is tried if some transition is expected this often within the block.


class System(NamedTuple):
    """Newton's equations, δ(s)·diagonal(s) = right(s) + Σ weight·δ(target), with δ ≥ floor."""

    offsets: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    diagonal: np.ndarray
    right: np.ndarray
    floor: np.ndarray
    delta: np.ndarray


def system_of(num_states: int, num_outcomes: int) -> System:
    indices = np.zeros(num_states + 1, np.int64), np.zeros(num_outcomes, np.int64)
    return System(*indices, np.zeros(num_outcomes), *np.zeros((4, num_states)))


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
def cross(block: Block, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Upper bounds on the values at the other end of the block, and their likely slack.

    An oscillation in V, as on a periodic model, loosens the bound by its amplitude at every step of
    the block. So if the block is long beside the oscillation, V is first raised to a smooth V' ≥ V,
    which loosens it only once.
    """
    size = len(block.stages.held)
    reached, slack = advanced(block, values, block.length, True)
    moves = 0.0
    for e in range(block.system.offsets[size]):
        moves = max(moves, block.system.weights[e])
    if 10 * slack <= block.tolerance or moves < _STIFF:
        return reached, slack

    # An implicit step forward damps the oscillation, and a step back removes the drift.
    smooth, _ = advanced(block, values, block.length - 1, False)
    smooth, _ = advanced(block, smooth, 1 - block.length, False)
    shortfall = gain = 0.0
    for s in range(size):
        shortfall = max(shortfall, values[s] - smooth[s])
    for s in range(size):
        smooth[s] += shortfall
    other, other_slack = advanced(block, smooth, block.length, True)
    for s in range(size):
        gain += reached[s] - other[s]
    return (other, other_slack + shortfall) if gain > 0 else (reached, slack)


@inner_kernel
def advanced(
    block: Block, values: np.ndarray, steps: int, bounding: bool
) -> tuple[np.ndarray, float]:
    """V + steps·g for the block's least slopes g, and the likely slack of the whole block.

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
    capped = np.empty(pairs, np.bool_)
    for pair in range(pairs):
        capped[pair] = work.advantages[pair] >= cap + rise - values[work.owners[pair]]
    first_changes, slopes, far = stages.changes.copy(), stages.changes.copy(), values.copy()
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
        _linearise(work, stages, system, mixtures, capped, span, limits.discount)
        _solve(system, enough / 4)
        for s in range(size):
            if math.isfinite(system.delta[s]):
                slopes[s] += max(system.delta[s], system.floor[s])
    for s in range(size):
        far[s] = values[s] + steps * (slopes[s] + residual * bounding)
    return far, length * (slack + residual)


@inner_kernel
def _linearise(
    work: Backups,
    stages: Stages,
    system: System,
    mixtures: np.ndarray,
    capped: np.ndarray,
    span: int,
    discount: float,
) -> None:
    """Fill `system` from the Markov chain of the best responses and the best-case distributions."""
    size, used = len(stages.held), 0
    for s in range(size):
        leaving = 0.0
        for j in range(stages.columns[s]):
            share = weight(stages.held[s], mixtures, j)
            pair = (
                stages.first[s]
                + stages.best_rows[s] * stages.strides[s, 0]
                + j * stages.strides[s, 1]
            )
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
    offsets, targets, weights, diagonal, right, floor, delta = system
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
