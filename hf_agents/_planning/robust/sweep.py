"""Robust and optimistic backward induction, over confidence sets or an exact model.

Exploring, recommending, check_gap and solving over a finite horizon all come here.

A *sweep* bounds from above the return of one side, the *free* side, in the best model of the sets.
Its opponent, the *held* side, plays a given strategy or else a minimax one. For side 1 the rewards
are negated. So in an MDP a sweep for side 0 bounds the optimal value from above, and a sweep for
side 1 bounds the value of side 0's strategy from below.

A sweep may cover many steps at once, by the *blocks* of blocks.py. `coarseness` sets how much these
may loosen the bound, and *slack* estimates how much they did.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hf_agents._core.compiled import ULP, inner_kernel, kernel, with_room
from hf_agents._core.layout import ActionSets, Arena
from hf_agents._planning.robust.backup import Backups, back_up, backups_of, highest_target
from hf_agents._planning.robust.blocks import (
    FIRST_IMPLICIT_STRIDE,
    SHORTEST_BLOCK,
    BlockSolver,
    Planner,
    UniformRule,
    allowance,
    extremes,
    general_block,
    implicit_step,
    system_of,
    uniform_block,
)
from hf_agents._planning.robust.limits import Limits, Timing, unseen_value, value_cap
from hf_agents._planning.robust.sets import KL_BALL, PER_PAIR, ConfidenceSets
from hf_agents._planning.robust.stage import (
    Stages,
    Tableau,
    between,
    choose_columns,
    choose_mixtures,
    mark_needed,
    respond,
    stages_of,
    tableau_of,
)
from hf_agents._policies.strategy import Strategy

STEPWISE = 0.0  # The coarseness at which no steps are merged.
COARSENESS = 0.01

_SHORT_HORIZON = 2000  # Up to here, blocks would save little.
_CHEAP_SOLVE = 1000  # Beyond this many states, a longer horizon is needed for blocks to pay off.
_EXACT_BELOW = 2e-3  # At a finer coarseness, uniform blocks may add only rounding errors.
_NEAR_ONE = 0.995  # Under a higher discount, the values are first guessed by implicit steps.
_GUESSING_BACKUPS = 150
# An implicit step follows every third backup, but the last few.
_GUESS_EVERY, _FINAL_BACKUPS = (3, 10)
_TIE = 1e-9  # The most that keeping a nearly best choice may lose in all, relative to the values.
_FEW_PAIRS = 2000  # A smaller model is not worth pruning.
_THREADED_OUTCOMES = 20_000  # With fewer, starting a thread takes about as long as it saves.
_NO_STRATEGY = Strategy(np.zeros(0, np.int64), np.zeros((0, 0), np.int32), np.zeros(0))

Item = TypeVar("Item")
Result = TypeVar("Result")


class Sweep(NamedTuple):
    """Upper bounds on the free side's own return, and the strategies of both sides."""

    value: float  # Over the start distribution.
    values: np.ndarray  # From each state.
    rounding: float  # An allowance for floating-point error, to be added to the values.
    free: Strategy
    held: Strategy
    backups: int
    slack: float = 0.0  # The most that uniform blocks are likely to have added.

    @property
    def bound(self) -> float:
        return self.value + self.rounding


def uses_blocks(horizon: int) -> bool:
    """Whether a horizon is long enough for general blocks."""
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
    if (smaller := _pruned(sets, arena, against if side else None)) is None:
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
    """`sweep` over every pair, with none pruned."""
    size, horizon, limits = arena.joint.num_states, timing.steps, limits.timed(timing)
    work = backups_of(sets, np.append(arena.joint.owners(), size), 1 - 2 * side)
    if timing.layers is not None:
        return _sweep_layers(work, stages_of(arena, side), timing, limits, against)
    reward_size = min(float(np.abs(sets.rewards).max(initial=0)), limits.scale, abs(limits.value))
    rewards = sets.rewards[: sets.offsets[-2]]
    spread = float(np.ptp(rewards)) if len(rewards) else 0.0
    planner = Planner(work, stages_of(arena, side), limits, reward_size, spread)
    # The last two values are those of the end, and of any state that is yet to be discovered.
    values = np.append(np.full(size, value_cap(limits, 0)), [0.0, 0.0])
    if timing.final is not None:
        values[:size] = timing.final
    looseness, blocks = coarseness**2 if coarseness >= _EXACT_BELOW else 0.0, None
    settled = looseness * (1 - timing.discount) if timing.infinite else 0.0
    converges_soon = timing.infinite and timing.discount <= _NEAR_ONE
    is_long = uses_blocks(horizon // max(1, size // _CHEAP_SOLVE)) and not converges_soon
    if is_long and coarseness != STEPWISE:
        guessing = may_guess and timing.infinite and timing.discount < 1
        system = system_of(size, len(arena.joint.actions), len(sets.rewards))
        blocks = BlockSolver(system, coarseness, guessing)
        horizon = _GUESSING_BACKUPS if guessing else horizon
    given = _NO_STRATEGY if against is None else against
    *logs, mixtures, rounding, backups, slack = _back_up_steps(
        planner, tableau_of(planner.stages), values, horizon, given, blocks, settled, looseness
    )
    if blocks and blocks.guessing:
        noise = 4 * ULP * np.abs(values[:size]).max(initial=0)
        excess = (planner.stages.changes.max(initial=0) + noise) / (1 - timing.discount)
        is_proof = sets.kind == KL_BALL and against is not None
        if is_proof and not excess <= coarseness / 10 * max(abs(work.advantages[-1]), reward_size):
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


# A strategy under construction: each run's first step and its choices, latest run first.
_Runs = tuple[np.ndarray, np.ndarray]


@kernel
def _back_up_steps(
    planner: Planner,
    tableau: Tableau | None,
    values: np.ndarray,
    horizon: int,
    given: Strategy,
    blocks: BlockSolver | None,
    tolerance: float,
    looseness: float,
) -> tuple[_Runs, _Runs, np.ndarray, float, int, float]:
    """Back up `values` in place, `horizon` times, or until none changes by more than `tolerance`.

    Returns the runs of both sides' strategies, their mixtures, and what a `Sweep` calls `rounding`,
    `backups` and `slack`.
    """
    work, stages, limits, reward_size, spread = planner
    size, pairs = len(stages.held), len(work.advantages) - 1
    run, choosing = len(given.starts), len(given.starts) == 0
    mixtures, used = given.mixtures, len(given.mixtures)
    free_log = held_log = np.zeros(0, np.int64), np.zeros(0, np.int32)
    free_runs = held_runs = done = backups = 0
    run_start = 0 if choosing else horizon
    rounding, magnitude, stride, slack = 0.0, 0.0, 1.0, 0.0
    uniform_from = 2 + int(min(500 * looseness, 12))  # A rough plan must still look some way ahead.

    if blocks is not None:  # noqa: SIM102  # Alone, so that short sweeps compile without it.
        if blocks.guessing:
            uniform_from, stride = horizon, FIRST_IMPLICIT_STRIDE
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
        tie = min(scale, limits.scale) * max(_TIE / horizon, 16 * ULP)
        cap, next_cap = value_cap(limits, done), value_cap(limits, done + 1)
        top = highest_target(work, values, limits, cap)
        back_up(work, values, top, limits.discount, 0, pairs, False)
        if choosing:
            choose_columns(stages, work.advantages, tie)
            if tableau is not None:
                mixtures = with_room(mixtures, used + pairs + size)
                used = choose_mixtures(stages, tableau, work.advantages, mixtures, used, tie)
        respond(stages, work.advantages, mixtures, values, next_cap, tie, not choosing)

        settled = done > 0 and cap == next_cap
        for s in range(size):
            change = (values[s] + stages.changes[s]) - values[s]  # As rounding leaves it.
            settled = settled and abs(change) <= tolerance * scale
        length = within_run if settled else 1
        if done >= uniform_from and within_run >= SHORTEST_BLOCK and not settled:
            floor = tie + 8 * ULP * scale + looseness * min(spread, reward_size) / within_run
            general = stride  # A uniform block must not displace a longer general block.
            if blocks is not None:
                general = max(stride, blocks.coarseness * done)
            shortest = max(SHORTEST_BLOCK, min(int(general), within_run))
            rule = UniformRule(shortest, 10 * looseness, spread, floor)
            low, high = extremes(stages.changes)
            if high - low <= allowance(rule, high):
                length, added = uniform_block(
                    planner, mixtures, values, done, within_run, rule, choosing
                )
                pause = 1 + done // 8 if length == 1 else 0  # After a failure, try less often.
                slack, uniform_from = slack + added, done + length + pause
        if blocks is not None:
            if blocks.guessing:
                due = (done + 1) % _GUESS_EVERY == 0 and done < horizon - _FINAL_BACKUPS
                if due and not settled:
                    stride = implicit_step(planner, blocks, mixtures, values, done, stride, scale)
            elif done > min(size, _SHORT_HORIZON) and not settled and length == 1:
                length, stride = general_block(
                    planner, blocks, mixtures, values, done, within_run, stride, scale
                )
        magnitude = 0.0
        for s in range(size):
            values[s] += stages.changes[s] if length == 1 else 0.0
            magnitude = max(magnitude, abs(values[s]))
        rounding += (3 if limits.discount < 1 else 2) * ULP * length * max(magnitude, scale)
        done, backups = done + length, backups + 1

        free_log, free_runs = _recorded(free_log, free_runs, stages.free, horizon - done)
        held_log, held_runs = _recorded(held_log, held_runs, stages.held, horizon - done)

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


@inner_kernel
def _recorded(log: _Runs, runs: int, choices: np.ndarray, step: int) -> tuple[_Runs, int]:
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


def _sweep_layers(
    work: Backups, stages: Stages, timing: Timing, limits: Limits, against: Strategy | None
) -> Sweep:
    """Sweep a model whose states include their step. A *layer* is the set of states of one step.

    Each state is backed up once, where a plain sweep would back it up at every step.
    """
    assert timing.layers is not None
    size, order = len(stages.held), np.argsort(timing.layers, kind="stable")
    mixtures = np.zeros(stages.rows.sum() + stages.columns.sum())
    if against is not None:
        runs = against.starts.searchsorted(timing.layers, "right") - 1
        stages.held[:], mixtures = against.choices[runs, np.arange(size)], against.mixtures
    by_step = Stages(*(column[order] for column in stages))
    bounds = timing.layers[order].searchsorted(np.arange(timing.steps + 1))
    tableau, choosing = tableau_of(stages), against is None
    used = _back_up_layers(work, by_step, tableau, order, bounds, mixtures, limits, choosing)

    rank = np.argsort(order)
    values = by_step.changes[rank]
    free, held = (
        Strategy(np.zeros(1, np.int64), choices[rank][None], mixtures[:used])
        for choices in (by_step.free, by_step.held)
    )
    scale = max(np.abs(values).max(initial=0), np.abs(work.sets.rewards).max(initial=0))
    rounding = 3 * ULP * timing.steps * float(scale)
    return Sweep(float(work.advantages[-1]), values, rounding, free, against or held, timing.steps)


@kernel
def _back_up_layers(
    work: Backups,
    stages: Stages,
    tableau: Tableau | None,
    order: np.ndarray,
    bounds: np.ndarray,
    mixtures: np.ndarray,
    limits: Limits,
    choosing: bool,
) -> int:
    """The states of step h are `order[bounds[h]:bounds[h + 1]]`. Their values end up in `changes`."""
    size, horizon, pairs = len(order), len(bounds) - 1, len(work.advantages) - 1
    values, zeros, used = np.zeros(size + 2), np.zeros(size), 0 if choosing else len(mixtures)
    if not choosing:
        mark_needed(stages, mixtures, work.needed)
    for step in range(horizon - 1, -1, -1):
        layer = between(stages, bounds[step], bounds[step + 1])
        cap = value_cap(limits, horizon - 1 - step)
        values[size + 1], top = limits.discount * cap, unseen_value(limits, cap)
        for s, first in enumerate(layer.first):
            back_up(work, values, top, 1.0, first, first + layer.rows[s] * layer.columns[s], False)
        if choosing:
            choose_columns(layer, work.advantages, 0.0)
            if tableau is not None:
                used = choose_mixtures(layer, tableau, work.advantages, mixtures, used, 0.0)
        cap = value_cap(limits, horizon - step)
        respond(layer, work.advantages, mixtures, zeros, cap, 0.0, not choosing)
        for s, value in enumerate(layer.changes):  # Discounted, ready for the previous step.
            values[order[bounds[step] + s]] = value * (limits.discount if step else 1.0)

    cap = values[size + 1] = value_cap(limits, horizon)
    back_up(work, values, cap, 1.0, pairs, pairs + 1, False)
    work.advantages[pairs] = min(work.advantages[pairs], cap)
    return used


class _Pruned(NamedTuple):
    """An MDP with only the pairs `kept`, and the conversion of strategies to and from it."""

    sets: ConfidenceSets
    arena: Arena
    kept: np.ndarray
    first: np.ndarray  # Each state's first pair in the original MDP.

    def to_pruned(self, strategy: Strategy) -> Strategy:
        pairs = self.kept.searchsorted(self.first + strategy.choices)
        return strategy._replace(choices=(pairs - self.arena.joint.first[:-1]).astype(np.int32))

    def to_original(self, strategy: Strategy) -> Strategy:
        pairs = self.kept[self.arena.joint.first[:-1] + strategy.choices]
        return strategy._replace(choices=(pairs - self.first).astype(np.int32))


def _pruned(sets: ConfidenceSets, arena: Arena, given: Strategy | None) -> _Pruned | None:
    """Keep the tried pairs, one untried pair of each state, and those that side 0's `given` plays.

    A state's untried pairs share one Q-value, so with thousands of actions this saves most of the time.
    The result is None in a game, if `given` is stochastic, or if pruning would save little.
    """
    first, pairs = arena.joint.first, len(arena.joint.actions)
    is_game = len(arena.first_side.actions) < pairs
    if pairs < _FEW_PAIRS or is_game or (given and len(given.mixtures)):
        return None
    keep = sets.offsets[1:-1] > sets.offsets[:-2]
    if 2 * np.count_nonzero(keep) + len(first) > pairs:
        return None
    untried = np.flatnonzero(~keep)
    keep[untried.take(untried.searchsorted(first[:-1]), mode="clip")] = True
    if given is not None:
        keep[first[:-1] + given.choices] = True
    kept = np.flatnonzero(keep)
    rows = np.append(kept, pairs)  # With the start.
    columns: Any = {
        name: getattr(sets, name)[rows] for name in PER_PAIR if len(getattr(sets, name))
    }
    fewer = sets._replace(offsets=sets.offsets[np.append(rows, pairs + 1)], **columns)
    legal = ActionSets(kept.searchsorted(first), arena.joint.actions[kept])
    return _Pruned(fewer, Arena(legal, arena.second_side, legal), kept, first[:-1])


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], size: int) -> list[Result]:
    """Map `work` over `items`, on two threads if `size`, the number of outcomes, is large.

    Each item stays on one thread, so results are deterministic. OMP_NUM_THREADS=1 turns threads off.
    Worker pools set it, including that of `compare`.
    """
    if size < _THREADED_OUTCOMES or len(items) < 2 or os.environ.get("OMP_NUM_THREADS") == "1":
        return list(map(work, items))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, items))
