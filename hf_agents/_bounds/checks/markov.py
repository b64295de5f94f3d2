"""A sequential test of the Markov property: that no pair's outcomes depend on the time step.

Group the steps in some way, and reduce each outcome to some feature. If a pair has the same
distribution p at every step, then the likelihood ratio E = Π_groups M(group)/p(all) is a
supermartingale, where M is a sequence's marginal likelihood under a prior. So is the product over
pairs of 1 - ε + ε·E, and its mean over several ε, groupings and features. Replacing p by the pooled
frequencies only lowers it. So rejecting when it reaches 1/δ' gives a false alarm with probability at
most δ', however often the test is run.
"""

import math

import numpy as np
from scipy.special import logsumexp

from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.compiled import kernel
from hf_agents._data.problem import Problem
from hf_agents._data.step_counts import BIN_BITS, EXACT_STEPS, FEATURE_BITS, LAST_BIN, StepCounts

_EPSILONS = np.array([0.2, 0.02, 0.002, 2e-4, 1e-5])[:, None, None]
_BINS, _OUTCOMES = np.arange(2**BIN_BITS), np.arange(2**FEATURE_BITS)
_CUTS = 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 108, 117, LAST_BIN
_PERIODS = 2, 3, 4, 5, 7, 12

_GROUPINGS = np.array(
    [
        _BINS,
        *(cut <= _BINS for cut in _CUTS),
        *(np.where(_BINS < EXACT_STEPS, _BINS % period, period) for period in _PERIODS),
    ]
)
# The features: the successor; whether the episode went on; whether the reward was below, at or above
# the pair's reference reward; and a hash of the reward.
_FEATURES = np.array(
    [_OUTCOMES >> 5, _OUTCOMES >= 32, np.minimum(_OUTCOMES >> 3 & 3, 2), _OUTCOMES & 7]
)
_WIDTH = 64


class NotMarkovWarning(UserWarning):
    """The data show that the observations are not Markov, so the certificate does not apply."""


def step_dependence(problem: Problem, by_step: StepCounts | None = None) -> str | None:
    """A message if the data show that outcomes depend on the step and the objective assumes not."""
    if problem.kind == "endless" or problem.objective.step_dependent:
        return None
    tables = [by_step or problem.data.by_step] + [
        problem.data.costs.by_step
    ] * problem.objective.constrained
    alarm = UnionBound.of(problem).alarm() + math.log(len(tables))
    found = (
        dependent_pair(*evidence_by_pair(*table.table(), _GROUPINGS, _FEATURES), alarm)
        for table in tables
    )
    if (pair := next((each for each in found if each is not None), None)) is None:
        return None
    observation = problem.index.observations()[problem.layout.owners()[pair]]
    return (
        f"The environment is not Markov: what follows the observation {observation!r} depends "
        "on the step. If the step is all that is missing, pass step_dependent=True "
        "(--step-dependent); otherwise add what is hidden to the observation."
    )


def dependent_pair(pairs: np.ndarray, evidence: np.ndarray, log_inv_delta: float) -> int | None:
    """The pair whose outcomes most clearly depend on the group, or None if the test does not reject."""
    if not len(pairs):
        return None
    # If ln E is below -40, E is lost in rounding.
    informative = evidence.max(axis=1) > -40
    terms = np.logaddexp(np.log1p(-_EPSILONS), np.log(_EPSILONS) + evidence[informative])
    totals = terms.sum(axis=1) + np.log1p(-_EPSILONS[:, 0]) * (~informative).sum()
    if logsumexp(totals) - math.log(totals.size) <= log_inv_delta:
        return None
    return int(pairs[evidence.max(axis=1).argmax()])


@kernel
def evidence_by_pair(
    keys: np.ndarray, counts: np.ndarray, groupings: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that have counts by step, and ln E for each, under each feature and grouping.

    M is the marginal likelihood under Dirichlet(1/K, ..., 1/K), where the feature takes K values.
    """
    shift = BIN_BITS + FEATURE_BITS
    edges = [
        row for row in range(len(keys)) if row == 0 or keys[row] >> shift != keys[row - 1] >> shift
    ]
    pairs, evidence = (
        np.empty(len(edges), np.int64),
        np.zeros((len(edges), len(features) * len(groupings))),
    )
    edges.append(len(keys))
    cells, sizes = np.zeros((2**BIN_BITS, _WIDTH)), np.zeros(2**BIN_BITS)
    for i in range(len(pairs)):
        first, last = edges[i], edges[i + 1]
        pairs[i] = keys[first] >> shift
        for f in range(len(features)):
            values, prior, n, best_fit = features[f], 1 / (features[f, -1] + 1), 0.0, 0.0
            for row in range(first, last):
                cells[0, values[keys[row] % 2**FEATURE_BITS]] += counts[row]
                n += counts[row]
            for value in range(_WIDTH):
                if cells[0, value]:
                    best_fit += cells[0, value] * math.log(cells[0, value] / n)
                    cells[0, value] = 0
            for g in range(len(groupings)):
                total = -best_fit if best_fit else -np.inf  # A constant feature proves nothing.
                for emptying in range(2 if best_fit else 0):
                    for row in range(first, last):
                        group = groupings[g, (keys[row] >> FEATURE_BITS) % 2**BIN_BITS]
                        value = values[keys[row] % 2**FEATURE_BITS]
                        if not emptying:
                            cells[group, value] += counts[row]
                            sizes[group] += counts[row]
                        elif cells[group, value]:
                            total += math.lgamma(cells[group, value] + prior) - math.lgamma(prior)
                            total -= math.lgamma(sizes[group] + 1)
                            cells[group, value] = sizes[group] = 0
                evidence[i, f * len(groupings) + g] = total
    return pairs, evidence
