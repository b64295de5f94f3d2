"""Episodes to a certified gap, with the model hidden and only the listed declarations made."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import DOCS, UNIT, model, over_seeds, table, told_only
from benchmarks.solving import sepsis
from hf_agents import Agent, evaluate, solve
from hf_envs import TabularMDP
from hf_envs._models import with_horizon

SEEDS = 11
DETERMINISTIC = {"min_probability": 1}
SIGNED = {"reward_range": (-1, 1), "value_range": (-1, 1)}

# The task, what is declared, the gap and the target.
TASKS = {
    "Garnet": (partial(model, "hf/Garnet-v0"), {"reward_range": (0, 1)}, 0.5, 10_000),
    "Inventory": (partial(model, "hf/Inventory-v0"), {"reward_range": (-27, 80)}, 4, 80_000),
    "FrozenLake-v1": (partial(model, "FrozenLake-v1"), UNIT, 0.1, 20_000),
    "Stay alive": (partial(model, "hf/StayAlive-v0"), UNIT, 0.1, 900),
    "CliffWalking, H = 100": (
        partial(model, "CliffWalking-v1", max_episode_steps=100),
        {"reward_range": (-100, -1), **DETERMINISTIC},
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
        {"reward_range": (-1, 1), **DETERMINISTIC},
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
    make, declared, gap, budget = TASKS[name]
    return told_only(make(), declared, seed).learn(epsilon=gap, episodes=20 * budget)


def median(episodes):
    return np.median(over_seeds(episodes, SEEDS))


def discounted_lake(factor, seed):
    lake = TabularMDP.from_gymnasium("FrozenLake-v1", gamma=0.99).stretch(factor)
    return told_only(lake, UNIT, seed).learn(epsilon=0.1).num_episodes


def sepsis_shortfall(seed):
    """How far the lower bound lies below the policy's value, when the episodes run out first."""
    agent = Agent("icu_sepsis:Sepsis/ICU-Sepsis-v2", return_range=(0, 1), seed=seed)
    lower = agent.learn(episodes=30_000, epsilon=0.01).certificate().lower
    return evaluate(with_horizon(sepsis(), agent.horizon), agent.policy) - lower


def draw():
    figure = Figure(figsize=(12, 3.1), layout="constrained")
    for axes, name in zip(
        figure.subplots(1, 4), ["FrozenLake-v1", "Garnet", "Inventory", "Taxi-v4"], strict=True
    ):
        history, best = proven(name, 0).report().history[1:], solve(TASKS[name][0]()).value
        episodes, lower, upper = np.array([(c.episodes, c.lower, c.upper) for c in history]).T
        axes.fill_between(episodes, lower, upper, alpha=0.15)
        axes.plot(episodes, upper, label="no policy is worth more")
        axes.plot(episodes, lower, label="ours is worth at least")
        axes.axhline(best, color="black", linestyle=":", label="exact optimum")
        axes.locator_params(axis="x", nbins=4)
        reach = 8 * TASKS[name][2]
        axes.set(
            title=name, xlabel="episodes", xlim=(0, None), ylim=(best - reach, best + reach / 2)
        )
    figure.axes[0].set(ylabel="expected return")
    figure.axes[0].legend(loc="lower right", fontsize="small")
    figure.savefig(DOCS / "bounds.png", dpi=120)


def run():
    draw()
    rows = []
    for name, (_, declared, gap, _) in TASKS.items():
        episodes = median(lambda seed, n=name: proven(n, seed).num_episodes)
        rows.append([name, ", ".join(f"`{each}`" for each in declared), gap, episodes])
    short, long = (median(partial(discounted_lake, factor)) for factor in (1, 1e6))
    others = [
        ("FrozenLake at gamma = 0.99, episodes to a gap of 0.1", short),
        ("… stretched so that 1/(1 − gamma) is 1e8, over that", long / short),
        (
            "ICU-Sepsis after 30,000 episodes: its value less the lower bound, worse of 2 seeds",
            max(over_seeds(sepsis_shortfall, 2)),
        ),
    ]
    return f"{table(rows, ['Task', 'Declared', 'Gap', 'Episodes'])}\n\n{table(others)}"
