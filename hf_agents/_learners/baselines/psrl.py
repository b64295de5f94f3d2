"""Posterior sampling for reinforcement learning (Osband, Russo & Van Roy, 2013).

Draw a model from the posterior, and play its optimal policy. Each pair has a Dirichlet-process
prior, of total weight `prior`, on outcomes: a uniform successor or the end, with a uniform reward.

Departures: a draw from the prior is truncated to a few outcomes, which keeps the model sparse. An
untried pair gets the highest possible Q-value. A model is drawn anew when a count has grown, and
also as episodes pass.
"""

import numpy as np

from hf_agents._core.layout import END
from hf_agents._learners.learner import Moment, Plan
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.pacing import optimistic_limits
from hf_agents._learners.task import Task
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_envs._inputs import as_positive

_ATOMS = 3


class PSRL(ModelBased):
    suits = ("mdp", "discounted", "total")

    def __init__(self, task: Task, rng: np.random.Generator, prior: float = 1) -> None:
        super().__init__(task, rng)
        self._prior = as_positive(prior, "prior")

    def plan(self, now: Moment) -> Plan:
        return self._explore(self._sample(now), now, episodes=1 + now.episodes // 100)

    def _sample(self, now: Moment) -> ConfidenceSets:
        problem, rng, seen = self._problem, self.rng, self._problem.counts.entries
        size, pairs = problem.num_states, np.repeat(np.flatnonzero(problem.counts.visits), _ATOMS)
        successors = rng.integers(END, min(problem.index.capacity, 2 * size), size=len(pairs))
        successors[successors >= size] = size + 1  # An undiscovered state has the highest value.
        low, high = (
            -optimistic_limits(problem, 1, now.episodes).reward,
            optimistic_limits(problem, 0, now.episodes).reward,
        )
        mean_errors = np.sqrt(seen["scatter"]) / seen["count"] * rng.standard_normal(len(seen))
        return ConfidenceSets.of(
            np.append(seen["pair"], pairs),
            np.append(seen["successor"], successors),
            rng.gamma(np.append(seen["count"], np.full(len(pairs), self._prior / _ATOMS))),
            np.append(seen["reward"] + mean_errors, rng.uniform(low, high, len(pairs))),
            (size, len(problem.counts.visits)),
        )
