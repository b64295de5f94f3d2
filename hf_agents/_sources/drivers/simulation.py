"""The kernel that plays a plan in a known model, and the arrays that it reads.

A self-loop here is an outcome that keeps the state and pays nothing. Where those are common, a
whole run of them is drawn at once, so the time taken does not grow with the horizon.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import in_place_kernel, inner_kernel, kernel
from hf_agents._core.layout import END
from hf_agents._policies.strategy import Strategy, weight
from hf_agents._sources.drivers.assignment import NO_PAIR, UNLIMITED, draw, substitute
from hf_agents._sources.drivers.driver import NO_EPISODE
from hf_envs._models import TabularModel, model_table

BUFFER = 1 << 16
_DRAWS_PER_CALL = 1 << 21  # Some tens of milliseconds, so that Ctrl-C takes effect promptly.
# A run of self-loops is drawn at once in a state where some pair moves less often than this.
_RARE_MOVE = 0.25
_NO_MOVE = -1  # In place of an action's position: a run of self-loops was cut before any move.

_OUTCOME = np.dtype(
    [("cumulative", "f8"), ("successor", "i8"), ("reward", "f8"), ("spread", "f8"), ("cost", "f8")]
)
_COUNTERS = "observation", "step", "known", "rows", "starts", "played", "ended", "exhausted"
_SUMS = "total", "total_cost", "undiscounted"
# Carries the running episode between calls to `simulate`, and says what the last call did.
CURSOR = np.dtype([*((name, "i8") for name in _COUNTERS), *((name, "f8") for name in _SUMS)])


class ModelArrays(NamedTuple):
    """A model as the kernel reads it.

    The model's own state numbers are called observations here, and `states` are the agent's
    numbers, in order of discovery. Only legal pairs are numbered. In a step-dependent model, an
    observation includes the step.
    """

    widest: int  # The most pairs that a state can have.
    first_pairs: np.ndarray  # The first pair of each observation.
    offsets: np.ndarray
    outcomes: np.ndarray  # Self-loops come last.
    move_chances: np.ndarray  # Each pair's probability of an outcome that is not a self-loop.
    often_loops: np.ndarray  # Whether each observation's self-loops are drawn in runs.
    start_cumulative: np.ndarray
    states: np.ndarray  # The state of each observation, or -1 if it is undiscovered.
    observations: np.ndarray  # The observation of each state.
    state_pairs: np.ndarray  # The first pair of each state.
    latest_rows: np.ndarray  # Where each outcome was last reported, to merge repeats.


class PlanArrays(NamedTuple):
    """An `Assignment` and the limits of one call, as the kernel reads them."""

    strategy: Strategy
    tried: np.ndarray
    limits: np.ndarray
    planned_states: int
    patience: int
    already_played: int
    last_step: int
    ordered: bool
    merging: bool
    steps: int
    episodes: int
    most_states: int
    gamma: float
    infinite: bool
    fallback: np.ndarray  # Each observation's choice until it has been planned for.


def arrays_of(model: TabularModel, with_costs: bool) -> ModelArrays:
    listed = model_table(model)
    size, offsets = listed.num_states, listed.legal_offsets()
    costs = listed.outcomes.costs if with_costs else np.zeros_like(listed.outcomes.costs)
    table = listed.outcomes._replace(terminated=listed.endings(), costs=costs)
    first_pairs = np.append(0, listed.legal_pairs().reshape(size, -1).sum(axis=1).cumsum())
    self_loop = (table.successors == table.pairs // listed.width) & ~table.terminated
    self_loop &= (table.rewards == 0) & (table.spreads == 0) & (table.costs == 0)
    moving = np.where(self_loop, 0, table.probabilities)
    move_chances = np.bincount(table.pairs, moving)[table.pairs[offsets[:-1]]]
    table = table.where(np.lexsort((self_loop, table.pairs)))
    outcomes = np.zeros(len(self_loop), _OUTCOME)
    outcomes["cumulative"] = _running_totals(table.probabilities, offsets)
    outcomes["successor"] = np.where(table.terminated, END, table.successors)
    outcomes["reward"], outcomes["spread"] = table.rewards, table.spreads
    outcomes["cost"] = table.costs
    often_loops = np.minimum.reduceat(move_chances, first_pairs[:-1]) < _RARE_MOVE
    dynamics = first_pairs, offsets, outcomes, move_chances, often_loops, model.initial.cumsum()
    numbering = np.full(size, -1), np.zeros(size, np.int64), np.zeros(size + 1, np.int64)
    return ModelArrays(listed.width, *dynamics, *numbering, np.zeros(2 * len(self_loop), np.int32))


def _running_totals(probabilities: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Cumulative sums within each pair. One sum over all pairs would lose a probability of 1e-8."""
    totals, rows = probabilities.copy(), offsets[:-1] + 1
    ends = offsets[1:]
    while (inside := rows < ends).any():
        rows, ends = rows[inside], ends[inside]
        totals[rows] += totals[rows - 1]
        rows = rows + 1
    return totals


@kernel
def simulate(
    arrays: ModelArrays,
    plan: PlanArrays,
    cursor: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    endings: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Play `plan` from the cursor, until a limit is reached or one of the three buffers is full."""
    widest, first_pairs, offsets, outcomes, move_chances, often_loops, start_cumulative = arrays[:7]
    states, state_pairs, latest_rows = arrays.states, arrays.state_pairs, arrays.latest_rows
    (run_starts, choices, mixtures), tried, limits = plan[:3]
    at = cursor[0]
    observation, step, known = at.observation, at.step, at.known
    total, total_cost = (at.total, at.total_cost) if step > 0 else (0.0, 0.0)
    undiscounted = at.undiscounted if step > 0 else 0.0
    used = begun = played = ended = run = run_end = at.exhausted = 0
    weights, loops = np.zeros(widest), np.zeros(widest, np.int64)

    for _ in range(_DRAWS_PER_CALL):
        if played >= plan.steps or ended >= plan.episodes or max(used, begun) >= BUFFER:
            break
        if known > plan.most_states:
            break
        if observation == NO_EPISODE:
            total = total_cost = undiscounted = 0.0
            observation = _first_above(start_cumulative, rng.random() * start_cumulative[-1])
            if states[observation] < 0:
                known = _add_state(arrays, observation, known)
            starts[begun], begun, step, run, run_end = states[observation], begun + 1, 0, 0, 0
            continue
        if step >= run_end:
            while run + 1 < len(run_starts) and run_starts[run + 1] <= step:
                run += 1
            run_end = run_starts[run + 1] if run + 1 < len(run_starts) else UNLIMITED
        state = states[observation]
        first, own = state_pairs[state], first_pairs[observation]
        width = first_pairs[observation + 1] - own
        choice = (
            int(choices[run, state]) if state < plan.planned_states else plan.fallback[observation]
        )
        position = choice if choice >= 0 else draw(choice, mixtures, width, rng.random())

        # Under a stochastic policy, a run of self-loops uses up visits of all its pairs at once.
        mixing = often_loops[observation] and choice < 0 and not plan.ordered
        if mixing:
            for j in range(width):
                if mixtures[~choice + j] > 0 and tried[first + j] >= limits[first + j]:
                    position = j
        allowed = limits[first + position] - tried[first + position]
        if allowed <= 0:
            so_far = plan.already_played + played
            pair = substitute(tried, first, width, plan.patience, so_far, rng.random())
            if pair == NO_PAIR:
                at.exhausted = 1
                break
            position, allowed, mixing = pair - first, max(tried[pair], 1), False

        uniform = rng.random()
        if often_loops[observation] and step > 0 and (mixing or choice >= 0):
            most = min(plan.last_step - step, run_end - step, plan.steps - played)
            for j in range(width):
                weights[j] = weight(choice if mixing else position, mixtures, j)
                if weights[j] > 0:
                    room = (limits[first + j] - tried[first + j]) / weights[j]
                    room = room if mixing else allowed
                    most = math.ceil(room) if room < most else most
            position = _self_loop_run(weights[:width], move_chances, own, most, loops, rng)
            began = step
            for j in range(width):
                if loops[j] > 0:
                    used = _add_row(rows, used, first + j, 0.0, 0.0, state, loops[j], began)
                    tried[first + j] += loops[j]
                    step, played = step + loops[j], played + loops[j]
            uniform *= move_chances[own + max(position, 0)]

        if position != _NO_MOVE:
            e, last = (offsets[own + position], offsets[own + position + 1] - 1)
            while e < last and outcomes[e].cumulative <= uniform:
                e += 1
            observation, reward, pair = outcomes[e].successor, outcomes[e].reward, first + position
            cost = outcomes[e].cost
            if outcomes[e].spread > 0:
                reward += outcomes[e].spread * (2 * rng.random() - 1)
            if observation != END and states[observation] < 0:
                known = _add_state(arrays, observation, known)
            next_state = END if observation == END else states[observation]
            slot = 2 * e + 1 if step == 0 else 2 * e  # First steps are merged apart from the rest.
            row = rows[latest_rows[slot]]
            if (
                latest_rows[slot] < used
                and plan.merging
                and (row.pair, row.next_state, row.reward, row.cost)
                == (pair, next_state, reward, cost)
                and (row.step == 0) == (step == 0)
            ):
                row.count += 1
            else:
                latest_rows[slot] = used
                used = _add_row(rows, used, pair, reward, cost, next_state, 1, step)
            tried[pair] += 1
            discount = plan.gamma ** float(step) if plan.gamma < 1 and (reward or cost) else 1.0
            total, total_cost = total + reward * discount, total_cost + cost * discount
            undiscounted, step, played = undiscounted + reward, step + 1, played + 1
        if observation == END or step >= plan.last_step:
            cut = plan.infinite and observation != END
            endings[ended, 0], endings[ended, 2] = total, total_cost
            endings[ended, 1] = plan.gamma ** float(step) if cut else 0.0
            endings[ended, 3], endings[ended, 4] = undiscounted, step
            endings[ended, 5] = observation == END
            observation, ended = NO_EPISODE, ended + 1

    at.observation, at.step, at.known = observation, step, known
    at.total, at.total_cost, at.undiscounted = total, total_cost, undiscounted
    at.rows, at.starts, at.played, at.ended = used, begun, played, ended


@in_place_kernel
def _add_state(arrays: ModelArrays, observation: int, state: int) -> int:
    """Make `observation` the next state, and return how many there now are."""
    arrays.states[observation], arrays.observations[state] = state, observation
    width = arrays.first_pairs[observation + 1] - arrays.first_pairs[observation]
    arrays.state_pairs[state + 1] = arrays.state_pairs[state] + width
    return state + 1


@inner_kernel
def _self_loop_run(
    weights: np.ndarray,
    chances: np.ndarray,
    first: int,
    most: int,
    loops: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Draw a run of self-loops, and return the position of the action that ends it, or _NO_MOVE.

    The action at position j is played with probability `weights[j]`, and then moves with
    `chances[first + j]`. Its self-loops are written to `loops[j]`. The run's length is geometric,
    and so memoryless, which makes it harmless to cut it short after `most` steps.
    """
    chance = 0.0
    for j in range(len(weights)):
        chance += weights[j] * chances[first + j]
    wait = math.log(1 - rng.random()) / math.log1p(-min(chance, 1.0)) if chance else np.inf
    left = int(wait) if wait < most else most
    mover, mass, target = _NO_MOVE, 1 - chance, rng.random() * chance
    for j in range(len(weights)):
        moving, looping = weights[j] * chances[first + j], weights[j] * (1 - chances[first + j])
        if moving > 0 and target >= 0:
            mover, target = j, target - moving
        loops[j] = 0
        if looping > 0 and left > 0:
            loops[j] = left if looping >= mass - 1e-15 else rng.binomial(left, looping / mass)
            left, mass = left - loops[j], mass - looping
    return mover if wait < most else _NO_MOVE


@inner_kernel
def _add_row(
    rows: np.ndarray,
    used: int,
    pair: int,
    reward: float,
    cost: float,
    next_state: int,
    count: int,
    step: int,
) -> int:
    row = rows[used]
    row.pair, row.reward, row.next_state = pair, reward, next_state
    row.count, row.step, row.cost = count, step, cost
    return used + 1


@inner_kernel
def _first_above(bounds: np.ndarray, value: float) -> int:
    """The index of the first of the increasing `bounds` that exceeds `value`, or else the last."""
    low, high = 0, len(bounds) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if bounds[middle] <= value else (low, middle)
    return low
