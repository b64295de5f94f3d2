"""Checks that the data contradict neither what the user has declared, nor the bounds that follow."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import rel_entr, xlog1py

from hf_agents._bounds.betting import HIGHEST, mean_at_least
from hf_agents._bounds.candidates import completed_returns
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.induction import bounding_sweep, reward_rounding
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._bounds.sets.support import TOLERANCE, distinct_outcomes, least_probabilities
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.compiled import ULP
from hf_agents._core.layout import END
from hf_agents._data.candidates import Rollouts
from hf_agents._data.counts import Samples
from hf_agents._data.problem import Problem
from hf_agents._estimates.result import Measurement
from hf_agents._planning.empirical import earliest_steps
from hf_agents._planning.on_counts import made_proper
from hf_agents._planning.robust.limits import (
    Limits,
    return_limits,
    timing_of,
    value_cap,
    working_limits,
)
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import sweep
from hf_envs._inputs import Range

_ROUNDING = 1e-5
_ADVICE = (
    "So the environment is not Markov, or a declaration is false. If outcomes depend on the step, "
    "pass step_dependent=True (--step-dependent)."
)


def require_reward_range(problem: Problem) -> None:
    if problem.declared.reward_range is None:
        raise ValueError(
            "A certificate needs a bound on one reward. Declare reward_range=(low, high), or "
            "--reward-range LOW HIGH; also declare value_range if you can, for tighter bounds."
        )
    check_rewards(problem.declared.reward_range, problem.counts.reward_span)


def check_returns(return_range: Range | None, span: Range | None) -> None:
    if return_range is None or span is None:
        return
    (low, high), rounding = return_range, 1e-6 * max(map(abs, return_range))
    if not low - rounding <= span[0] <= span[1] <= high + rounding:
        raise ValueError(
            f"An episode returned {span[0] if span[0] < low - rounding else span[1]:g}, outside "
            f"return_range={return_range}. Widen it, or declare reward_range and value_range instead."
        )


def _check_return_range(problem: Problem) -> None:
    """For a total the range must hold every partial sum, along any path of observed transitions."""
    declared, entries = problem.declared.return_range, problem.counts.entries
    check_returns(declared, problem.data.return_span)
    if declared is None or not problem.objective.is_total:
        return
    sources = np.append(problem.layout.owners(), problem.num_states)[entries["pair"]]
    shown = ~np.isin(entries["successor"], problem.data.hidden) & (entries["successor"] != END)
    size = float(np.abs(entries["reward"]).max(initial=0))
    for sign, end in zip((-1, 1), declared, strict=True):
        most = np.append(np.full(problem.num_states, -np.inf), 0)  # The last precedes the start.
        if problem.data.given_start is not None:
            most[np.flatnonzero(problem.data.given_start)] = 0
        allowed = max(sign * end, 0) * (1 + 1e-6) + 1e-6 * size
        # Enough for any path, and for some laps of a loop.
        for _ in range(problem.num_states + 50):
            sums, before = most[sources] + sign * entries["reward"], most.copy()
            np.maximum.at(most, entries["successor"][shown], sums[shown])
            if (worst := sums.max(initial=0)) > allowed or (most <= before + 1e-9 * size).all():
                break
        if worst > allowed:
            raise ValueError(
                f"Part of an episode can sum to {sign * worst:g}, outside return_range={declared}. "
                "With no horizon the range must hold the sum after every step. Widen it."
            )


def check_rewards(reward_range: Range | None, span: Range | None) -> None:
    """Raise if `span`, the least and the greatest reward seen, is outside the declared range."""
    if reward_range is None or span is None:
        return
    low, high = reward_range
    # Vector environments round rewards to float32.
    if span[0] < low - 1e-7 * abs(low) or span[1] > high + 1e-7 * abs(high):
        raise ValueError(
            f"A reward of {span[0] if span[0] < low else span[1]:g} is outside reward_range="
            f"({low:g}, {high:g}). Widen the range; setting agent.reward_range keeps the data."
        )


def check_costs(cost_range: Range | None, steps: Range | None, totals: Range | None) -> None:
    """Raise if the span of the steps' costs, or of the episodes' totals, is outside the range."""
    low, high = cost_range or (-np.inf, np.inf)
    rounding = 1e-7 * max(abs(low), abs(high))
    for subject, span in (("A step", steps), ("An episode", totals)):
        for cost in span or ():
            if not low - rounding <= cost <= high + rounding:
                raise ValueError(
                    f"{subject} cost {cost:g}, outside cost_range=({low:g}, {high:g}). The range must "
                    "hold each step's cost and each episode's total. Widen it; setting "
                    "agent.cost_range keeps the data."
                )


def check_samples(problem: Problem, samples: Samples) -> None:
    """Raise if a reward or a cost that has just been counted is outside its declared range."""
    declared, rewards, costs = problem.declared, samples.batch.rewards, samples.costs
    if len(rewards):
        check_rewards(declared.reward_range, (rewards.min(), rewards.max()))
    if costs is not None and len(costs):
        check_costs(declared.cost_range, (costs.min(), costs.max()), problem.data.costs.total_span)


def checked_evidence(problem: Problem) -> Evidence | None:
    """The confidence sets, after checking that the data contradict no declaration.

    None if only another range than `reward_range` is declared, since the counts then give no bound.
    """
    _check_return_range(problem)
    check_outcomes(problem)
    if len((costs := problem.data.costs).entries):
        check_costs(problem.declared.cost_range, costs.span, costs.total_span)
    if problem.declared.reward_range is None and problem.declared.can_certify:
        return None
    require_reward_range(problem)
    evidence = Evidence(problem)
    _check_value_range(problem, evidence.for_any_policy)
    return evidence


def check_declarations(problem: Problem) -> None:
    """Make the checks of `checked_evidence`, but build confidence sets only if a check needs them."""
    declared = problem.declared
    if declared.reward_range and declared.value_range and problem.objective.is_episodic:
        checked_evidence(problem)
    else:
        _check_return_range(problem)
        check_outcomes(problem)


def _check_value_range(problem: Problem, sets: ConfidenceSets) -> None:
    """Raise if the data prove that some policy's value lies outside `value_range`."""
    if problem.declared.value_range is None or problem.num_states == 0:
        return
    timing = timing_of(problem)
    for side in (0, 1):
        limits = working_limits(problem, side)
        if problem.objective.is_total and (problem.objective.kind, side) != ("mdp", 0):
            continue  # No bound uses this end.
        if limits.value >= value_cap(limits._replace(value=math.inf), problem.steps):
            continue  # The rewards alone imply this end.
        rewards = (1 - 2 * side) * sets.rewards
        on_the_way = rewards[sets.successors != problem.num_states]
        if rewards.max(initial=0) <= limits.value and on_the_way.max(initial=0) == 0:
            continue  # No episode of the data gains more than its last reward.
        arena, other = problem.arena.controlled_by(side), working_limits(problem, 1 - side)

        def guaranteed(steps: int) -> np.ndarray:
            left = timing if timing.infinite else timing._replace(steps=steps)
            planned = sweep(sets, arena, left, other, 1 - side)  # noqa: B023
            if problem.objective.is_total:
                policy = made_proper(problem.counts, planned.held)
                return -bounding_sweep(problem, sets, arena, left, other, 1, policy).values  # noqa: B023
            return -planned.values - planned.rounding - reward_rounding(problem)

        if not problem.objective.is_infinite and timing.layers is None:
            by_step = Limits(guaranteed(1).max(), discount=timing.discount)
            if value_cap(by_step, problem.steps) <= limits.value:
                continue  # Even the best step, repeated throughout, would not pass this end.

        # `value_range` applies only to the steps that can remain once a state is reached. So plan
        # again for each suspect state, over those steps alone.
        suspects = np.flatnonzero(guaranteed(problem.steps) > limits.value)
        depths = earliest_steps(problem)[suspects] if len(suspects) else suspects
        if problem.objective.is_infinite or timing.layers is not None:
            depths = np.where(np.isfinite(depths), 0, depths)
        for depth in np.unique(depths[depths < problem.steps])[:8]:
            value = guaranteed(problem.steps - int(depth))[suspects[depths == depth]].max()
            if value > limits.value:
                claim = f"at least {value:.6g}" if side == 0 else f"at most {-value:.6g}"
                raise ValueError(
                    f"The data contradict value_range={problem.declared.value_range}: from a "
                    f"reachable state, some policy expects {claim}. Widen value_range, or leave it out."
                )


def check_outcomes(problem: Problem) -> None:
    """Raise if a pair has too many outcomes, or one that is proved rarer than was declared."""
    declared, entries, hidden = problem.declared, problem.counts.entries, problem.data.hidden
    p = least_probabilities(declared, problem.num_pairs)
    if not p.any():
        return
    outcomes = distinct_outcomes(problem.counts, hidden)
    for pair in np.flatnonzero(outcomes * p > 1 + TOLERANCE)[:1]:
        by_flag = declared.deterministic_steps and pair < problem.num_pairs
        fact = f"has had {outcomes[pair]:.0f} different outcomes"
        raise _contradiction(problem, pair, by_flag, fact)

    # Chernoff's bound, summed over a pair's 1/p outcomes and over its number of samples.
    pairs = entries["pair"] % len(p)
    n, least = np.bincount(pairs, entries["count"])[pairs], np.clip(p[pairs], 1e-300, 1 - ULP)
    seen = np.minimum(entries["count"] / n, least)
    evidence = n * (rel_entr(seen, least) + xlog1py(1 - seen, (least - seen) / (1 - least)))
    thresholds = (
        UnionBound.of(problem).alarms_by_pair()[pairs] + np.log(n * (n + 1)) - np.log(least)
    )
    hiding = pairs[np.isin(entries["successor"], hidden)]
    for row in np.flatnonzero((evidence > thresholds) & ~np.isin(pairs, hiding))[:1]:
        fact = f"had one outcome only {entries['count'][row]:,} times in {n[row]:,.0f}"
        raise _contradiction(problem, pairs[row], False, fact)


def _contradiction(problem: Problem, pair: int, by_flag: bool, fact: str) -> ValueError:
    subject = "the start of an episode"
    if pair < problem.num_pairs:
        observation, action = problem.index.pair_names()[pair]
        subject = f"the observation {observation!r} with the action {action!r}"
    if by_flag:
        claim, remedy = "deterministic_steps=True", "Set it to False"
    else:
        claim = f"min_probability={problem.declared.min_probability:g}"
        remedy = "Lower it, or set it to None"
    return ValueError(
        f"The data contradict {claim}: {subject} {fact}. An outcome is a successor with its reward. "
        f"{remedy}; setting it on the agent keeps the data."
    )


def returns_outside(problem: Problem, bounds: Range, own: Sequence[Rollouts]) -> str | None:
    """A message if the observed returns contradict the bounds, and otherwise None.

    In an MDP no policy's mean return exceeds the upper bound, and the mean of the certified policy's
    `own` rollouts is at least the lower bound. Only recent returns are kept, so a union bound covers
    the choice of the episode at which they begin.
    """
    if problem.objective.kind != "mdp":
        return None
    data, (lower, upper) = problem.data, bounds
    low, high = return_limits(problem.objective, problem.declared)
    log_inv_delta = UnionBound.of(problem).alarm() + 2 * math.log(data.episodes + 2)
    recent = np.append(data.recent_returns, np.full(2 * data.concurrent - 2, np.nan))
    if (
        np.nansum(recent - upper) > 0
        and (least := mean_at_least(recent, low, log_inv_delta)) > upper
    ):
        return (
            f"Episodes returned at least {least:.4g} on average, above the upper bound of "
            f"{upper:.4g}. {_ADVICE}"
        )
    for rollouts in own:
        returns = np.append(
            np.full(rollouts.unfinished, high), completed_returns(problem, rollouts, HIGHEST)
        )
        if (most := -mean_at_least(-returns, -high, log_inv_delta)) < lower:
            return (
                f"Episodes returned at most {most:.4g} on average, below the lower bound of "
                f"{lower:.4g}. {_ADVICE}"
            )
    return None


def estimate_outside(certificate: Certificate, measurement: Measurement) -> str | None:
    """A message if fresh episodes miss a bound by more than their estimate's whole width."""
    claims = [("returned", measurement.reward, certificate.lower, certificate.upper)]
    if measurement.cost and certificate.cost_upper is not None:
        # Only a policy within the limit need earn less than `upper`.
        claims = [
            ("returned", measurement.reward, certificate.lower, math.inf),
            ("cost", measurement.cost, -math.inf, certificate.cost_upper),
        ]
    for verb, estimate, lower, upper in claims:
        margin = estimate.high - estimate.low + _ROUNDING * max(abs(estimate.value), 1)
        if estimate.episodes and (estimate.high + margin < lower or estimate.low - margin > upper):
            return (
                f"Fresh episodes {verb} about {estimate.value:.4g}, far outside the bounds. So the "
                "environment has changed, or is not Markov, or a declaration is false."
            )
    return None


def crossed_bounds(lower: float, upper: float) -> str | None:
    if lower <= upper + 1e-7 * abs(upper):
        return None
    return (
        f"The returns and the model disagree: one proves at least {lower:.4g}, and the other at "
        f"most {upper:.4g}. {_ADVICE}"
    )
