"""Q-learning (Watkins & Dayan, 1992), with ε-greedy play.

    Q(s, a) += α·(r + γ·max Q(s', ·) - Q(s, a)),   α = (memory + 1)/(memory + n),   γ = max(1 - 2/H, 0.9)

Q starts optimistically, at the default learner's Q-value for an untried pair, which explores better
than ε alone. The target bootstraps through truncation, but not through termination. A task's own
discount takes the place of γ.
"""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import END
from hf_agents._data.counts import Batch
from hf_agents._learners.baselines.model_free import ModelFree
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.pacing import optimistic_limits
from hf_agents._planning.robust.limits import timing_of, unseen_value, value_cap
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import as_fraction, as_positive


class QLearning(ModelFree):
    suits = ("mdp", "discounted", "total")

    def __init__(
        self, task: Task, rng: np.random.Generator, exploration: float = 0.1, memory: float = 10
    ) -> None:
        super().__init__(task, rng)
        self._exploration = as_fraction(exploration, "exploration")
        self._memory = as_positive(memory, "memory")

    @property
    def _q(self) -> np.ndarray:
        limits = optimistic_limits(self._problem, 0, episodes=0)
        limits = limits.timed(timing_of(self._problem))
        return self.table("q", unseen_value(limits, value_cap(limits, self._problem.steps - 1)))

    def plan(self, now: Moment) -> Plan:
        legal = self._problem.arena.joint
        weights = np.repeat(self._exploration / legal.widths, legal.widths)
        weights[legal.best(self._q + 1e-12 * self.rng.random(len(weights)))] += (
            1 - self._exploration
        )
        return self.follow(Strategy.mixed(weights[None], legal), now)

    def observe(self, batch: Batch) -> None:
        discount, first = max(1 - 2 / self._problem.steps, 0.9), self._problem.arena.joint.first
        discount = self.task.gamma if self.task.gamma < 1 else discount
        _update(self._q, self.table("n", 0), first, batch, discount, self._memory)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        legal = self._problem.arena.joint
        best = legal.best(np.where(self.table("n", 0) > 0, self._q, -np.inf))
        return self._problem.recommendation(Strategy.pure(best - legal.first[:-1]))


@kernel
def _update(
    q: np.ndarray, n: np.ndarray, first: np.ndarray, batch: Batch, discount: float, memory: float
) -> None:
    for row, pair in enumerate(batch.pairs):
        after = batch.next_states[row]
        for _ in range(batch.counts[row]):
            n[pair] += 1
            future = 0.0 if after == END else q[first[after] : first[after + 1]].max()
            rate = (memory + 1) / (memory + n[pair])
            q[pair] += rate * (batch.rewards[row] + discount * future - q[pair])
