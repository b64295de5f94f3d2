"""What every source of a log offers: named columns, read without making an object for each cell."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hf_envs._labels import as_spelling

# SQL for a number, an ISO 8601 date or a time of day, as a number. Anything else is NaN.
CLOCK = """coalesce(
    try_cast({0} AS DOUBLE),
    CASE WHEN regexp_matches(trim({0}::VARCHAR, '" '), '^\\d{{4}}[-/]')
        THEN epoch(try_cast(trim({0}::VARCHAR, '" ') AS TIMESTAMPTZ))
    WHEN regexp_full_match(trim({0}::VARCHAR, '" '), '\\d\\d?(:\\d\\d){{1,2}}(\\.\\d+)?')
        THEN epoch(try_cast(trim({0}::VARCHAR, '" ') AS TIME)) END,
    'nan')"""

# What R, SQL, spreadsheets, Python, SAS and Stata write for a missing value.
GAPS = frozenset(
    ["NA", "na", "N/A", "n/a", "#NA", "NULL", "Null", "null", "\\N", "None", "NaT", ".", "?"]
).union(["#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"])


class Column(NamedTuple):
    """Entry i is `values[codes[i]]`."""

    values: list[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Column":
        numbers: dict[Any, int] = {}
        hashed = (cell if type(cell) in (str, int) else as_hashable(cell) for cell in cells)
        codes = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in hashed), np.int64)
        return cls(list(numbers), codes)

    def at(self, entry: int) -> Any:
        return self.values[self.codes[entry]]

    def where(self, test: Callable[[Any], bool]) -> np.ndarray:
        """Flags the entries whose value passes the test."""
        return np.array([test(value) for value in self.values], bool)[self.codes]


def as_hashable(cell: Any) -> Any:
    return cell if cell is None or isinstance(cell, str) else as_spelling(cell)


def combinations(columns: Sequence[Column]) -> tuple[list[Column], np.ndarray]:
    """The distinct rows of these columns, and the number of each entry's row."""
    codes = columns[0].codes
    for column in columns[1:]:
        codes = renumbered(codes * len(column.values) + column.codes)[1]
    entries = np.zeros(codes.max(initial=-1) + 1, np.int64)
    entries[codes] = np.arange(len(codes))
    return [Column(values, own[entries]) for values, own in columns], codes


def renumbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the position of each key among them. No key is negative."""
    if keys.max(initial=0) > len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0  # A table is quicker than sorting.
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]


class Cells(NamedTuple):
    """Row i of a table has entry `codes[i]` of each of the `labels`, and entry i of the `numbers`."""

    labels: list[Column]
    codes: np.ndarray
    numbers: list[np.ndarray]  # NaN where a cell is empty, or no plain number.


class Table(ABC):
    """A source with named `columns`.

    Attributes:
        typed: Whether cells have types of their own. In a text file, "3" is a number.
        separator: The character between the cells of a text file.
        decimal_commas: Whether a label such as 2,5 is a number.
        index: Those of the columns that are a DataFrame's named index.
        gap_words: The words that are missing values in a text file, unless they are quoted.
        gaps: Those of the words that were found.
        notes: What was inferred, for `Log.reading`.
    """

    name, typed, separator, decimal_commas = "the table", True, "", False

    def __init__(self, columns: Iterable[Any], index: Iterable[Any] = ()) -> None:
        self.index = list(index)
        self.columns = [*columns, *self.index]
        self.gap_words = GAPS
        self.gaps: set[str] = set()
        self.notes: list[str] = []

    @abstractmethod
    def read(
        self, labels: Sequence[Any], numbers: Sequence[Any] = (), clocks: Sequence[Any] = ()
    ) -> Cells:
        """Read these columns. The `clocks` may hold dates too, and come after the `numbers`."""

    def refuse(self, row: Any, fault: str) -> NoReturn:
        """`row` counts from 0."""
        raise ValueError(f"In {self.name}, row {int(row) + 1:,} after the header: {fault}")

    def refuse_first(self, faulty: np.ndarray, fault: Callable[[int], str]) -> None:
        if faulty.any():
            self.refuse(row := int(faulty.argmax()), fault(row))

    def missing(self, what: Any) -> str:
        """Return the fault of a label that is missing."""
        if not self.gaps:
            return f"{what} is missing."
        word = min(self.gaps).strip()
        return (
            f"{what} is missing. An unquoted {' or '.join(sorted(self.gaps))} is a missing value; to "
            f'keep it as a label, write it in double quotes, as "{word}".'
        )


def database() -> Any:
    import duckdb  # It is slow to import.

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
