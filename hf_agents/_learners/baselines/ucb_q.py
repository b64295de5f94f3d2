"""Q-learning with Hoeffding bonuses (Jin, Allen-Zhu, Bubeck & Jordan, 2018).

    Q_h(s, a) += α·(r + V_{h+1}(s') + bonus - Q_h(s, a)),   α = (H + 1)/(H + n),
    bonus = scale·span/(H·sqrt(n)),   V_h(s) = min(the highest value, max Q_h(s, ·))

Departures: the bonus is scaled down, and the span of the values replaces the powers of H. The
dynamics do not depend on the step here, so each transition updates Q at every step h.
"""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import END
from hf_agents._data.counts import Batch
from hf_agents._learners.baselines.model_free import ModelFree
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._planning.robust.limits import value_cap, working_limits
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import as_positive

_MAX_HORIZON = 10_000


class UCBQ(ModelFree):
    """Options: `scale`; and `memory`, the most that H may be in α, since a large H barely averages."""

    def __init__(
        self, task: Task, rng: np.random.Generator, scale: float = 0.1, memory: float = 100
    ) -> None:
        super().__init__(task, rng)
        problem = self._problem
        if problem.steps > _MAX_HORIZON:
            raise ValueError(
                f"ucb-q keeps a table for every step, up to a horizon of {_MAX_HORIZON:,}. "
                "For a longer one, use a model-based learner."
            )
        self._scale = as_positive(scale, "scale")
        self._memory = min(as_positive(memory, "memory"), problem.steps)
        limits = working_limits(problem, 0)
        self._caps = np.array([value_cap(limits, left) for left in range(problem.steps, 0, -1)])

    @property
    def _q(self) -> np.ndarray:
        return self.table("q", self._caps, self._problem.steps)

    def plan(self, now: Moment) -> Plan:
        return self.follow(self._greedy(self._q), now)

    def observe(self, batch: Batch) -> None:
        bonus = self._scale * max(self._caps[0], 1) / self._problem.steps
        tables = self._q, self.table("n", 0), self._caps, self._problem.arena.joint.first
        _update(*tables, batch, bonus, float(self._memory))

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        tried = self.table("n", 0)[:, None] > 0
        return self._problem.recommendation(self._greedy(np.where(tried, self._q, -np.inf)))

    def _greedy(self, q: np.ndarray) -> Strategy:
        choices = _best_positions(q, self._problem.arena.joint.first)
        return Strategy(np.arange(len(choices)), choices, np.zeros(0))


@kernel
def _best_positions(q: np.ndarray, first: np.ndarray) -> np.ndarray:
    choices = np.zeros((q.shape[1], len(first) - 1), np.int32)
    for s in range(len(first) - 1):
        for position in range(1, first[s + 1] - first[s]):
            for h in range(q.shape[1]):
                if q[first[s] + position, h] > q[first[s] + choices[h, s], h]:
                    choices[h, s] = position
    return choices


@kernel
def _update(
    q: np.ndarray,
    n: np.ndarray,
    caps: np.ndarray,
    first: np.ndarray,
    batch: Batch,
    bonus: float,
    memory: float,
) -> None:
    for row, pair in enumerate(batch.pairs):
        after = batch.next_states[row]
        for _ in range(batch.counts[row]):
            n[pair] += 1
            rate, reward = (
                (memory + 1) / (memory + n[pair]),
                batch.rewards[row] + bonus / n[pair] ** 0.5,
            )
            for h in range(len(caps)):
                future = 0.0
                if after != END and h + 1 < len(caps):
                    future = -np.inf
                    for other in range(first[after], first[after + 1]):
                        future = max(future, min(q[other, h + 1], caps[h + 1]))
                q[pair, h] += rate * (reward + future - q[pair, h])
