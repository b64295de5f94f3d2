"""Policies from logs of many kinds, and how often the estimates' intervals hold the truth."""

import contextlib
import io
import runpy
import warnings

import gymnasium as gym
import numpy as np

from benchmarks.common import ROOT, model, over_seeds, seconds, table, told_only
from benchmarks.log_families import HELD_OUT, TUNED, inventory
from hf_agents import Agent, estimate, evaluate, solve
from hf_agents._agents.base import agent_state
from hf_agents._learners.shrinkage import CAUTIOUS, PLAIN, Shrinkage

SEEDS, BEHAVIOURS = 20, ("good", "random", "poor")
ONLINE = {
    "FrozenLake-v1": ({}, 1000),
    "FrozenLake8x8-v1": ({}, 1000),
    "CliffWalking-v1": ({"is_slippery": True, "max_episode_steps": 200}, 50),
    "Taxi-v4": ({"is_rainy": True}, 400),
    "hf/Inventory-v0": ({}, 300),
    "hf/Garnet-v0": ({}, 100),
    "hf/StayAlive-v0": ({}, 300),
    "hf/Soccer-v0": ({}, 2000),
}


def holds(found, truth):
    return found.low - 1e-9 <= truth <= found.high + 1e-9


def planned(family, agent, caution):
    """The table of the policy with one fixed caution."""
    problem = agent_state(agent).collector.problem
    choices = Shrinkage(problem).strategy(caution).choices[0]
    actions = np.array(problem.index.actions[0].space.values)[choices]
    played = np.full(len(family.start), actions[0])  # State 0 stands for all that were not logged.
    played[problem.index.observations()[1:]] = actions[1:]
    return np.eye(family.q.shape[1])[played]


def from_log(make, episodes, seed):
    """Four scores; whether the two intervals hold; and the first's width, in scores."""
    rng = np.random.default_rng([seed, 27])
    family = make(rng)
    behaviour = family.behaviour(BEHAVIOURS[seed % 3])
    with warnings.catch_warnings(action="ignore"):  # Some states are never left, by chance.
        log = family.log(behaviour, episodes, rng)
        agent = Agent(log, gamma=family.gamma)
        declared = Agent(log, gamma=family.gamma, reward_range=family.reward_range)
    policies = [planned(family, agent, caution) for caution in (CAUTIOUS, PLAIN)]
    values = np.array(
        list(map(family.value, [*policies, family.table(agent), family.table(declared)]))
    )
    base, found = family.value(behaviour), agent.estimate()
    unit, gain = family.value(family.best) - base, agent.estimate(against="behaviour")
    held = holds(found, values[2]), holds(gain, values[2] - base)
    return [*((values - base) / unit), *held, (found.high - found.low) / unit]


def log_table():
    rows, held = [], []
    for name, (make, episodes) in (TUNED | HELD_OUT).items():
        runs = over_seeds(lambda seed: from_log(make, episodes, seed), 3 * SEEDS)  # noqa: B023
        *scores, value, gain, width = np.mean(runs, axis=0)
        title = f"{name}, {episodes:,}" + " (held out)" * (name in HELD_OUT)
        rows.append([title, *(f"{x:.2f}" for x in scores), f"{value:.0%}", f"{gain:.0%}", width])
        held.append(value)
    header = "Family, episodes", "Shrinkage", "Plain", "Ours", "With a range"
    header += "Interval holds", "… of the improvement", "Width"
    return table(rows, header), np.mean(held)


def online(name, seed):
    options, episodes = ONLINE[name]
    known, is_game = model(name, **options), "Soccer" in name
    agent = told_only(known, {}, seed).learn(episodes=episodes)
    found, truth = agent.estimate(), solve(known).value if is_game else evaluate(known, agent)
    return holds(found, truth), found.value - truth, found.high - found.low


def online_table():
    means = {name: np.mean(over_seeds(lambda s: online(name, s), 40), axis=0) for name in ONLINE}  # noqa: B023
    rows = [[f"{n}, {ONLINE[n][1]:,}", f"{held:.0%}", *rest] for n, (held, *rest) in means.items()]
    header = "Environment, episodes", "Interval holds", "Mean error", "Width"
    return table(rows, header), np.mean([held for held, *_ in means.values()])


def width_with_plenty(seed):
    """Over that of the in-sample interval, which is what `estimate` gives for a given policy."""
    rng = np.random.default_rng([seed, 27])
    family = inventory(rng)
    agent = Agent(log := family.log(family.behaviour("random"), 3000, rng), gamma=family.gamma)
    with warnings.catch_warnings(action="ignore"):
        own, in_sample = agent.estimate(), estimate(log, agent, gamma=family.gamma)
    return (own.high - own.low) / (in_sample.high - in_sample.low)


def sepsis_rows():
    with contextlib.redirect_stdout(io.StringIO()):
        example = runpy.run_path(str(ROOT / "examples" / "sepsis_log.py"))
    agent, truth = example["agent"], example["survival"](example["learned"], example["GAMMA"])
    fresh = Agent(example["log"], gamma=example["GAMMA"])
    recommending, estimating = seconds(lambda: fresh.policy), seconds(fresh.estimate)
    return [
        ("ICU-Sepsis: the estimate's error", abs(agent.estimate().value - truth)),
        ("… the low end of the improvement", agent.estimate(against="behaviour").low),
        ("… the estimate's time over the recommendation's", estimating / recommending),
    ]


def blackjack_width(seed):
    found = Agent(gym.make("Blackjack-v1"), horizon=20, seed=seed).learn(episodes=50_000).estimate()
    return found.high - found.low


def run():
    (logs, on_logs), (environments, on_environments) = log_table(), online_table()
    lake = Agent("FrozenLake-v1", seed=0).learn(episodes=1000)
    lake_seconds, lake_width = seconds(lake.estimate), lake.estimate().high - lake.estimate().low
    with warnings.catch_warnings(action="ignore"):
        blackjack = np.median([blackjack_width(seed) for seed in range(3)])
    rows = [
        ("Intervals that hold, on logs", on_logs),
        ("… online", on_environments),
        (
            "With hundreds of samples a pair: the width over the in-sample interval's",
            np.median(over_seeds(width_with_plenty, 6)),
        ),
        ("FrozenLake after 1,000 episodes: the width", lake_width),
        ("Blackjack after 50,000 episodes: the width", blackjack),
        ("FrozenLake after 1,000 episodes: seconds", lake_seconds),
        *sepsis_rows(),
    ]
    return f"{logs}\n\n{environments}\n\n{table(rows)}"
