"""A pessimistic policy for offline RL, where no more samples can be had.

The empirical model's optimal policy favours actions whose samples were lucky. So this is policy
iteration with shrinkage. Where an action has few samples, its estimated advantage is pulled towards
a prior. It is then lowered by a fraction of its standard error. The prior favours actions that the
behaviour policy chose often. Its strength is fitted to the data, so a random behaviour policy is not
imitated.

An untried action is never chosen. Only tried pairs enter the computation, so adding a state or an
action without samples changes nothing.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.layout import END, START, ActionSets
from hf_agents._data.problem import Problem
from hf_agents._estimates.imputed_model import sorted_entries
from hf_agents._planning.chains import approximate_values
from hf_agents._planning.empirical import imputation_factors
from hf_agents._planning.on_counts import made_proper
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy

_ROUNDS = 15
_MOST_STEPS = 3000  # The last steps that are planned. Earlier steps repeat the first of them.


class Caution(NamedTuple):
    """The defaults were tuned on the tasks of benchmarks/logs.py, seeds 1,000 to 1,149."""

    penalty: float = 0.2  # In standard errors.
    pooling: float = 8.0  # The weight, in samples, of the pooled variance in each pair's variance.
    spread: float = 1.2  # Multiplies the fitted variance of the advantages.


CAUTIOUS = Caution()
PLAIN = Caution(penalty=0, spread=1e12)  # The empirical model's optimal policy.


class Shrinkage:
    """The empirical MDP of the pairs that were tried, and the statistics of their samples.

    A successor in which nothing was tried ends the episode, with the lowest value of any state.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, entries = problem, problem.counts.entries
        entries = sorted_entries(entries[entries["pair"] != START])
        weights = imputation_factors(
            entries["pair"], entries["successor"], entries["count"], problem.data.hidden
        )
        shown = ~np.isin(entries["successor"], problem.data.hidden)
        entries, weights = entries[shown], (weights * entries["count"])[shown]
        pairs, offsets, self._rows = np.unique(
            entries["pair"], return_index=True, return_inverse=True
        )
        self.states, first, self._owners = np.unique(
            problem.layout.owners()[pairs], return_index=True, return_inverse=True
        )
        size = len(self.states)
        numbers = np.full(problem.num_states + 1, size)
        numbers[self.states] = np.arange(size)
        successors = numbers[entries["successor"]]
        self._untried = (successors == size) & (entries["successor"] != END)
        self._visits, self._rewards = np.bincount(self._rows, entries["count"]), entries["reward"]
        probabilities = weights / np.bincount(self._rows, weights)[self._rows]
        self._going_on = self._chances_to_go_on(entries, probabilities)
        moves = sparse.csr_array(
            (probabilities, successors, np.append(offsets, len(entries))), (len(pairs), size + 1)
        )
        legal = ActionSets(np.append(first, len(pairs)), pairs % problem.num_actions)
        self.mdp = SparseMDP(
            legal,
            moves,
            np.bincount(self._rows, probabilities * self._rewards),
            problem.objective.gamma,
        )

        self._scatter = np.bincount(self._rows, entries["scatter"]) / self._visits
        self.behaviour = self._visits / np.bincount(self._owners, self._visits)[self._owners]
        self._log_frequency = self._centred(np.log(self.behaviour))

    def _chances_to_go_on(
        self, entries: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray | float:
        """What each outcome's successor counts for: the discount, or for a total nearly 1.

        For a total, a pair that pays gets one more sample, which ends as often as steps do. Otherwise
        a few samples that happened to loop would be worth any sum.
        """
        if not self._problem.objective.is_total:
            return self._problem.objective.gamma
        ends = entries["count"] @ (entries["successor"] == END) / entries["count"].sum()
        pays = np.bincount(self._rows, probabilities * self._rewards) > 0
        return (1 - pays * ends / (self._visits + 1))[self._rows]

    def _mean(self, x: np.ndarray) -> np.ndarray:
        """The mean of `x` over the outcomes of each pair."""
        return np.bincount(self._rows, self.mdp.moves.data * x)

    def _centred(self, x: np.ndarray) -> np.ndarray:
        return x - np.bincount(self._owners, self.behaviour * x)[self._owners]

    def _improved(self, values: np.ndarray, caution: Caution) -> tuple[np.ndarray, np.ndarray]:
        """One step of policy improvement: the chosen pair of each state, and every pair's Q-value."""
        onward = np.append(values, 0)[self.mdp.moves.indices] + values.min() * self._untried
        targets = self._rewards + self._going_on * onward
        q, n = self._mean(targets), self._visits
        variances = self._scatter + self._mean((targets - q[self._rows]) ** 2)
        pooled, (penalty, pooling, spread) = n @ variances / max((n - 1).sum(), 1), caution
        scale = np.abs(q).max() or 1.0
        noise = (n * variances + pooling * pooled) / (n - 1 + pooling) / n + (1e-9 * scale) ** 2

        advantages, weights = self._centred(q), np.minimum(n, 20) * (1 - self.behaviour)
        x = self._log_frequency
        prior = max((weights * advantages) @ x / (weights @ x**2 + pooling), 0) * x
        between = spread * weights @ (advantages - prior) ** 2 / (weights.sum() or 1)
        scores = (
            prior + between / (between + noise) * (advantages - prior) - penalty * np.sqrt(noise)
        )
        return self._best(np.round(scores / scale, 9)), q

    def _best(self, scores: np.ndarray) -> np.ndarray:
        """Each state's best pair. Ties go to the one with most samples, and then to the first."""
        first, size = self.mdp.legal.first[:-1], len(scores)
        best = scores == np.maximum.reduceat(scores, first)[self._owners]
        ranks = best * (self._visits.astype(np.int64) * size + np.arange(size)[::-1])
        return size - 1 - np.maximum.reduceat(ranks, first) % size

    def _values_of(self, weights: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The values of the stationary policy that plays each pair with these probabilities."""
        size, gamma = len(guess), self.mdp.gamma
        mdp = self.mdp._replace(
            rewards=self.mdp.rewards + gamma * guess.min() * self._mean(self._untried)
        )
        chain = mdp.mixed(ActionSets.full(size, 1), self._owners, weights)
        return approximate_values(gamma * chain.moves[:, :-1], chain.rewards, guess)

    def strategy(self, caution: Caution) -> Strategy:
        """All actions must be legal everywhere. A state without samples gets the commonest."""
        problem = self._problem
        commonest = problem.counts.visits.reshape(-1, problem.num_actions).sum(axis=0).argmax()
        if not len(self.states):
            return Strategy.pure(np.full(problem.num_states, commonest))
        is_discounted = problem.objective.is_discounted
        starts, chosen = (self._stationary if is_discounted else self._by_step)(caution)
        choices = np.full((len(starts), problem.num_states), commonest, np.int32)
        choices[:, self.states] = self.mdp.legal.actions[np.array(chosen)]
        strategy = Strategy(np.array(starts), choices, np.zeros(0))
        return made_proper(problem.counts, strategy) if problem.objective.is_total else strategy

    @cached_property
    def _behaviour_values(self) -> np.ndarray:
        return self._values_of(self.behaviour, np.zeros(len(self.states)))

    def _stationary(self, caution: Caution) -> tuple[list[int], list[np.ndarray]]:
        values, met = self._behaviour_values, set[bytes]()
        for _ in range(_ROUNDS):
            chosen, _ = self._improved(values, caution)
            if chosen.tobytes() in met:
                break
            met.add(chosen.tobytes())
            values = self._values_of(np.bincount(chosen, minlength=len(self.behaviour)), values)
        return [0], [chosen]

    def _by_step(self, caution: Caution) -> tuple[list[int], list[np.ndarray]]:
        values, starts, rows = np.zeros(len(self.states)), list[int](), list[np.ndarray]()
        for step in range(self._problem.steps)[::-1][:_MOST_STEPS]:
            chosen, q = self._improved(values, caution)
            values, later = q[chosen], values
            if rows and (
                self._problem.objective.step_dependent or np.array_equal(rows[-1], chosen)
            ):
                del starts[-1], rows[-1]
            starts.append(step)
            rows.append(chosen)
            if np.abs(values - later).max() <= 1e-7 * np.abs(values).max():
                break
        return [0, *starts[-2::-1]], rows[::-1]
