"""The default learner beside the baselines, on the tasks that all were tuned on."""

import math

from benchmarks.common import table
from benchmarks.contests import OURS, contests, regret_ratio, tables
from benchmarks.tasks import SUITE


def episode_ratio(results):
    ours, best = results[OURS].median, min(r.median for n, r in results.items() if n != OURS)
    return ours / best if ours < math.inf else math.inf  # A miss is a miss, even if all miss.


def run():
    outcomes = contests(SUITE)
    ratios = [episode_ratio(results) for _, results in outcomes.values()]
    verdict = [
        (
            "Share of tasks on which it needs the fewest episodes, or within 10%",
            sum(ratio <= 1.1 for ratio in ratios) / len(ratios),
        ),
        ("Its episodes over the best baseline's, on its worst task", max(ratios)),
        (
            "Tasks on which its regret is over 1.3 times the best baseline's",
            sum(regret_ratio(span, results) > 1.3 for span, results in outcomes.values() if span),
        ),
    ]
    return "\n\n".join([*tables(outcomes), table(verdict)])
