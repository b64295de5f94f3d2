"""Estimates from counts: a policy's value in the empirical model, less the optimism of its choice."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import (
    NEGLIGIBLE_TAIL,
    Estimate,
    Z,
    around,
    clipped,
    never_ending,
)
from hf_agents._estimates.folds import Optimism
from hf_agents._estimates.policy_evaluation import PolicyEvaluation
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._planning.robust.limits import value_limits, working_limits
from hf_agents._planning.robust.on_counts import plan_for
from hf_agents._planning.robust.sets import empirical
from hf_agents._policies.strategy import Strategy, product

# Steps without samples get a note from this share of all steps, or this many in an episode.
_UNSUPPORTED_SHARE, _UNSUPPORTED_STEPS = 0.005, 0.05
_PAST = 1.5  # The standard errors by which an interval reaches past the uncorrected value.
_ROUNDING = 1e-9
NO_OPTIMISM = Optimism()


def require_samples(problem: Problem) -> None:
    if problem.kind == "endless":
        raise ValueError(
            "A task that never ends has no value to estimate. For one, use a learner such as "
            "horizon-free, with a horizon or with gamma below 1."
        )
    if not problem.counts.visits.any():
        raise ValueError("There are no samples to estimate from. Call learn first.")


class CountsEstimator:
    """Estimates of a policy in an MDP. `optimism` corrects for its being chosen from the counts."""

    def __init__(self, own: PolicyEvaluation, optimism: Optimism = NO_OPTIMISM) -> None:
        self._model, self._own, self._optimism = own.model, own, optimism

    def value(self) -> Estimate:
        found = self._interval(self._own.value, _length(self._own.errors), [self._own])
        return clipped(found, *value_limits(self._model.problem))

    def against(self, joint: Strategy) -> Estimate:
        other = PolicyEvaluation(self._model, joint)
        error = _length(self._own.errors - other.errors)
        return self._interval(self._own.value - other.value, error, [self._own, other])

    def against_behaviour(self) -> Estimate:
        """The behaviour policy's value is the log's mean return, if its episodes are whole."""
        problem = self._model.problem
        other = PolicyEvaluation(self._model, self._model.behaviour_policy())
        value, variance = other.value, _length(self._own.errors - other.errors) ** 2
        totals, cuts = problem.data.behaviour_returns.T
        # Either value also varies with the actions drawn, which the model holds fixed.
        if (
            len(totals) > 1
            and np.mean((cuts > 0) * problem.objective.gamma**cuts) < NEGLIGIBLE_TAIL
        ):
            by_actions = totals.var(ddof=1) / len(totals) - _length(other.errors) ** 2
            value, variance = totals.mean(), variance + max(by_actions, 0)
        else:
            variance += other.variance_from_actions()
        return self._interval(self._own.value - value, math.sqrt(variance), [self._own])

    def _interval(
        self, in_sample: float, error: float, evaluations: list[PolicyEvaluation]
    ) -> Estimate:
        """It covers the corrected value, and reaches past the uncorrected one.

        A difference from a similar policy shares much of the luck, as its smaller error shows.
        """
        if drifts := [
            sign * each.drift
            for sign, each in zip((1, -1), evaluations, strict=False)
            if each.drift
        ]:
            return never_ending(drifts[0])
        own_error = _length(self._own.errors)
        share = min(error / own_error, 1) if own_error else 1.0
        bias, wide = share * self._optimism.bias, max(error, share * self._optimism.error)
        if not self._model.entries["reward"].any():  # The rule of three, for a reward of 1.
            wide = 3 / max(self._model.problem.data.episodes, 1)
        rounding, above = _ROUNDING * abs(in_sample), max(Z * wide, bias + _PAST * error)
        return around(in_sample - bias, Z * wide + rounding, above + rounding, _notes(evaluations))


def game_value(model: SampleModel, strategies: Sequence[Strategy]) -> Estimate:
    """What the strategies give against each other. Luck favours each side, so it is not corrected.

    The interval reaches what each secures against a best reply, for which untried pairs are ideal.
    """
    problem, seen = model.problem, empirical(model.problem.counts)
    played = PolicyEvaluation(model, product(problem.arena, *strategies))
    ideal = max(np.abs(played.values).max(), np.abs(model.rewards).max())
    gains = []
    for side in (1, 0):
        limits = working_limits(problem, side)._replace(unseen=ideal)
        reply = plan_for(problem, seen, side, strategies[1 - side], limits=limits)
        gains.append(max(reply.value - (1 - 2 * side) * played.value, 0))
    below, above = np.hypot(gains, Z * _length(played.errors)) + _ROUNDING * abs(played.value)
    return clipped(around(played.value, below, above, _notes([played])), *value_limits(problem))


def _notes(evaluations: list[PolicyEvaluation]) -> Iterator[str]:
    model = evaluations[0].model
    steps, share = np.max([each.unsupported for each in evaluations], axis=0)
    if share >= _UNSUPPORTED_SHARE or steps >= _UNSUPPORTED_STEPS:
        amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
        yield (
            f"It rests on pairs with no data for {amount} of the steps, and takes "
            "those to do what the others did on average."
        )
    if model.problem.data.given_start is None and not len(model.starts):
        yield "No starts are known, so it is an average over the logged states."
    if not model.entries["reward"].any():
        yield "No reward has been seen, and a rare one would not have shown."


def _length(errors: np.ndarray) -> float:
    return float(np.linalg.norm(errors))
