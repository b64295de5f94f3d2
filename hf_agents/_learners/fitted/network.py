"""A model of a task with components, as a dynamic Bayesian network (Dean & Kanazawa, 1989).

Each component has a tree, which predicts either its next value or its change, whichever fits better.
The tree may ask about the state, the action, and how the components before it have just changed. So
the model can express a job that leaves one queue for the next, or a shock that hits all at once.

A step is one row of digits: the state, the action, each component's change, the next state, and
whether the episode ended. An ended step changes nothing.
"""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._learners.fitted.sums import Sum, fit_sum, sum_at
from hf_agents._learners.fitted.trees import INSIDE, Tree, fit_tree, leaf_of


class Steps(NamedTuple):
    """Samples, with a row for each outcome of each pair.

    Attributes:
        rewards, scatters: The mean of the row's rewards, and their squared deviations from it.
    """

    pairs: np.ndarray
    states: np.ndarray
    actions: np.ndarray
    successors: np.ndarray
    ended: np.ndarray
    counts: np.ndarray
    rewards: np.ndarray
    scatters: np.ndarray

    def where(self, rows: np.ndarray) -> "Steps":
        return Steps(*(column[rows] for column in self))

    def rows(self, radices: np.ndarray) -> np.ndarray:
        """The digits of each step. A change of 0 has the digit radix - 1."""
        changes = self.successors - self.states + (radices - 1)
        columns = self.states, self.actions, changes, self.successors, self.ended[:, None]
        return np.concatenate(columns, axis=1).astype(np.int16, order="C")


class Draws(NamedTuple):
    """Successors of each pair, with the shapes (pairs, draws, components) and (pairs, draws)."""

    successors: np.ndarray
    ended: np.ndarray
    mean_rewards: np.ndarray  # One for each pair.


class Parents(NamedTuple):
    """The components and the parts of the action that something depends on."""

    components: list[int]
    action_parts: list[int]


class Network:
    """Fitted to `steps`, each of which counts for as many samples as its weight.

    Args:
        radices, action_radices: The number of values of each component, and of each part of the action.
    """

    def __init__(
        self, steps: Steps, weights: np.ndarray, radices: np.ndarray, action_radices: np.ndarray
    ) -> None:
        self._radices, self._known = radices, len(radices) + len(action_radices)
        rows, widths = steps.rows(radices), np.r_[radices, action_radices, 2 * radices - 1]
        self._end = fit_tree(rows, widths[: self._known], steps.ended.astype(np.int64), 2, weights)
        self._reward = fit_sum(
            rows, steps.rewards, weights, (weights / steps.counts) @ steps.scatters
        )
        rows, weights = rows[~steps.ended], weights[~steps.ended]
        self._trees: list[Tree] = []
        self._is_relative = np.zeros(len(radices), bool)
        for component, radix in enumerate(radices):
            causes = widths[: self._known + component]
            trees = [
                fit_tree(rows, causes, self._classes(rows, component, is_relative), size, weights)
                for is_relative, size in [(False, radix), (True, 2 * radix - 1)][: 1 + (radix > 2)]
            ]
            self._is_relative[component] = trees[-1].score > trees[0].score
            self._trees.append(trees[int(self._is_relative[component])])

    def _classes(self, rows: np.ndarray, component: int, is_relative: bool) -> np.ndarray:
        first = self._known if is_relative else self._known + len(self._radices)
        return rows[:, first + component].astype(np.int64)

    def log_chances(self, steps: Steps) -> np.ndarray:
        """The log-probability of each step's successor, or of its end."""
        rows, each = steps.rows(self._radices), np.arange(len(steps.pairs))
        logs = np.log(self._end.predict(rows)[each, steps.ended.astype(np.int64)])
        for component, tree in enumerate(self._trees):
            classes = self._classes(rows, component, self._is_relative[component])
            logs += ~steps.ended * np.log(tree.predict(rows)[each, classes])
        return logs

    def rewards(self, steps: Steps) -> np.ndarray:
        return self._reward.predict(steps.rows(self._radices))

    def draw(
        self, states: np.ndarray, actions: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Draws:
        """Draw successors of each state under each action. Both are rows of digits.

        All the actions of a state meet the same random numbers, or those would decide between them.
        The numbers are a Latin hypercube, which is shifted at random for each state.
        """
        trees = [self._end, *self._trees]
        roots = np.cumsum([0] + [len(tree.nodes) for tree in trees])
        nodes = np.concatenate([tree.nodes for tree in trees])
        nodes[:, INSIDE:] += np.repeat(roots[:-1], np.diff(roots))[:, None]
        cumulative = np.full((len(nodes), max(tree.chances.shape[1] for tree in trees)), 2.0)
        for root, end, tree in zip(roots, roots[1:], trees, strict=False):
            cumulative[root:end, : tree.chances.shape[1] - 1] = tree.chances.cumsum(axis=1)[:, :-1]
        strata = rng.random((draws, len(trees))).argsort(axis=0) / draws
        shifts = rng.random((len(states), len(trees)))
        forest = nodes, cumulative, roots, self._is_relative, self._radices
        return Draws(*_draw(*forest, self._reward, states, actions, strata, shifts))

    def parents(self) -> list[Parents]:
        """What each component depends on, then the reward, and then the end."""
        size, known, found = len(self._radices), self._known, list[set[int]]()

        def causes(columns: set[int]) -> set[int]:
            """A component's change or next value stands for that component and for its own causes."""
            direct = {column for column in columns if column < known}
            ending = self._end.parents if known + 2 * size in columns else set()
            moved = {(column - known) % size for column in columns - direct - {known + 2 * size}}
            return direct.union(ending, moved, *(found[component] for component in moved))

        for component, tree in enumerate(self._trees):
            found.append(
                causes(tree.parents) | ({component} if self._is_relative[component] else set())
            )
        return [
            Parents(sorted(c for c in own if c < size), sorted(c - size for c in own if c >= size))
            for own in [*found, causes(self._reward.parents), self._end.parents]
        ]


@kernel
def _draw(
    nodes: np.ndarray,
    cumulative: np.ndarray,
    roots: np.ndarray,
    is_relative: np.ndarray,
    radices: np.ndarray,
    reward: Sum,
    states: np.ndarray,
    actions: np.ndarray,
    strata: np.ndarray,
    shifts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tree 0 is for the end, and tree j + 1 for component j."""
    size, pairs, draws = len(radices), len(states) * len(actions), len(strata)
    known = size + actions.shape[1]
    successors, ended = np.empty((pairs, draws, size), np.int16), np.empty((pairs, draws), np.bool_)
    row, rewards = np.zeros(known + 2 * size + 1, np.int16), np.zeros(pairs)
    for pair in range(pairs):
        state, action = divmod(pair, len(actions))
        for j in range(known):
            row[j] = states[state, j] if j < size else actions[action, j - size]
        for draw in range(draws):
            for tree in range(size + 1):
                leaf, uniform = (
                    leaf_of(nodes, roots[tree], row),
                    strata[draw, tree] + shifts[state, tree],
                )
                uniform, drawn, j = uniform - (uniform >= 1), 0, tree - 1
                while cumulative[leaf, drawn] <= uniform:
                    drawn += 1
                if tree == 0:
                    ended[pair, draw] = row[-1] = drawn
                    continue
                top = radices[j] - 1
                value = min(max(row[j] + drawn - top, 0), top) if is_relative[j] else drawn
                value = row[j] if row[-1] else value
                row[known + j] = value - row[j] + top
                successors[pair, draw, j] = row[known + size + j] = value
            rewards[pair] += sum_at(reward, row) / draws
    return successors, ended, rewards
