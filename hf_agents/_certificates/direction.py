"""Balls that need hold only one distribution whose mean worth is at least the truth's.

For worths that do not depend on the data, n samples and the cost ln(1/δ'), with probability 1 - δ'

    n·KL(p̂ ‖ q)  ≤  ln(1/δ') + ½·ln(n + 1) + ln 2      for such a q, for all n at once.

Nothing here grows with the number of outcomes.
"""

import math

import numpy as np

from hf_agents._core.counts import START, cell_edges
from hf_agents._core.problem import Problem
from hf_agents._planning.sets import Sets


def directed_budgets(problem: Problem, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair and then the start, its samples and the n·KL that they allow."""
    entries = problem.counts.entries
    samples = np.append(problem.counts.visits, entries["count"][entries["pair"] == START].sum())
    needed = costs + 0.5 * np.log1p(samples) + math.log(2)
    return samples, needed


def narrowed(problem: Problem, sets: Sets, budgets: np.ndarray, costs: np.ndarray) -> Sets:
    """`sets`, whose balls allow an n·KL of `budgets`, with these balls wherever they allow less."""
    samples, needed = directed_budgets(problem, costs)
    better = (needed < budgets) & (sets.radii > 0) & (samples > 0)
    if not better.any():
        return sets
    radii = needed / np.maximum(samples, 1)
    directed = as_seen(problem).with_balls(radii[:-1], radii[-1])
    return sets.replaced(better, directed._replace(closed=sets.closed))


def as_seen(problem: Problem) -> Sets:
    """The samples, with the rewards of an entry spread to the ends of its cell if they differed."""
    entries, span = problem.counts.entries, problem.counts.reward_span or (0, 0)
    single, mixed = entries[entries["scatter"] == 0], entries[entries["scatter"] != 0]
    far = cell_edges(mixed["cell"])
    near, far = np.clip(far / 2, *span), np.clip(far, *span)
    share = np.clip((mixed["reward"] - near) / (far - near), 0, 1)
    rows = np.concatenate([single, mixed, mixed])
    weights = rows["count"] * np.concatenate([np.ones(len(single)), 1 - share, share])
    columns = (
        rows["pair"],
        rows["successor"],
        weights,
        np.concatenate([single["reward"], near, far]),
    )
    sizes = problem.num_states, problem.num_pairs
    pairs, successors, weights, rewards = (column[weights > 0] for column in columns)
    return Sets.of(pairs, successors, weights, rewards, sizes)
