"""Numbers, flags and labels as people write them. What can be read in two ways is refused or doubted."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.rows import UNKNOWN
from hf_agents._sources.logs.tables import Column, Table, combinations
from hf_envs._label_spaces import Vocabulary
from hf_envs._labels import as_label, as_printed, as_spelling, label_order, parsed

_FLAGS = {
    **dict.fromkeys((1, "yes", "y", "t"), True),
    **dict.fromkeys((0, "no", "n", "f"), False),
}
_GAPS = {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "None", "NaT"}
_UNSEEN = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\u200b\ufeff]"
)  # Colour codes and control characters.
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def spellings_in(
    table: Table, columns: Sequence[Column], names: Sequence[Any], used: np.ndarray | None = None
) -> Column:
    """What these columns spell together. That is None where a part is missing or not `used`."""
    if used is not None:
        columns = [Column([*v, None], np.where(used, codes, len(v))) for v, codes in columns]
    parts = [_spelled(table, column, name) for column, name in zip(columns, names, strict=True)]
    if len(parts) == 1:
        return parts[0]
    parts, codes = combinations(parts)
    rows = zip(*([values[code] for code in own.tolist()] for values, own in parts), strict=True)
    return Column([None if any(part is None for part in row) else row for row in rows], codes)


def _spelled(table: Table, column: Column, name: Any) -> Column:
    spellings: list[Any] = [None] * len(column.values)
    vocabulary, cells, doubts = Vocabulary(), dict[Any, Any](), dict[str, str]()
    for code in np.flatnonzero(np.bincount(column.codes)).tolist():
        cell = column.values[code]
        spelling = as_spelling(cell) if table.typed else parsed(cell)
        if is_missing(spelling):
            continue
        spellings[code] = spelling
        if (other := cells.setdefault(vocabulary.add(spelling), cell)) is not cell:
            doubts["merged"] = (
                f"In {name}, {other!r} and {cell!r} are taken for one label. If they are two, put a "
                "letter before each."
            )
        if not table.typed and isinstance(spelling, str) and re.fullmatch("'.*'", spelling):
            doubts["quotes"] = (
                f'In {name}, the label {spelling} keeps its quotes. CSV quotes with ".'
            )
        if not table.typed and spelling in _GAPS:
            doubts["gap"] = (
                f"In {name}, {spelling} is taken for a label. If it marks a missing value, fill that "
                "in; if not, rename it."
            )
    table.doubts += doubts.values()
    return Column(spellings, column.codes)


def is_missing(spelling: Any) -> bool:
    label = as_label(spelling)
    return label is None or (isinstance(label, tuple) and (not label or None in label))


def in_order(
    table: Table, columns: Sequence[Column], what: str
) -> tuple[list[Any], list[np.ndarray]]:
    """The distinct spellings of these columns, sorted, and each column as positions among them.

    A missing entry gets UNKNOWN. Where columns spell a label differently, the first one counts.
    """
    vocabulary = Vocabulary()
    for column in columns:
        for spelling in sorted((v for v in column.values if v is not None), key=_sort_key):
            vocabulary.add(spelling)
    labels = sorted(vocabulary.spellings, key=lambda label: _sort_key(vocabulary.spellings[label]))
    _doubt_look_alikes(table, labels, what)
    numbers = {None: UNKNOWN} | {label: number for number, label in enumerate(labels)}
    return [vocabulary.spellings[label] for label in labels], [
        np.array([numbers[vocabulary.label(value)] for value in values], np.int32)[codes]
        for values, codes in columns
    ]


def _sort_key(spelling: Any) -> tuple[Any, ...]:
    return label_order(as_label(spelling)), len(text := repr(spelling)), text


def _doubt_look_alikes(table: Table, labels: Iterable[Any], what: str) -> None:
    folded: dict[str, str] = {}
    for label in (label for label in labels if isinstance(label, str)):
        key = unicodedata.normalize("NFKC", _UNSEEN.sub("", label)).casefold().rstrip(".")
        if (other := folded.setdefault(key, label)) != label:
            table.doubts.append(
                f"The {what}s {other!r} and {label!r} look alike, and are kept apart. If they are "
                "one, spell them alike."
            )
            return


def flags_in(
    table: Table, column: Column, codes: np.ndarray, name: Any, used: np.ndarray
) -> np.ndarray:
    """A flag for each entry. An empty cell is a no, unless the column spells its noes out."""
    labels = [as_printed(as_label(as_spelling(cell))) for cell in column.values]
    flags = [_FLAGS.get(label.lower() if isinstance(label, str) else label) for label in labels]
    strict = False in flags
    unread = [f is None and (strict or c is not None) for f, c in zip(flags, labels, strict=True)]
    if (faulty := used & np.array(unread)[column.codes]).any():
        row = faulty[codes].argmax()
        cell = labels[column.codes[codes[row]]]
        shown = "empty" if cell is None else repr(cell)
        table.refuse(row, f"{name} is {shown}. Write 1 or 0, true or false, or yes or no.")
    return np.array(flags, bool)[column.codes]


def numbers_in(table: Table, name: Any, quick: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The column's numbers, in the rows that are `used`. `quick` has those that were plain."""
    if (np.isfinite(quick) | ~used).all():
        return quick
    (column,), entries, _ = table.read([name])
    codes = column.codes[entries]
    cells = [c.strip().replace("−", "-") if isinstance(c, str) else c for c in column.values]
    texts = [cell for cell in cells if isinstance(cell, str)]
    commas = {text for text in texts if _DECIMAL_COMMA.fullmatch(text)}
    if any("." in text for text in texts) or all(map(_THOUSANDS.fullmatch, commas)):
        commas = set()
    values = [_number(cell.replace(",", ".") if str(cell) in commas else cell) for cell in cells]
    numbers = np.array(values)[codes]

    def fault(row: int) -> str:
        cell = cells[codes[row]]
        if is_missing(cell):
            return (
                f"{name} is missing. Fill it in, with 0 if nothing was paid. Dropping such rows may "
                "select by outcome, which voids a certificate."
            )
        if "," in str(cell):
            return (
                f"{name} is {cell!r}, whose comma may mark decimals or thousands. Write decimals "
                "with a point, and no separator of thousands."
            )
        return f"{name} is {cell!r}. Write a finite number, such as 0.5."

    table.refuse_first(used & ~np.isfinite(numbers), fault)
    return numbers


def _number(cell: Any) -> float:
    if isinstance(cell, str) and cell.startswith("("):  # An accountant's negative, or a tuple.
        return math.nan
    try:
        return float(as_label(cell))
    except (TypeError, ValueError):
        return math.nan
