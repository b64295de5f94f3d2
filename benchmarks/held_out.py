"""The default learner beside the baselines, on tasks that none was tuned on."""

import numpy as np
from scipy.stats import gmean

from benchmarks.common import table
from benchmarks.contests import GAME_BASELINES, MDP_BASELINES, OURS, SEEDS, contests, tables
from benchmarks.tasks import HELD_OUT


def best_single(group, baselines):
    return min(
        (name for name in baselines if all(name in results for results in group)),
        key=lambda name: gmean([np.median(results[name].needed) for results in group]),
    )


def run():
    outcomes, ours, theirs, chosen = contests(HELD_OUT), [], [], []
    for games, baselines in ((False, MDP_BASELINES), (True, GAME_BASELINES)):
        group = [results for span, results in outcomes.values() if (span is None) == games]
        chosen.append(best := best_single(group, baselines))
        ours += [results[OURS].needed for results in group]
        theirs += [results[best].needed for results in group]

    def ratio(seeds):
        medians = (np.median(np.take_along_axis(np.array(x), seeds, 1), 1) for x in (ours, theirs))
        return gmean(np.divide(*medians))

    draws = np.random.default_rng(0).integers(SEEDS, size=(2000, len(ours), SEEDS))
    low, high = np.quantile([ratio(seeds) for seeds in draws], [0.025, 0.975])
    verdict = [
        (
            f"Geometric mean of its episodes over the best single baseline's ({' and '.join(chosen)})",
            ratio(np.arange(SEEDS)[None]),
        ),
        ("… 95% interval, from resampling the seeds", f"{low:.2f} to {high:.2f}"),
    ]
    return "\n\n".join([*tables(outcomes), table(verdict)])
