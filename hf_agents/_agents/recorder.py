"""Takes batches from any source into a problem's experience, and on to its learner."""

import numpy as np

from hf_agents._certificates.checks import check_rewards
from hf_agents._core.counts import Batch, rows_of
from hf_agents._core.learner import Learner
from hf_agents._core.problem import Problem


class Recorder:
    def __init__(self, problem: Problem, learner: Learner) -> None:
        self.problem, self.learner = problem, learner
        self.revision = 0  # Grows whenever what was derived from the problem goes stale.

    def record(self, batch: Batch) -> None:
        finite = np.isfinite(batch.rewards)
        if not finite.all():
            self.record(rows_of(batch, finite))
            raise ValueError(
                f"The environment paid a reward of {batch.rewards[~finite][0]}. Make every reward "
                "a finite number. The other transitions were kept."
            )
        self.problem.experience.add(batch)
        self.revision += 1
        span = (batch.rewards.min(), batch.rewards.max()) if len(batch.rewards) else None
        self.learner.observe(batch)  # Last, since it may write to the batch.
        check_rewards(self.problem, span)
