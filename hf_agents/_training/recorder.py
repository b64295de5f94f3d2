"""Adds batches from any source to the dataset, and remembers how the data have refuted a proof."""

import warnings
from dataclasses import replace

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.declarations import check_rewards
from hf_agents._bounds.checks.markov import NotMarkovWarning, step_dependence
from hf_agents._data.counts import Batch, rows_of
from hf_agents._learners.learner import Learner
from hf_agents._learners.task import Task, problem_of

_FIRST_CHECK = 5000  # In steps.


class Recorder:
    def __init__(self, task: Task, learner: Learner | None = None) -> None:
        self._task, self._learner = task, learner
        self.not_markov: str | None = None  # This verdict stands for good.
        self.bounds_broken: str | None = None  # This one lasts until the declarations change.
        self._steps_checked, self._warned = 0, False

    @property
    def refuted(self) -> str | None:
        return self.not_markov or self.bounds_broken

    def record(self, batch: Batch, by_step: bool = False) -> None:
        """`by_step` if each row happened at its own step."""
        finite, problem = np.isfinite(batch.rewards), problem_of(self._task)
        if not finite.all():
            self.record(rows_of(batch, finite), by_step)
            raise ValueError(
                f"The environment paid a reward of {batch.rewards[~finite][0]}. Make every reward "
                "a finite number. The other transitions were kept."
            )
        problem.data.add(batch, by_step)
        span = (batch.rewards.min(), batch.rewards.max()) if len(batch.rewards) else None
        if self._learner is not None:
            self._learner.observe(batch)  # Last, since it may write to the batch.
        check_rewards(problem.declared.reward_range, span)
        if by_step and problem.data.timesteps > _FIRST_CHECK:
            self.check_markov(growth=2)

    def with_verdicts(self, certificate: Certificate) -> Certificate:
        """Remember any refutation in it, and give it any that was found earlier."""
        self.bounds_broken = self.bounds_broken or certificate.refuted
        return replace(certificate, refuted=self.refuted)

    def checked(self, certificate: Certificate) -> Certificate:
        """Likewise, after a test of the Markov property on all the data. Users get only these."""
        self.with_verdicts(certificate)
        self.check_markov()
        return self.with_verdicts(certificate)

    def check_markov(self, growth: float = 1) -> None:
        """Test it if there are `growth` times as many steps by now, and warn once of a refutation."""
        problem = problem_of(self._task)
        if problem.data.timesteps > growth * self._steps_checked:
            self._steps_checked = problem.data.timesteps
            self.not_markov = self.not_markov or step_dependence(problem)
        if self.refuted and not self._warned:
            self._warned = True
            message = f"{self.refuted} Learning may still work, but a certificate does not apply."
            warnings.warn(message, NotMarkovWarning, stacklevel=4)
