"""Confidence sets for logs in which some successors were not recorded, for whatever reason.

A hidden successor is replaced by a placeholder state with the highest possible value. The robust
Bellman backup then corresponds to the wealth of a portfolio of cash and a bet on each outcome
(section 13 of docs/proof.md). So with k outcomes seen, the backup is an upper bound with
probability 1 - δ', for all next-state values and all n at once, at the radius c given by

    n·c  =  ln(1/δ') - ln(the prior of those outcomes) + the regret of a portfolio of k + 1 assets.
"""

import math

import numpy as np
from scipy.special import gammaln

from hf_agents._bounds.sets.balls import Tally
from hf_agents._planning.robust.sets import ConfidenceSets


def portfolio_regret(n: np.ndarray, assets: np.ndarray) -> np.ndarray:
    """The worst-case regret of the Dirichlet(1/2) universal portfolio (Cover & Ordentlich, 1996)."""
    return gammaln(n + assets / 2) - gammaln(n + 0.5) + gammaln(0.5) - gammaln(assets / 2)


def portfolio_balls(
    seen: Tally, sizes: tuple[int, int], log_inv_delta: np.ndarray
) -> tuple[ConfidenceSets, np.ndarray]:
    """Sets whose backups are valid at all times at once, and each one's bound on n·KL."""
    n, k = seen.totals(sizes[1] + 1), np.bincount(seen.pairs, minlength=sizes[1] + 1)
    support = k * math.log(2) - gammaln(k + 1) - np.bincount(seen.pairs, seen.log_priors, len(n))
    budgets = log_inv_delta + support + portfolio_regret(n, k + 1)
    radii = budgets / np.maximum(n, 0.5)
    sets = ConfidenceSets.of(seen.pairs, seen.successors, seen.counts, seen.rewards, sizes)
    return sets.with_balls(radii[:-1], radii[-1]), budgets
