"""Robust and optimistic backward induction, over confidence sets or an exact model.

It is used for exploring, recommending, certifying and solving over a finite horizon. The stationary
solvers are in _planning/exact, and in extended.py for average reward.

A *sweep* bounds from above the return of one side, the *free* side, in the best model of the sets.
Its opponent, the *held* side, plays a given strategy or else a minimax one. For side 1 the rewards
are negated. So in an MDP a sweep for side 0 bounds the optimal value from above, and a sweep for
side 1 bounds the value of side 0's strategy from below.

A sweep may cover many steps at once, by a *block* (blocks.py), or by a *level block* (level.py)
where all values rise equally. `coarseness` sets how much these may loosen the bound, and *slack*
estimates how much they did.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import ULP, inner_kernel, kernel, kernel_part, with_room
from hf_agents._core.layout import Arena
from hf_agents._core.references import by_reference
from hf_agents._planning.robust.backup import back_up
from hf_agents._planning.robust.blocks import Block, System, advanced, cross, system_of
from hf_agents._planning.robust.layered import sweep_layers
from hf_agents._planning.robust.level import Level, allowance, extremes, level_slope, top_of
from hf_agents._planning.robust.limits import Limits, Timing, cap_rise, value_cap
from hf_agents._planning.robust.sets import EXACT, KL_BALL, ConfidenceSets
from hf_agents._planning.robust.stage import (
    Stages,
    Tableau,
    choose_columns,
    choose_mixtures,
    mark_needed,
    respond,
    stages_of,
    tableau_of,
)
from hf_agents._planning.robust.untried import pruned
from hf_agents._planning.robust.workspace import Backups, backups_of
from hf_agents._policies.strategy import Strategy

STEPWISE = 0.0  # The coarseness at which no steps are merged.
COARSENESS = 0.01

_SHORT_HORIZON = 2000  # Up to here, blocks would save little.
_CHEAP_SOLVE = 1000  # Beyond this many states, a longer horizon is needed for blocks to pay off.
_EXACT_BELOW = 2e-3  # At a finer coarseness, level blocks may add only rounding errors.
_SHORTEST_BLOCK = 6  # A block takes about as long as this many backups.
_NEAR_ONE, _GUESSING_BACKUPS = 0.995, 150
_NO_STRATEGY = Strategy(np.zeros(0, np.int64), np.zeros((0, 0), np.int32), np.zeros(0))


class Sweep(NamedTuple):
    """Upper bounds on the free side's own return, and the strategies of both sides."""

    value: float  # Over the start distribution.
    values: np.ndarray  # From each state.
    rounding: float  # An allowance for floating-point error, to be added to the values.
    free: Strategy
    held: Strategy
    backups: int
    slack: float = 0.0  # The most that level blocks are likely to have added.

    @property
    def bound(self) -> float:
        return self.value + self.rounding


def uses_blocks(horizon: int) -> bool:
    return horizon > _SHORT_HORIZON


def sweep(
    sets: ConfidenceSets,
    arena: Arena,
    timing: Timing | int,
    limits: Limits,
    side: int,
    against: Strategy | None = None,
    coarseness: float = COARSENESS,
) -> Sweep:
    """Plan for `side`, against the given strategy or else against a minimax opponent.

    Long horizons are crossed in blocks, which loosen the bound by a fraction of `coarseness` times
    the size of the values, and number about ln(horizon)/coarseness at most.

    An infinite discounted return is approached from above, so every iterate is a bound. The
    strategies returned are then the last ones found, and `against` must be stationary for the bound
    to hold. For a discount near 1 that is slow, so implicit steps first guess values U. Those are a
    bound once max(T·U - U)/(1 - γ) is added.
    """
    timing = timing if isinstance(timing, Timing) else Timing(timing)
    if (smaller := pruned(sets, arena, against if side else None)) is None:
        return _sweep_all(sets, arena, timing, limits, side, against, coarseness)
    given = smaller.to_pruned(against) if side and against else against
    swept = _sweep_all(smaller.sets, smaller.arena, timing, limits, side, given, coarseness)
    if side == 0:
        return swept._replace(free=smaller.to_original(swept.free))
    return swept._replace(held=against or smaller.to_original(swept.held))


def _sweep_all(
    sets: ConfidenceSets,
    arena: Arena,
    timing: Timing,
    limits: Limits,
    side: int,
    against: Strategy | None,
    coarseness: float,
    may_guess: bool = True,
) -> Sweep:
    size, horizon, limits = arena.joint.num_states, timing.steps, limits.timed(timing)
    work = backups_of(sets, np.append(arena.joint.owners(), size), 1 - 2 * side)
    if timing.layers is not None:
        return Sweep(*sweep_layers(work, stages_of(arena, side), timing, limits, against), horizon)
    reward_size = min(float(np.abs(sets.rewards).max(initial=0)), limits.scale)
    rewards = sets.rewards[: sets.offsets[-2]]
    sizes = min(reward_size, abs(limits.value)), float(np.ptp(rewards)) if len(rewards) else 0.0
    planner = _Planner(work, stages_of(arena, side), limits, *sizes)
    values = np.append(np.full(size, value_cap(limits, 0)), [0.0, 0.0])
    if timing.final is not None:
        values[:size] = timing.final
    looseness, blocks = coarseness**2 * (coarseness >= _EXACT_BELOW), None
    settled = looseness * (1 - timing.discount) * timing.infinite
    converges_soon = timing.infinite and timing.discount <= _NEAR_ONE
    is_long = uses_blocks(horizon // max(1, size // _CHEAP_SOLVE)) and not converges_soon
    if is_long and coarseness != STEPWISE:
        guessing = may_guess and timing.infinite and timing.discount < 1
        blocks = _Blocks(system_of(size, len(sets.rewards)), coarseness, guessing)
        horizon = _GUESSING_BACKUPS if guessing else horizon
    given = _NO_STRATEGY if against is None else against
    *logs, mixtures, rounding, backups, slack = _sweep(
        planner, tableau_of(planner.stages), values, horizon, given, blocks, settled, looseness
    )
    if blocks and blocks.guessing:
        noise = 4 * ULP * np.abs(values[:size]).max(initial=0)
        excess = (planner.stages.changes.max(initial=0) + noise) / (1 - timing.discount)
        is_proof = sets.kind == KL_BALL and against is not None
        if is_proof and not excess <= coarseness / 10 * max(abs(work.advantages[-1]), sizes[0]):
            return _sweep_all(sets, arena, timing, limits, side, against, coarseness, False)
        rounding += excess
    free, held = (
        Strategy(starts[::-1].copy(), choices.reshape(len(starts), size)[::-1].copy(), mixtures)
        for starts, choices in logs
    )
    if timing.infinite:
        free, held = (strategy.holding(strategy.choices[0]) for strategy in (free, held))
    value = float(work.advantages[-1])
    return Sweep(
        value, values[:size], rounding, free, held if against is None else against, backups, slack
    )


class _Planner(NamedTuple):
    work: Backups
    stages: Stages
    limits: Limits
    reward_size: float
    reward_spread: float


class _Blocks(NamedTuple):
    system: System
    coarseness: float
    guessing: bool  # Whether blocks are implicit steps, which bound nothing.


# A strategy under construction: each run's first step and its choices, latest run first.
_Runs = tuple[np.ndarray, np.ndarray]


@kernel
def _sweep(
    arguments: _Planner,
    tableau: Tableau | None,
    values: np.ndarray,
    horizon: int,
    given: Strategy,
    blocks: _Blocks | None,
    tolerance: float,
    looseness: float,
) -> tuple[_Runs, _Runs, np.ndarray, float, int, float]:
    planner = by_reference(arguments)
    work, stages, limits = planner.work, planner.stages, planner.limits
    reward_size, spread = planner.reward_size, planner.reward_spread
    size, pairs = len(stages.held), len(work.advantages) - 1
    run, choosing = len(given.starts), len(given.starts) == 0
    mixtures, used = given.mixtures, len(given.mixtures)
    free_log = held_log = np.zeros(0, np.int64), np.zeros(0, np.int32)
    free_runs = held_runs = done = backups = 0
    run_start = 0 if choosing else horizon
    rounding, magnitude, stride, slack = 0.0, 0.0, 1.0, 0.0
    level_from = 2 + int(min(500 * looseness, 12))  # A rough plan must still look some way ahead.

    if blocks is not None:  # noqa: SIM102  # Alone, so that short sweeps compile without it.
        if blocks.guessing:
            level_from, stride = horizon, 8.0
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
        back_up(work, values, top_of(work, values, limits, cap), limits.discount, 0, pairs, False)
        if choosing:
            choose_columns(stages, work.advantages, tie)
            if tableau is not None:
                mixtures = with_room(mixtures, used + pairs + size)
                used = choose_mixtures(stages, tableau, work.advantages, mixtures, used, tie)
        respond(stages, work.advantages, mixtures, values, next_cap, tie, not choosing)

        settled = done > 0 and cap == next_cap
        for s in range(size):
            settled = (
                settled and abs(values[s] + stages.changes[s] - values[s]) <= tolerance * scale
            )
        length = within_run if settled else 1
        if done >= level_from and within_run >= _SHORTEST_BLOCK and not settled:
            floor = tie + 8 * ULP * scale + looseness * min(spread, reward_size) / within_run
            general = stride  # A level block must not displace a longer general block.
            if blocks is not None:
                general = max(stride, blocks.coarseness * done)
            shortest = max(_SHORTEST_BLOCK, min(int(general), within_run))
            level = Level(shortest, 10 * looseness, spread, floor)
            low, high = extremes(stages.changes)
            if high - low <= allowance(level, high):
                length, added = _level_block(
                    planner, mixtures, values, done, within_run, level, choosing
                )
                slack, level_from = slack + added, done + length + (length == 1) * (1 + done // 8)
        if blocks is not None:
            if blocks.guessing:
                if done % 3 == 2 and not settled and done < horizon - 10:
                    stride = _implicit_step(planner, blocks, mixtures, values, done, stride, scale)
            elif done > min(size, _SHORT_HORIZON) and not settled and length == 1:
                length, stride = _general_block(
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
        slack,
    )


@kernel_part
def _level_block(
    planner: _Planner,
    mixtures: np.ndarray,
    values: np.ndarray,
    done: int,
    length: int,
    level: Level,
    choosing: bool,
) -> tuple[int, float]:
    """Advance `values` by a level block of up to `length` steps; return its length and its slack.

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
    if work.sets.kind != EXACT and opening < rise <= low + allowance(level, rise):
        opening = rise  # Unseen outcomes would pull any lower slope up to this.
    while length >= level.shortest and opening - low <= allowance(level, opening):
        slope, least = level_slope(
            work, stages, mixtures, values, limits, done, length, opening, ceiling, choosing
        )
        spread, allowed = slope - min(low, least), allowance(level, slope)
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
def _general_block(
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
    work, stages, limits, reward_size = (
        planner.work,
        planner.stages,
        planner.limits,
        planner.reward_size,
    )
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


@kernel_part
def _implicit_step(
    planner: _Planner,
    blocks: _Blocks,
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
    reached, _ = advanced(block, values, length, False)
    low, high = extremes(single)
    allowed, solved = 2 * max(high, -low) + 10 * noise, True
    for change in stages.changes:
        solved &= abs(change) <= allowed  # False for a NaN too.
    for s in range(len(single)):
        change = min(reached[s], value_cap(limits, done)) - values[s]
        stages.changes[s] = change if solved else single[s]
    return min(4 * stride, 1000 / (1 - limits.discount)) if solved else max(stride / 16, 8.0)


@inner_kernel
def _logged(log: _Runs, runs: int, choices: np.ndarray, step: int) -> tuple[_Runs, int]:
    """Record that `choices` apply from `step`, in a new run of steps unless they equal the last."""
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
