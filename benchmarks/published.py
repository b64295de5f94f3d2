"""Two published claims, with the baselines as their papers print them."""

import numpy as np

from benchmarks.common import model, over_seeds, table
from hf_agents import Agent, compare, evaluate, solve
from hf_envs import TabularMDP

PRINTED = {"as_printed": True}


def river_swim():
    """The six states and 20 steps of Osband, Russo & Van Roy (2013), whose lure pays 5/1000."""
    moves, rewards = np.zeros((6, 2, 6)), np.zeros((6, 2, 6))
    for state in range(6):
        left, right = max(state - 1, 0), min(state + 1, 5)
        moves[state, 0, left] = 1
        chances = {0: (0, 0.4, 0.6), 5: (0.4, 0, 0.6)}.get(state, (0.05, 0.6, 0.35))
        np.add.at(moves[state, 1], [left, state, right], chances)
    rewards[0, 0, 0], rewards[5, 1, 5] = 0.005, 1
    return TabularMDP(moves, rewards, 20)


def osband():
    learners = {"psrl": ("psrl", PRINTED), "ucrl2": "ucrl2", "horizon-free": "horizon-free"}
    found = compare({"river": river_swim()}, learners, total_timesteps=10_000, seeds=20, jobs=2)
    published = {"psrl": "69", "ucrl2": "1,260"}
    rows = [
        [f"`{s.learner}`", s.pseudo_regret, published.get(s.learner, "")] for s in found.ranking
    ]
    return table(rows, ["RiverSwim, 10,000 steps", "Pseudo-regret", "Published regret"])


def shortfalls(stretch, seed):
    """Each learner gets the episodes that `mdp-full` takes."""
    lake = model("FrozenLake-v1").stretch(stretch)
    full = Agent(lake, "mdp-full", seed=seed).learn(epsilon=0.2)
    others = (
        Agent(lake, name, seed=seed, learner_kwargs=options).learn(episodes=full.num_episodes)
        for name, options in (("horizon-free", {}), ("ucbvi", PRINTED))
    )
    best = solve(lake).value
    return full.num_episodes, *(best - evaluate(lake, each.policy) for each in (full, *others))


def li_and_yang():
    rows = [
        [
            f"1e{power + 2}",
            *np.median(over_seeds(lambda s, p=power: shortfalls(10**p, s), 4), axis=0).round(4),
        ]
        for power in (0, 2, 4)
    ]
    return table(
        rows, ["Horizon", "Episodes", "`mdp-full`", "`horizon-free`", "`ucbvi` as printed"]
    )


def run():
    return f"{osband()}\n\n{li_and_yang()}"
