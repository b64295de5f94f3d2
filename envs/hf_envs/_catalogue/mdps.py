"""The built-in MDPs: episodic ones, stock control, and continuing tasks for the average reward."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from hf_envs._inputs import as_count, as_fraction, as_horizon, as_number, as_positive
from hf_envs._models import TabularMDP, from_table
from hf_envs._table import ModelTable, Outcomes, require_size, unroll

_PRICE, _ORDER_COST, _UNIT_COST, _HOLDING_COST = 4, 3, 2, 0.2


def _draw_line(size: int, state: int) -> str:
    return "".join("@" if place == state else "." for place in range(size))


def stay_alive(size: int = 2, horizon: int = 100) -> TabularMDP:
    """Li & Yang's Example 2: action 0 pays 1/2 and kills half the time; action 1 only kills.

    The last of the `size` states is death. A survivor moves round the others.
    """
    dead = as_count(size, "size", 2) - 1
    require_size(3 * dead)
    alive = np.arange(dead)
    outcomes = (
        Outcomes.of(2 * alive, 0.5, (alive + 1) % dead, 0.5)
        .joined(Outcomes.of(2 * alive, 0.5, dead, 0.5))
        .joined(Outcomes.of(2 * alive + 1, 1, dead))
    )
    return from_table(
        TabularMDP,
        outcomes,
        dead + 1,
        (2,),
        horizon,
        terminal=dead,
        reward_range=(0, 1),
        value_range=(0, 1),
        draw=lambda state: "dead" if state == dead else f"alive {_draw_line(dead, state)}",
    )


def river_swim(size: int = 6, horizon: int | None = 100) -> TabularMDP:
    """Drift left (0) to a reward of 0.05, or swim right (1) against the current to a reward of 1."""
    size = as_count(size, "size", 2)
    require_size(4 * size)
    states = np.arange(size)
    left, right = np.maximum(states - 1, 0), np.minimum(states + 1, size - 1)
    far_bank = states == size - 1
    outcomes = Outcomes.of(2 * states, 1, left, 0.05 * (states == 0))
    for probability, successors in (
        (np.where(states == 0, 0, 0.05), left),
        (np.where(far_bank, 0.95, 0.6), states),
        (np.select([states == 0, far_bank], [0.4, 0], 0.35), right),
    ):
        outcomes = outcomes.joined(Outcomes.of(2 * states + 1, probability, successors, far_bank))
    return from_table(
        TabularMDP, outcomes, size, (2,), horizon, draw=lambda state: _draw_line(size, state)
    )


def deep_sea(size: int = 10, horizon: int | None = None, instance_seed: int = 0) -> TabularMDP:
    """Sink through a square grid. Only `size` moves right in a row find the treasure of 1.

    Each move right costs 0.01 / size, and which action goes right is drawn for each cell.
    """
    size = as_count(size, "size")
    require_size(2 * size * size)
    rng = np.random.default_rng(as_count(instance_seed, "instance_seed", 0))
    cells, floor = np.arange(size * size), size * size
    row, column = np.divmod(cells, size)
    goes_right = rng.integers(2, size=floor)

    def below(columns: np.ndarray) -> np.ndarray:
        return np.where(row == size - 1, floor, (row + 1) * size + columns.clip(0, size - 1))

    def draw(state: int) -> str:
        return "\n".join(_draw_line(size, state - size * depth) for depth in range(size))

    pay = (cells == floor - 1) - 0.01 / size
    outcomes = Outcomes.of(2 * cells + goes_right, 1, below(column + 1), pay).joined(
        Outcomes.of(2 * cells + 1 - goes_right, 1, below(column - 1))
    )
    return from_table(
        TabularMDP,
        outcomes,
        floor + 1,
        (2,),
        size if horizon is None else horizon,
        terminal=floor,
        value_range=(-0.01, 1),
        draw=draw,
    )


def random_outcomes(
    size: int, width: int, branching: int, lowest_reward: float, instance_seed: int
) -> Outcomes:
    """Give each pair a uniform reward up to 1, and a random distribution on a few successors."""
    rng = np.random.default_rng(as_count(instance_seed, "instance_seed", 0))
    shape = size * width, as_count(branching, "branching")
    require_size(shape[0] * shape[1])
    return Outcomes.of(
        np.arange(shape[0])[:, None],
        rng.dirichlet(np.ones(shape[1]), shape[0]),
        rng.integers(size, size=shape),
        rng.uniform(lowest_reward, 1, (shape[0], 1)),
    )


def random_mdp(
    size: int = 10,
    horizon: int = 100,
    num_actions: int = 3,
    branching: int = 3,
    instance_seed: int = 0,
) -> TabularMDP:
    """A sparse random MDP with rewards in (0, 1)."""
    size, num_actions = as_count(size, "size"), as_count(num_actions, "num_actions")
    outcomes = random_outcomes(size, num_actions, branching, 0, instance_seed)
    return from_table(TabularMDP, outcomes, size, (num_actions,), horizon, reward_range=(0, 1))


def garnet(
    size: int = 50,
    horizon: int | None = 20,
    num_actions: int = 4,
    branching: int = 20,
    instance_seed: int = 0,
) -> TabularMDP:
    """A random MDP in which each pair has `branching` distinct successors and one reward in (0, 1)."""
    size, num_actions = as_count(size, "size"), as_count(num_actions, "num_actions")
    pairs, branching = size * num_actions, min(as_count(branching, "branching"), size)
    require_size(pairs * max(branching, 10))  # The successors are drawn pair by pair, slowly.
    rng = np.random.default_rng(as_count(instance_seed, "instance_seed", 0))
    successors = [rng.choice(size, branching, replace=False) for _ in range(pairs)]
    chances, rewards = rng.dirichlet(np.ones(branching), pairs), rng.random((pairs, 1))
    outcomes = Outcomes.of(np.arange(pairs)[:, None], chances, successors, rewards)
    return from_table(TabularMDP, outcomes, size, (num_actions,), horizon, reward_range=(0, 1))


def inventory(
    capacity: int = 20, horizon: int | None = 12, max_order: int = 10, demand: float = 5
) -> TabularMDP:
    """The state is the stock, from 0, and the action an order, which arrives at once.

    Stock beyond `capacity` is paid for and lost. Demand is Poisson, and what finds no stock is lost.
    A sale pays 4, an order costs 3 plus 2 a unit, and a unit left over costs 0.2.
    """
    capacity, max_order = as_count(capacity, "capacity"), as_count(max_order, "max_order")
    require_size((capacity + 1) ** 2 * (max_order + 1), "Use a smaller capacity or max_order")
    return from_table(
        TabularMDP,
        _inventory_outcomes(capacity, max_order, as_positive(demand, "demand")),
        capacity + 1,
        (max_order + 1,),
        horizon,
        reward_range=_profit_range(capacity, max_order),
        draw=partial(_draw_bar, capacity),
    )


def seasonal_inventory(
    capacity: int = 20,
    horizon: int = 12,
    max_order: int = 10,
    demand: float = 5,
    amplitude: float = 0.8,
    period: int = 12,
) -> TabularMDP:
    """The inventory whose mean demand at step h is demand·(1 + amplitude·sin(2πh/period))."""
    capacity, max_order = as_count(capacity, "capacity"), as_count(max_order, "max_order")
    steps, period = as_horizon(horizon), as_count(period, "period")
    swing = as_number(amplitude, "amplitude")
    if not 0 <= swing < 1:
        raise ValueError(f"amplitude must be at least 0 and below 1, not {amplitude!r}.")
    size, width = capacity + 1, max_order + 1
    require_size(steps * size**2 * width, "Use a smaller horizon, capacity or max_order")
    waves = 1 + swing * np.sin(2 * np.pi * np.arange(min(period, steps)) / period)
    seasons = [
        _inventory_outcomes(capacity, max_order, mean)
        for mean in as_positive(demand, "demand") * waves
    ]
    outcomes = unroll([seasons[step % period] for step in range(steps)], size, width)
    table = ModelTable(outcomes, steps * size, (width,), partial(_draw_bar, capacity), steps=steps)
    return TabularMDP(table, None, reward_range=_profit_range(capacity, max_order))


def _draw_bar(capacity: int, level: int) -> str:
    return f"[{'#' * level:{capacity}}]"


def _inventory_outcomes(capacity: int, max_order: int, demand: float) -> Outcomes:
    """Return the outcomes of one period, with one for each number of units sold."""
    stock, order, sold = np.indices((capacity + 1, max_order + 1, capacity + 1))
    shelf = np.minimum(stock + order, capacity)
    exactly = np.exp(special.xlogy(sold, demand) - demand - special.gammaln(sold + 1))
    chances = np.where(sold < shelf, exactly, special.gammainc(sold, demand))
    outcomes = Outcomes.of(
        stock * (max_order + 1) + order, chances, shelf - sold, _profit(order, sold, shelf - sold)
    )
    return outcomes.where((sold <= shelf).ravel())


def _profit(order: Any, sold: Any, left: Any) -> Any:
    return _PRICE * sold - _ORDER_COST * (order > 0) - _UNIT_COST * order - _HOLDING_COST * left


def _profit_range(capacity: int, max_order: int) -> tuple[float, float]:
    return _profit(max_order, 0, capacity), _profit(0, capacity, 0)


def endless_river_swim(size: int = 6) -> TabularMDP:
    return river_swim(size, None)


def queue(size: int = 6, arrival: float = 0.5, service: float = 0.4) -> TabularMDP:
    """Admission control. The state is the number of jobs waiting, up to `size` - 1.

    In each step one job arrives, or one is served, or nothing happens. Action 1 admits an arrival,
    which earns 1/2 if there is room. A step also earns up to 1/2 for the share of the queue that
    is empty, so it pays to admit only while the queue is short.
    """
    size = as_count(size, "size", 2)
    arrival, service = as_fraction(arrival, "arrival"), as_fraction(service, "service")
    if arrival + service > 1:
        raise ValueError(
            "arrival and service are chances within one step. Make their sum at most 1."
        )
    require_size(6 * size)
    pairs = np.arange(2 * size)
    jobs, admit = np.divmod(pairs, 2)
    admitted, comfort = admit * (jobs < size - 1), (1 - jobs / (size - 1)) / 2
    outcomes = (
        Outcomes.of(pairs, arrival, jobs + admitted, comfort + admitted / 2)
        .joined(Outcomes.of(pairs, service, np.maximum(jobs - 1, 0), comfort))
        .joined(Outcomes.of(pairs, max(1 - arrival - service, 0), jobs, comfort))
    )
    draw = partial(_draw_bar, size - 1)
    return from_table(TabularMDP, outcomes, size, (2,), None, draw, reward_range=(0, 1))


def remote_corner(diameter: float = 10) -> TabularMDP:
    """Three states with the given diameter, and a bias whose span is 2/3 whatever that is.

    Action 0 walks to state 1, and there pays 1 with probability 2/3. Action 1 walks back to state 0,
    and there reaches the worthless state 2 once in `diameter` - 1 tries. State 2 leads to state 1.
    """
    tries = as_number(diameter, "diameter") - 1
    if tries < 1:
        raise ValueError(f"diameter must be at least 2, not {diameter!r}.")
    table = [
        (0, 1, 1, 0),
        (1, 1 / tries, 2, 0),
        (1, 1 - 1 / tries, 0, 0),
        (2, 2 / 3, 1, 1),
        (2, 1 / 3, 1, 0),
        (3, 1, 0, 0),
        (4, 1, 1, 0),
        (5, 1, 1, 0),
    ]
    outcomes = Outcomes.of(*zip(*table, strict=True))
    return from_table(TabularMDP, outcomes, 3, (2,), None, draw=lambda state: _draw_line(3, state))
