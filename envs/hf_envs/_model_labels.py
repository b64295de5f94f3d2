"""A model's labels of states and actions, which stand for the indices that its environment shows."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hf_envs._labels import as_label, as_printed, hashable


class LabelIndex:
    """Finds the index of a label, also as a file or a table has spelled it."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self._labels, self._tables = labels, dict[Callable[[Any], Any], dict[Any, int]]()

    def get(self, label: Any) -> int | None:
        """Return the index of the label as it is, or else as a cell, or else as text."""
        for spell in (_as_is, _as_cell, _as_printed_cell, str):
            with contextlib.suppress(KeyError, TypeError):
                return self._table(spell)[spell(label)]
        return None

    def _table(self, spell: Callable[[Any], Any]) -> dict[Any, int]:
        """Map each spelling to its index, leaving out any that several labels share."""
        if spell not in self._tables:
            spellings = list(map(spell, self._labels))
            counts = Counter(spellings)
            self._tables[spell] = {each: i for i, each in enumerate(spellings) if counts[each] == 1}
        return self._tables[spell]


class PlayerLabels(NamedTuple):
    """What one player's states and actions are called, and which states are terminal."""

    states: Sequence[Any]
    actions: Sequence[Any]
    terminal: np.ndarray

    def matches(self, other: "PlayerLabels") -> bool:
        """Return whether the same labels have the same indices."""
        return all(
            own is theirs
            or [*own] == [*theirs]
            or [*map(_portable, own)] == [*map(_portable, theirs)]
            for own, theirs in zip(self[:2], other[:2], strict=True)
        )

    def are_used_in(self, states: Iterable[Any], actions: Iterable[Any]) -> bool:
        """Return whether a log with these states and actions holds labels, and not indices.

        A log is taken to hold indices only if all its cells are indices, and some are no labels.
        """
        both = (list(states), self.states), (list(actions), self.actions)
        logged = [(cells, labels) for cells, labels in both if labels]
        return not all(_are_indices(*each) for each in logged) or all(
            None not in map(LabelIndex(labels).get, cells) for cells, labels in logged
        )

    def state_dict(self) -> dict[str, Any] | None:
        """Return the labels as an array of JSON, or None if some print only as their address."""
        text = json.dumps([[*map(_portable, labels)] for labels in self[:2]])
        if " at 0x" in text:
            return None
        return {"json": np.frombuffer(text.encode(), np.uint8), "terminal": self.terminal}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any] | None) -> "PlayerLabels | None":
        if state is None:
            return None
        states, actions = hashable(json.loads(state["json"].tobytes()))
        return cls(states, actions, state["terminal"].astype(np.int64))


def are_other_numbers(labels: Sequence[Any]) -> bool:
    """Return whether some label is a number, but not its own index."""
    return any(isinstance(label, Real) and label != index for index, label in enumerate(labels))


def _are_indices(cells: Iterable[Any], labels: Sequence[Any]) -> bool:
    numbers = map(as_label, cells)
    return all(isinstance(number, int) and 0 <= number < len(labels) for number in numbers)


def _as_printed_cell(label: Any) -> Any:
    return as_printed(_as_cell(label))


def _as_is(label: Any) -> Any:
    return label


def _as_cell(label: Any) -> Any:
    return as_label(_portable(label))


def _portable(label: Any) -> Any:
    """Return the label as numbers, text and tuples, which are the same in every process."""
    label = label.tolist() if isinstance(label, np.ndarray | np.generic) else label
    if label is None or type(label) in (bool, int, float, str):
        return label
    if isinstance(label, tuple | list):
        return tuple(map(_portable, label))
    if isinstance(label, frozenset):
        return f"{{{', '.join(sorted(repr(_portable(each)) for each in label))}}}"
    return int(label) if isinstance(label, Integral) else str(label)
