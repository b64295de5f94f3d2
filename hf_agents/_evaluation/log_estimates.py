"""Estimates from a log, which allow for the luck in a policy that was chosen from that log."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from hf_agents._core.layout import END
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_problem
from hf_agents._estimates.estimate import Estimate, Measurement, NoEstimateError
from hf_agents._estimates.from_counts import CountsEstimator, Subject
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._learners.cautious import Selection
from hf_agents._learners.within_limit import LimitedSelection
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.logs.terms import missing_start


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
        self, problem: Problem, not_markov: str | None, selection: Selection | None = None
    ) -> None:
        if not_markov:
            raise NoEstimateError(f"There is no estimate from this log. {not_markov}")
        ends = problem.counts.entries["successor"] == END
        if missing_start(problem.data) and ends.any() and not ends.all():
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
        if not self._problem.objective.constrained:
            return Measurement(self.value(policy))
        model = SampleModel(cost_problem(self._problem))
        costs = CountsEstimator(model, self._chooser.held_out_costs)
        return Measurement(self.value(policy), costs.value(self._subject(policy)))

    def _estimate(
        self, question: Callable[..., Estimate], policies: list[LoggedPolicy]
    ) -> Estimate:
        subjects = list(map(self._subject, policies))
        held_out = self._chooser.held_out if any(each.refit for each in subjects) else []
        estimator = CountsEstimator(self._selection.model, held_out)
        found = question(estimator, *subjects)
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
            return replace(found, stateless=question(estimator, *plain))
        except NoEstimateError as error:
            return replace(found, stateless=Estimate(math.nan, -math.inf, math.inf, str(error)))

    def _subject(self, policy: LoggedPolicy) -> Subject:
        strategy, _, is_fitted = policy
        if is_fitted is None:
            is_fitted = self._selection.is_matched_by(strategy)
        return Subject(strategy, self._chooser.refit(strategy) if is_fitted else None)

    @cached_property
    def _chooser(self) -> Any:
        is_limited = self._problem.objective.constrained
        return LimitedSelection(self._problem) if is_limited else self._selection
