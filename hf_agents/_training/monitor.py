"""Tests a certificate's assumptions as samples arrive, and remembers any that they refute."""

import warnings
from dataclasses import replace

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.change import ChangeTest
from hf_agents._bounds.checks.markov import NotMarkovWarning, markov_refutation
from hf_agents._data.counts import Samples
from hf_agents._data.problem import Problem
from hf_agents._sources.environments.identity import MISMATCH

_FIRST_CHECK = 5000  # In steps.


class Monitor:
    """The tests read the problem's dataset as it grows, and none of its ranges.

    Attributes:
        samples_refuted: Why the samples are not those of one fixed Markov environment.
            It is never cleared.
        declarations_broken: Why the data contradict the declarations. New declarations clear it.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.samples_refuted: str | None = None
        self.declarations_broken: str | None = None
        self._steps_checked, self._has_warned = 0, False
        self._change_test: ChangeTest | None = None
        self._samples_compared = 0

    @property
    def refuted(self) -> str | None:
        return self.samples_refuted or self.declarations_broken

    def watch_for_change(self) -> None:
        """From now on, test the new samples against all that came before."""
        if self._problem.counts.visits.any():
            self._change_test = ChangeTest(self._problem, self._problem.index)
            self._samples_compared = 0

    def observe(self, samples: Samples) -> None:
        if self._change_test:
            self._change_test.add(samples)

    def check_during_play(self, samples: Samples) -> None:
        """Run each test whose samples have doubled since it last ran."""
        self.require_no_change(growth=2)
        if samples.histories is not None and self._problem.data.timesteps > _FIRST_CHECK:
            self.check_markov(growth=2)

    def change_found_by(self, test: ChangeTest) -> str | None:
        """How new samples differ from old. Where those are not Markov, that shows no change."""
        difference = None if self.samples_refuted else test.difference()
        return None if difference and markov_refutation(self._problem) else difference

    def require_no_change(self, growth: float) -> None:
        """Raise on finding that the new samples differ from the old."""
        if self._test_for_change(growth):
            raise ValueError(self.samples_refuted)

    def _test_for_change(self, growth: float) -> bool:
        """Test the new samples if they have grown `growth`-fold, and return whether they differ.

        By then they have been pooled with the old, so a difference refutes the certificate.
        """
        test = self._change_test
        if test and test.samples > growth * self._samples_compared:
            self._samples_compared = test.samples
            if difference := self.change_found_by(test):
                self.samples_refuted, self._change_test = MISMATCH.format(difference), None
                return True
        return False

    def record_refutation(self, certificate: Certificate) -> Certificate:
        """Remember the certificate's refutation, if any, and return it with any earlier one."""
        self.declarations_broken = self.declarations_broken or certificate.refuted
        return replace(certificate, refuted=self.refuted)

    def checked(self, certificate: Certificate) -> Certificate:
        """Test the Markov property on all the data, and return the certificate with any refutation.

        Every certificate that a user gets passes through here.
        """
        self.record_refutation(certificate)  # First, so that `check_markov` warns of it.
        self.check_markov()
        return self.record_refutation(certificate)

    def markov_violation(self) -> str | None:
        """Test the Markov property on all the data, and say how they refute it, if they do."""
        self.check_markov()
        return self.samples_refuted

    def check_markov(self, growth: float = 1) -> None:
        """Test the Markov property if the steps have grown `growth`-fold since the last test.

        Warns of a refutation, but only once.
        """
        self._test_for_change(growth)
        problem = self._problem
        if problem.data.timesteps > growth * self._steps_checked:
            self._steps_checked = problem.data.timesteps
            self.samples_refuted = self.samples_refuted or markov_refutation(problem)
        if self.refuted and not self._has_warned:
            self._has_warned = True
            message = f"{self.refuted} Learning may still work, but a certificate does not apply."
            warnings.warn(message, NotMarkovWarning, stacklevel=4)
