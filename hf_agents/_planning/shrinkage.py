"""A cautious policy for counts that cannot be added to.

The empirical model's best policy seeks out whatever was lucky. So this is policy iteration in which
each advantage is first shrunk, by its standard error, towards what the logger's liking for the
action predicts, and is then lowered by a share of that error. How much that liking predicts is fitted
to the data, so a logger who knew nothing is not followed. An untried pair is never chosen.

Only the pairs that were tried have a say, so a state or an action that is named later changes nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from hf_agents._core.counts import START
from hf_agents._core.layout import END
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy

_ROUNDS = 15
_MOST_STEPS = 3000  # Planned one by one. Any before them play as the first of them does.
_DIRECT = 1000  # The most states for which to factorise.


class Caution(NamedTuple):
    """Tuned on the tasks of benchmarks/logs.py, seeds 1,000 to 1,149, for good and random loggers."""

    penalty: float = 0.2  # In standard errors.
    pooling: float = (
        8.0  # A pair's variance is blended with the pooled one, as if of so many samples.
    )
    spread: float = 1.2  # Multiplies the fitted variance of the advantages.


CAUTION = Caution()


class _Tried:
    """The empirical model on the pairs and states that were tried, numbered afresh."""

    def __init__(self, problem: Problem, caution: Caution) -> None:
        self.caution, self.gamma = caution, problem.objective.gamma
        entries, unknown = problem.counts.entries, problem.experience.logged.unknown
        entries = entries[(entries["pair"] != START) & ~np.isin(entries["successor"], unknown)]
        entries = np.sort(entries, order=["pair", "successor", "cell"])
        self.pairs, self.rows = np.unique(entries["pair"], return_inverse=True)
        self.states, self.first, self.owners = np.unique(
            problem.index.layout.owners()[self.pairs], return_index=True, return_inverse=True
        )
        size = len(self.states)
        numbers = np.full(problem.num_states + 1, size)  # Then come an untried state, and the end.
        numbers[self.states], numbers[END] = np.arange(size), size + 1
        self.successors, self.rewards = numbers[entries["successor"]], entries["reward"]
        self.visits = np.bincount(self.rows, entries["count"])
        self.chances = entries["count"] / self.visits[self.rows]
        self.scatter = np.bincount(self.rows, entries["scatter"]) / self.visits
        self.habits = self.visits / np.bincount(self.owners, self.visits)[self.owners]
        self.liking = self._centred(np.log(self.habits))

    def _centred(self, x: np.ndarray) -> np.ndarray:
        return x - np.bincount(self.owners, self.habits * x)[self.owners]

    def improved(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chosen pair of each state, and every pair's mean worth."""
        worths = self.rewards + self.gamma * np.append(values, [values.min(), 0])[self.successors]
        q, n = np.bincount(self.rows, self.chances * worths), self.visits
        variances = self.scatter + np.bincount(
            self.rows, self.chances * (worths - q[self.rows]) ** 2
        )
        pooled, (penalty, pooling, spread) = n @ variances / max((n - 1).sum(), 1), self.caution
        scale = np.abs(q).max() or 1.0
        noise = (n * variances + pooling * pooled) / (n - 1 + pooling) / n + (1e-9 * scale) ** 2

        advantages, weights = self._centred(q), np.minimum(n, 20) * (1 - self.habits)
        fit = (weights * advantages) @ self.liking / (weights @ self.liking**2 + pooling)
        expected = max(fit, 0) * self.liking
        between = spread * weights @ (advantages - expected) ** 2 / (weights.sum() or 1)
        trust = between / (between + noise)
        scores = expected + trust * (advantages - expected) - penalty * np.sqrt(noise)
        return np.lexsort((-n, -np.round(scores / scale, 9), self.owners))[self.first], q

    def values_of(self, weights: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Of playing each pair with these chances for ever."""
        size, sources, chances = (
            len(guess),
            self.owners[self.rows],
            weights[self.rows] * self.chances,
        )
        untried = self.gamma * guess.min() * (self.successors == size)
        paid = np.bincount(sources, chances * (self.rewards + untried))
        inner = (self.successors < size) & (chances > 0)
        moves = (self.gamma * chances[inner], (sources[inner], self.successors[inner]))
        system = sparse.eye_array(size, format="csc") - sparse.csc_array(moves, (size, size))
        if size <= _DIRECT:
            return np.linalg.solve(system.toarray(), paid)
        return linalg.gmres(system, paid, guess, rtol=1e-7, maxiter=50)[0]


def cautious_strategy(problem: Problem, caution: Caution = CAUTION) -> Strategy:
    """Every state must offer every action. One with no samples gets the commonest."""
    size, tried = problem.num_actions, _Tried(problem, caution)
    commonest = problem.counts.visits.reshape(-1, size).sum(axis=0).argmax()
    if not len(tried.pairs):
        return Strategy.pure(np.full(problem.num_states, commonest))
    starts, chosen = _for_ever(tried) if problem.objective.infinite else _by_step(tried, problem)
    choices = np.full((len(starts), problem.num_states), commonest, np.int32)
    choices[:, tried.states] = tried.pairs[np.array(chosen)] % size
    return Strategy(np.array(starts), choices, np.zeros(0))


def _for_ever(tried: _Tried) -> tuple[list[int], list[np.ndarray]]:
    values, chosen = tried.values_of(tried.habits, np.zeros(len(tried.states))), tried.first[:0]
    for _ in range(_ROUNDS):
        last, (chosen, _) = chosen, tried.improved(values)
        if np.array_equal(last, chosen):
            break
        values = tried.values_of(np.bincount(chosen, minlength=len(tried.pairs)), values)
    return [0], [chosen]


def _by_step(tried: _Tried, problem: Problem) -> tuple[list[int], list[np.ndarray]]:
    values, starts, rows = np.zeros(len(tried.states)), list[int](), list[np.ndarray]()
    for step in range(problem.steps)[::-1][:_MOST_STEPS]:
        chosen, q = tried.improved(values)
        values = q[chosen]
        if rows and (problem.objective.step_dependent or np.array_equal(rows[-1], chosen)):
            del starts[-1], rows[-1]
        starts.append(step)
        rows.append(chosen)
    return [0, *starts[-2::-1]], rows[::-1]
