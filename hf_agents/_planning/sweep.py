"""Backward induction: the one planner behind exploring, recommending, certifying and solving.

A sweep bounds from above what one side can get, in the best model of the sets, against the other
side's strategy. Seen from side 1, the rewards are negated. So in an MDP a sweep for side 0 bounds
the optimum, and a sweep for side 1 bounds from below the value of side 0's strategy.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import ULP, inner_kernel, kernel, with_room
from hf_agents._core.layout import Arena
from hf_agents._core.strategy import Strategy
from hf_agents._planning.backup import back_up
from hf_agents._planning.blocks import Block, System, cross, system_of
from hf_agents._planning.layered import sweep_layers
from hf_agents._planning.limits import Limits, unseen_worth, value_cap
from hf_agents._planning.sets import Sets
from hf_agents._planning.stage import Stages, choose, mark_needed, respond, stages_of
from hf_agents._planning.timing import Timing
from hf_agents._planning.workspace import Backups, backups_of

STEPWISE = 0.0  # The coarseness at which no steps are merged.
COARSENESS = 0.01

_SHORT_HORIZON = 2000  # Up to here, blocks would save little.
_SHORTEST_BLOCK = 6  # A block costs about this many steps.
_NO_STRATEGY = Strategy(np.zeros(0, np.int64), np.zeros((0, 0), np.int32), np.zeros(0))


class Sweep(NamedTuple):
    """Upper bounds for the free side, in its own sign, and the strategies behind them."""

    value: float  # Over the start distribution.
    values: np.ndarray  # From each state.
    rounding: float  # What floating point may have hidden from them.
    free: Strategy
    held: Strategy
    backups: int

    @property
    def bound(self) -> float:
        return self.value + self.rounding


def uses_blocks(horizon: int) -> bool:
    return horizon > _SHORT_HORIZON


def sweep(
    sets: Sets,
    arena: Arena,
    timing: Timing | int,
    limits: Limits,
    side: int,
    against: Strategy | None = None,
    coarseness: float = COARSENESS,
) -> Sweep:
    """Plan for `side`, against the given strategy or else the one that concedes least.

    Long horizons are crossed in blocks, which loosen the bound by a fraction of `coarseness` times
    the size of the values, and number about ln(horizon)/coarseness at most.

    An infinite sum is approached from above, so every backup is a bound. Its strategies are the
    last ones found, and the bound holds for a given one only if that is stationary.
    """
    timing = timing if isinstance(timing, Timing) else Timing(timing)
    size, horizon, limits = arena.joint.num_states, timing.steps, limits.timed(timing)
    work = backups_of(sets, np.append(arena.joint.owners(), size), 1 - 2 * side)
    if timing.layers is not None:
        return Sweep(*sweep_layers(work, stages_of(arena, side), timing, limits, against), horizon)
    reward_size = min(float(np.abs(sets.rewards).max(initial=0)), limits.scale)
    planner = _Planner(work, stages_of(arena, side), limits, min(reward_size, abs(limits.value)))
    values = np.append(np.full(size, value_cap(limits, 0)), [0.0, 0.0])
    settled = coarseness**2 * (1 - timing.discount) * timing.infinite
    blocks = None
    if uses_blocks(horizon) and coarseness != STEPWISE:
        blocks = _Blocks(system_of(size, len(sets.rewards)), coarseness)
    given = _NO_STRATEGY if against is None else against
    *logs, mixtures, rounding, backups = _sweep(planner, values, horizon, given, blocks, settled)
    free, held = (
        Strategy(starts[::-1].copy(), choices.reshape(len(starts), size)[::-1].copy(), mixtures)
        for starts, choices in logs
    )
    if timing.infinite:
        free, held = (strategy.holding(strategy.choices[0]) for strategy in (free, held))
    value = float(work.advantages[-1])
    return Sweep(
        value, values[:size], rounding, free, held if against is None else against, backups
    )


class _Planner(NamedTuple):
    work: Backups
    stages: Stages
    limits: Limits
    reward_size: float


class _Blocks(NamedTuple):
    system: System
    coarseness: float


Log = tuple[np.ndarray, np.ndarray]  # The start of each run and its choices, latest run first.


@kernel
def _sweep(
    planner: _Planner,
    values: np.ndarray,
    horizon: int,
    given: Strategy,
    blocks: _Blocks | None,
    tolerance: float,
) -> tuple[Log, Log, np.ndarray, float, int]:
    work, stages, limits, reward_size = planner
    size, pairs = len(stages.held), len(work.advantages) - 1
    run, choosing = len(given.starts), len(given.starts) == 0
    mixtures, used = given.mixtures, len(given.mixtures)
    free_log = held_log = np.zeros(0, np.int64), np.zeros(0, np.int32)
    free_runs = held_runs = done = backups = 0
    run_start = 0 if choosing else horizon
    rounding, magnitude, stride = 0.0, 0.0, 1.0

    while done < horizon:
        if horizon - done <= run_start:  # The given strategy changes here.
            while run_start >= horizon - done:
                run -= 1
                run_start = given.starts[run]
            for s in range(size):
                stages.held[s] = given.choices[run, s]
            mark_needed(stages, mixtures, work.needed)
        within_run = horizon - done - run_start

        scale = max(magnitude, reward_size)
        tie = min(scale, limits.scale) * max(1e-9 / horizon, 16 * ULP)
        cap, next_cap = value_cap(limits, done), value_cap(limits, done + 1)
        values[size + 1] = highest = cap
        if work.sets.complete:  # An unseen outcome can lead only to a known state.
            highest = 0.0
            for s in range(size):
                highest = max(highest, values[s])
        back_up(work, values, unseen_worth(limits, highest), limits.discount, 0, pairs, False)
        if choosing:
            if len(stages.game) > 1:
                mixtures = with_room(mixtures, used + pairs + size)
            used = choose(stages, work.advantages, mixtures, used, tie)
        respond(stages, work.advantages, mixtures, values, next_cap, tie, not choosing)

        settled = done > 0 and cap == next_cap
        for s in range(size):
            settled = (
                settled and abs(values[s] + stages.changes[s] - values[s]) <= tolerance * scale
            )
        length = within_run if settled else 1
        if blocks is not None:  # noqa: SIM102  # Alone, so that short sweeps compile without it.
            if done > 0 and not settled:
                length, stride = _leap(
                    planner, blocks, mixtures, values, done, within_run, stride, scale
                )
        magnitude = 0.0
        for s in range(size):
            values[s] += stages.changes[s] if length == 1 else 0.0
            magnitude = max(magnitude, abs(values[s]))
        rounding += (2 + (limits.discount < 1)) * ULP * length * max(magnitude, scale)
        done, backups = done + length, backups + 1

        free_log, free_runs = _logged(free_log, free_runs, stages.free, horizon - done)
        held_log, held_runs = _logged(held_log, held_runs, stages.held, horizon - done)

    cap = values[size + 1] = value_cap(limits, horizon)
    back_up(work, values, cap, 1.0, pairs, pairs + 1, False)
    work.advantages[pairs] = min(work.advantages[pairs], cap)
    return (
        (free_log[0][:free_runs], free_log[1][: free_runs * size]),
        (held_log[0][:held_runs], held_log[1][: held_runs * size]),
        mixtures[:used],
        rounding,
        backups,
    )


@inner_kernel
def _leap(
    planner: _Planner,
    blocks: _Blocks,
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
    work, stages, limits, reward_size = planner
    shortest = blocks.coarseness * done
    single = stages.changes.copy()
    while True:
        length = min(int(max(stride, shortest)), most)
        if length < _SHORTEST_BLOCK:
            for s in range(len(single)):
                stages.changes[s] = single[s]
            return 1, stride * 1.1 if stride < _SHORTEST_BLOCK else stride
        noise = 2 * ULP * scale
        tolerance = blocks.coarseness**2 * math.sqrt(scale * reward_size) + 20 * noise * length
        block = Block(work, stages, blocks.system, mixtures, limits, done, length, tolerance, noise)
        reached, slack = cross(block, values)
        if slack <= 4 * tolerance or length <= shortest:
            break
        stride = length / 3

    cap = value_cap(limits, done + length)
    for s in range(len(single)):
        values[s] = reached[s] if reached[s] < cap else cap  # Also if it is NaN.
    growth = min(2.0, math.sqrt(tolerance / slack)) if slack > 0 else 2.0
    return length, max(stride if length == most else 1.0, length * growth)


@inner_kernel
def _logged(log: Log, runs: int, choices: np.ndarray, step: int) -> tuple[Log, int]:
    """Note that `choices` apply from `step`, in a new run unless they continue the last."""
    starts, rows = log
    size, same = len(choices), runs > 0
    if same:
        for s in range(size):
            same &= rows[(runs - 1) * size + s] == choices[s]
    if not same:
        starts, rows = with_room(starts, runs + 1), with_room(rows, (runs + 1) * size)
        for s in range(size):
            rows[runs * size + s] = choices[s]
        runs += 1
    starts[runs - 1] = step
    return (starts, rows), runs
