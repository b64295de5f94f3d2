"""A sequential test of the Markov property: that no pair's outcomes depend on their context.

A context is known before the outcome is drawn: the step, the previous pair, the episode's first state
or the sub-environment. Group its values in some way, and reduce each outcome to some feature. If a pair
has the same distribution p in every context, then the likelihood ratio E = Π_groups M(group)/p(all) is
a supermartingale, where M is a sequence's marginal likelihood under a prior. So is the product over
pairs of 1 - ε + ε·E, and its mean over several ε, groupings and features. Replacing p by the pooled
frequencies only lowers it. So rejecting when it reaches 1/δ' gives a false alarm with probability at
most δ', however often the test is run. Each context gets an equal part of the test's share.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.compiled import kernel
from hf_agents._data.context_counts import (
    BIN_BITS,
    CONTEXTS,
    EXACT_STEPS,
    FEATURE_BITS,
    LAST_BIN,
    ContextCounts,
)
from hf_agents._data.problem import Problem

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
# A history is often tied to the step. It is blamed instead only if ln E is higher by this much.
_CLEARLY_BETTER = 3

_HIDDEN = "Add what is hidden to the observation."
_MESSAGES = {
    "step": (
        "the step. If the step is all that is missing, pass step_dependent=True "
        "(--step-dependent); otherwise add what is hidden to the observation."
    ),
    "previous": f"the previous observation and action. {_HIDDEN}",
    "first": f"the episode's first observation. {_HIDDEN}",
    "sub_env": "the sub-environment. Make them all with the same id, options and wrappers.",
}


class NotMarkovWarning(UserWarning):
    """The data show that the observations are not Markov, so the certificate does not apply."""


class Finding(NamedTuple):
    """The result of the test on one table."""

    log_evidence: float  # The logarithm of the mixture, which the test compares with ln(1/δ').
    best_fit: float  # That of the mixture's greatest part, by which contexts are compared.
    pair: int  # The pair with the most evidence.


def markov_refutation(problem: Problem, counts: ContextCounts | None = None) -> str | None:
    """A message if the data show that outcomes depend on more than the objective's states."""
    if not problem.objective.is_episodic:
        return None
    signals = [counts or problem.data.by_context]
    if problem.objective.has_cost_limit:
        signals.append(problem.data.costs.by_context)
    findings = [
        (context, _tested(context, *table))
        for signal in signals
        for context, table in signal.tables().items()
        if context != "step" or not problem.objective.step_dependent
    ]
    alarm = UnionBound.of(problem).alarm() + math.log(len(signals) * len(CONTEXTS))
    if all(finding.log_evidence <= alarm for _, finding in findings):
        return None
    context, finding = max(findings, key=lambda each: _blame(*each))
    observation = problem.index.observations()[problem.layout.owners()[finding.pair]]
    return (
        f"The environment is not Markov: what follows the observation {observation!r} depends "
        f"on {_MESSAGES[context]}"
    )


def _tested(context: str, keys: np.ndarray, counts: np.ndarray) -> Finding:
    """Only steps have an order by which to group them. Other contexts keep each bin apart."""
    if context == "step":
        return finding_from(*evidence_by_pair(keys, counts, _GROUPINGS, _FEATURES))
    return finding_from(*evidence_by_pair(keys, counts, _GROUPINGS[:1], _FEATURES))


def _blame(context: str, finding: Finding) -> float:
    return finding.best_fit + (_CLEARLY_BETTER if context == "step" and finding.best_fit > 0 else 0)


def finding_from(pairs: np.ndarray, evidence: np.ndarray) -> Finding:
    """Combine each pair's ln E, with a column for each feature and grouping."""
    if not len(pairs):
        return Finding(0.0, 0.0, 0)
    # If ln E is below -40, E is lost in rounding.
    informative = evidence.max(axis=1) > -40
    terms = np.logaddexp(np.log1p(-_EPSILONS), np.log(_EPSILONS) + evidence[informative])
    totals = terms.sum(axis=1) + np.log1p(-_EPSILONS[:, 0]) * (~informative).sum()
    pair = int(pairs[evidence.max(axis=1).argmax()])
    return Finding(logsumexp(totals) - math.log(totals.size), totals.max(), pair)


@kernel
def evidence_by_pair(
    keys: np.ndarray, counts: np.ndarray, groupings: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that have counts, and ln E for each, under each feature and grouping.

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
