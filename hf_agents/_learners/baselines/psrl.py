"""Posterior sampling for reinforcement learning (Osband, Russo & Van Roy, 2013).

Draw a model from the posterior, and play its optimal policy. Each pair has a Dirichlet-process
prior, of total weight `prior`, on outcomes: a uniform successor or the end, with a uniform reward.

Departures: a draw from the prior is truncated to a few outcomes, which keeps the model sparse. An
untried pair gets the highest possible Q-value. A model is drawn anew when a count has grown, and
also as episodes pass.

With `as_printed` it draws a whole model for every episode, with the priors of the paper's experiments:
Dirichlet(1/S) on the successors, and on the reward a normal-gamma with μ = σ² = 1 and a pseudocount
of 1. Once an episode has terminated, the end is one more successor.
"""

import numpy as np
from scipy.special import softmax

from hf_agents._core.compiled import padded
from hf_agents._core.layout import END, ActionSets, Arena
from hf_agents._data.counts import reward_moments
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.model_based import ModelBased, require_episodic
from hf_agents._learners.pacing import optimistic_limits
from hf_agents._planning.robust.limits import Limits
from hf_agents._planning.robust.sets import ConfidenceSets, require_dense, successor_counts
from hf_agents._planning.robust.sweep import sweep
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import as_flag, as_positive

_ATOMS = 3  # The outcomes in a draw from the prior.
_EPISODES_TO_LENGTHEN = 100  # A drawn model may last one more episode for every so many played.


class PSRL(ModelBased):
    suits = ("mdp", "discounted", "total")

    def __init__(
        self, task: Task, rng: np.random.Generator, prior: float = 1, as_printed: bool = False
    ) -> None:
        super().__init__(task, rng)
        self._prior = as_positive(prior, "prior")
        self._as_printed = as_flag(as_printed, "as_printed")
        if self._as_printed:
            require_episodic(self._problem, tuned=prior != 1)

    def plan(self, now: Moment) -> Plan:
        if self._as_printed:
            return Plan(self._problem.policy(self._printed_strategy()), episodes=1)
        return self._explore(self._sample(now), now, 1 + now.episodes // _EPISODES_TO_LENGTHEN)

    def _sample(self, now: Moment) -> ConfidenceSets:
        """Draw a model from the posterior."""
        problem, rng, seen = self._problem, self.rng, self._problem.counts.entries
        size, pairs = problem.num_states, np.repeat(np.flatnonzero(problem.counts.visits), _ATOMS)
        successors = rng.integers(END, min(problem.index.capacity, 2 * size), size=len(pairs))
        successors[successors >= size] = size + 1  # An undiscovered state has the highest value.
        low = -optimistic_limits(problem, 1, now.episodes).reward
        high = optimistic_limits(problem, 0, now.episodes).reward
        mean_errors = np.sqrt(seen["scatter"]) / seen["count"] * rng.standard_normal(len(seen))
        return ConfidenceSets.of(
            np.append(seen["pair"], pairs),
            np.append(seen["successor"], successors),
            rng.gamma(np.append(seen["count"], np.full(len(pairs), self._prior / _ATOMS))),
            np.append(seen["reward"] + mean_errors, rng.uniform(low, high, len(pairs))),
            (size, len(problem.counts.visits)),
        )

    def _printed_strategy(self) -> Strategy:
        """The optimal policy of one draw. States not yet found come last, with no samples."""
        problem, rng, known = self._problem, self.rng, self._problem.num_states
        size, tried, width = problem.index.capacity, problem.num_pairs, problem.num_actions
        first = np.append(problem.arena.joint.first, tried + width * np.arange(1, size - known + 1))
        require_dense(first[-1], size)
        legal = ActionSets(first, np.zeros(first[-1], np.int64))
        seen = successor_counts(problem.counts)[:-1]
        counts = np.full((first[-1], size + 1 if seen[:, END].any() else size), 1 / size)
        counts[:tried, :known] += seen[:, :known]
        counts[:tried, size:] += seen[:, known:]
        # Gamma(a) is Gamma(a + 1)·U^(1/a), whose logarithm does not underflow for a tiny a.
        logs = np.log(rng.gamma(counts + 1)) - rng.exponential(size=counts.shape) / counts
        n = padded(problem.counts.visits, first[-1])
        means, variances = (padded(each, first[-1]) for each in reward_moments(problem.counts))
        spread = 1 + n * variances / 2 + n * (means - 1) ** 2 / (2 * (n + 1))
        deviations = np.sqrt(spread / rng.gamma(1 + n / 2) / (n + 1))
        rewards = rng.normal((1 + n * means) / (n + 1), deviations)
        pairs, successors = np.nonzero(chances := softmax(logs, axis=1))
        sets = ConfidenceSets.of(
            pairs, successors, chances[pairs, successors], rewards[pairs], (size, first[-1])
        )
        arena = Arena(legal, ActionSets.full(size, 1), legal)
        best = sweep(sets, arena, problem.steps, Limits(max(rewards.max(), 0)), 0).free
        return best._replace(choices=best.choices[:, :known].copy())
