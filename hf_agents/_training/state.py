"""The internal state of an agent."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_agents._learners.model_based import ModelBased
from hf_agents._sources.environments.identity import Identity
from hf_agents._training.collector import Collector
from hf_agents._training.recommendation import Recommendation
from hf_envs._model_labels import PlayerLabels

_OFFLINE_TOLERANCE = 0.06  # See `Recommendation`.


@dataclass(eq=False)
class AgentState:
    collector: Collector
    learner_name: str
    options: dict[str, Any]  # The learner's options.
    environment: Identity
    rng: np.random.Generator  # For `predict`.
    uncounted_steps: int = 0  # The steps played before `num_timesteps` was last reset.
    labels: tuple[PlayerLabels, ...] = ()  # Each player's, if the environment's model has any.
    is_learning: bool = False  # Whether a call to `learn` is under way.
    # A cache, with the inputs that it was derived from.
    _latest: tuple[Any, Recommendation] | None = None

    @property
    def target_gap(self) -> float | None:
        """The last call's epsilon, if the learner is model-based, since no other can aim for it."""
        return self.collector.epsilon if isinstance(self.collector.learner, ModelBased) else None

    @property
    def offline(self) -> bool:
        """Whether the agent was made from a log, and so never has an environment."""
        return not self.collector.data.declared_space

    @property
    def policy(self) -> Any:
        """The recommended `Policy`; in a game, a dict with one for each player."""
        players, policies = self.environment.players, self.recommendation.policies
        return dict(zip(players, policies, strict=True)) if players else policies[0]

    @property
    def recommendation(self) -> Recommendation:
        collector, epsilon = self.collector, self.target_gap
        inputs = collector.problem.declared, collector.data.batches, collector.plans, epsilon
        if self._latest is None or self._latest[0] != inputs:
            tolerance = (
                _OFFLINE_TOLERANCE if self.offline else None if epsilon is None else math.inf
            )
            made = Recommendation(
                collector.problem, collector.learner, self.rng, epsilon, tolerance
            )
            self._latest = inputs, made
        # Connecting an environment revises the problem, and must not change a loaded policy.
        self._latest[1].problem = collector.problem
        self._latest[1].relabel(self.labels)
        return self._latest[1]
