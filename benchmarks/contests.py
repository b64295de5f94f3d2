"""Runs the tuned learners side by side on one task."""

from collections import namedtuple

import numpy as np

from benchmarks.tasks import is_game, tolerance_of
from hf_agents import compare
from hf_agents._experiments.results import runs_of

OURS = "horizon-free"
MDP_BASELINES = ["ucbvi", "mvp", "psrl", "ucb-q", "q-learning"]
GAME_BASELINES = ["nash-vi", "minimax-q"]

# What `python -m benchmarks tuning` found.
TUNED = {
    OURS: {"radius": 0.6},
    "ucbvi": {"scale": 0.003},
    "mvp": {"scale": 0.0003},
    "nash-vi": {"scale": 0.3},
    "psrl": {"prior": 1},
    "ucb-q": {"memory": 100},
    "q-learning": {"memory": 10},
    "minimax-q": {"exploration": 0.8},
}

# `needed` has each seed's episodes, a miss counting as twice the budget. `regrets` has a row for each
# seed and a column for each of the `checkpoints`.
Result = namedtuple("Result", "median interval needed checkpoints regrets")


def learners_for(task):
    return [OURS, *(GAME_BASELINES if is_game(task) else MDP_BASELINES)]


def contest(task, entries, seeds):
    options = {"episodes": task.episodes, "tolerance": tolerance_of(task), **task.declared}
    comparison = compare({"task": task.make}, entries, seeds=seeds, jobs=2, **options)
    assert not any(row["error"] for row in comparison.rows), comparison
    results = {}
    for standing in comparison.ranking:
        runs = runs_of(comparison.rows)["task"][standing.learner]
        needed = comparison._figures("task", runs)["to_tolerance"]
        results[standing.learner] = Result(
            standing.to_tolerance,
            comparison.interval(standing),
            np.minimum(needed, 2 * task.episodes),
            np.array([row["episodes"] for row in runs[0]]),
            np.array([[row["regret"] for row in rows] for rows in runs]),
        )
    return results
