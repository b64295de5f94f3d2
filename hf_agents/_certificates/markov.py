"""A test of one consequence of the Markov assumption."""

import numpy as np
from scipy.special import logsumexp, xlogy

from hf_agents._certificates.balls import moves_regret, rate_regret
from hf_agents._certificates.outcomes import Tally, tally
from hf_agents._certificates.shares import alarm_cost
from hf_agents._core.counts import cell_edges
from hf_agents._core.problem import Problem
from hf_envs._inputs import Range

_FAULTY_SHARES = 0.25 ** np.arange(1, 9)[:, None]


def step_dependent_pair(problem: Problem, reward_range: Range) -> int | None:
    """A pair whose outcomes at the first step of an episode differ from its later ones, if any.

    If a pair has one distribution p, then E = M(first)·M(later)/p(all) is a supermartingale, where
    M is a sequence's chance under a prior. So is the product over pairs of 1 - ε + ε·E, and its
    mean over several ε. Putting the pooled frequencies for p only lowers it. So an alarm at 1/δ is
    false with probability at most δ, however often the test is run.
    """
    entries, size = problem.counts.entries, len(problem.counts.visits) + 1
    # An entry keeps one mean reward for all steps, so the test reads its cell's edge instead.
    edges = cell_edges(entries["cell"])

    def best_fit(seen: Tally) -> np.ndarray:
        samples = seen.totals(size)
        return np.bincount(seen.pairs, xlogy(seen.counts, seen.counts / samples[seen.pairs]), size)

    evidence = -best_fit(tally(problem, entries["count"], edges, reward_range))
    for weights in (entries["openings"], entries["count"] - entries["openings"]):
        part = tally(problem, weights, edges, reward_range)
        evidence = evidence + best_fit(part) - _mixture_regret(part, size)
    evidence = np.where(problem.counts.visits > 0, evidence[:-1], 0)

    terms = np.logaddexp(np.log1p(-_FAULTY_SHARES), np.log(_FAULTY_SHARES) + evidence)
    alarmed = logsumexp(terms.sum(axis=1)) > np.log(len(terms)) + alarm_cost(problem.declared.delta)
    return int(evidence.argmax()) if alarmed else None


def _mixture_regret(seen: Tally, size: int) -> np.ndarray:
    """Under the priors of the confidence sets, at even odds that a pair never idles."""
    moving, idles = seen.where(~seen.idle), seen.where(seen.idle).totals(size)
    idling = (idles > 0) * rate_regret(moving.totals(size), idles)
    return np.log(2) + moves_regret(moving, size) + idling
