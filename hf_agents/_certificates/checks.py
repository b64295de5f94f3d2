"""Holds the data against a certificate's assumptions."""

import warnings

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._certificates.balls import confidence_sets
from hf_agents._certificates.markov import step_dependent_pair
from hf_agents._certificates.shares import BALLS_ALONE, Shares
from hf_agents._core.problem import Problem
from hf_agents._planning.limits import Limits, value_cap, working_limits
from hf_agents._planning.sets import Sets
from hf_agents._planning.sweep import sweep
from hf_envs._inputs import Range


class NotMarkovWarning(UserWarning):
    """The data show that the observations are not Markov, so the certificate does not apply."""


def require_reward_range(problem: Problem) -> None:
    if problem.declared.reward_range is None:
        raise ValueError(
            "A certificate needs a bound on one reward. Declare reward_range=(low, high), or "
            "--reward-range LOW HIGH; also declare value_range if you can, for tighter bounds."
        )
    check_rewards(problem, problem.counts.reward_span)


def check_rewards(problem: Problem, span: Range | None) -> None:
    """Raise if rewards that reach the ends of `span` break the declared range."""
    if problem.declared.reward_range is None or span is None:
        return
    low, high = problem.declared.reward_range
    # Vector environments round rewards to float32.
    if span[0] < low - 1e-7 * abs(low) or span[1] > high + 1e-7 * abs(high):
        raise ValueError(
            f"A reward of {span[0] if span[0] < low else span[1]:g} is outside reward_range="
            f"({low:g}, {high:g}). Widen the range; setting agent.reward_range keeps the data."
        )


def checked_sets(problem: Problem, shares: Shares = BALLS_ALONE) -> Sets:
    """The task's confidence sets, unless the data contradict its declarations."""
    require_reward_range(problem)
    sets = confidence_sets(problem, shares)
    _check_value_range(problem, sets)
    return sets


def _check_value_range(problem: Problem, sets: Sets) -> None:
    """Raise if the data prove that some policy's value lies outside `value_range`."""
    if problem.declared.value_range is None or problem.num_states == 0:
        return
    for side in (0, 1):
        limits = working_limits(problem, side)
        if limits.value >= value_cap(Limits(limits.reward), problem.steps):
            continue  # The rewards alone imply this end.
        arena, other = problem.arena.controlled_by(side), working_limits(problem, 1 - side)

        def secured(steps: int) -> np.ndarray:
            planned = sweep(sets, arena, steps, other, 1 - side)  # noqa: B023
            return -planned.values - planned.rounding

        # The range is promised only for the steps that can remain in a state, so plan again.
        suspects = np.flatnonzero(secured(problem.steps) > limits.value)
        depths = _depths(problem, sets)[suspects] if len(suspects) else suspects
        for depth in np.unique(depths[depths < problem.steps])[:8]:
            worth = secured(problem.steps - int(depth))[suspects[depths == depth]].max()
            if worth > limits.value:
                claim = f"at least {worth:.6g}" if side == 0 else f"at most {-worth:.6g}"
                raise ValueError(
                    f"The data contradict value_range={problem.declared.value_range}: from a "
                    f"reachable state, some policy expects {claim}. Widen value_range, or leave it out."
                )


def _depths(problem: Problem, sets: Sets) -> np.ndarray:
    """The first step at which each state is known to be reachable."""
    size = problem.num_states
    sources = np.append(problem.arena.joint.owners(), size + 1)[sets.owners()]
    edges = sources.astype(np.int32), sets.successors.astype(np.int32)
    graph = sparse.csr_array((sets.probabilities, edges), (size + 2, size + 2))
    return csgraph.dijkstra(graph, indices=size + 1, unweighted=True)[:size] - 1


def warn_unless_markov(problem: Problem) -> bool:
    """Return whether it warned."""
    span = problem.declared.reward_range or problem.counts.reward_span
    suspect = step_dependent_pair(problem, span) if span and problem.horizon else None
    if suspect is None:
        return False
    state = int(problem.arena.joint.owners()[suspect])
    observation = problem.index.observations()[state]
    warnings.warn(
        f"The environment is not Markov: after the observation {observation!r}, outcomes differ "
        "between the first step of an episode and later steps. Learning may still work, but a "
        "certificate can be wrong. Add what is missing, such as the step, to the observation.",
        NotMarkovWarning,
        stacklevel=4,
    )
    return True
