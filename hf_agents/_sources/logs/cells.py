"""Numbers, flags and labels as people write them. What can be read in two ways is refused."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.tables import Cells, Table, refuse
from hf_envs._labels import as_label, label_order

_FLAGS = {
    **dict.fromkeys((1, "yes", "y", "t"), True),
    **dict.fromkeys((0, "no", "n", "f"), False),
}
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def refuse_first(table: Table, faulty: np.ndarray, fault: Callable[[int], str]) -> None:
    if faulty.any():
        refuse(table, row := int(faulty.argmax()), fault(row))


def is_missing(label: Any) -> bool:
    return label is None or (isinstance(label, tuple) and (not label or None in label))


def labels_in(cells: Cells, places: slice) -> list[Any]:
    """The label that these columns give to each distinct row, or None if a part is missing."""
    known: dict[str, Any] = {}  # By `repr`, since a cell may be a list.
    labels = []
    for row in cells.distinct:
        if (key := repr(row[places])) not in known:
            label = as_label(row[places])
            known[key] = None if is_missing(label) else label
        labels.append(known[key])
    return labels


def sorted_labels(labels: Sequence[Any], what: str) -> list[Any]:
    found = sorted({label for label in labels if label is not None}, key=label_order)
    folded: dict[str, str] = {}
    for label in (label for label in found if isinstance(label, str)):
        if (
            other := folded.setdefault(
                unicodedata.normalize("NFKC", label).casefold().rstrip("."), label
            )
        ) != label:
            warnings.warn(
                f"The {what}s {other!r} and {label!r} look alike, and are kept apart. If "
                "they are one, spell them alike.",
                stacklevel=2,
            )
            break
    return found


def flags_in(table: Table, cells: Cells, place: int, name: Any, used: np.ndarray) -> np.ndarray:
    """For each distinct row. An empty cell is a no, unless the column spells its noes out."""
    labels = labels_in(cells, slice(place, place + 1))
    flags = [_FLAGS.get(label.lower() if isinstance(label, str) else label) for label in labels]
    strict = False in flags
    pairs = zip(flags, labels, strict=True)
    faulty = used & [flag is None and (strict or label is not None) for flag, label in pairs]
    if faulty.any():
        row = faulty[cells.codes].argmax()
        cell = labels[cells.codes[row]]
        shown = "empty" if cell is None else repr(cell)
        refuse(table, row, f"{name} is {shown}. Write 1 or 0, true or false, or yes or no.")
    return np.array([bool(flag) for flag in flags])


def numbers_in(table: Table, name: Any, quick: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The column's numbers, in the rows that are `used`. `quick` has those that were plain."""
    if (np.isfinite(quick) | ~used).all():
        return quick
    distinct, codes, _ = table.read([name])
    cells = [
        cell.strip().replace("−", "-") if isinstance(cell, str) else cell for (cell,) in distinct
    ]
    texts = [cell for cell in cells if isinstance(cell, str)]
    commas = {text for text in texts if _DECIMAL_COMMA.fullmatch(text)}
    if any("." in text for text in texts) or all(map(_THOUSANDS.fullmatch, commas)):
        commas = set()
    numbers = np.array([_number(c.replace(",", ".") if str(c) in commas else c) for c in cells])[
        codes
    ]

    def fault(row: int) -> str:
        cell = cells[codes[row]]
        if as_label(cell) is None:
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

    refuse_first(table, used & ~np.isfinite(numbers), fault)
    return numbers


def _number(cell: Any) -> float:
    try:
        return float(as_label(cell))
    except (TypeError, ValueError):
        return math.nan
