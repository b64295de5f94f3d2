"""Balls for a log, in which the successors of some samples may be hidden, by any rule.

A hidden successor is a nameless state, whose value is the cap. Each bound of a backup is the wealth
of one portfolio, of cash and of a bet on each outcome. So for the k outcomes seen, all worths at once
and all n, with probability 1 - δ' the backup holds at the radius c, where

    n·c  =  ln(1/δ') - ln(the prior of those outcomes) + the regret of a portfolio of k + 1 assets.
"""

import math

import numpy as np
from scipy.special import gammaln

from hf_agents._certificates.outcomes import tally
from hf_agents._certificates.shares import portfolio_costs
from hf_agents._core.counts import START
from hf_agents._core.problem import Problem
from hf_agents._planning.sets import Sets


def portfolio_regret(n: np.ndarray, assets: np.ndarray) -> np.ndarray:
    """The most by which the Dirichlet(1/2) mixture trails the best (Cover & Ordentlich, 1996)."""
    return gammaln(n + assets / 2) - gammaln(n + 0.5) + gammaln(0.5) - gammaln(assets / 2)


def portfolio_balls(problem: Problem) -> tuple[Sets, np.ndarray]:
    """As `balls`."""
    assert problem.declared.reward_range is not None
    entries, sizes = problem.counts.entries, (problem.num_states, problem.num_pairs)
    seen = tally(problem, entries["count"], entries["reward"], problem.declared.reward_range)
    n, k = seen.totals(sizes[1] + 1), np.bincount(seen.pairs, minlength=sizes[1] + 1)
    support = k * math.log(2) - gammaln(k + 1) - np.bincount(seen.pairs, seen.log_priors, len(n))
    budgets = portfolio_costs(problem) + support + portfolio_regret(n, k + 1)
    radii = budgets / np.maximum(n, 0.5)
    sets = Sets.of(seen.pairs, seen.successors, seen.counts, seen.rewards, sizes)
    return sets.with_balls(radii[:-1], radii[-1]), budgets


def with_given_start(problem: Problem, sets: Sets) -> Sets:
    """`sets`, whose start is exact if its chances were given."""
    if (chances := problem.experience.logged.initial) is None:
        return sets
    states, sizes = np.flatnonzero(chances), (problem.num_states, problem.num_pairs)
    start = Sets.of(np.full(len(states), START), states, chances[states], 0 * states, sizes)
    return sets.replaced(np.arange(sizes[1] + 1) == sizes[1], start.with_balls(np.zeros(sizes[1])))
