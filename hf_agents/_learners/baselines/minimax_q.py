"""Minimax-Q (Littman, 1994), with both players learning from one table.

    Q(s, a, b) += α·(r + γ·V(s') - Q(s, a, b)),   V(s) = the value of the matrix Q(s, ·, ·)

Here α = 1/n^decay and γ = 1 - 1/H, unless the task has its own discount. Each side plays its
equilibrium strategy, or with probability `exploration` a uniform action.
"""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import END, Arena
from hf_agents._data.counts import Batch
from hf_agents._learners.baselines.model_free import ModelFree
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.pacing import patience
from hf_agents._planning.matrix_game import solve_matrix_game
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy, product
from hf_envs._inputs import as_fraction


class MinimaxQ(ModelFree):
    suits = ("game", "discounted")

    def __init__(
        self, task: Task, rng: np.random.Generator, exploration: float = 0.8, decay: float = 0.8
    ) -> None:
        super().__init__(task, rng)
        self._exploration = as_fraction(exploration, "exploration")
        self._decay = as_fraction(decay, "decay")

    def _strategies(self, exploration: float) -> list[Strategy]:
        arena = self._problem.arena
        return [
            Strategy.mixed(
                (1 - exploration) * x[None] + np.repeat(exploration / m.widths, m.widths), m
            )
            for x, m in zip(_equilibria(self.table("q", 0), arena), arena[:2], strict=True)
        ]

    def plan(self, now: Moment) -> Plan:
        # Most pairs of a game are rare, so replanning as each count grows would take far longer than
        # playing.
        joint = product(self._problem.arena, *self._strategies(self._exploration))
        steps = max(patience(self._problem, now), 1 + now.timesteps // 50)
        return Plan(self._problem.policy(joint), steps=steps, patience=0, ordered=True)

    def observe(self, batch: Batch) -> None:
        discount = self.task.gamma if self.task.gamma < 1 else 1 - 1 / self._problem.steps
        tables = self.table("q", 0), self.table("n", 0)
        _update(*tables, self._problem.arena, batch, discount, self._decay)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(*self._strategies(0))


@kernel
def _solve_state(q: np.ndarray, arena: Arena, s: int) -> tuple[np.ndarray, np.ndarray, float]:
    rows = arena.first_side.first[s + 1] - arena.first_side.first[s]
    columns = arena.second_side.first[s + 1] - arena.second_side.first[s]
    game, x, y, value = np.empty((rows + 1, columns + 1)), np.empty(rows), np.empty(columns), 0.0
    for k in range(rows * columns):
        game[k // columns, k % columns] = q[arena.joint.first[s] + k]
    solve_matrix_game(game, np.empty(rows + columns, np.int64), rows, columns, x, y)
    for k in range(rows * columns):
        value += x[k // columns] * y[k % columns] * q[arena.joint.first[s] + k]
    return x, y, value


@kernel
def _equilibria(q: np.ndarray, arena: Arena) -> tuple[np.ndarray, np.ndarray]:
    weights = np.empty(len(arena.first_side.actions)), np.empty(len(arena.second_side.actions))
    for s in range(len(arena.joint.first) - 1):
        x, y, _ = _solve_state(q, arena, s)
        for i in range(len(x)):
            weights[0][arena.first_side.first[s] + i] = x[i]
        for j in range(len(y)):
            weights[1][arena.second_side.first[s] + j] = y[j]
    return weights


@kernel
def _update(
    q: np.ndarray, n: np.ndarray, arena: Arena, batch: Batch, discount: float, decay: float
) -> None:
    for row, pair in enumerate(batch.pairs):
        after = batch.next_states[row]
        for _ in range(batch.counts[row]):
            n[pair] += 1
            future = 0.0 if after == END else _solve_state(q, arena, after)[2]
            q[pair] += (batch.rewards[row] + discount * future - q[pair]) / n[pair] ** decay
