"""The steps and seconds to reach each control task's mark, beside Stable-Baselines3."""

import math
import time
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks import zoo
from benchmarks.common import over_seeds, table
from benchmarks.continuous import CLASSIC, mean_return
from hf_agents import Agent

SEEDS, OUR_STEPS = 3, 50_000
MARKS = [(task, mark) for task, mark, _ in CLASSIC] + [("LunarLander-v3", 200)]


class Race:
    """A callback that scores a learner whenever its steps have grown by a fifth, off the clock."""

    def __init__(self, task, mark, learner):
        self.task, self.mark, self.learner = task, mark, learner
        self.observation, _ = gym.make(task).reset(seed=0)
        self.due, self.began, self.result = 200, time.perf_counter(), (math.inf, math.inf)

    def __call__(self, *_):
        steps = self.learner.num_timesteps
        if steps < self.due:
            return True
        self.learner.predict(self.observation)  # Planning is on the clock.
        paused = time.perf_counter()
        if all(mean_return(self.task, self.learner, n) >= self.mark for n in (10, 100)):
            self.result = steps, paused - self.began
            return False
        self.due, self.began = 1.2 * steps, self.began + time.perf_counter() - paused
        return True


def ours(task, seed):
    return Agent(task, seed=seed), OUR_STEPS


def cost_to_reach(make, task, mark, seed):
    learner, steps = make(task, seed)
    learner.learn(steps, callback=(race := Race(task, mark, learner)))
    return race.result


def run():
    rows = []
    for task, mark in MARKS:
        costs = [
            np.median(over_seeds(partial(cost_to_reach, make, task, mark), SEEDS), axis=0)
            for make in (ours, zoo.tuned)
        ]
        rows.append([task, mark, *costs[0], zoo.SETTINGS[task][0], *costs[1]])
    return table(rows, ["Task", "Mark", "Our steps", "Seconds", "Theirs", "Steps", "Seconds"])
