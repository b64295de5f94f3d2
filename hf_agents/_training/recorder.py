"""Adds batches from any source to the dataset, and remembers any assumption that they refute."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.change import ChangeTest
from hf_agents._bounds.checks.declarations import check_costs, check_rewards
from hf_agents._bounds.checks.markov import NotMarkovWarning, markov_refutation
from hf_agents._data.counts import Batch, rows_of
from hf_agents._learners.learner import Learner
from hf_agents._learners.task import Task, problem_of
from hf_agents._sources.environments.identity import MISMATCH

_FIRST_CHECK = 5000  # In steps.


class Recorder:
    def __init__(self, task: Task, learner: Learner | None = None) -> None:
        self._task, self._learner = task, learner
        self.not_markov: str | None = None  # Why the data are not Markov. It is never cleared.
        # Why the data contradict the declarations. It is cleared when those change.
        self.declarations_broken: str | None = None
        self._steps_checked, self._warned = 0, False
        self._change_test: ChangeTest | None = None
        self._samples_compared = 0

    @property
    def refuted(self) -> str | None:
        return self.not_markov or self.declarations_broken

    def record(self, batch: Batch, histories: Any = None, costs: Any = None) -> None:
        """Add a batch. Pass each row's `HISTORY` if its step is exact, and no rows were merged.

        The `costs` of its rows are read only under a cost limit.
        """
        finite, problem = np.isfinite(batch.rewards), problem_of(self._task)
        if not finite.all():
            columns = (each if each is None else each[finite] for each in (histories, costs))
            self.record(rows_of(batch, finite), *columns)
            raise ValueError(
                f"The environment paid a reward of {batch.rewards[~finite][0]}. Make every reward "
                "a finite number. The other transitions were kept."
            )
        problem.data.add(batch, histories)
        if constrained := problem.objective.constrained and len(batch.pairs):
            problem.data.costs.add(batch, costs)
            if histories is not None:
                spent = batch._replace(rewards=costs)
                problem.data.costs.by_context.add(spent, histories)
        if self._change_test:
            self._change_test.add(batch, costs)
        span = (batch.rewards.min(), batch.rewards.max()) if len(batch.rewards) else None
        if self._learner is not None:
            self._learner.observe(batch)  # Last, since it may write to the batch.
        check_rewards(problem.declared.reward_range, span)
        if constrained:
            steps, totals = (costs.min(), costs.max()), problem.data.costs.total_span
            check_costs(problem.declared.cost_range, steps, totals)
        self.require_no_change(growth=2)
        if histories is not None and problem.data.timesteps > _FIRST_CHECK:
            self.check_markov(growth=2)

    def watch_for_change(self) -> None:
        """From now on, test the new samples against all that came before."""
        problem = problem_of(self._task)
        if problem.counts.visits.any():
            self._change_test, self._samples_compared = ChangeTest(problem, problem.index), 0

    def change_found_by(self, test: ChangeTest) -> str | None:
        """How new samples differ from old. Where those are not Markov, that shows no change."""
        difference = None if self.not_markov else test.difference()
        return None if difference and markov_refutation(problem_of(self._task)) else difference

    def require_no_change(self, growth: float) -> None:
        """Raise on finding that the new samples differ from the old."""
        if self._test_for_change(growth):
            raise ValueError(self.not_markov)

    def _test_for_change(self, growth: float) -> bool:
        """Test the new samples if they have grown `growth`-fold, and return whether they differ.

        By then they have been pooled with the old, so a difference refutes the certificate.
        """
        test = self._change_test
        if test and test.samples > growth * self._samples_compared:
            self._samples_compared = test.samples
            if difference := self.change_found_by(test):
                self.not_markov, self._change_test = MISMATCH.format(difference), None
                return True
        return False

    def with_refutations(self, certificate: Certificate) -> Certificate:
        """Remember the certificate's refutation, if any, and return it with any earlier one."""
        self.declarations_broken = self.declarations_broken or certificate.refuted
        return replace(certificate, refuted=self.refuted)

    def checked(self, certificate: Certificate) -> Certificate:
        """Test the Markov property on all the data, and return the certificate with any refutation.

        Every certificate that a user gets passes through here.
        """
        self.with_refutations(certificate)
        self.check_markov()
        return self.with_refutations(certificate)

    def markov_violation(self) -> str | None:
        """Test the Markov property on all the data, and say how they refute it, if they do."""
        self.check_markov()
        return self.not_markov

    def check_markov(self, growth: float = 1) -> None:
        """Test the Markov property if the steps have grown `growth`-fold since the last test.

        Warns of a refutation, but only once.
        """
        self._test_for_change(growth)
        problem = problem_of(self._task)
        if problem.data.timesteps > growth * self._steps_checked:
            self._steps_checked = problem.data.timesteps
            self.not_markov = self.not_markov or markov_refutation(problem)
        if self.refuted and not self._warned:
            self._warned = True
            message = f"{self.refuted} Learning may still work, but a certificate does not apply."
            warnings.warn(message, NotMarkovWarning, stacklevel=4)
