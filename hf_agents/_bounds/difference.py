"""Bounds on the difference of two values from the same counts: section 15 of docs/certificate.md.

Subtracting two intervals counts their shared error twice. Instead, for policies π and μ, the difference
D = V^π - V^μ satisfies

    D(s)  =  Σ_a (π(a|s) - μ(a|s))·Q^π(s, a)  +  γ·Σ_a μ(a|s)·E[D(s') | s, a].

The first sum is exactly 0 where the two agree, and elsewhere the bounds on Q^π bound it. The sets must
hold each pair's whole distribution.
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
from hf_agents._planning.robust.limits import highest_value, unseen_value, value_cap, working_limits
from hf_agents._planning.robust.q_values import QBackup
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
    """A total never is: the identity then lacks a term, since a policy may rest for ever."""
    work = len(problem.counts.entries) + problem.num_pairs + _STEP_WORK
    return not problem.objective.total and _backups(problem) * work <= _MOST_WORK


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
    """Bounds on the value of `first` less that of `second`, with each as π in turn.

    `agree_elsewhere` says that the two play alike in every state that was never acted in.
    """
    if not is_affordable(problem):
        return -math.inf, math.inf
    ahead, behind = _at_most(problem, sets, first, second, agree_elsewhere)
    less, more = _at_most(problem, sets, second, first, agree_elsewhere)
    return 0.0 - min(behind, less), min(ahead, more)


def _at_most(
    problem: Problem, sets: ConfidenceSets, pi: Strategy, mu: Strategy, agree_elsewhere: bool
) -> list[float]:
    """Upper bounds on V^π - V^μ, and on V^μ - V^π."""
    legal, owners, gamma = problem.arena.joint, problem.layout.owners(), problem.objective.gamma
    backup, own, other = (
        QBackup(sets, problem.arena, 0, gamma),
        *(_weights_by_step(p, legal) for p in (pi, mu)),
    )
    visited = np.bincount(owners, problem.counts.visits) > 0
    anywhere = sum(value_cap(working_limits(problem, side), 0) for side in (0, 1))
    bounds, caps = np.full((2, problem.num_states), anywhere), [anywhere] * 2
    for step, low, high, width in q_bounds(problem, sets, pi):
        more, played = own(step) - other(step), other(step)
        # The last action stands for all that the log does not name, so the two may mean different ones.
        unnamed = np.minimum(own(step), played) * (legal.actions == problem.num_actions - 1)
        differs = visited & (np.bincount(owners, (more != 0) + unnamed) > 0)
        for side, signed in enumerate((more, -more)):
            onward = backup.of_pairs(bounds[side], gamma * caps[side])
            gains = signed * np.where(signed > 0, high, low)
            terms = gains + played * np.fmin(onward, gamma * caps[side]) + unnamed * width
            bounds[side] = np.minimum(np.bincount(owners, terms), width)
            # Where the two agree, D is an average of later ones, so it is highest where they differ.
            highest = max(gamma * caps[side], bounds[side][differs].max(initial=0))
            caps[side] = min(highest, width) if agree_elsewhere else width
            bounds[side] = np.where(visited, np.minimum(bounds[side], caps[side]), caps[side])
    return [min(backup.of_start(bounds[side], caps[side]), caps[side]) for side in (0, 1)]
