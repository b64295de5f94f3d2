"""The empirical model with its gaps filled by typical play, so that any policy has an estimated value.

Where a policy plays a pair without samples, it does what that state did on average. A state that
was never left leads to a *typical* state, drawn in proportion to the visits. A step whose successor
was not recorded leads where the pair's other steps that went on did.
"""

import copy
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import imputation_factors
from hf_agents._policies.strategy import Strategy

# In a fold, each pair gets this much of a sample of its state's average, so that no loop is sure.
_SMOOTHING = 0.025
_LONG = 1000  # Beyond this many steps, a self-loop is taken for waiting, and says little.


class ImputedModel:
    """Only tried pairs are numbered here. The last of them is the typical state's.

    Attributes:
        entries: The counts of the transitions, sorted. `rows` has the tried pair of each.
        pairs, owners: Each tried pair's number in the problem, and its state.
        moves, rewards: Each tried pair's probabilities of successors, and its mean reward.
        state_visits: The samples of each state.
        trust: The probability with which a pair's own outcomes are used, and not its state's.
        behaviour: The share of each tried pair in its state's samples.
    """

    def __init__(self, problem: Problem, already_sorted: bool = False) -> None:
        """Entries that are `already_sorted` have the starts first, and then go by pair."""
        self.problem, size = problem, problem.num_states
        everything = (
            problem.counts.entries if already_sorted else sorted_entries(problem.counts.entries)
        )
        self.starts = everything[everything["pair"] == START]
        self.entries = entries = everything[len(self.starts) :]
        self.pairs, offsets, self.rows = np.unique(
            entries["pair"], return_index=True, return_inverse=True
        )
        self.owners = np.append(problem.layout.owners()[self.pairs], size)
        sources = self.owners[self.rows]
        self.state_visits = visits = np.bincount(sources, entries["count"], size + 1)
        # The number of each state here, and then that of the end.
        self.numbers = np.append(np.where(visits[:-1] > 0, np.arange(size), size), size + 1)
        self.successors = self.numbers[entries["successor"]]
        self._typical, self._offsets = visits / visits.sum(), np.append(offsets, len(entries))
        self._is_informative = np.ones(len(entries), bool)
        if problem.steps > _LONG:
            self._is_informative = (entries["successor"] != sources) | (entries["cell"] != 0)
        self.initial = np.bincount(self.numbers[:-1], problem.data.start_distribution(), size + 1)
        self.trust, self.is_fold = np.ones(len(self.pairs)), False
        self._fit(entries)

    def by_pair(self, numbers: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, numbers, len(self.pairs))

    def _fit(self, entries: np.ndarray, own: np.ndarray | None = None) -> None:
        """`own` flags the entries that count towards the state's average."""
        self.entries, self.visits = entries, self.by_pair(entries["count"])
        self.chances = entries["count"] / self.visits[self.rows]
        self._weights = imputation_factors(
            self.rows, entries["successor"], entries["count"], self.problem.data.hidden
        )
        named = np.flatnonzero(self._typical)
        table = (
            np.append(self.chances * self._weights, self._typical[named]),
            # Before SciPy 1.15, its graph searches take only 32-bit indices.
            np.append(self.successors, named).astype(np.int32),
            np.append(self._offsets, len(entries) + len(named)).astype(np.int32),
        )
        self.moves = sparse.csr_array(table, (len(self.owners), len(self.initial) + 1))
        self.rewards = np.append(self.by_pair(self.chances * entries["reward"]), 0)
        weights = np.append(self.visits if own is None else self.visits * (own + 1e-9), 1)
        self.behaviour = weights / np.bincount(self.owners, weights)[self.owners]

    def imputed(self, onward: np.ndarray) -> np.ndarray:
        """What each entry adds to its pair's onward value, given the value of its successor.

        A hidden successor counts as the mean of those shown, whose deviations weigh that much more.
        """
        going = self.chances * (self.entries["successor"] != END)
        mean = self.by_pair(going * self._weights * onward) / self.by_pair(going).clip(1e-300)
        return self._weights * onward + (1 - self._weights) * mean[self.rows]

    def of_fold(self, entries: np.ndarray) -> "ImputedModel":
        """The model of a part of the samples, which are laid out like `entries`.

        A pair that the fold lacks keeps its other samples, but those are trusted only as far as an
        action determines its outcome. So nothing is lost where the environment is deterministic,
        and no luck leaks in where actions do not matter.
        """
        telling, determinism = (
            self.by_pair(entries["count"] * self._is_informative),
            self._determinism,
        )
        lacking = (telling == 0) & (self.by_pair(self._is_informative) > 0)
        lacking |= self.by_pair(entries["count"]) == 0
        fold = copy.copy(self)
        fold._fit(np.where(lacking[self.rows], self.entries, entries), ~lacking)  # noqa: SLF001
        doubt = _SMOOTHING * (1 - determinism) / np.maximum(telling, 1)
        fold.trust, fold.is_fold = np.where(lacking, determinism, 1 / (1 + doubt)), True
        return fold

    @cached_property
    def _determinism(self) -> float:
        """How far an action determines its reward and its successor, from 0 to 1.

        This is Cohen's kappa: 1 less the disagreement between two samples of a pair, over that
        between two samples of a state. Of the reward's and the successor's, it is the lower.
        """
        entries, counts = self.entries, self.entries["count"] * self._is_informative * 1.0
        shown = counts * ~np.isin(entries["successor"], self.problem.data.hidden)
        kappas = []
        for measure in (
            partial(_reward_disagreement, entries, counts),
            partial(_successor_disagreement, entries, shown),
        ):
            in_pair, in_state = measure(self.rows), measure(self.owners[self.rows])
            if not len(in_pair):
                return 0.0
            kappas.append(1 - in_pair.mean() / in_state.mean() if in_pair.any() else 1.0)
        return max(min(kappas), 0.0)

    def weights_on_tried(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A policy's weights on all pairs as weights on the tried ones, and each state's shortfall."""
        own = np.append(weights[self.pairs] * self.trust, 0)
        shortfall = np.maximum(1 - np.bincount(self.owners, own), 0)
        return own + shortfall[self.owners] * self.behaviour, shortfall

    def behaviour_policy(self) -> Strategy:
        """A strategy with no weights of its own, which does what each state did on average."""
        choices = np.full((1, self.problem.num_states), ~0, np.int32)
        return Strategy(np.zeros(1, np.int64), choices, np.zeros(self.problem.num_actions))


def sorted_entries(entries: np.ndarray) -> np.ndarray:
    """In an order that does not depend on the order of the samples."""
    return entries[np.lexsort((entries["cell"], entries["successor"], entries["pair"]))]


def _reward_disagreement(entries: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The variance of the rewards in each group that has two samples or more."""
    sizes, rewards = np.bincount(groups, counts), entries["reward"]
    means = np.bincount(groups, counts * rewards) / np.maximum(sizes, 1)
    deviations = np.where(np.isclose(rewards, means[groups], 1e-12, 0), 0, rewards - means[groups])
    scatter = np.bincount(groups, entries["scatter"] + counts * deviations**2)
    return scatter[sizes > 1] / (sizes[sizes > 1] - 1)


def _successor_disagreement(
    entries: np.ndarray, counts: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """The probability that two samples lead to different states, in each group that has two."""
    table = sparse.csr_array((counts, (groups, entries["successor"] - END)))
    sizes, squares = table.sum(axis=1), table.power(2).sum(axis=1)
    return (sizes**2 - squares)[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]
