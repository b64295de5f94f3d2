"""The default learner beside the baselines, on one suite."""

import math

from benchmarks.common import at_least, at_most, table
from benchmarks.tasks import SUITE, is_game
from hf_agents import compare

SEEDS = 21
MDP_BASELINES = ["ucbvi", "mvp", "psrl", "ucb-q", "q-learning"]
GAME_BASELINES = ["nash-vi", "minimax-q"]


def standings(task, learners, seeds):
    options = {"episodes": task.episodes, "tolerance": task.tolerance, **task.declared}
    comparison = compare({"task": task.make}, learners, seeds=seeds, jobs=2, **options)
    assert not any(row["error"] for row in comparison.rows), comparison
    return comparison


def run():
    rows, ratios = {False: [], True: []}, []
    for name, task in SUITE.items():
        learners = ["horizon-free", *(GAME_BASELINES if is_game(task) else MDP_BASELINES)]
        needed = {s.learner: s.to_tolerance for s in standings(task, learners, SEEDS).ranking}
        ours, *theirs = (needed[learner] for learner in learners)
        ratios.append(ours / min(theirs) if ours < math.inf else math.inf)
        cells = [f"> {task.episodes:,}" if needed[n] == math.inf else needed[n] for n in learners]
        rows[is_game(task)].append([name, task.tolerance, *cells, f"{ratios[-1]:.2f}"])
    verdict = [
        at_least(
            "Share of tasks on which it needs the fewest episodes, or within 10%",
            sum(r <= 1.1 for r in ratios) / len(ratios),
            0.8,
        ),
        at_most("Its worst task, over the best baseline there", max(ratios), 2),
    ]
    tables = [
        table(rows[game], ["Task", "Tolerance", "horizon-free", *baselines, "Ours over the best"])
        for game, baselines in ((False, MDP_BASELINES), (True, GAME_BASELINES))
    ]
    return "\n\n".join([*tables, table(verdict)])
