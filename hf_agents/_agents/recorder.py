"""Takes batches from any source into a problem's experience, and on to its learner."""

import warnings

import numpy as np

from hf_agents._certificates.checks import NotMarkovWarning, check_rewards, check_steps, refutation
from hf_agents._core.counts import Batch, rows_of
from hf_agents._core.learner import Learner
from hf_agents._core.problem import Problem

_FIRST_AUDIT = 5000


class Recorder:
    def __init__(self, problem: Problem, learner: Learner) -> None:
        self.problem, self.learner = problem, learner
        self.revision = 0  # Grows whenever what was derived from the problem goes stale.
        self._steps_audited, self._warned = 0, False

    def record(self, batch: Batch, by_step: bool = False) -> None:
        """`by_step` if each row happened at its own step."""
        finite = np.isfinite(batch.rewards)
        if not finite.all():
            self.record(rows_of(batch, finite), by_step)
            raise ValueError(
                f"The environment paid a reward of {batch.rewards[~finite][0]}. Make every reward "
                "a finite number. The other transitions were kept."
            )
        self.problem.experience.add(batch, by_step)
        self.revision += 1
        span = (batch.rewards.min(), batch.rewards.max()) if len(batch.rewards) else None
        self.learner.observe(batch)  # Last, since it may write to the batch.
        check_rewards(self.problem, span)
        if by_step and self.problem.experience.timesteps > _FIRST_AUDIT:
            self.audit(growth=2)

    def audit(self, growth: float = 1) -> None:
        """Test the steps if there are `growth` times as many by now, and warn once of any refutation."""
        steps = self.problem.experience.timesteps
        if steps > growth * self._steps_audited:
            self._steps_audited = steps
            check_steps(self.problem)
        if (refuted := refutation(self.problem)) and not self._warned:
            self._warned = True
            message = f"{refuted} Learning may still work, but a certificate does not apply."
            warnings.warn(message, NotMarkovWarning, stacklevel=4)
