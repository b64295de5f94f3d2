"""Off-policy evaluation: the value of a given policy, from a log."""

import contextlib
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hf_agents._bounds.certificate import Certificate, with_estimate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.costs import CostByCounts
from hf_agents._core.declarations import Declarations, with_cost_limit
from hf_agents._core.layout import END
from hf_agents._core.objectives import Objective
from hf_agents._core.split import CHOSEN_OFFLINE, Split, with_cost
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_problem
from hf_agents._estimates.from_counts import CountsEstimator, Subject
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.result import Estimate, Measurement, NoEstimateError
from hf_agents._evaluation.reader import AnyPolicy, needs_numbers, read_policy, resolve_policy
from hf_agents._evaluation.tabulation import agree_elsewhere, stateless_on_log, strategy_on_log
from hf_agents._learners.cautious import Selection
from hf_agents._learners.within_limit import LimitedSelection
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._policies.policy_table import PolicyTable, require_covered
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.logs.defaults import dataset_for, objective_for
from hf_agents._sources.logs.fingerprints import overlaps
from hf_agents._sources.logs.intake import take_in
from hf_agents._sources.logs.log import Log, in_indices, log_content
from hf_agents._training.monitor import Monitor
from hf_envs._labels import as_label
from hf_envs._spaces import Codec


class LoggedPolicy(NamedTuple):
    """A policy on a log's states.

    Attributes:
        stateless: What it plays without `predict`'s state, if that differs.
        is_fitted: Whether it was chosen from this log, or None if that is unknown.
    """

    strategy: Strategy
    stateless: Strategy | None = None
    is_fitted: bool | None = None


class LogEstimator:
    """Estimates policies from a log's counts. Pass the `selection` from those, if it has been made."""

    def __init__(
        self, problem: Problem, samples_refuted: str | None, selection: Selection | None = None
    ) -> None:
        if samples_refuted:
            raise NoEstimateError(f"There is no estimate from this log. {samples_refuted}")
        ends = problem.counts.entries["successor"] == END
        if problem.data.why_no_start and ends.any() and not ends.all():
            raise NoEstimateError(
                "There is no estimate, since the log does not tell where episodes start. Add a column "
                "episode, or pass Log(..., initial=STATE) (--initial STATE)."
            )
        self._problem, self._selection = problem, selection or Selection(problem)

    def value(self, policy: LoggedPolicy, rival: LoggedPolicy | None = None) -> Estimate:
        """Estimate the policy's value, less that of any rival."""
        if rival is None:
            return self._estimate(CountsEstimator.value, [policy])
        return self._estimate(CountsEstimator.lead, [policy, rival])

    def improvement(self, policy: LoggedPolicy) -> Estimate:
        """Estimate the policy's lead over the behaviour policy."""
        return self._estimate(CountsEstimator.improvement, [policy])

    def measure(self, policy: LoggedPolicy) -> Measurement:
        """Estimate the value of an agent's own policy, and under a limit its cost."""
        if not self._problem.objective.has_cost_limit:
            return Measurement(self.value(policy))
        model = ImputedModel(cost_problem(self._problem))
        costs = CountsEstimator(model, self._chooser.held_out_costs)
        return Measurement(self.value(policy), costs.value(self._subject(policy)))

    def _estimate(
        self, quantity: Callable[..., Estimate], policies: list[LoggedPolicy]
    ) -> Estimate:
        subjects = list(map(self._subject, policies))
        held_out = self._chooser.held_out if any(each.refit for each in subjects) else []
        estimator = CountsEstimator(self._selection.model, held_out)
        found = quantity(estimator, *subjects)
        if policies[0].is_fitted is None and not subjects[0].refit:
            caution = "It is too high if the policy was chosen from this log."
            found = replace(found, note=f"{found.note} {caution}".strip())
        if policies[0].stateless is None:
            return found
        plain = (
            subject._replace(strategy=policy.stateless or policy.strategy)
            for policy, subject in zip(policies, subjects, strict=True)
        )
        try:
            return replace(found, stateless=quantity(estimator, *plain))
        except NoEstimateError as error:
            return replace(found, stateless=Estimate(math.nan, -math.inf, math.inf, str(error)))

    def _subject(self, policy: LoggedPolicy) -> Subject:
        strategy, _, is_fitted = policy
        if is_fitted is None:
            is_fitted = self._selection.is_matched_by(strategy)
        return Subject(strategy, self._chooser.refit(strategy) if is_fitted else None)

    @cached_property
    def _chooser(self) -> Any:
        is_limited = self._problem.objective.has_cost_limit
        return LimitedSelection(self._problem) if is_limited else self._selection


class OffPolicyEvaluation:
    """A log's counts, on which given policies are certified or estimated.

    Args:
        horizon: As the user gave it, which shows whether the objective was inferred.
        split: A share for `fixed` says that the policies were chosen independently of the log.
    """

    def __init__(
        self,
        log: Log,
        objective: Objective,
        horizon: Any,
        declared: Declarations,
        split: Split = CHOSEN_OFFLINE,
    ) -> None:
        split = with_cost(split) if objective.has_cost_limit else split
        data = dataset_for(log, objective, horizon, more_actions=[None])
        self._problem = Problem(data, objective, declared, split)
        self._fixed, self._rows = split.fixed > 0, log_content(log)[0]
        self._log, self._actions = log, Codec(self._rows.action_space, "action")
        self._monitor = Monitor(self._problem)
        take_in(self._problem, log, data.add)

    def certify(self, source: Any, against: Any) -> Certificate:
        limit, declared = self._problem.objective.cost_limit, self._problem.declared
        if declared.reward_range is None and limit is None:
            raise ValueError(
                "A certificate from a log needs a bound on one reward. Declare reward_range=(low, "
                "high), or --reward-range LOW HIGH; also declare value_range if you can, for tighter "
                "bounds. An estimate needs neither."
            )
        if reason := self._problem.data.why_no_start:
            raise ValueError(reason)
        (policy, read), certifier, rival = self._read(source), Certifier(self._problem), None
        if against is None:
            found = certifier.of_policy(policy.strategy)
        else:
            rival, other = self._read(against)
            alike = agree_elsewhere(read, other, self._problem)
            found = certifier.of_difference(policy.strategy, rival.strategy, alike)
        if limit is not None:
            cost_upper = CostByCounts(self._problem).at_most(policy.strategy)
            found = replace(found, cost_limit=limit, cost_upper=cost_upper)
        found = self._monitor.checked(found)
        if self._problem.data.inferred_horizon and declared.reward_range and math.isinf(found.gap):
            warnings.warn(
                "Every episode terminated, so the value is the total until the end, and a bound on "
                "that is infinite. For finite bounds, pass horizon=N (--horizon N).",
                stacklevel=3,
            )
        with contextlib.suppress(NoEstimateError):
            found = with_estimate(found, self._estimator().value(policy, rival))
        return found

    def estimate(self, source: Any, against: Any) -> Estimate:
        policy, _ = self._read(source)
        if is_behaviour(against):
            return self._estimator().improvement(policy)
        return self._estimator().value(policy, None if against is None else self._read(against)[0])

    def _estimator(self) -> LogEstimator:
        return LogEstimator(self._problem, self._monitor.markov_violation())

    def _read(self, source: Any) -> tuple[LoggedPolicy, AnyPolicy]:
        """The policy on the log's states, and as it was read."""
        numbered = all(isinstance(as_label(state), int) for state in self._rows.state_labels)
        if isinstance(source, np.ndarray | list | tuple) and not numbered:
            raise needs_numbers()
        source = resolve_policy(source)
        read = read_policy(source, self._problem.index.codecs[0], self._actions)
        if isinstance(read, PolicyTable):
            require_covered(read, self._problem.horizon)
        learned = _has_learned_from(self._log, source)
        if learned and self._fixed:
            raise ValueError(
                "The agent has learned from this log, so its policy was not fixed in advance. Leave "
                "fixed_in_advance out, or pass a log of other episodes."
            )
        policy = LoggedPolicy(
            strategy_on_log(read, self._problem, self._actions),
            stateless_on_log(source, self._problem, self._actions),
            is_fitted=learned if learned or self._fixed else None,
        )
        return policy, read


def estimate_on_log(
    log: Log,
    source: Any,
    against: Any,
    horizon: Any,
    gamma: Any,
    step_dependent: Any,
    declared: Declarations,
) -> Estimate:
    """For an agent that learned from this log, what is not given is as the agent had it."""
    source, limit = resolve_policy(source), None
    if _has_learned_from(log, source) and (learned_for := policy_table(source).learned_for):
        own, own_declarations = learned_for
        if horizon is None and gamma is None:
            horizon, gamma = own.horizon or math.inf, own.gamma
            step_dependent = step_dependent or own.step_dependent
        declared = own_declarations if declared == Declarations() else declared
        limit = None if log_content(log)[0].costs is None else own.cost_limit
        declared = declared if limit is not None else replace(declared, cost_range=None)
    objective = with_cost_limit(objective_for(log, horizon, gamma, step_dependent), declared, limit)
    return OffPolicyEvaluation(log, objective, horizon, declared).estimate(source, against)


def _has_learned_from(log: Log, source: Any) -> bool:
    if not isinstance(source, Policy) or not (table := policy_table(source)).learned_from:
        return False
    with contextlib.suppress(ValueError):  # The log has labels that the policy's model lacks.
        log = in_indices(log, table.labels)
    return overlaps(log_content(log)[0], table)


def is_behaviour(against: Any) -> bool:
    return isinstance(against, str) and against.strip().lower() in ("behaviour", "behavior")
