"""Episodes to a certified gap, with the model hidden and only the listed declarations made."""

from functools import partial

import numpy as np

from benchmarks.common import UNIT, at_most, model, over_seeds, table, told_only

SEEDS = 11
SURE = {"min_probability": 1}
SIGNED = {"reward_range": (-1, 1), "value_range": (-1, 1)}

# The task, what is declared, the gap and the target.
TASKS = {
    "Garnet": (partial(model, "hf/Garnet-v0"), {"reward_range": (0, 1)}, 0.5, 10_000),
    "Inventory": (partial(model, "hf/Inventory-v0"), {"reward_range": (-27, 80)}, 4, 80_000),
    "FrozenLake-v1": (partial(model, "FrozenLake-v1"), UNIT, 0.1, 20_000),
    "Stay alive": (partial(model, "hf/StayAlive-v0"), UNIT, 0.1, 900),
    "CliffWalking, H = 100": (
        partial(model, "CliffWalking-v1", max_episode_steps=100),
        {"reward_range": (-100, -1), **SURE},
        0.001,
        200,
    ),
    "Taxi-v4": (
        partial(model, "Taxi-v4"),
        {"reward_range": (-10, 20), "deterministic_steps": True, "min_probability": 1 / 300},
        1,
        50_000,
    ),
    "Tic-tac-toe": (
        lambda: "classic/tictactoe-v3",
        {"reward_range": (-1, 1), **SURE},
        0.001,
        15_000,
    ),
    "Soccer 2×4": (
        partial(model, "hf/Soccer-v0", size=(2, 4), horizon=20),
        {**SIGNED, "min_probability": 0.5},
        0.1,
        300_000,
    ),
}


def proven(name, seed):
    make, declared, gap, target = TASKS[name]
    return told_only(make(), declared, seed).learn(epsilon=gap, episodes=20 * target)


def run():
    rows = []
    for name, (_, declared, gap, target) in TASKS.items():
        episodes = over_seeds(lambda seed, name=name: proven(name, seed).num_episodes, SEEDS)
        _, *result = at_most(name, np.median(episodes), target)
        rows.append([name, ", ".join(f"`{each}`" for each in declared), gap, *result])
    return table(rows, ["Task", "Declared", "Gap", "Episodes", "Target", "Met"])
