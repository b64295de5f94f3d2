"""What a certificate's gap is made of, and what would narrow it. These are estimates, not bounds."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hf_agents._agents.report import safety_lines
from hf_agents._bounds.betting import LOWEST, mean_at_least
from hf_agents._bounds.candidates import candidates_for, completed_returns
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.induction import Bound
from hf_agents._bounds.obstacles import blocking_loop, missing_declaration
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._bounds.sets.support import has_several_rewards
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._display.text import counted
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.robust.limits import (
    highest_value,
    return_limits,
    timing_of,
    value_cap,
    working_limits,
)
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import sweep
from hf_agents._policies.strategy import Strategy
from hf_agents._training.forecast import Forecast, Forecaster, uses_rollouts
from hf_agents._training.recommendation import Recommendation
from hf_agents._training.state import AgentState
from hf_envs._inputs import Range

_CONSTRAINED = (
    "Under a cost limit it holds the sampling error of both bounds, and the value that the policy gives "
    "up to stay provably below the limit. Each shrinks with the root of the episodes."
)
_INFINITE = (
    "With no horizon, a bound is finite only once every outcome that play can meet has been seen, and "
    "every loop is shown to end. That is not yet proved for {:,} pairs or the start. Learn with "
    "an epsilon, or declare return_range, which gives finite bounds at once."
)


class Parts(NamedTuple):
    """The gap by cause: untried pairs, unseen outcomes of tried pairs, and sampling error."""

    untried: float
    unseen: float
    sampling: float


def explanation(state: AgentState, certificate: Certificate) -> str:
    problem, recommendation = state.problem, state.recommendation
    gap, evidence = certificate.gap, recommendation.certifier.evidence
    lines = [f"The gap is {gap:.4g} after {counted(certificate.episodes, 'episode')}."]
    if certificate.refuted:
        lines.append(f"It proves nothing. {certificate.refuted}")
    if problem.objective.has_cost_limit:
        return "\n".join([*lines, _CONSTRAINED, *safety_lines(recommendation, certificate, None)])
    if evidence is None:
        return "\n".join([*lines, "Its upper end is that of return_range. Declare reward_range."])
    if problem.num_pairs == 0:
        return "\n".join([*lines, "Nothing has been played, so that is the whole range."])

    target = state.target_gap or gap / 2
    if reason := missing_declaration(problem) or blocking_loop(
        problem,
        recommendation.strategies,
        min(gap / 20, state.target_gap or 1e300),
        least_steps=1000,
    ):
        return "\n".join([*lines, reason])
    if math.isinf(gap):
        untried = np.count_nonzero(~evidence.support.known)
        return "\n".join([*lines, _INFINITE.format(untried)])
    parts, visits = _parts(problem, evidence, recommendation, certificate), problem.counts.visits
    unknown_supports = np.count_nonzero((visits > 0) & ~evidence.support.known[:-1])
    visits = visits[~np.isin(problem.layout.owners(), problem.data.hidden)]
    causes = (
        f"untried pairs of a state and an action ({(visits == 0).sum():,} of the {len(visits):,} found)",
        f"outcomes never seen, which {unknown_supports:,} tried pairs or the start may still have",
        "sampling error",
    )
    lines += [f"  {part:10.4g}  {cause}" for part, cause in zip(parts, causes, strict=True)]
    lines.append(_best_declaration(problem, recommendation.strategies, gap))
    if gap > target:
        more = _episodes_needed(problem, recommendation, parts, target)
        lines.append(f"As declared, a gap of {target:.4g} needs {more} more episodes.")
    return "\n".join(lines)


def _parts(
    problem: Problem, evidence: Evidence, recommendation: Recommendation, certificate: Certificate
) -> Parts:
    """Recompute each bound without untried pairs, without unseen outcomes, and without both.

    Either cause alone can hold a bound at its cap, so each is charged the mean of what it adds with
    and without the other. For rollouts, an unseen outcome is a return below the lowest so far.
    """
    strategies, untried, unseen = recommendation.strategies, 0.0, 0.0
    by_candidate = certificate.lower > recommendation.certifier.bounds_by_counts(strategies)[0]
    own = candidates_for(problem, strategies[0]) if by_candidate else []
    if own and isinstance(latest := own[-1], Rollouts):
        returns = completed_returns(problem, latest, LOWEST)
        log_inv_delta = UnionBound.of(problem).rollouts(latest.number)
        stakes = np.array(latest.reward.stakes)
        seen = mean_at_least(returns, min(returns, default=0), log_inv_delta, stakes)
        unseen = max(seen - certificate.lower, 0)
    for side in (0,) if by_candidate else (0, 1):
        sets, against = evidence.for_side(side), strategies[1 - side]
        end = -certificate.lower if side else certificate.upper
        floor = max(-highest_value(problem, 1 - side), end - certificate.gap)
        tried = _without_untried(problem, sets, side)
        a, b, c = (
            float(np.clip(Bound(problem, each, side, against).at(), floor, end))
            for each in (tried, _without_unseen(sets), _without_unseen(tried))
        )
        untried, unseen = untried + (end - a + b - c) / 2, unseen + (end - b + a - c) / 2
    scale = min(1, certificate.gap / (untried + unseen)) if untried + unseen > 0 else 0
    untried, unseen = max(untried * scale, 0), max(unseen * scale, 0)
    return Parts(untried, unseen, max(certificate.gap - untried - unseen, 0))


def _without_unseen(sets: ConfidenceSets) -> ConfidenceSets:
    return sets._replace(known_support=np.ones(len(sets.known_support), bool))


def _without_untried(problem: Problem, sets: ConfidenceSets, side: int) -> ConfidenceSets:
    """The sets in which an untried pair ends the episode, with the least that `side` can get."""
    limits = working_limits(problem, 1 - side).timed(timing_of(problem))
    ending = (
        EmpiricalModel.of(problem.counts)
        .with_untried_ending((2 * side - 1) * value_cap(limits, problem.steps))
        .sets()
    )
    untried = np.append(problem.counts.visits == 0, False)
    return sets.replaced(untried, ending.with_balls(np.zeros(problem.num_pairs)))


def _best_declaration(problem: Problem, strategies: list[Strategy], gap: float) -> str:
    gaps = {}
    for name, value in _plausible_declarations(problem):
        supposed = replace(problem, declared=replace(problem.declared, **{name: value}))
        with contextlib.suppress(ValueError):  # The data contradict it.
            gaps[name, value] = Certifier(supposed).of_recommendation(strategies).gap
    helpful = [
        f"{name}={value}, to about {gaps[name, value]:.4g}"
        for name, value in sorted(gaps, key=gaps.__getitem__)
        if gaps[name, value] < 0.95 * gap
    ]
    if not helpful:
        return "No further declaration that fits the data would narrow it much yet."
    return "\n  ".join(
        [
            "These fit the data so far and would narrow it, the first most. Declare only true ones.",
            *helpful,
        ]
    )


def _plausible_declarations(problem: Problem) -> Iterator[tuple[str, Any]]:
    declared, entries = problem.declared, problem.counts.entries
    if not declared.deterministic_steps:
        yield "deterministic_steps", True
    if not has_several_rewards(entries).any():
        pairs = entries["pair"] % (problem.num_pairs + 1)
        rarest = (entries["count"] / np.bincount(pairs, entries["count"])[pairs]).min()
        if rarest / 2 > (declared.min_probability or 0):
            yield "min_probability", 1 if rarest == 1 else float(f"{rarest / 2:.1g}")
    span = problem.data.return_span
    if declared.return_range is None and span and problem.data.episodes >= 100:
        # The upper end is left as it is, since a better return may not have been seen yet.
        _, highest = return_limits(problem.objective, problem.declared)
        yield "return_range", _rounded(span[0], highest if math.isfinite(highest) else span[1])
    if declared.value_range is None:
        seen = EmpiricalModel.of(problem.counts).with_untried_ending(0.0).sets()
        low, high = (
            sweep(
                seen,
                problem.arena.controlled_by(side),
                timing_of(problem),
                working_limits(problem, side),
                side,
            ).values.max()
            for side in (1, 0)
        )
        yield "value_range", _rounded(min(-low, 0), max(high, 0))


def _rounded(low: float, high: float) -> Range:
    """A range rounded outward to two significant digits."""
    unit = 10.0 ** math.floor(math.log10(max(abs(low), abs(high), 1e-9)) - 1)
    ends = math.floor(low / unit + 1e-9) * unit, math.ceil(high / unit - 1e-9) * unit
    return float(f"{ends[0]:.3g}"), float(f"{ends[1]:.3g}")


def _episodes_needed(
    problem: Problem, recommendation: Recommendation, parts: Parts, target: float
) -> str:
    unseen, episodes = 1 - parts.sampling / sum(parts), max(problem.data.episodes, 1)
    if uses_rollouts(problem):
        forecaster = Forecaster(recommendation)
        forecaster.forecast = forecaster.forecast._replace(unseen=unseen)
        more = forecaster.quickest(target)[0].episodes
    else:
        more = Forecast(episodes, 0, sum(parts), 0, 0, unseen).needed_by_counts(0, target).episodes
    if math.isinf(more):
        return f"over {episodes * 10**6:,}"
    lower, upper = recommendation.certifier.bounds_by_counts(recommendation.strategies)
    # A bound that sits at its cap does not show how far it has to fall.
    capped = (
        upper
        >= min(highest_value(problem, 0), return_limits(problem.objective, problem.declared)[1])
        and upper - lower > target
    )
    return f"{'at least' if capped else 'roughly'} {float(f'{max(more, 1):.2g}'):,.0f}"
