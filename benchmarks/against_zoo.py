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
MARKS = {task: [mark for own, mark, _ in CLASSIC if own == task] for task, _, _ in CLASSIC}
MARKS["LunarLander-v3"] = [200]


class Race:
    """A callback that scores a learner whenever its steps have grown by a fifth, off the clock."""

    def __init__(self, task, learner):
        self.task, self.learner, self.costs = task, learner, {}
        self.observation, _ = gym.make(task).reset(seed=0)
        self.due, self.began = 200, time.process_time()

    def __call__(self, *_):
        steps = self.learner.num_timesteps
        if steps < self.due:
            return True
        self.learner.predict(self.observation)  # Planning is on the clock.
        paused, left = time.process_time(), [m for m in MARKS[self.task] if m not in self.costs]
        if mean_return(self.task, self.learner, 10) >= min(left):
            score = mean_return(self.task, self.learner, 100)
            self.costs |= {mark: (steps, paused - self.began) for mark in left if score >= mark}
        self.due, self.began = 1.2 * steps, self.began + time.process_time() - paused
        return len(self.costs) < len(MARKS[self.task])


def ours(task, seed):
    return Agent(task, seed=seed), OUR_STEPS


def race(make, task, seed):
    """The steps and seconds to each mark, and then the last return with the steps and seconds of all."""
    learner, steps = make(task, seed)
    learner.learn(steps, callback=(own := Race(task, learner)))
    whole = learner.num_timesteps, time.process_time() - own.began
    last = mean_return(task, learner, 30) if len(own.costs) < len(MARKS[task]) else math.nan
    return [own.costs.get(mark, (math.inf, math.inf)) for mark in MARKS[task]], last, whole


def tables(results):
    """`results` has each seed's race, for each task: first ours, and then theirs."""
    rows, misses = [], []
    for task, sides in results.items():
        mine, theirs = (np.median([costs for costs, _, _ in side], axis=0) for side in sides)
        algorithm = zoo.SETTINGS[task][0]
        rows += [
            [task, mark, *mine[n], algorithm, *theirs[n]] for n, mark in enumerate(MARKS[task])
        ]
        for name, side in zip(("ours", algorithm), sides, strict=True):
            misses += [
                (
                    f"{task}, {name}, seed {seed}: return after {steps:,} steps and {seconds:.0f} s",
                    last,
                )
                for seed, (_, last, (steps, seconds)) in enumerate(side)
                if not math.isnan(last)
            ]
    both = np.array([row[2:4] + row[5:] for row in rows if np.isfinite([row[2], row[5]]).all()])
    steps, seconds = np.exp(np.log(both[:, :2] / both[:, 2:]).mean(axis=0))
    means = [
        ("Our steps over theirs, as a geometric mean over the marks that both reach", steps),
        ("… and our seconds over theirs", seconds),
    ]
    header = ["Task", "Mark", "Our steps", "Seconds", "Theirs", "Steps", "Seconds"]
    return f"{table(rows, header)}\n\n{table(means + misses)}"


def run():
    sides = ours, zoo.tuned
    return tables({t: [over_seeds(partial(race, make, t), SEEDS) for make in sides] for t in MARKS})
