"""Holds the data against a certificate's assumptions."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._certificates.closing import require_possible, reward_rounding
from hf_agents._certificates.evidence import Evidence
from hf_agents._certificates.markov import step_dependent_pair
from hf_agents._certificates.returns import mean_at_least
from hf_agents._certificates.shares import alarm_cost
from hf_agents._core.problem import Problem
from hf_agents._core.step_counts import StepCounts
from hf_agents._core.terms import Declarations
from hf_agents._planning.limits import return_limits, value_cap, working_limits
from hf_agents._planning.sets import Sets
from hf_agents._planning.sweep import sweep
from hf_agents._planning.timing import timing_of
from hf_envs._inputs import Range


class NotMarkovWarning(UserWarning):
    """The data show that the observations are not Markov, so the certificate does not apply."""


def can_certify(declared: Declarations) -> bool:
    return declared.reward_range is not None or declared.return_range is not None


def require_reward_range(problem: Problem) -> None:
    if problem.declared.reward_range is None:
        raise ValueError(
            "A certificate needs a bound on one reward. Declare reward_range=(low, high), or "
            "--reward-range LOW HIGH; also declare value_range if you can, for tighter bounds."
        )
    check_rewards(problem, problem.counts.reward_span)


def check_returns(return_range: Range | None, span: Range | None) -> None:
    if return_range is None or span is None:
        return
    (low, high), rounding = return_range, 1e-6 * max(map(abs, return_range))
    if not low - rounding <= span[0] <= span[1] <= high + rounding:
        raise ValueError(
            f"An episode returned {span[0] if span[0] < low - rounding else span[1]:g}, outside "
            f"return_range={return_range}. Widen it, or declare reward_range and value_range instead."
        )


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


def checked_evidence(problem: Problem) -> Evidence | None:
    """Raise if the data contradict a declaration. With `return_range` alone, counts prove nothing."""
    check_returns(problem.declared.return_range, problem.experience.return_span)
    require_possible(problem)
    if problem.declared.reward_range is None and can_certify(problem.declared):
        return None
    require_reward_range(problem)
    evidence = Evidence(problem)
    _check_value_range(problem, evidence.whole)
    return evidence


def check_declarations(problem: Problem) -> None:
    """As `checked_evidence`, with no more work than the declarations call for."""
    declared = problem.declared
    if declared.reward_range and declared.value_range and problem.kind != "endless":
        checked_evidence(problem)
    else:
        check_returns(declared.return_range, problem.experience.return_span)
        require_possible(problem)


def _check_value_range(problem: Problem, sets: Sets) -> None:
    """Raise if the data prove that some policy's value lies outside `value_range`."""
    if problem.declared.value_range is None or problem.num_states == 0:
        return
    timing = timing_of(problem)
    for side in (0, 1):
        limits = working_limits(problem, side)
        if limits.value >= value_cap(limits._replace(value=math.inf), problem.steps):
            continue  # The rewards alone imply this end.
        paid = (1 - 2 * side) * sets.rewards
        on_the_way = paid[sets.successors != problem.num_states]
        if paid.max(initial=0) <= limits.value and on_the_way.max(initial=0) == 0:
            continue  # No episode of the data gains more than its last reward.
        arena, other = problem.arena.controlled_by(side), working_limits(problem, 1 - side)

        def secured(steps: int) -> np.ndarray:
            left = timing if timing.infinite else timing._replace(steps=steps)
            planned = sweep(sets, arena, left, other, 1 - side)  # noqa: B023
            return -planned.values - planned.rounding - reward_rounding(problem)

        # The range is promised only for the steps that can remain in a state, so plan again.
        suspects = np.flatnonzero(secured(problem.steps) > limits.value)
        depths = _depths(problem, sets)[suspects] if len(suspects) else suspects
        if timing.infinite or timing.layers is not None:
            depths = np.where(np.isfinite(depths), 0, depths)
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


def check_steps(problem: Problem, by_step: StepCounts | None = None) -> None:
    """Note in `problem.not_markov` if outcomes depend on the step. The verdict is for good."""
    if problem.not_markov or problem.kind == "endless" or problem.objective.step_dependent:
        return
    pair = step_dependent_pair(problem, by_step or problem.experience.by_step)
    if pair is not None:
        observation = problem.index.observations()[problem.index.layout.owners()[pair]]
        problem.not_markov = (
            f"The environment is not Markov: what follows the observation {observation!r} depends "
            "on the step. If the step is all that is missing, pass step_dependent=True "
            "(--step-dependent); otherwise add what is hidden to the observation."
        )


def check_against_returns(problem: Problem, bounds: Range, own: Sequence[np.ndarray]) -> None:
    """Note in `problem.overshoot` if the returns that were seen break the bounds of the model.

    No play beats the upper bound in an MDP, and the `own` returns of a policy do not fall short of
    its lower bound. Each run of episodes pays for the choice of where it begins.
    """
    if problem.overshoot or problem.kind != "mdp":
        return
    seen, (low, high) = problem.experience, return_limits(problem)
    cost = alarm_cost(problem) + 2 * math.log(seen.episodes + 2)
    recent = np.append(seen.recent_returns, np.full(2 * problem.lanes - 2, np.nan))
    facts = []
    if (
        np.nansum(recent - bounds[1]) > 0
        and (least := mean_at_least(recent, low, cost)) > bounds[1]
    ):
        facts += [f"at least {least:.4g} on average, above the upper bound of {bounds[1]:.4g}"]
    for returns in own:
        if (most := -mean_at_least(-returns, -high, cost)) < bounds[0]:
            facts += [f"at most {most:.4g} on average, below the lower bound of {bounds[0]:.4g}"]
    if facts:
        problem.overshoot = (
            f"Episodes returned {facts[0]}. So the environment is not Markov, or a declaration is "
            "false. If outcomes depend on the step, pass step_dependent=True (--step-dependent)."
        )


def refutation(problem: Problem) -> str | None:
    return problem.not_markov or problem.overshoot
