"""A lower bound on the policy that a log's first episodes chose, from the episodes after them.

To those it is a policy fixed in advance, so one direction is enough.
"""

import copy

import numpy as np

from hf_agents._certificates.direction import as_seen, directed_budgets
from hf_agents._certificates.induction import Bound
from hf_agents._certificates.portfolios import with_given_start
from hf_agents._certificates.shares import held_out_costs
from hf_agents._core.compiled import padded
from hf_agents._core.counts import Counts
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._planning.sets import Sets


def held_out_strategy(problem: Problem, elsewhere: np.ndarray) -> Strategy:
    """Where the first episodes tried nothing, the bound expects the worst, so any choice will do."""
    held = problem.experience.logged.held_out
    assert held is not None
    starts, early, mixtures = held.strategy
    states = np.unique(problem.index.layout.owners()[np.flatnonzero(held.tried)])
    choices = np.tile(elsewhere, (len(starts), 1))
    choices[:, states] = early[:, states]
    return Strategy(starts, choices, mixtures)


def held_out_lower(problem: Problem, strategy: Strategy) -> float:
    """For `strategy`, or minus infinity if it is not the one that the first episodes chose.

    The later samples alone prove it. Taking the lesser with all the samples can only widen it, and
    keeps a log that was sorted by outcome from flattering the policy.
    """
    held = problem.experience.logged.held_out
    if held is None or problem.declared.reward_range is None:
        return -np.inf
    if not all(map(np.array_equal, held_out_strategy(problem, strategy.choices[0]), strategy)):
        return -np.inf
    untried = np.append(~padded(held.tried, problem.num_pairs), False)
    return min(
        _lower(problem, counts, untried, strategy) for counts in (held.later, problem.counts)
    )


def _lower(problem: Problem, counts: Counts, untried: np.ndarray, strategy: Strategy) -> float:
    part = copy.copy(problem)
    part.counts = counts
    samples, budgets = directed_budgets(part, held_out_costs(problem))
    radii, sizes = budgets / np.maximum(samples, 1), (problem.num_states, problem.num_pairs)
    nothing = Sets.of([], [], [], [], sizes).with_balls(radii[:-1])
    sets = as_seen(part).with_balls(radii[:-1], radii[-1]).replaced(untried, nothing)
    return -Bound(problem, with_given_start(problem, sets), 1, strategy).at()
