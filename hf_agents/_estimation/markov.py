"""A test of one consequence of the Markov assumption."""

import numpy as np
from scipy.special import xlogy

from hf_agents._core.counts import cell_edges
from hf_agents._core.task import Task
from hf_agents._estimation.confidence import Tally, log_inverse_shares, mixture_regret, tally
from hf_envs._inputs import Range


def step_dependent_pairs(task: Task, reward_range: Range) -> np.ndarray:
    """The pairs whose outcomes at the first step of an episode differ from their later ones.

    If a pair has one distribution p, then M(first)·M(later)/p(all) is a supermartingale, where M
    is the mixture of the confidence sets. The best-fitting p is the pooled frequencies, so an
    alarm at 1/δ' is false with probability at most δ', however often the test is run.
    """
    counts, size = task._counts, len(task._counts.visits) + 1
    total, first = counts.entries["count"], counts.entries["openings"]
    # Entries keep one mean reward for all steps, so the test reads the cell's outer edge instead.
    edges = cell_edges(counts.entries["cell"])

    def tallied(weights: np.ndarray) -> Tally:
        return tally(task, weights, edges, reward_range)

    def best_fit(seen: Tally) -> np.ndarray:
        samples = np.bincount(seen.pairs, seen.counts, size)
        terms = xlogy(seen.counts, seen.counts / samples[seen.pairs])
        return np.bincount(seen.pairs, terms, size)

    evidence = -best_fit(tallied(total))
    for part in map(tallied, (first, total - first)):
        evidence = evidence + best_fit(part) - mixture_regret(part, size)
    return np.flatnonzero(evidence > log_inverse_shares(task, task.delta))
