"""Regret on tasks that pay at every step, and whether a larger income is still found."""

from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.common import model, table, undeclared
from benchmarks.episodes import still_short
from benchmarks.traps import combination_lock, rare_prize
from hf_agents import compare
from hf_envs import TabularMDP
from hf_envs._models import model_table

SEEDS = 7


def masked_rainy_taxi():
    taxi, core = model("Taxi-v4", is_rainy=True), gym.make("Taxi-v4").unwrapped
    legal = np.array([core.action_mask(state) for state in range(taxi.num_states)], bool)
    masked = model_table(taxi)._replace(legal=(legal,))
    return TabularMDP(masked, None, taxi.horizon, initial=taxi.initial, terminal=taxi.terminal)


TASKS = {
    "Taxi-v4 in the rain, with its mask": (masked_rainy_taxi, 400),
    "Inventory": (partial(model, "hf/Inventory-v0"), 8000),
    "Garnet": (partial(model, "hf/Garnet-v0"), 300),
}


def regret_row(name):
    make, episodes = TASKS[name]

    def cell(learner, **declared):
        task = {name: lambda: undeclared(make())}
        [found] = compare(task, learner, episodes=episodes, seeds=SEEDS, jobs=2, **declared).ranking
        return f"{found.pseudo_regret:,.0f}; {found.suboptimality:.2f}"

    declared = {"reward_range": make().reward_range}
    return [
        name,
        episodes,
        cell("horizon-free", **declared),
        cell("horizon-free"),
        cell("psrl", **declared),
    ]


def run():
    header = [
        "Regret; final shortfall",
        "Episodes",
        "horizon-free",
        "… with nothing declared",
        "psrl",
    ]
    traps = [
        (
            f"{name}: seeds of 100 that have not found it in 3,000 episodes",
            still_short(make, {}, 5, 3000),
        )
        for name, make in (("A combination lock", combination_lock), ("A rare prize", rare_prize))
    ]
    return f"{table(map(regret_row, TASKS), header)}\n\n{table(traps)}"
