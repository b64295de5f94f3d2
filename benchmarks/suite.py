"""The default learner beside the baselines, on the tasks that all were tuned on."""

from benchmarks.common import at_least, at_most, table
from benchmarks.contests import OURS, contests, regret_ratio, tables
from benchmarks.tasks import SUITE


def run():
    outcomes = contests(SUITE)
    ratios = [
        results[OURS].median / min(r.median for name, r in results.items() if name != OURS)
        for _, results in outcomes.values()
    ]
    verdict = [
        at_least(
            "Share of tasks on which it needs the fewest episodes, or within 10%",
            sum(ratio <= 1.1 for ratio in ratios) / len(ratios),
            0.8,
        ),
        at_most("Its episodes over the best baseline's, on its worst task", max(ratios), 2),
        at_most(
            "Tasks on which its regret is over 1.5 times the best baseline's",
            sum(regret_ratio(span, results) > 1.5 for span, results in outcomes.values() if span),
            0,
        ),
    ]
    return "\n\n".join([*tables(outcomes), table(verdict)])
