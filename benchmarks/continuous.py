"""Continuous control: Gymnasium's classic tasks, and tasks of our own with noise and odd units."""

from functools import partial

import numpy as np

from benchmarks.common import over_seeds, table
from benchmarks.control_tasks import HELD_OUT, TUNED, limited
from hf_agents import Agent, estimate

SEEDS = 10
# Each task's mark, and the steps within which to reach it.
CLASSIC = [
    ("CartPole-v1", 475, 3000),
    ("MountainCar-v0", -110, 5000),
    ("Acrobot-v1", -110, 5000),
    ("Acrobot-v1", -100, 15_000),
    ("Pendulum-v1", -170, 1500),
    ("MountainCarContinuous-v0", 90, 3000),
]


def mean_return(env, policy, episodes=100):
    return estimate(env, policy, episodes=episodes, seed=1).value


def classic_return(task, steps, seed):
    return mean_return(task, Agent(task, seed=seed).learn(steps))


def classic_table():
    rows = []
    for task, mark, steps in CLASSIC:
        returns = np.array(over_seeds(partial(classic_return, task, steps), SEEDS))
        reached = f"{(returns >= mark).sum()} of {SEEDS}"
        rows.append([task, steps, mark, reached, np.median(returns), returns.min()])
    return table(rows, ["Task", "Steps", "Mark", "Seeds that reach it", "Median return", "Worst"])


def own_score(make, steps, seed, episodes=100):
    """From 0 for random play to 1 for the task's own controller."""
    env = limited(task := make())
    env.action_space.seed(0)
    agent = Agent(env, seed=seed).learn(steps)
    ours, random, good = (
        mean_return(env, policy, episodes)
        for policy in (agent, lambda _: env.action_space.sample(), lambda _: task.controller())
    )
    return (ours - random) / (good - random)


def own_table():
    rows = []
    for name, (make, steps) in (TUNED | HELD_OUT).items():
        scores = over_seeds(partial(own_score, make, steps), SEEDS)
        title = name + " (held out)" * (name in HELD_OUT)
        rows.append([title, steps, np.median(scores), min(scores)])
    return table(rows, ["Task", "Steps", "Median score", "Worst"])


def run():
    return f"{classic_table()}\n\n{own_table()}"
