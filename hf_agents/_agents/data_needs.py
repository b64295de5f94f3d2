"""Where more data would narrow a certificate most. These are estimates, not bounds."""

from typing import Any

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import estimated_values
from hf_agents._planning.robust.limits import (
    unseen_value,
    value_cap,
    working_limits,
)
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy

_MOST_LISTED = 5
_MOST_STEPS = 1000


def most_needed(problem: Problem, sets: ConfidenceSets, strategy: Strategy) -> list[dict[str, Any]]:
    """The pairs that add most to the gap, by one-step uncertainty times their state's occupancy."""
    seen, legal, owners = empirical(problem.counts), problem.arena[0], problem.layout.owners()
    played, values = strategy.weights(legal), estimated_values(problem, seen, strategy)
    worse, better = (_advantages(problem, sets, values, side) for side in (1, 0))
    shares = _occupancy(problem, seen, played)[owners] * (played * worse + better)
    shares[np.isin(owners, problem.data.hidden)] = 0
    pairs = [
        pair
        for pair in np.argsort(-shares.round(9), kind="stable")[:_MOST_LISTED]
        if shares[pair] > 0
    ]
    states, actions = problem.index.observations(), problem.index.actions[0]
    if problem.objective.step_dependent:
        states = list(zip(states, problem.index.layers().tolist(), strict=True))
    return [
        {
            "state": states[owners[pair]],
            "action": actions.unrank(int(legal.actions[pair])),
            "rows": int(problem.counts.visits[pair]),
            "cost": float(shares[pair]),
        }
        for pair in pairs
    ]


def _advantages(
    problem: Problem, sets: ConfidenceSets, values: np.ndarray, side: int
) -> np.ndarray:
    """Roughly by how much each pair may beat the value of its state, as `side` sees it."""
    limits, sign, pairs = working_limits(problem, side), 1 - 2 * side, sets.owners()
    cap, size = value_cap(limits, problem.steps), len(sets.radii)
    targets = sign * (sets.rewards + limits.discount * np.append(values, 0)[sets.successors])
    means = np.bincount(pairs, sets.probabilities * targets, size)
    variances = np.bincount(pairs, sets.probabilities * (targets - means[pairs]) ** 2, size)
    unseen = sets.radii * ~sets.known_support * np.maximum(unseen_value(limits, cap) - means, 0)
    best = (means + np.sqrt(2 * sets.radii * variances) + unseen)[:-1]
    best = np.where(problem.counts.visits > 0, np.minimum(best, cap), cap)
    return np.maximum(best - sign * values[problem.layout.owners()], 0)


def _occupancy(problem: Problem, seen: ConfidenceSets, played: np.ndarray) -> np.ndarray:
    size, pairs = problem.num_states, seen.owners()
    rows = np.flatnonzero(np.append(played, 0)[pairs])
    sources, chances = (
        problem.layout.owners()[pairs[rows]],
        played[pairs[rows]] * seen.probabilities[rows],
    )
    now, total = problem.data.start_distribution(), np.zeros(size)
    for _ in range(min(problem.horizon or 5 * problem.steps, _MOST_STEPS)):
        total += now
        now = (
            problem.objective.gamma
            * np.bincount(seen.successors[rows], chances * now[sources], size)[:size]
        )
    return total
