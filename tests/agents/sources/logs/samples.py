"""Small logs, and ways to write them."""

import csv
from collections import Counter

from benchmarks.logged_tasks import Task
from hf_agents._agents.base import agent_state

TERMS = {"gamma": 0.95, "reward_range": (0, 1), "value_range": (0, 1)}


def small(seed=3, episodes=300, cut=50, first=0):
    task = Task(seed, 5, 2, 3)
    return task, task.log(task.uniform, episodes, first, cut)


def without(columns, *names):
    return {name: column for name, column in columns.items() if name not in names}


def where(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def written(path, columns, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def counted(agent):
    data = agent_state(agent).data
    states, pairs = [*data.index.observations(), "end"], [*data.index.pair_names(), "start"]
    found = Counter()
    for pair, successor, _, count, reward, _ in data.counts.entries.tolist():
        found[pairs[pair], states[successor], reward] += count
    return found
