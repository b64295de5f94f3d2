"""The model-free baselines: uniformly random play, Q-learning, UCB-Q and Minimax-Q."""

from typing import Any

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import END, ActionSets, Arena
from hf_agents._data.counts import Batch
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._learners.pacing import optimistic_limits, patience
from hf_agents._planning.matrix_game import solve_matrix_game
from hf_agents._planning.robust.limits import timing_of, unseen_value, value_cap, working_limits
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy, product
from hf_envs._inputs import as_fraction, as_positive

_EPISODES_TO_LENGTHEN = 100  # A plan may last one more episode for every so many played.
_STEPS_TO_LENGTHEN = 50  # In a game, it may last one more step for every so many played.
_PAIRS_PER_VISIT = 500  # Large tables are slow to replan, so their plans allow more visits.
_TIE_BREAK = 1e-12  # The size of the noise that chooses among equal Q-values.
_MAX_HORIZON = 10_000  # For UCB-Q.


class Uniform(BuiltInLearner):
    """Plays and recommends uniformly random actions."""

    suits = ("mdp", "game", "discounted", "total")

    def plan(self, now: Moment) -> Plan:
        # With patience, a new state gets an untried action and does not force a new plan.
        return Plan(self._problem.policy(Strategy.uniform(self._problem.arena.joint)), patience=0)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(*map(Strategy.uniform, self._problem.arena[:2]))


class ModelFree(BuiltInLearner):
    """The base of the Q-learners, which keeps named tables whose first axis runs over pairs."""

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        super().__init__(task, rng)
        self._tables: dict[str, np.ndarray] = {}

    def table(self, name: str, fill: Any, *shape: int) -> np.ndarray:
        """Return a table, with `fill` for any pairs that are new to it."""
        known = self._tables.get(name, np.zeros((0, *shape)))
        if missing := self._problem.num_pairs - len(known):
            known = np.concatenate([known, np.full((missing, *shape), fill, float)])
        self._tables[name] = known
        return known

    def follow(self, joint: Strategy, now: Moment) -> Plan:
        """Play `joint` until a count has grown by a quarter. The updates then follow, in order."""
        counts, episodes = self._problem.counts.visits, 1 + now.episodes // _EPISODES_TO_LENGTHEN
        visits = np.maximum(counts // 4, 1 + len(counts) // _PAIRS_PER_VISIT)
        return Plan(self._problem.policy(joint), visits, episodes=episodes, ordered=True)

    def state_dict(self) -> dict[str, Any]:
        return dict(self._tables)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, table in state.items():
            if table.dtype != float or len(table) > self._problem.num_pairs:
                raise ValueError(f"its table {name!r} does not match its states")
        self._tables = {name: table.copy() for name, table in state.items()}


def _with_exploration(weights: np.ndarray, legal: ActionSets, exploration: float) -> Strategy:
    """Play a uniform action with probability `exploration`, and otherwise play by `weights`."""
    uniform = np.repeat(exploration / legal.widths, legal.widths)
    return Strategy.mixed((1 - exploration) * weights[None] + uniform, legal)


class QLearning(ModelFree):
    """Q-learning (Watkins & Dayan, 1992), with ε-greedy play.

        Q(s, a) += α·(r + γ·max Q(s', ·) - Q(s, a)),   α = (memory + 1)/(memory + n)
        γ = max(1 - 2/H, 0.9)

    Q starts optimistically, at the default learner's Q-value for an untried pair, which explores
    better than ε alone. The target bootstraps through truncation, but not through termination. A
    task's own discount takes the place of γ.
    """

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
        greedy = np.zeros(len(legal.actions))
        greedy[legal.best(self._q + _TIE_BREAK * self.rng.random(len(greedy)))] = 1
        return self.follow(_with_exploration(greedy, legal, self._exploration), now)

    def observe(self, batch: Batch) -> None:
        gamma, first = self.task.gamma, self._problem.arena.joint.first
        discount = gamma if gamma < 1 else max(1 - 2 / self._problem.steps, 0.9)
        _update_q(self._q, self.table("n", 0), first, batch, discount, self._memory)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        legal = self._problem.arena.joint
        best = legal.best(np.where(self.table("n", 0) > 0, self._q, -np.inf))
        return self._problem.recommendation(Strategy.pure(best - legal.first[:-1]))


@kernel
def _update_q(
    q: np.ndarray, n: np.ndarray, first: np.ndarray, batch: Batch, discount: float, memory: float
) -> None:
    for row, pair in enumerate(batch.pairs):
        after = batch.next_states[row]
        for _ in range(batch.counts[row]):
            n[pair] += 1
            future = 0.0 if after == END else q[first[after] : first[after + 1]].max()
            rate = (memory + 1) / (memory + n[pair])
            q[pair] += rate * (batch.rewards[row] + discount * future - q[pair])


class UCBQ(ModelFree):
    """Q-learning with Hoeffding bonuses (Jin, Allen-Zhu, Bubeck & Jordan, 2018).

        Q_h(s, a) += α·(r + V_{h+1}(s') + bonus - Q_h(s, a)),   α = (H + 1)/(H + n),
        bonus = scale·span/(H·sqrt(n)),   V_h(s) = min(the highest value, max Q_h(s, ·))

    Departures: the bonus is scaled down, and the span of the values replaces the powers of H. The
    dynamics do not depend on the step here, so each transition updates Q at every step h.

    Options: `scale`; and `memory`, the most that H may be in α, since a large H barely averages.
    """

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
        _update_ucb_q(*tables, batch, bonus, float(self._memory))

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        tried = self.table("n", 0)[:, None] > 0
        return self._problem.recommendation(self._greedy(np.where(tried, self._q, -np.inf)))

    def _greedy(self, q: np.ndarray) -> Strategy:
        choices = _best_positions(q, self._problem.arena.joint.first)
        return Strategy(np.arange(len(choices)), choices, np.zeros(0))


@kernel
def _best_positions(q: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Return the position of the best action at each step and state."""
    choices = np.zeros((q.shape[1], len(first) - 1), np.int32)
    for s in range(len(first) - 1):
        for position in range(1, first[s + 1] - first[s]):
            for h in range(q.shape[1]):
                if q[first[s] + position, h] > q[first[s] + choices[h, s], h]:
                    choices[h, s] = position
    return choices


@kernel
def _update_ucb_q(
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
            rate = (memory + 1) / (memory + n[pair])
            reward = batch.rewards[row] + bonus / n[pair] ** 0.5
            for h in range(len(caps)):
                future = 0.0
                if after != END and h + 1 < len(caps):
                    future = -np.inf
                    for other in range(first[after], first[after + 1]):
                        future = max(future, min(q[other, h + 1], caps[h + 1]))
                q[pair, h] += rate * (reward + future - q[pair, h])


class MinimaxQ(ModelFree):
    """Minimax-Q (Littman, 1994), with both players learning from one table.

        Q(s, a, b) += α·(r + γ·V(s') - Q(s, a, b)),   V(s) = the value of the matrix Q(s, ·, ·)

    Here α = 1/n^decay and γ = 1 - 1/H, unless the task has its own discount. Each side plays its
    equilibrium strategy, or with probability `exploration` a uniform action.
    """

    suits = ("game", "discounted")

    def __init__(
        self, task: Task, rng: np.random.Generator, exploration: float = 0.8, decay: float = 0.8
    ) -> None:
        super().__init__(task, rng)
        self._exploration = as_fraction(exploration, "exploration")
        self._decay = as_fraction(decay, "decay")

    def _strategies(self, exploration: float) -> list[Strategy]:
        arena = self._problem.arena
        sides = zip(_equilibria(self.table("q", 0), arena), arena[:2], strict=True)
        return [_with_exploration(weights, legal, exploration) for weights, legal in sides]

    def plan(self, now: Moment) -> Plan:
        # Most pairs of a game are rare, so replanning as each count grows would take far longer than
        # playing.
        joint = product(self._problem.arena, *self._strategies(self._exploration))
        steps = max(patience(self._problem, now), 1 + now.timesteps // _STEPS_TO_LENGTHEN)
        return Plan(self._problem.policy(joint), steps=steps, patience=0, ordered=True)

    def observe(self, batch: Batch) -> None:
        discount = self.task.gamma if self.task.gamma < 1 else 1 - 1 / self._problem.steps
        tables = self.table("q", 0), self.table("n", 0)
        _update_minimax_q(*tables, self._problem.arena, batch, discount, self._decay)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(*self._strategies(0))


@kernel
def _solve_state(q: np.ndarray, arena: Arena, s: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each side's equilibrium strategy in the matrix Q(s, ·, ·), and its value."""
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
def _update_minimax_q(
    q: np.ndarray, n: np.ndarray, arena: Arena, batch: Batch, discount: float, decay: float
) -> None:
    for row, pair in enumerate(batch.pairs):
        after = batch.next_states[row]
        for _ in range(batch.counts[row]):
            n[pair] += 1
            future = 0.0 if after == END else _solve_state(q, arena, after)[2]
            q[pair] += (batch.rewards[row] + discount * future - q[pair]) / n[pair] ** decay
