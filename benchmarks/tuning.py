"""Tunes each learner's main option on the suite, with the same effort and on seeds of its own.

It prints the geometric mean of the episodes needed, where a miss counts as twice the budget.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.suite import GAME_BASELINES, MDP_BASELINES, SUITE, is_game, standings

GRIDS = {
    "horizon-free": ("radius", [0.15, 0.3, 0.6, 1.2]),
    "ucbvi": ("scale", [0.003, 0.01, 0.03, 0.1]),
    "mvp": ("scale", [0.0003, 0.001, 0.003, 0.01]),
    "psrl": ("prior", [0.1, 0.3, 1, 3]),
    "ucb-q": ("memory", [3, 10, 30, 100]),
    "q-learning": ("memory", [3, 10, 30, 100]),
    "nash-vi": ("scale", [0.03, 0.1, 0.3, 1]),
    "minimax-q": ("exploration", [0.2, 0.5, 0.8, 0.99]),
}
SEEDS = [100, 101, 102]


def tune(learner):
    option, values = GRIDS[learner]
    needed = defaultdict(list)
    for name, task in SUITE.items():
        if learner not in (MDP_BASELINES if is_game(task) else GAME_BASELINES):
            entries = {str(value): (learner, {option: value}) for value in values}
            ranking = standings(task, entries, SEEDS).ranking
            for standing in ranking:
                needed[standing.learner].append(min(standing.to_tolerance, 2 * task.episodes))
            print(" ", name, [needed[value][-1] for value in entries], flush=True)
    for value in map(str, values):
        print(
            f"{learner} {option}={value}: {np.exp(np.mean(np.log(needed[value]))):.0f}", flush=True
        )


if __name__ == "__main__":
    for learner in sys.argv[1:] or GRIDS:
        tune(learner)
