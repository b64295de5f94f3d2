"""Tunes each learner's main option on the suite, with the same effort and on seeds of its own.

A score is the geometric mean of the episodes needed, over tasks and seeds. A grid starts with the value
in use and its neighbours, and is widened for as long as its best value is at an edge.
"""

from scipy.stats import gmean

from benchmarks.common import table
from benchmarks.contests import TUNED, contest, learners_for
from benchmarks.tasks import SUITE

THIRDS = [float(f"{digit}e{power}") for power in range(-6, 5) for digit in (1, 3)]
LADDERS = {
    "horizon-free": [0.6 * 2.0**power for power in range(-6, 7)],
    "minimax-q": [0.05, 0.2, 0.5, 0.8, 0.95, 0.999],
}
SEEDS = list(range(100, 110))


def score(learner, option, value):
    entry = {learner: (learner, {option: value})}
    tasks = [task for task in SUITE.values() if learner in learners_for(task)]
    result = gmean([contest(task, entry, SEEDS)[learner].needed for task in tasks], axis=None)
    print(f"{learner}, {option} = {value:g}: {result:.1f}", flush=True)
    return result


def tune(learner):
    ((option, in_use),), ladder = TUNED[learner].items(), LADDERS.get(learner, THIRDS)
    scores, best = {}, ladder.index(in_use)
    while untried := {*range(max(best - 1, 0), min(best + 2, len(ladder)))} - {*scores}:
        scores |= {rung: score(learner, option, ladder[rung]) for rung in untried}
        best = min(scores, key=scores.get)
    tried = ", ".join(f"{ladder[rung]:g}: {scores[rung]:.0f}" for rung in sorted(scores))
    return learner, f"`{option}`", tried, f"{ladder[best]:g}"


def run():
    return table(map(tune, TUNED), ["Learner", "Option", "Value: score", "Best"])
