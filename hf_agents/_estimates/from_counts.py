"""Estimates from counts: a policy's value in the empirical model, or on held-out samples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hf_agents._core.objectives import NEGLIGIBLE_TAIL
from hf_agents._estimates.folds import CrossValidation, Refit
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.missing_data import allowance_for_missing_data
from hf_agents._estimates.policy_evaluation import PolicyEvaluation, rough_evaluation
from hf_agents._estimates.result import Estimate, Z, around, clipped, never_ending
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import plan_for
from hf_agents._planning.robust.limits import value_limits, working_limits
from hf_agents._policies.strategy import Strategy, product

_PAST = 1.5  # The standard errors by which an interval reaches past the in-sample value.
_RULE_OF_THREE = 3  # What n samples have not shown has a chance of up to about 3/n.
_ROUNDING = 1e-9

_MOST_EXTRAPOLATED = 4  # The unseen part of the returns counts as at most this many times the seen.


class Subject(NamedTuple):
    """A policy to estimate. If it was chosen from the samples, `refit` repeats that choice."""

    strategy: Strategy
    refit: Refit | None = None


class _Reading(NamedTuple):
    value: float
    error: float  # The standard error.


class CountsEstimator:
    """Estimates policies in an MDP. Those that were chosen from its samples need `held_out` folds."""

    def __init__(self, model: ImputedModel, held_out: Sequence[ImputedModel] = ()) -> None:
        self._model, self._held_out = model, held_out

    def value(self, policy: Subject) -> Estimate:
        own = self._evaluation(policy)
        found = self._interval([policy], [own], _Reading(own.value, _length(own.errors)))
        return clipped(found, *value_limits(self._model.problem))

    def lead(self, policy: Subject, rival: Subject) -> Estimate:
        own, other = map(self._evaluation, (policy, rival))
        lead = _Reading(own.value - other.value, _length(own.errors - other.errors))
        return self._interval([policy, rival], [own, other], lead)

    def improvement(self, policy: Subject) -> Estimate:
        """The policy's lead over the behaviour policy, whose value the log's own returns give."""
        behaviour = Subject(self._model.behaviour_policy())
        own, other = map(self._evaluation, (policy, behaviour))
        value, variance, doubt = behaviour_value(other)
        lead = _Reading(own.value - value, _length(own.errors - other.errors))
        found = self._interval([policy, behaviour], [own], lead, variance)
        return replace(found, low=found.low - doubt, high=found.high + doubt)

    def _evaluation(self, policy: Subject) -> PolicyEvaluation:
        """Allow for an unseen reward: by the declared range, or if all were equal, by their size."""
        declared, entries = self._model.problem.declared, self._model.entries
        surprise = 0.0
        if declared.reward_range:
            surprise = (declared.reward_range[1] - declared.reward_range[0]) / 2
        if not (np.ptp(entries["reward"]) or entries["scatter"].any()):
            surprise = max(surprise, _RULE_OF_THREE / Z * abs(entries["reward"][0]))
        surprise = 0.0 if declared.deterministic_steps else surprise
        return PolicyEvaluation(self._model, policy.strategy, least_surprise=surprise)

    def _interval(
        self,
        policies: Sequence[Subject],
        evaluations: Sequence[PolicyEvaluation],
        in_sample: _Reading,
        more_variance: float = 0.0,
    ) -> Estimate:
        """Return a 95% interval around the held-out value, widened to include the in-sample value.

        It is widened again for the steps with no data. `more_variance` adds to both errors.
        """
        signed = list(zip((1, -1), policies, evaluations, strict=False))
        missing = [allowance_for_missing_data(own, bool(policy.refit)) for _, policy, own in signed]
        if drifts := [sign * own.drift for sign, _, own in signed if own.drift]:
            return never_ending(drifts[0])
        luck = self._luck(policies)
        value = in_sample.value - luck.value
        error = math.sqrt(in_sample.error**2 + more_variance)
        reach = Z * math.sqrt(max(in_sample.error, luck.error) ** 2 + more_variance)
        if not self._model.entries["reward"].any():  # The rule of three, for a reward of about 2.
            reach = Z * _RULE_OF_THREE / max(self._model.problem.data.episodes, 1)
        below = max(reach, _PAST * error - luck.value) + _ROUNDING * abs(value)
        above = max(reach, _PAST * error + luck.value) + _ROUNDING * abs(value)
        below += -missing[0].low + sum(each.high for each in missing[1:])
        above += missing[0].high - sum(each.low for each in missing[1:])
        return around(value, below, above, [*(each.note for each in missing), *_notes(self._model)])

    def _luck(self, policies: Sequence[Subject]) -> _Reading:
        """The in-sample value less the held-out one, for the first policy less any second.

        The error is that of the held-out value.
        """
        if not any(map(self._depends_on_luck, policies)):
            return _Reading(0.0, 0.0)
        luck, validations = 0.0, []
        for sign, (strategy, refit) in zip((1, -1), policies, strict=False):
            by_fold = refit.by_fold if refit else [strategy] * len(self._held_out)
            validations.append(CrossValidation(self._held_out, by_fold))
            if refit:  # A policy that outdoes our own choice is taken to be luckier, not better.
                in_sample = max(
                    rough_evaluation(self._model, each).value for each in (strategy, refit.on_all)
                )
                luck += sign * (in_sample - validations[-1].value)
        return _Reading(luck, validations[0].standard_error(*validations[1:]))

    def _depends_on_luck(self, policy: Subject) -> bool:
        """Whether any fold would have chosen a policy of another value."""
        if policy.refit is None:
            return False
        values = [
            rough_evaluation(self._model, each).value
            for each in (policy.refit.on_all, *policy.refit.by_fold)
        ]
        return bool(np.ptp(values) > _ROUNDING * abs(values[0]))


def game_value(model: ImputedModel, strategies: Sequence[Strategy]) -> Estimate:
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
    return clipped(around(played.value, below, above, _notes(model)), *value_limits(problem))


def _notes(model: ImputedModel) -> Iterator[str]:
    if model.problem.data.given_start is None and not len(model.starts):
        yield "No starts are known, so it is an average over the logged states."
    if not model.entries["reward"].any():
        yield "No reward has been seen, and a rare one would not have shown."


def _length(errors: np.ndarray) -> float:
    return float(np.linalg.norm(errors))


class BehaviourValue(NamedTuple):
    """The value, the variance that the drawn actions add to the model's, and a further allowance."""

    value: float
    variance: float
    doubt: float = 0.0


def behaviour_value(modelled: PolicyEvaluation) -> BehaviourValue:
    """The mean logged return, in which the empirical model completes each episode that was cut.

    `modelled` evaluates what each state did on average. That is not the behaviour policy if that
    keeps to a choice within an episode, as in an A/B test. So where the returns clearly differ from
    the model, the completions are doubted in the same proportion.
    """
    problem = modelled.model.problem
    totals, cuts = problem.data.behaviour_returns.T
    if len(totals) < 2:
        return BehaviourValue(modelled.value, modelled.variance_from_actions())
    cut, tails = cuts > 0, np.where(cuts > 0, problem.objective.gamma**cuts, 0)
    returns = totals.copy()
    returns[cut] += tails[cut] * modelled.value_after(
        problem.data.behaviour_last_pairs[cut], cuts[cut] - 1
    )
    value, sampling = returns.mean(), returns.var(ddof=1) / len(returns)
    variance = max(sampling - modelled.errors @ modelled.errors, 0)
    if (unseen := tails.mean()) < NEGLIGIBLE_TAIL:
        return BehaviourValue(value, variance)
    excess = max(abs(value - modelled.value) - Z * math.sqrt(sampling), 0)
    doubt = excess * unseen / max(1 - unseen, 1 / _MOST_EXTRAPOLATED)
    return BehaviourValue(value, max(variance, modelled.variance_from_actions()), doubt)
