"""Labels: states and actions as a table names them, and the spaces that are made of them.

A *spelling* is a state or an action as the user wrote it, and is what the user gets back. Its
*label* is what identifies it, and is the same for 3, 3.0 and "3". A label is a number, a text or a
flat tuple of those. Saved files hold labels, so the rule of `as_label` must not change.

A state may take up several columns. Those are matched to the keys of a dict by name, so that
`state_row` fills `row`.
"""

import ast
import contextlib
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from gymnasium import spaces

# "007" is a code, and stays text.
_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,30}))(\.\d*)?", re.ASCII)
# As programs print numbers. "1e5" may be a code.
_SCIENTIFIC = re.compile(r"-?\d(\.\d+[eE][-+]?|[eE][-+])\d+", re.ASCII)
_DECIMAL_COMMA = re.compile(r"-?(0|[1-9]\d{0,30}),\d+([eE][-+]\d+)?", re.ASCII)
_WORDS = {"true": True, "false": False, "nan": None, "<na>": None, "": None}
_FLOAT32_EXACT = 2**24  # A float32 holds every whole number below this.
_COMMON_LETTERS = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789_- ")
# The inverse of the prior chance of a common letter, and of any other byte.
_COMMON_ODDS, _RARE_ODDS = 50, 1000
_COLUMN_PREFIX = re.compile(r"\s*(state|observation|obs|action|act|s|a)s?[\W_]+", re.IGNORECASE)


class FrozenDict(dict):
    """A dict that can itself be a key."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def hashable(element: Any) -> Any:
    """Return an element of a space in a form that can go in a set. Arrays become nested tuples."""
    if isinstance(element, Mapping):
        return FrozenDict({name: hashable(part) for name, part in element.items()})
    if isinstance(element, np.ndarray):
        return hashable(element.tolist())
    return tuple(map(hashable, element)) if isinstance(element, list | tuple) else element


def as_label(value: Any) -> Any:
    """Return the label of a value, which is the same for 3, 3.0 and " 3". An empty cell has None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        value = [value[name] for name in sorted(value)]
    if isinstance(value, list | tuple):
        parts = [as_label(part) for part in value]
        flat = [each for part in parts for each in (part if isinstance(part, tuple) else [part])]
        return flat[0] if len(flat) == 1 else tuple(flat)
    if isinstance(value, numbers.Real | Decimal):
        if math.isnan(value):
            return None
        return int(value) if value % 1 == 0 else float(value)  # type: ignore[arg-type]
    text = unicodedata.normalize("NFC", str(value).strip())
    if number := _NUMBER.fullmatch(text):
        return float(text) if (number[2] or "").strip(".0") else int(number[1])
    if text[:1] + text[-1:] in ("()", "[]"):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return as_label(ast.literal_eval(text))
    return _WORDS.get(text.lower(), text)


def as_spelling(value: Any) -> Any:
    """Return the value in a hashable form, or None if it is missing.

    Lists and arrays become tuples, but [3] becomes 3. Whole numbers become Python's integers.
    """
    if value is np.ma.masked or type(value).__name__ == "NaTType":
        return None
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return as_spelling(value[()])
    if isinstance(value, np.ndarray | list):
        nested = _as_tuple(value)
        return nested[0] if len(nested) == 1 and not isinstance(nested[0], tuple) else nested
    if isinstance(value, tuple):
        parts = _as_tuple(value)
        return value._make(parts) if hasattr(value, "_make") else parts
    if isinstance(value, Mapping):
        return FrozenDict({name: as_spelling(value[name]) for name in sorted(value)})
    label = as_label(value)
    if label is None or isinstance(value, float | np.integer | np.bool_):
        return label
    if isinstance(value, np.floating) and isinstance(label, int):
        return label
    return str(value) if isinstance(value, np.str_) else value


def _as_tuple(parts: Any) -> tuple[Any, ...]:
    return tuple(
        _as_tuple(part) if depth_of(part) and not isinstance(part, tuple) else as_spelling(part)
        for part in parts
    )


def is_missing(spelling: Any) -> bool:
    """Return whether the spelling, or any part of it, is an empty cell."""
    label = as_label(spelling)
    return label is None or (isinstance(label, tuple) and (not label or None in label))


def parse_cell(text: str | None) -> Any:
    """Return the spelling that a cell of a text file stands for."""
    label = as_label(text)
    if isinstance(label, str) and _SCIENTIFIC.fullmatch(label):
        return as_label(float(label))
    if isinstance(label, tuple) and text is not None:
        return as_spelling(ast.literal_eval(text.strip()))
    return label


def as_printed(label: Any) -> Any:
    """Return the label that would come back from a text file, where float32's 0.1 is printed as 0.1."""
    if isinstance(label, tuple):
        return tuple(map(as_printed, label))
    if (
        isinstance(label, float)
        and abs(label) < _FLOAT32_EXACT
        and float(np.float32(label)) == label
    ):
        return float(str(np.float32(label)))
    return parse_cell(label) if isinstance(label, str) else label


def with_decimal_points(label: Any) -> Any:
    """Return the label that this one stands for where commas mark decimals, as 2.5 for "2,5"."""
    if isinstance(label, tuple):
        return tuple(map(with_decimal_points, label))
    if isinstance(label, str) and _DECIMAL_COMMA.fullmatch(label):
        return as_label(float(label.replace(",", ".")))
    return label


def parts_of(spelling: Any) -> list[Any]:
    """Return the numbers and texts in a spelling, however they are nested."""
    if isinstance(spelling, Mapping):
        spelling = tuple(spelling[name] for name in sorted(spelling))
    if isinstance(spelling, tuple):
        return [each for part in spelling for each in parts_of(part)]
    return list(label) if isinstance(label := as_label(spelling), tuple) else [spelling]


def width_of(label: Any) -> int:
    return len(label) if isinstance(label, tuple) else 1


def depth_of(value: Any) -> int:
    """Return the number of axes of a nested sequence, counted along its first entries."""
    if isinstance(value, list | tuple):
        return 1 + (depth_of(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def label_order(label: Any) -> tuple[Any, ...]:
    """Return a key that sorts numbers before text, and text before tuples."""
    if isinstance(label, tuple):
        return 2, [label_order(part) for part in label]
    if label is None:
        return (3,)
    return 1 if isinstance(label, str) else 0, label


def label_bytes(label: Any) -> bytes:
    """Encode a label, so that equal labels get equal bytes."""
    parts = label if isinstance(label, tuple) else [label]
    return json.dumps([int(part) if isinstance(part, bool) else part for part in parts]).encode()


def label_from_bytes(raw: bytes) -> Any:
    """Decode what `label_bytes` returned."""
    parts = json.loads(raw)
    return parts[0] if len(parts) == 1 else tuple(parts)


def label_log_prior(label: Any) -> float:
    """Return the log of a prior probability for the label, which no data have influenced.

    Whole numbers share 1/2 of the probability, tuples 1/4, and texts 1/8. Shorter labels get more,
    and so do common letters.
    """
    if isinstance(label, int):
        return -math.log((abs(label) + 1) * (abs(label) + 2) * (4 if label else 2))
    if isinstance(label, tuple):
        return -math.log(4 * (len(label) + 1) * (len(label) + 2)) + sum(map(label_log_prior, label))
    raw = str("" if label is None else label).encode(errors="surrogatepass")
    letters = sum(math.log(_COMMON_ODDS if byte in _COMMON_LETTERS else _RARE_ODDS) for byte in raw)
    return -math.log(8 * (len(raw) + 1) * (len(raw) + 2)) - letters


def plain_name(name: Any) -> str:
    """Return a name without its letter case, spaces and punctuation."""
    return re.sub(r"[^\w']|_", "", str(name).casefold())


def name_stem(column: str) -> str:
    """Return a column's plain name, without a prefix such as `state_`."""
    return plain_name(
        column[prefix.end() :] if (prefix := _COLUMN_PREFIX.match(column)) else column
    )


def columns_named(names: Sequence[str], columns: Sequence[Any]) -> list[Any]:
    """Return the column for each of the names. A lone column serves a lone name, whatever it is."""
    if len(names) == len(columns) == 1:
        return list(columns)
    found = []
    for name in names:
        exact = [column for column in columns if str(column) == name]
        like = exact or [column for column in columns if plain_name(column) == plain_name(name)]
        if len(like) != 1:
            raise ValueError(
                f"The state is in the columns {list(names)}, and the table has {list(columns)!r:.400}. "
                f"Give it one column {name!r}."
            )
        found += like
    return found


def entries_of(nested: Mapping[Any, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the innermost values of a dict or a `Dict` space, sorted, each with its joined keys."""
    for key in sorted(nested):
        if isinstance(nested[key], Mapping):
            yield from entries_of(nested[key], path + plain_name(key))
        else:
            yield path + plain_name(key), nested[key]


def entry_numbers(columns: Sequence[str], nested: Mapping[Any, Any]) -> list[int]:
    """Return the number of the entry that each column fills. Several columns may fill one entry."""
    keys, numbers = [key for key, _ in entries_of(nested)], []
    for column in columns:
        forms = plain_name(column), name_stem(column)
        fits = [
            (form == key, len(key), number)
            for number, key in enumerate(keys)
            for form in forms
            if form.startswith(key)
        ]
        numbers.append(max(fits)[-1] if fits else -1)
    if set(numbers) != set(range(len(keys))):
        raise ValueError(
            f"The columns {list(columns)} cannot be matched to the keys {sorted(nested)}. Name each "
            "column after the key that it fills."
        )
    return numbers


def as_cells(columns: Sequence[str], value: Mapping[Any, Any]) -> tuple[Any, ...]:
    """Return the values of a dict as the cells of a row with these columns."""
    numbers = entry_numbers(columns, value)
    cells = [
        [part] if numbers.count(number) == 1 else list(np.ravel(np.array(part, object)))
        for number, (_, part) in enumerate(entries_of(value))
    ]
    if sum(map(len, cells)) != len(columns):
        raise ValueError(f"{value!r} does not have one part for each of the columns {columns}.")
    return tuple(cells[number].pop(0) for number in numbers)


class Vocabulary(spaces.Space):
    """A space of labels, which remembers how each was first spelled, and the `names` of its columns."""

    def __init__(self, names: Iterable[str] = (), spellings: Iterable[Any] = ()) -> None:
        super().__init__()
        self.names = list(names)
        self.spellings: dict[Any, Any] = {}
        self._printed: dict[Any, Any] = {}  # Each label, under its forms in a text file.
        for spelling in spellings:
            self.add(as_spelling(spelling))

    def add(self, spelling: Any) -> Any:
        """Remember a spelling, and return its label."""
        self.keep(label := self.label(spelling), spelling)
        return label

    def keep(self, label: Any, spelling: Any) -> None:
        """Remember that this is how the label is spelled, unless it is already known."""
        if label not in self.spellings:
            self.spellings[label] = spelling
            self._printed.setdefault(as_printed(label), label)
            self._printed.setdefault(with_decimal_points(label), label)

    def label(self, value: Any) -> Any:
        """Return the label of a value, also if a text file has printed a known one differently.

        A value that only looks like a known one, as "1.10" does "1.1", gets a label of its own.
        """
        label = as_label(value := self._in_column_order(value))
        if label not in self.spellings:
            if (pointed := with_decimal_points(label)) in self.spellings:
                return pointed
            return self._printed.get(as_printed(label), label)
        known = self.spellings[label]
        if known is not value and _differ(known, spelling := as_spelling(value)):
            return repr(_storable(spelling))
        return label

    def spelling(self, value: Any) -> Any:
        """Return the known spelling of the value's label, or else the value's own."""
        return self.spellings.get(self.label(value), as_spelling(self._in_column_order(value)))

    def aligned(self, spelling: Any, names: Sequence[str]) -> Any:
        """Reorder a row of a table with the columns `names`, to match this space's columns."""
        own, theirs = list(map(name_stem, self.names)), list(map(name_stem, names))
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
    """Return whether two spellings of one label stand for different things."""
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
    """Return the spelling as a file can hold it. An object of a user's class becomes its label."""
    if isinstance(spelling, tuple):
        return tuple(map(_storable, spelling))
    if isinstance(spelling, Mapping):
        return {name: _storable(part) for name, part in spelling.items()}
    if type(spelling) in (str, bool, np.float16, np.float32):
        return spelling
    label = as_label(spelling)
    return int(label) if isinstance(label, int) else label


class AnyLabel(Vocabulary):
    """The space of a log's states: every label of `width` parts. A spelling has `ndim` axes."""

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
        """Return the elements of a batch, or None if `x` is one element."""
        if not depth_of(x) or isinstance(x, Mapping):
            return None
        items = list(x)
        if x in self:  # As many parts as one element, which a batch of one has too.
            return items if len(items) == 1 and depth_of(x) > self.ndim else None
        return items if not items or items[0] in self else None

    def describe(self) -> dict[str, Any]:
        stored = ((label, _storable(spelling)) for label, spelling in self.spellings.items())
        return {
            "type": "AnyLabel",
            "width": self.width,
            "names": self.names,
            "ndim": self.ndim,
            "spellings": [spelling for label, spelling in stored if repr(spelling) != repr(label)],
        }

    def __repr__(self) -> str:
        columns = f" from the columns {self.names}" if len(self.names) > 1 else ""
        return (
            "of single labels" if self.width == 1 else f"of tuples of {self.width} labels{columns}"
        )


class Labels(Vocabulary):
    """The space of a log's actions: only these spellings, in this order."""

    def __init__(self, values: Iterable[Any], names: Iterable[str] = ()) -> None:
        super().__init__(names)
        self.values = list(map(as_spelling, values))
        self._ranks = {self.add(value): rank for rank, value in enumerate(self.values)}

    def rank(self, value: Any) -> int:
        return self._ranks[self.label(value)]

    def contains(self, x: Any) -> bool:
        return self.label(x) in self._ranks

    def describe(self) -> dict[str, Any]:
        return {"type": "Labels", "values": list(map(_storable, self.values)), "names": self.names}

    def __repr__(self) -> str:
        return f"{self.values!r:.200}"
