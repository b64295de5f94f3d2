"""The interface to every source of a log, and the sources that are held in memory.

A table offers named columns, and reads them without making a Python object for each cell.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hf_envs._encoders import FLOAT_EXACT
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
    """A column that stores each distinct value once. Entry i is `values[codes[i]]`."""

    values: list[Any]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Column":
        numbers: dict[Any, int] = {}
        hashed = (cell if type(cell) in (str, int) else _as_hashable(cell) for cell in cells)
        codes = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in hashed), np.int64)
        return cls(list(numbers), codes)

    def at(self, entry: int) -> Any:
        return self.values[self.codes[entry]]

    def where(self, test: Callable[[Any], bool]) -> np.ndarray:
        """Flag the entries whose value passes the test."""
        return np.array([test(value) for value in self.values], bool)[self.codes]


def _as_hashable(cell: Any) -> Any:
    return cell if cell is None or isinstance(cell, str) else as_spelling(cell)


def combinations(columns: Sequence[Column]) -> tuple[list[Column], np.ndarray]:
    """Return the distinct rows of these columns, and the number of each entry's row."""
    codes = columns[0].codes
    for column in columns[1:]:
        codes = renumbered(codes * len(column.values) + column.codes)[1]
    entries = np.zeros(codes.max(initial=-1) + 1, np.int64)
    entries[codes] = np.arange(len(codes))
    return [Column(values, own[entries]) for values, own in columns], codes


def renumbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys in order, and the position of each key among them. No key is negative."""
    if keys.max(initial=0) > len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0  # A table is quicker than sorting.
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]


class Cells(NamedTuple):
    """Some columns of a table. The distinct combinations of the `labels` are stored once.

    Row i has entry `codes[i]` of each of the `labels`, and entry i of each of the `numbers`.
    """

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
        """Raise an error about a row, which is counted from 0."""
        raise ValueError(f"In {self.name}, row {int(row) + 1:,} after the header: {fault}")

    def refuse_first(self, faulty: np.ndarray, fault: Callable[[int], str]) -> None:
        if faulty.any():
            self.refuse(row := int(faulty.argmax()), fault(row))

    def missing(self, what: Any) -> str:
        """Return the words for a missing label, with any advice about words such as NA."""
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


class MemoryTable(Table):
    """A DataFrame or a dict of columns."""

    def __init__(self, source: Any) -> None:
        columns = list(source if isinstance(source, Mapping) else source.columns)
        levels = getattr(getattr(source, "index", None), "names", ())
        super().__init__(columns, (name for name in levels if name not in (None, *columns)))
        self._source = source

    def read(
        self, labels: Sequence[Any], numbers: Sequence[Any] = (), clocks: Sequence[Any] = ()
    ) -> Cells:
        arrays = {name: self._array(name) for name in (*labels, *numbers, *clocks)}
        if len(set(map(len, arrays.values()))) > 1:
            lengths = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
            raise ValueError(f"The columns differ in length: {lengths}. Give each a cell a step.")
        columns, codes = combinations([_factorised(arrays[name]) for name in labels])
        floats = [_floats(arrays[name]) for name in numbers]
        return Cells(columns, codes.astype(np.int32), floats + [_times(arrays[c]) for c in clocks])

    def _array(self, name: Any) -> np.ndarray:
        source = self._source
        column = source.index.get_level_values(name) if name in self.index else source[name]
        if isinstance(column, str | Mapping) or not hasattr(column, "__len__"):
            raise ValueError(
                f"The column {name!r} must be a list or an array, with a cell for each step."
            )
        return _as_array(column)


def _as_array(column: Any) -> np.ndarray:
    """Return the cells as an array, which holds objects if NumPy's own types would change one."""
    if np.ma.is_masked(column):
        return np.fromiter(column, object)
    if isinstance(column, np.ndarray):
        return np.asarray(column)
    try:
        array = np.asarray(column)
    except ValueError:  # The cells have several shapes.
        return np.fromiter(column, object)
    if array.dtype.kind == "f" and (np.abs(array) >= np.float64(FLOAT_EXACT)).any():
        return np.fromiter(getattr(column, "to_pylist", lambda: column)(), object)
    listed = isinstance(column, list | tuple)
    if array.ndim > 1 and hasattr(column, "to_list"):  # Polars would drop the keys of a struct.
        return np.fromiter(column.to_list(), object)
    if listed and (array.ndim > 1 or array.dtype.kind in "US"):
        return np.fromiter(column, object)
    return array


def _factorised(array: np.ndarray) -> Column:
    if array.dtype == object:
        return Column.of(array)
    if array.ndim == 1:
        values, codes = np.unique(array, return_inverse=True)
        return Column(list(values), codes)
    _, codes = combinations([_factorised(part) for part in array.reshape(len(array), -1).T])
    return Column(list(array[np.unique(codes, return_index=True)[1]]), codes)


def _floats(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "biuf" and array.size == len(array):
        return array.ravel().astype(float)
    return np.full(len(array), np.nan)


def _times(array: np.ndarray) -> np.ndarray:
    """Return a column as numbers, with dates in seconds."""
    if array.dtype.kind in "mM":
        return (array - np.zeros(1, array.dtype)) / np.timedelta64(1, "s")
    if array.dtype.kind in "biuf":
        return _floats(array)
    values, codes = _factorised(array)
    connection = database().register("cells", {"cell": np.array(list(map(str, values)), object)})
    (times,) = connection.sql(f"SELECT {CLOCK.format('cell')} FROM cells").fetchnumpy().values()
    return np.asarray(times)[codes]


def minari_table(dataset: Any) -> MemoryTable:
    """Return the steps of a Minari dataset, whose episodes have one more observation than steps."""
    names = "episode", "state", "action", "reward", "next_state", "terminated", "truncated"
    episodes = []
    for each in dataset.iterate_episodes():
        seen, ids = _minari_cells(each.observations, "state"), np.full(len(each.rewards), each.id)
        played, flags = _minari_cells(each.actions, "action"), (each.terminations, each.truncations)
        episodes.append((ids, seen[:-1], played, each.rewards, seen[1:], *flags))
    columns = map(np.concatenate, zip(*episodes, strict=True))
    return MemoryTable(dict(zip(names, columns, strict=False)))


def _minari_cells(values: Any, role: str) -> np.ndarray:
    """Return a cell for each step, from a space's arrays however they are nested."""
    if isinstance(values, Mapping):
        rows = _minari_cells(tuple(values.values()), role)
        return np.fromiter((dict(zip(values, row, strict=True)) for row in rows), object)
    if isinstance(values, tuple):
        return np.fromiter(
            zip(*(_minari_cells(part, role) for part in values), strict=True), object
        )
    if (array := np.asarray(values)).dtype.kind == "f" and (array % 1).any():
        raise ValueError(
            f"The dataset's {role}s are continuous, and tabular learning needs discrete ones. Put "
            "them in bins, and pass a dict of columns."
        )
    return array
