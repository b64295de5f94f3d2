"""All that an agent holds behind its public face."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_agents._agents.collector import Collector
from hf_agents._agents.offline.recommendation import OfflineRecommendation
from hf_agents._agents.recommendation import Recommendation
from hf_agents._learners.model_based import ModelBased


@dataclass(eq=False)
class AgentState:
    collector: Collector
    learner_name: str
    options: dict[str, Any]  # The learner's.
    environment: dict[str, Any]  # As `identify` describes it.
    rng: np.random.Generator  # For `predict`.
    uncounted_steps: int = 0  # Those before `num_timesteps` was last reset.
    _latest: Recommendation | None = None

    @property
    def proving(self) -> float | None:
        """The last call's epsilon. Only a learner that plans on the counts can be steered for it."""
        return self.collector.epsilon if isinstance(self.collector.learner, ModelBased) else None

    @property
    def recommendation(self) -> Recommendation:
        if self._latest is None or self._latest.revision != self.collector.recorder.revision:
            kind = OfflineRecommendation if self.collector.problem.offline else Recommendation
            self._latest = kind(self.collector.recorder, self.rng, self.proving)
        return self._latest
