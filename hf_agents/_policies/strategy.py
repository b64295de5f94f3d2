"""`Strategy`: a compact non-stationary policy, which planners and drivers read.

Consecutive time steps with the same choices form a *run*, and share one row.
"""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel, kernel, with_room
from hf_agents._core.layout import ActionSets, Arena

UNSEEN = -1  # In place of a state that a strategy does not cover.


class Strategy(NamedTuple):
    """Run r lasts from step `starts[r]` until the next run starts; the last never ends.

    `choices[r, s]` is a position in the action set of state s. A negative choice c is stochastic: its
    probabilities are `mixtures[~c:~c + n]`, where s has n legal actions. Runs can share them.
    """

    starts: np.ndarray
    choices: np.ndarray
    mixtures: np.ndarray

    @classmethod
    def pure(cls, positions: np.ndarray) -> "Strategy":
        """The deterministic, stationary strategy that plays `positions[s]` in state s."""
        return cls(np.zeros(1, np.int64), positions.astype(np.int32)[None], np.zeros(0))

    @classmethod
    def trivial(cls, num_states: int) -> "Strategy":
        """The strategy of a side that has only one action."""
        return cls.pure(np.zeros(num_states))

    @classmethod
    def uniform(cls, legal: ActionSets) -> "Strategy":
        return cls.mixed(np.repeat(1 / legal.widths, legal.widths)[None], legal)

    @classmethod
    def mixed(cls, weights: np.ndarray, legal: ActionSets) -> "Strategy":
        """Build a strategy from one row of probabilities per step, laid out like `legal.actions`."""
        starts = np.flatnonzero(np.append(True, (weights[1:] != weights[:-1]).any(axis=1)))
        weights = weights[starts]
        choices = ~(np.arange(len(starts))[:, None] * weights.shape[1] + legal.first[:-1])
        runs, certain = np.nonzero(weights == 1)
        states = legal.owners()[certain]
        choices[runs, states] = certain - legal.first[states]
        mixtures = weights.ravel() if (choices < 0).any() else np.zeros(0)
        return cls(starts, choices.astype(np.int32), mixtures)

    def run_at(self, step: int) -> int:
        return int(self.starts.searchsorted(step, "right")) - 1

    def equals(self, other: "Strategy") -> bool:
        return all(map(np.array_equal, self, other))

    def weights(self, legal: ActionSets, step: int = 0) -> np.ndarray:
        """The probabilities at `step`, laid out like `legal.actions`."""
        owners = legal.owners()
        choices = self.choices[self.run_at(step), owners]
        positions = np.arange(len(owners)) - legal.first[owners]
        weights, mixed = (choices == positions) * 1.0, choices < 0
        weights[mixed] = self.mixtures[~choices[mixed] + positions[mixed]]
        return weights

    def after(self, step: int) -> "Strategy":
        """The strategy from `step` on, renumbered so that `step` becomes step 0."""
        run = self.run_at(step)
        return Strategy((self.starts[run:] - step).clip(min=0), self.choices[run:], self.mixtures)

    def holding(self, row: np.ndarray) -> "Strategy":
        """The stationary strategy that plays this row of choices at every step."""
        return Strategy(np.zeros(1, np.int64), row[None], self.mixtures)


def check_strategy(strategy: Strategy, legal: ActionSets) -> None:
    """Validate a strategy that was read from a file, since compiled code checks no indices."""
    starts, choices, mixtures = strategy
    valid = (
        (starts.dtype, choices.dtype, mixtures.dtype) == (np.int64, np.int32, np.float64)
        and starts.ndim == mixtures.ndim == 1
        and choices.shape == (len(starts), legal.num_states)
        and starts[0] == 0
        and (np.diff(starts) > 0).all()
        and np.where(
            choices < 0, ~choices + legal.widths <= len(mixtures), choices < legal.widths
        ).all()
        and (mixtures >= 0).all()
    )
    if not valid:
        raise ValueError("its policy is inconsistent")


@inner_kernel
def weight(choice: int, mixtures: np.ndarray, position: int) -> float:
    """The probability that a choice gives to one position of the action set."""
    if choice < 0:
        return mixtures[~choice + position]
    return 1.0 if choice == position else 0.0


def product(arena: Arena, first: Strategy, second: Strategy) -> Strategy:
    """The joint strategy of two sides that choose independently."""
    if len(arena.second_side.actions) == arena.joint.num_states:
        return first
    starts = np.union1d(first.starts, second.starts)
    rows = [side.choices[side.starts.searchsorted(starts, "right") - 1] for side in (first, second)]
    widths = arena.first_side.widths, arena.second_side.widths
    return Strategy(starts, *_product(rows[0], rows[1], first.mixtures, second.mixtures, *widths))


@kernel
def _product(
    first: np.ndarray,
    second: np.ndarray,
    first_mixtures: np.ndarray,
    second_mixtures: np.ndarray,
    first_widths: np.ndarray,
    second_widths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    choices, mixtures, used = np.empty(first.shape, np.int32), np.empty(0), 0
    for run in range(first.shape[0]):
        for s in range(first.shape[1]):
            a, b = first[run, s], second[run, s]
            if a >= 0 and b >= 0:
                choices[run, s] = a * second_widths[s] + b
            elif run > 0 and a == first[run - 1, s] and b == second[run - 1, s]:
                choices[run, s] = choices[run - 1, s]
            else:
                choices[run, s] = ~used
                mixtures = with_room(mixtures, used + first_widths[s] * second_widths[s])
                for i in range(first_widths[s]):
                    for j in range(second_widths[s]):
                        mixtures[used] = weight(a, first_mixtures, i) * weight(
                            b, second_mixtures, j
                        )
                        used += 1
    return choices, mixtures[:used]


def transferred(
    strategy: Strategy,
    source: ActionSets,
    rows: np.ndarray,
    target: ActionSets,
    fallback: np.ndarray | None = None,
) -> Strategy:
    """`strategy` on other action sets: state s of `target` is state `rows[s]` of `source`, or UNSEEN.

    Probability moves from the actions that `target` lacks to the rest, in proportion. If none is
    left, the choice is the action that `fallback` prefers, or without one it is uniform. That is one
    row for all states, or a row for each. `Policy.probabilities` does the same.
    """
    tables = strategy.choices, strategy.mixtures
    fallback = np.zeros((0, 0)) if fallback is None else np.atleast_2d(fallback)
    return Strategy(strategy.starts, *_transferred(*tables, source, rows, target, fallback))


@kernel
def _transferred(
    old: np.ndarray,
    old_mixtures: np.ndarray,
    source: ActionSets,
    rows: np.ndarray,
    target: ActionSets,
    fallback: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    choices, mixtures, used = np.empty((len(old), len(rows)), np.int32), np.empty(0), 0
    for s, row in enumerate(rows):
        width = target.first[s + 1] - target.first[s]
        for run in range(len(old)):
            if run > 0 and (row == UNSEEN or old[run, row] == old[run - 1, row]):
                choices[run, s] = choices[run - 1, s]
                continue
            mixtures = with_room(mixtures, used + width)
            at, end = (source.first[row], source.first[row + 1]) if row != UNSEEN else (0, 0)
            total, support, last = 0.0, 0, 0
            for i in range(width):
                action = target.actions[target.first[s] + i]
                while at < end and source.actions[at] < action:
                    at += 1
                mixtures[used + i] = 0.0
                if at < end and source.actions[at] == action:
                    mixtures[used + i] = weight(old[run, row], old_mixtures, at - source.first[row])
                if mixtures[used + i] > 0:
                    total, support, last = total + mixtures[used + i], support + 1, i
            if support == 0 and len(fallback):
                offered = target.actions[target.first[s] : target.first[s + 1]]
                merits = fallback[s % len(fallback)]
                for i in range(width):
                    last = i if merits[offered[i]] > merits[offered[last]] else last
            if support == 1 or (support == 0 and (width == 1 or len(fallback) > 0)):
                choices[run, s] = last
                continue
            for i in range(width):
                mixtures[used + i] = mixtures[used + i] / total if support else 1 / width
            choices[run, s] = ~used
            used += width
    return choices, mixtures[:used]
