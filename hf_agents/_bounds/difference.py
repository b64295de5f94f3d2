"""Bounds on the difference of two values from the same counts: section 15 of docs/proof.md.

Subtracting two intervals counts their shared error twice. Instead, for policies π and μ, the difference
D = V^π - V^μ satisfies

    D(s)  =  Σ_a m(a)·γ·E[D(s') | s, a]  +  Σ_a (π - m)(a)·Q^π(s, a)  -  Σ_a (μ - m)(a)·Q^μ(s, a),

where m = min(π, μ) is the part of their play in s that they share. So the Q-values, and their errors,
enter only where the two differ. The sets must hold each pair's whole distribution.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hf_agents._bounds.induction import reward_rounding
from hf_agents._core.compiled import ULP
from hf_agents._core.layout import ActionSets
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.backup import QBackup
from hf_agents._planning.robust.limits import highest_value, unseen_value, value_cap, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range

_MOST_WORK = 1e8  # In backups of one outcome. A longer horizon is left to subtraction.
_STEP_WORK = 3000


class QBounds(NamedTuple):
    """Bounds on a policy's Q-values at one step, and on its value in any state at that step."""

    step: int
    low: np.ndarray
    high: np.ndarray
    width: float


def is_affordable(problem: Problem) -> bool:
    """A total never is, since a given policy's total need not have a finite limit."""
    work = len(problem.counts.entries) + problem.num_pairs + _STEP_WORK
    return not problem.objective.is_total and _backups(problem) * work <= _MOST_WORK


def _backups(problem: Problem) -> int:
    return problem.horizon or 12 * problem.steps


def q_bounds(problem: Problem, sets: ConfidenceSets, policy: Strategy) -> Iterator[QBounds]:
    """For each step, from the last to the first. With no horizon, each is a bound for all steps."""
    legal, owners = problem.arena.joint, problem.layout.owners()
    limits = [working_limits(problem, side) for side in (0, 1)]
    backups = [QBackup(sets, problem.arena, sign, problem.objective.gamma) for sign in (1, -1)]
    values = [np.full(problem.num_states, value_cap(each, 0)) for each in limits]
    weights = _weights_by_step(policy, legal)
    size = max(abs(highest_value(problem, side)) for side in (0, 1))
    rounding = reward_rounding(problem) + 16 * ULP * _backups(problem) * size
    for done in range(_backups(problem)):
        step, caps = _backups(problem) - 1 - done, [value_cap(each, done + 1) for each in limits]
        tops = [unseen_value(each, value_cap(each, done)) for each in limits]
        q = [np.fmin(backups[s].of_pairs(values[s], tops[s]), caps[s]) for s in (0, 1)]
        values = [np.bincount(owners, weights(step) * each) for each in q]
        yield QBounds(step, -q[1] - rounding, q[0] + rounding, sum(caps))


def _weights_by_step(policy: Strategy, legal: ActionSets) -> Callable[[int], np.ndarray]:
    of_run = lru_cache(1)(lambda run: policy.weights(legal, int(policy.starts[run])))
    return lambda step: of_run(policy.run_at(step))


def difference_bounds(
    problem: Problem, sets: ConfidenceSets, first: Strategy, second: Strategy, agree_elsewhere: bool
) -> Range:
    """Bounds on the value of `first` less that of `second`.

    `agree_elsewhere` says that the two play alike in every state that was never acted in.
    """
    if not is_affordable(problem):
        return -math.inf, math.inf
    legal, owners, gamma = problem.arena.joint, problem.layout.owners(), problem.objective.gamma
    backup, policies = QBackup(sets, problem.arena, 0, gamma), (first, second)
    weights = [_weights_by_step(policy, legal) for policy in policies]
    visited = np.bincount(owners, problem.counts.visits) > 0
    # The last action stands for all that the log does not name, so the two may mean different ones.
    named = legal.actions != problem.num_actions - 1
    anywhere = sum(value_cap(working_limits(problem, side), 0) for side in (0, 1))
    # Upper bounds on D and on -D: in each state, and in any state at all.
    bounds, caps = np.full((2, problem.num_states), anywhere), [anywhere] * 2
    for q in zip(*(q_bounds(problem, sets, policy) for policy in policies), strict=True):
        played, width = [each(q[0].step) for each in weights], q[0].width
        shared = np.minimum(*played) * named
        differs = visited & (np.bincount(owners, played[0] - shared) > 0)
        for i in (0, 1):
            onward = np.fmin(backup.of_pairs(bounds[i], gamma * caps[i]), gamma * caps[i])
            apart = (played[i] - shared) * q[i].high - (played[1 - i] - shared) * q[1 - i].low
            bounds[i] = np.bincount(owners, shared * onward + apart)
            # Where the two agree, D is an average of later ones, so it is highest where they differ.
            highest = max(gamma * caps[i], bounds[i][differs].max(initial=0))
            caps[i] = min(highest, width) if agree_elsewhere else width
            bounds[i] = np.where(visited, np.minimum(bounds[i], caps[i]), caps[i])
    most, least = (min(backup.of_start(bounds[i], caps[i]), caps[i]) for i in (0, 1))
    return 0.0 - least, most
