"""The spaces of a log's states and actions, which remember how each label was spelled."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_envs._dict_columns import as_cells, stem
from hf_envs._labels import (
    as_label,
    as_printed,
    as_spelling,
    depth_of,
    label_bytes,
    label_in,
    label_log_prior,
    parts_of,
    width_of,
    with_points,
)


class Vocabulary(spaces.Space):
    """The labels met so far, each with its first spelling. `names` are the columns that held them."""

    def __init__(self, names: Iterable[str] = (), spellings: Iterable[Any] = ()) -> None:
        super().__init__()
        self.names = list(names)
        self.spellings: dict[Any, Any] = {}
        self._printed: dict[Any, Any] = {}  # Each label, under its forms in a text file.
        for spelling in spellings:
            self.add(as_spelling(spelling))

    def add(self, spelling: Any) -> Any:
        """Returns the spelling's label."""
        self.keep(label := self.label(spelling), spelling)
        return label

    def keep(self, label: Any, spelling: Any) -> None:
        if label not in self.spellings:
            self.spellings[label] = spelling
            self._printed.setdefault(as_printed(label), label)
            self._printed.setdefault(with_points(label), label)

    def label(self, value: Any) -> Any:
        """A value that only looks like a known one, as "1.10" does "1.1", gets a label of its own."""
        label = as_label(value := self._in_column_order(value))
        if label not in self.spellings:
            if (pointed := with_points(label)) in self.spellings:
                return pointed
            return self._printed.get(as_printed(label), label)
        known = self.spellings[label]
        if known is not value and _differ(known, spelling := as_spelling(value)):
            return repr(_storable(spelling))
        return label

    def spelling(self, value: Any) -> Any:
        """The known spelling of the value's label, or else the value's own."""
        return self.spellings.get(self.label(value), as_spelling(self._in_column_order(value)))

    def aligned(self, spelling: Any, names: Sequence[str]) -> Any:
        """A row of another table, which may have the same columns in another order."""
        own, theirs = list(map(stem, self.names)), list(map(stem, names))
        if own == theirs or sorted(set(own)) != sorted(theirs):
            return spelling
        return tuple(spelling[theirs.index(name)] for name in own)

    def _in_column_order(self, value: Any) -> Any:
        if not isinstance(value, Mapping) or len(value) < 2:
            return value
        if len(self.names) > 1:
            return as_cells(self.names, value)
        if isinstance(next(reversed(self.spellings.values()), None), tuple):
            raise unnamed_parts(value)
        return value


def unnamed_parts(keys: Iterable[Any]) -> ValueError:
    return ValueError(
        f"Nothing tells which part of a tuple is which of the keys {sorted(keys)}. Give each key a "
        "column of its own, named after it, or write tuples or dicts on both sides."
    )


def _differ(first: Any, second: Any) -> bool:
    """Whether two spellings of one label stand for different things."""
    if isinstance(first, str) and isinstance(second, str):
        return first.strip() != second.strip() and isinstance(as_label(first), float)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() != second.keys() or any(_differ(first[k], second[k]) for k in first)
    if not (isinstance(first, tuple) and isinstance(second, tuple)):
        return False
    shapes = _shape(first), _shape(second)
    if shapes[0] == shapes[1]:
        return any(map(_differ, first, second))
    return all(any(part is not None for part in shape) for shape in shapes)  # Both are nested.


def _shape(spelling: Any) -> Any:
    return tuple(map(_shape, spelling)) if isinstance(spelling, tuple) else None


def _storable(spelling: Any) -> Any:
    """The spelling as a file can hold it. An object of the user's own class becomes its label."""
    if isinstance(spelling, tuple):
        return tuple(map(_storable, spelling))
    if isinstance(spelling, Mapping):
        return {name: _storable(part) for name, part in spelling.items()}
    if type(spelling) in (str, bool, np.float16, np.float32):
        return spelling
    label = as_label(spelling)
    return int(label) if isinstance(label, int) else label


class AnyLabel(Vocabulary):
    """Every label of `width` parts. One spelling has `ndim` axes."""

    def __init__(
        self,
        width: int = 1,
        names: Iterable[str] = (),
        ndim: int = 0,
        spellings: Iterable[Any] = (),
    ) -> None:
        self.width, self.ndim = int(width), int(ndim)
        super().__init__(names, spellings)

    def contains(self, x: Any) -> bool:
        label = as_label(self._in_column_order(x))
        return label is not None and width_of(label) == self.width

    def unbatch(self, x: Any) -> list[Any] | None:
        """The elements of a batch, or None if `x` is one element."""
        if not depth_of(x) or isinstance(x, Mapping):
            return None
        items = list(x)
        if x in self:  # As many parts as one element, which a batch of one has too.
            return items if len(items) == 1 and depth_of(x) > self.ndim else None
        return items if not items or items[0] in self else None

    def __repr__(self) -> str:
        columns = f" from the columns {self.names}" if self.names[1:] else ""
        return (
            "of single labels" if self.width == 1 else f"of tuples of {self.width} labels{columns}"
        )


class Labels(Vocabulary):
    """These spellings, in this order."""

    def __init__(self, values: Iterable[Any], names: Iterable[str] = ()) -> None:
        super().__init__(names)
        self.values = list(map(as_spelling, values))
        self._ranks = {self.add(value): rank for rank, value in enumerate(self.values)}

    def rank(self, value: Any) -> int:
        return self._ranks[self.label(value)]

    def contains(self, x: Any) -> bool:
        return self.label(x) in self._ranks

    def __repr__(self) -> str:
        return f"{self.values!r:.200}"


class Label:
    """The leaf of either space."""

    is_float, ndim = False, 0

    def __init__(self, space: AnyLabel | Labels, countless: int) -> None:
        self._space, self.sized = space, isinstance(space, Labels)
        self.radices = [len(space.values) if isinstance(space, Labels) else countless]

    def holds(self, value: Any) -> bool:
        return value in self._space

    def encode(self, value: Any) -> bytes:
        return label_bytes(self._space.label(value))

    def decode(self, raw: bytes, offset: int) -> tuple[Any, int]:
        label = label_in(raw[offset:])
        return self._space.spellings.get(label, label), len(raw)

    def stack(self, values: Sequence[Any]) -> Any:
        """An array of objects, unless one of NumPy's own types holds the values as they are."""
        kinds = {type(part) for value in values for part in parts_of(value)}
        with contextlib.suppress(ValueError):  # The tuples are ragged.
            stacked = np.array(values, None if len(kinds) == 1 else object)
            if list(map(as_spelling, stacked)) == list(values):
                return stacked
        return np.fromiter(values, object)

    def log_prior(self, value: Any) -> float:
        return label_log_prior(self._space.label(value))

    def describe(self) -> dict[str, Any]:
        if isinstance(space := self._space, Labels):
            values = list(map(_storable, space.values))
            return {"type": "Labels", "values": values, "names": space.names}
        stored = ((label, _storable(spelling)) for label, spelling in space.spellings.items())
        return {
            "type": "AnyLabel",
            "width": space.width,
            "names": space.names,
            "ndim": space.ndim,
            "spellings": [spelling for label, spelling in stored if repr(spelling) != repr(label)],
        }
