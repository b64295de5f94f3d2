"""A `Sheet` is the data behind a table or a picture, with a row for each state."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import ActionSets
from hf_envs._labels import hashable
from hf_envs._spaces import Codec

# The widest gap that is worth drawing, over the largest value and over the gap with no data.
_MOST_GAP_TO_VALUE, _MOST_GAP_TO_WIDEST = 4, 0.9


class ByAction(NamedTuple):
    """A number for each legal action of some states, kept sparse since a game may have thousands."""

    legal: ActionSets
    numbers: np.ndarray
    states: np.ndarray  # The state of each row.
    size: int  # The number of actions.

    def dense(self, rows: Any = slice(None), illegal: float = np.nan) -> np.ndarray:
        """The numbers as an array of rows by actions. A state below 0 has no legal action."""
        states, first = self.states[rows], self.legal.first
        table = np.full((len(states), self.size), illegal, self.numbers.dtype)
        for row in np.flatnonzero(states >= 0):
            listed = slice(first[states[row]], first[states[row] + 1])
            table[row, self.legal.actions[listed]] = self.numbers[listed]
        return table


class ShownPolicy(NamedTuple):
    """One player's action probabilities in each row of a sheet, with the actions' names."""

    name: str  # The player's name, or empty if the sheet has only one policy.
    actions: Codec
    chances: ByAction
    action_names: Sequence[str] = ()  # By index, where they are known.
    action_labels: Sequence[Any] = ()  # A model's own, which stand for the indices everywhere.

    def names(self, ranks: Any) -> list[Any]:
        """What a picture calls these actions."""
        if self.action_names:
            return [self.action_names[rank] for rank in ranks]
        return self.labels(ranks)

    def labels(self, ranks: Any) -> list[Any]:
        """What a table calls these actions, so that it can be read back as a policy."""
        if self.action_labels:
            return [self.action_labels[rank] for rank in ranks]
        return [hashable(self.actions.unrank(int(rank))) for rank in ranks]

    def likeliest(self) -> tuple[np.ndarray, np.ndarray]:
        """The index of each row's likeliest action, and its probability."""
        legal, chances, states, _ = self.chances
        places = legal.best(chances)[states]
        return legal.actions[places], chances[places]


class Sheet(NamedTuple):
    """A policy with whatever is known of its values. A bare policy fills the first three fields."""

    title: str
    observations: Sequence[Any]
    policies: Sequence[ShownPolicy]
    movers: Sequence[str] | None = None  # In a turn-based game, whose move each row is.
    visits: np.ndarray | None = None
    estimate: np.ndarray | None = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    q_values: ByAction | None = None  # Given only if there is one policy.
    delta: float = 0.0
    refuted: str | None = None
    parts: Sequence[str] = ()  # The columns that a log had the observations in.
    widest: float = math.inf  # The gap between bounds that follow from the declarations alone.

    @property
    def bounds_say_something(self) -> bool:
        """Whether the bounds are narrow enough to be worth drawing, in at least half of the visits."""
        if self.bounds is None or not np.isfinite(self.bounds).all():
            return False
        assert self.visits is not None and self.estimate is not None
        scale = _MOST_GAP_TO_VALUE * np.abs(self.estimate).max(initial=0) or math.inf
        narrower = self.bounds[1] - self.bounds[0] <= min(_MOST_GAP_TO_WIDEST * self.widest, scale)
        return bool(self.visits @ narrower >= self.visits.sum() / 2)

    @property
    def claim(self) -> str:
        """A sentence that says what the bounds guarantee."""
        if self.refuted:
            return f"REFUTED, so no bound holds. {self.refuted}"
        if self.bounds is None or not np.isfinite(self.bounds).all():
            return "Bounds need reward_range." if self.bounds else ""
        return f"All bounds hold at once, with probability at least {1 - self.delta:.10g}."


def flattened(observation: Any) -> Iterator[Any]:
    """The parts of a nested observation, without any action mask."""
    if isinstance(observation, Mapping):
        observation = tuple(part for name, part in observation.items() if name != "action_mask")
    if isinstance(observation, tuple):
        for part in observation:
            yield from flattened(part)
    else:
        yield observation


def sorted_by_observation(
    states: Sequence[int], observations: Sequence[Any]
) -> tuple[np.ndarray, list[Any]]:
    """The states and their observations, sorted by observation unless those cannot be compared."""
    rows = list(zip(states, map(hashable, observations), strict=True))
    with suppress(TypeError):
        rows = sorted(rows, key=lambda row: tuple(flattened(row[1])))
    return np.array([state for state, _ in rows], np.int64), [seen for _, seen in rows]
