"""Reads numbers, flags and labels as people write them, and refuses what has two readings."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.rows import UNKNOWN
from hf_agents._sources.logs.tables import GAPS, Column, Table, combinations
from hf_envs._labels import (
    Vocabulary,
    as_label,
    as_printed,
    as_spelling,
    is_missing,
    label_order,
    parse_cell,
    with_decimal_points,
)

_FLAGS = {
    **dict.fromkeys((1, "yes", "y", "t"), True),
    **dict.fromkeys((0, "no", "n", "f"), False),
}
# Colour codes and control characters, and the apostrophes that some programs write as quotes.
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\u200b\ufeff']")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def spellings_in(
    table: Table,
    columns: Sequence[Column],
    names: Sequence[Any],
    used: np.ndarray | None = None,
    is_gap: Callable[[Any], bool] = is_missing,
) -> Column:
    """Return what these columns spell together, which is None if a part is missing or not `used`."""
    if used is not None:
        columns = [Column([*v, None], np.where(used, codes, len(v))) for v, codes in columns]
    parts = [_spelled(table, *each, is_gap) for each in zip(columns, names, strict=True)]
    if len(parts) == 1:
        return parts[0]
    parts, codes = combinations(parts)
    rows = zip(*([values[code] for code in own.tolist()] for values, own in parts), strict=True)
    return Column([None if any(part is None for part in row) else row for row in rows], codes)


def _spelled(table: Table, column: Column, name: Any, is_gap: Callable[[Any], bool]) -> Column:
    spellings: list[Any] = [None] * len(column.values)
    vocabulary, cells = Vocabulary(), dict[Any, Any]()
    for code in np.flatnonzero(np.bincount(column.codes)).tolist():
        cell = column.values[code]
        spelling = as_spelling(cell) if table.typed else parse_cell(cell)
        if is_gap(spelling):
            continue
        if table.decimal_commas:
            if "." in cell and _THOUSANDS.fullmatch(cell.strip()):
                raise ValueError(
                    f"In {table.name}, commas mark decimals, so the point of {cell!r} in {name} may "
                    "mark thousands. Write numbers with no separator of thousands."
                )
            spelling = with_decimal_points(spelling)
        spellings[code] = spelling
        other = cells.setdefault(vocabulary.add(spelling), cell)
        if other is not cell and _differ_in_digits(other, cell):
            raise ValueError(
                f"In {table.name}, {name} has both {other!r} and {cell!r}, which may be one number or "
                "two codes. If they are one, spell them alike; if two, put a letter before each."
            )
    return Column(spellings, column.codes)


def _differ_in_digits(*cells: Any) -> bool:
    digits = {tuple(re.findall(r"\d+", str(cell))) for cell in cells}
    return len(digits) > 1 and any(isinstance(cell, str) for cell in cells)


def has_decimal_commas(
    table: Table, labels: Iterable[Column], reward: Any, plain: np.ndarray
) -> bool:
    """Return whether a text file has labels such as 2,5, and writes its numbers so.

    In a file that commas separate, a label may be a list, so only the rewards can show that.
    """
    cells = [] if table.typed else [cell for column in labels for cell in column.values]
    cells = [cell for cell in cells if cell and "," in cell]
    if not cells or (plain % 1 > 0).any():
        return False
    rewards = table.read([reward]).labels[0].values if np.isnan(plain).any() else []
    return _show_decimal_commas(rewards) or (table.separator != "," and _show_decimal_commas(cells))


def _show_decimal_commas(cells: Iterable[Any]) -> bool:
    """Return whether some cell has a comma that cannot mark thousands, and none has a point."""
    texts = [cell.strip().replace("−", "-") for cell in cells if isinstance(cell, str)]
    commas = filter(_DECIMAL_COMMA.fullmatch, texts)
    return not (any("." in text for text in texts) or all(map(_THOUSANDS.fullmatch, commas)))


def sorted_labels(
    table: Table, columns: Sequence[Column], what: str
) -> tuple[list[Any], list[np.ndarray]]:
    """Return the distinct spellings of these columns, sorted, and each column as positions among them.

    A missing entry gets UNKNOWN. Where columns spell a label differently, the first one counts.
    """
    vocabulary = Vocabulary()
    for column in columns:
        for spelling in sorted((v for v in column.values if v is not None), key=_sort_key):
            vocabulary.add(spelling)
    labels = sorted(vocabulary.spellings, key=lambda label: _sort_key(vocabulary.spellings[label]))
    _warn_of_look_alikes(table, labels, what)
    numbers = {None: UNKNOWN} | {label: number for number, label in enumerate(labels)}
    return [vocabulary.spellings[label] for label in labels], [
        np.array([numbers[vocabulary.label(value)] for value in values], np.int32)[codes]
        for values, codes in columns
    ]


def _sort_key(spelling: Any) -> tuple[Any, ...]:
    return label_order(as_label(spelling)), len(text := repr(spelling)), text


def _warn_of_look_alikes(table: Table, labels: Iterable[Any], what: str) -> None:
    folded: dict[str, Any] = {}
    for label in (label for label in labels if not isinstance(label, tuple)):
        key = unicodedata.normalize("NFKC", _UNSEEN.sub("", str(label))).casefold().rstrip(".")
        if (other := folded.setdefault(key, label)) != label:
            table.notes.append(
                f"The {what}s {other!r} and {label!r} look alike, and are kept apart. If they are "
                "one, spell them alike."
            )
            warnings.warn(f"Check how {table.name} was read. {table.notes[-1]}", stacklevel=6)
            return


def flags_in(
    table: Table, column: Column, codes: np.ndarray, name: Any, used: np.ndarray
) -> np.ndarray:
    """Return a flag for each entry. An empty cell is a no, unless the column spells its noes out."""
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


def numbers_in(table: Table, name: Any, plain: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Return a column's numbers, which must be finite in the rows that are `used`.

    `plain` holds those that the table could convert by itself, and NaN for the others.
    """
    if (np.isfinite(plain) | ~used).all():
        return plain
    (column,), entries, _ = table.read([name])
    codes = column.codes[entries]
    cells = [c.strip().replace("−", "-") if isinstance(c, str) else c for c in column.values]
    commas = _show_decimal_commas(cells)
    values = [_number(cell, commas) for cell in cells]
    numbers = np.array(values)[codes]

    def fault(row: int) -> str:
        cell = cells[codes[row]]
        if is_missing(cell) or cell in GAPS:
            return (
                f"{name} is missing. Write in what it really was. Dropping such rows, or filling them "
                "with a guess, can bias the result and void a certificate."
            )
        if "," in str(cell):
            return (
                f"{name} is {cell!r}, whose comma may mark decimals or thousands. Write decimals "
                "with a point, and no separator of thousands."
            )
        return f"{name} is {cell!r}. Write a finite number, such as 0.5."

    table.refuse_first(used & ~np.isfinite(numbers), fault)
    return numbers


def _number(cell: Any, decimal_commas: bool) -> float:
    if decimal_commas and _DECIMAL_COMMA.fullmatch(str(cell)):
        return float(cell.replace(",", "."))
    if isinstance(cell, str) and cell.startswith("("):  # An accountant's negative, or a tuple.
        return math.nan
    try:
        return float(as_label(cell))
    except (TypeError, ValueError):
        return math.nan
