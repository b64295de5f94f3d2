"""Continuous control: Gymnasium's classic tasks, and tasks of our own with noise and odd units."""

import time
from functools import cache, partial
from unittest import mock

import numpy as np

from benchmarks.common import in_new_process, over_seeds, peak_mb, table
from benchmarks.control_tasks import HELD_OUT, TUNED, Masses, limited
from hf_agents import Agent, estimate

SEEDS, OWN_SEEDS, DIMENSION_STEPS = 10, 5, 3000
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


def classic_returns(task, seed):
    """The mean return at each of the task's budgets."""
    agent, budgets = Agent(task, seed=seed), [steps for own, _, steps in CLASSIC if own == task]
    return {n: mean_return(task, agent.learn(n - agent.num_timesteps)) for n in budgets}


def classic_table():
    rows, runs = [], cache(lambda task: over_seeds(partial(classic_returns, task), SEEDS))
    for task, mark, steps in CLASSIC:
        returns = np.array([own[steps] for own in runs(task)])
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
        scores = over_seeds(partial(own_score, make, steps), OWN_SEEDS)
        title = name + " (held out)" * (name in HELD_OUT)
        rows.append([title, steps, np.median(scores), min(scores)])
    return table(rows, ["Task", "Steps", "Median score", "Worst"])


def score_in(dimensions, seed):
    with mock.patch("hf_envs._continuous_spaces.MOST_DIMENSIONS", dimensions):
        return own_score(partial(Masses, dimensions // 2), DIMENSION_STEPS, seed, episodes=30)


def dimension_table():
    rows = [[each, *np.sort(over_seeds(partial(score_in, each), 3))] for each in (4, 8, 12, 16, 24)]
    return table(rows, ["Dimensions", "Worst score", "Median", "Best"])


def long_run():
    """At each total of steps: the longest refit since the last, the peak memory, and the return."""
    agent, rows, times = Agent("Pendulum-v1", seed=0), [], []
    for steps in (1500, 10_000, 30_000, 100_000):
        times[:] = [time.process_time()]
        agent.learn(
            steps - agent.num_timesteps, after_batch=lambda: times.append(time.process_time())
        )
        rows.append([steps, np.diff(times).max(), peak_mb(), mean_return("Pendulum-v1", agent)])
    return rows


def run():
    header = ["Steps of Pendulum-v1", "Longest refit, s", "Peak MB", "Return"]
    long = table(in_new_process("continuous", "long_run")[0], header)
    return "\n\n".join([classic_table(), own_table(), dimension_table(), long])
