"""The default learner beside the baselines, on one suite."""

import math
from collections import namedtuple

from benchmarks.common import UNIT, at_least, at_most, model, table
from hf_agents import compare
from hf_envs import TabularGame

Task = namedtuple("Task", "make tolerance episodes declared", defaults=[{}])

SUITE = {
    "FrozenLake-v1": Task(lambda: model("FrozenLake-v1"), 0.05, 1500, UNIT),
    "FrozenLake8x8-v1": Task(lambda: model("FrozenLake8x8-v1"), 0.05, 500, UNIT),
    "CliffWalking-v1": Task(lambda: model("CliffWalking-v1", max_episode_steps=100), 1, 150),
    "CliffWalkingSlippery-v1": Task(
        lambda: model("CliffWalkingSlippery-v1", max_episode_steps=100), 5, 500
    ),
    "Taxi-v4": Task(lambda: model("Taxi-v4"), 1, 120),
    "RiverSwim, size 12": Task(lambda: model("hf/RiverSwim-v0", size=12), 1, 200),
    "Noisy RiverSwim, size 20": Task(lambda: model("hf/NoisyRiverSwim-v0", size=20), 1, 200),
    "DeepSea, size 15": Task(lambda: model("hf/DeepSea-v0", size=15), 0.05, 400),
    "Noisy RandomMDP, size 30": Task(
        lambda: model("hf/RandomMDP-v0", size=30, noise="bernoulli"), 1, 300
    ),
    "Noisy StayAlive": Task(lambda: model("hf/NoisyStayAlive-v0"), 0.05, 100),
    "FrozenLake-v1, stretched 10 times": Task(
        lambda: model("FrozenLake-v1").stretch(10), 0.05, 300, UNIT
    ),
    "Duel": Task(lambda: model("hf/StayAliveDuel-v0"), 0.1, 5000),
    "Soccer 2×4": Task(lambda: model("hf/Soccer-v0", size=(2, 4), horizon=20), 0.1, 15_000),
    "Noisy RandomGame, size 10": Task(
        lambda: model("hf/RandomGame-v0", size=10, num_actions=3, noise="bernoulli"), 0.1, 20_000
    ),
    "Noisy MatrixGame": Task(
        lambda: model(
            "hf/MatrixGame-v0", payoffs=[[0.75, -0.25], [-0.5, 0.25]], horizon=10, noise="bernoulli"
        ),
        0.3,
        2000,
    ),
}
SEEDS = 21
MDP_BASELINES = ["ucbvi", "mvp", "psrl", "ucb-q", "q-learning"]
GAME_BASELINES = ["nash-vi", "minimax-q"]


def is_game(task):
    return isinstance(task.make(), TabularGame)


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
