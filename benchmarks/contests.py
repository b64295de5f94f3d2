"""Runs the tuned learners side by side, and tabulates the episodes that they need and their regret."""

from collections import namedtuple

import numpy as np

from benchmarks.common import table
from benchmarks.tasks import is_game, tolerance_of
from hf_agents import compare
from hf_agents._experiments.rows import runs_of

SEEDS = 21
OURS = "horizon-free"
MDP_BASELINES = ["ucbvi", "mvp", "psrl", "ucb-q", "q-learning"]
GAME_BASELINES = ["nash-vi", "minimax-q"]

# The best values of `python -m benchmarks tuning`.
TUNED = {
    OURS: {"radius": 0.6},
    "ucbvi": {"scale": 0.01},
    "mvp": {"scale": 0.001},
    "nash-vi": {"scale": 0.1},
    "psrl": {"prior": 0.3},
    "ucb-q": {"memory": 100},
    "q-learning": {"memory": 30},
    "minimax-q": {"exploration": 0.8},
}

# `needed` has each seed's episodes, a miss counting as twice the budget. `regrets` has a row for each
# seed and a column for each of the `checkpoints`.
Result = namedtuple("Result", "median interval needed checkpoints regrets")


def learners_for(task):
    baselines = GAME_BASELINES if is_game(task) else MDP_BASELINES
    refusing = ["ucb-q"] if task.make().gamma < 1 else []
    return [OURS, *(name for name in baselines if name not in refusing)]


def contest(task, entries, seeds):
    options = {"episodes": task.episodes, "tolerance": tolerance_of(task), **task.declared}
    comparison = compare({"task": task.make}, entries, seeds=seeds, jobs=2, **options)
    assert not any(row["error"] for row in comparison.rows), comparison
    results = {}
    for standing in comparison.ranking:
        runs = runs_of(comparison.rows)["task"][standing.learner]
        needed = comparison._figures("task", runs)["to_tolerance"]  # noqa: SLF001
        results[standing.learner] = Result(
            standing.to_tolerance,
            comparison.interval(standing),
            np.minimum(needed, 2 * task.episodes),
            np.array([row["episodes"] for row in runs[0]]),
            np.array([[row["pseudo_regret"] or 0 for row in rows] for rows in runs]),
        )
    return results


def contests(tasks):
    """For each task, the episodes over which regret counts, and each learner's result."""
    outcomes = {}
    for name, task in tasks.items():
        entries = {learner: (learner, TUNED[learner]) for learner in learners_for(task)}
        span, budget = None, task.episodes
        if not is_game(task):
            learning = contest(task, {OURS: entries[OURS]}, SEEDS)[OURS].median
            span = int(10 * min(learning, budget))
            budget = max(budget, span)
        outcomes[name] = span, contest(task._replace(episodes=budget), entries, SEEDS)
    return outcomes


def regrets(span, results):
    """Medians at the first checkpoint from `span` on."""
    at = results[OURS].checkpoints.searchsorted(span)
    return {name: np.median(result.regrets[:, at]).round(6) for name, result in results.items()}


def regret_ratio(span, results):
    medians = regrets(span, results)
    best = min(median for name, median in medians.items() if name != OURS)
    return medians[OURS] / best if best > 0 else np.inf


def tables(outcomes):
    """Episodes on MDPs, episodes on games, and regret on MDPs."""
    mdps, games, losses = [], [], []
    for name, (span, results) in outcomes.items():
        learners = [OURS, *(MDP_BASELINES if span else GAME_BASELINES)]
        (mdps if span else games).append([name, *(_needed(results.get(each)) for each in learners)])
        if span:
            medians, ratio = regrets(span, results), regret_ratio(span, results)
            shown = f"{ratio:.2f}".replace("inf", "∞")
            losses.append([name, span, *(medians.get(each, "") for each in learners), shown])
    return [
        table(mdps, ["Episodes needed", OURS, *MDP_BASELINES]),
        table(games, ["Episodes needed", OURS, *GAME_BASELINES]),
        table(losses, ["Regret", "Episodes", OURS, *MDP_BASELINES, "Ours over the best"]),
    ]


def _needed(result):
    if result is None:
        return ""
    median, low, high = (f"{n:,.0f}".replace("inf", "∞") for n in (result.median, *result.interval))
    return f"> {result.checkpoints[-1]:,}" if median == "∞" else f"{median} [{low}, {high}]"
