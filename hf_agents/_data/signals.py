"""Problems whose reward is another signal of the same samples: the cost, or r - λ·c.

Planners, estimates and confidence sets then serve those signals as they are.
"""

import math
from dataclasses import replace

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.layout import START
from hf_agents._core.objectives import Objective
from hf_agents._core.split import Split
from hf_agents._data.counts import ENTRY, cells_of
from hf_agents._data.problem import Problem


def cost_declarations(objective: Objective, declared: Declarations) -> Declarations:
    """What `cost_range` declares of the cost, as if that were the reward."""
    limits, values = declared.cost_range, None
    if limits and limits[0] >= 0 and objective.gamma == 1:
        values = 0.0, limits[1]  # What came before cannot have been negative.
    return Declarations(limits, values, declared.delta, limits)


def cost_problem(problem: Problem) -> Problem:
    """The problem whose reward is the cost. Its confidence sets get the cost's share of delta."""
    declared = cost_declarations(problem.objective, problem.declared)
    return _blend(problem, 0, 1, declared, Split(sets=problem.split.cost))


def reward_problem(problem: Problem) -> Problem:
    """The problem with its rewards in entries that match those of `cost_problem`, row by row."""
    return _blend(problem, 1, 0, problem.declared, problem.split)


def lagrangian(problem: Problem, price: float) -> Problem:
    """The problem with the reward r - λ·c, for planning. _bounds/costs.py bounds its optimum."""
    declared, seen = problem.declared, problem.data.costs.span
    least, most = declared.cost_range or (min(seen[0], 0), max(seen[1], 0))
    rewards, values = declared.reward_range, declared.value_range
    blended = Declarations(
        rewards and (rewards[0] - price * most, rewards[1] - price * least),
        (-math.inf, values[1]) if values and least >= 0 else None,
        declared.delta,
    )
    return _blend(problem, 1, -price, blended, problem.split)


def _blend(
    problem: Problem, reward: float, cost: float, declared: Declarations, split: Split
) -> Problem:
    joint, own = problem.data.costs.entries, problem.counts.entries
    least, mean, most = problem.data.costs.blended(reward, cost)
    entries = np.zeros(len(joint), ENTRY)
    for name in ("pair", "successor", "count"):
        entries[name] = joint[name]
    entries["cell"], entries["reward"] = cells_of(mean), mean
    if not (reward and cost):  # The most that it can be, which is 0 only for a constant signal.
        entries["scatter"] = joint["count"] * (most - mean) * (mean - least)
    span = (least.min(), most.max()) if len(joint) else None
    blended = problem.with_entries(np.append(own[own["pair"] == START], entries), span)
    objective = replace(problem.objective, cost_limit=None)
    return replace(blended, objective=objective, declared=declared, split=split)
