"""The built-in episodic MDPs."""

import numpy as np

from hf_envs._inputs import as_count
from hf_envs._models import TabularMDP, from_table
from hf_envs._outcomes import Outcomes
from hf_envs._table import require_size


def draw_line(size: int, state: int) -> str:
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
        draw=lambda state: "dead" if state == dead else f"alive {draw_line(dead, state)}",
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
        TabularMDP, outcomes, size, (2,), horizon, draw=lambda state: draw_line(size, state)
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
        return "\n".join(draw_line(size, state - size * depth) for depth in range(size))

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
