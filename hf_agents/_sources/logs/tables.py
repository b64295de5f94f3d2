"""Files and columns in memory, behind one way of reading that makes no object for each cell."""

import glob
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hf_agents._files.paths import expanded
from hf_envs._spaces import hashable

_TITLE_ROWS = 50
_GLIMPSE = 200_000  # In rows.
_SMALL = 2**24  # In bytes.
_AS_TEXT = {
    "buffer_size": 2**23,
    "all_varchar": True,
    "header": False,
    "comment": "",
    "hive_partitioning": False,
}


class Cells(NamedTuple):
    """Row i holds `distinct[codes[i]]` in the columns of labels, and `numbers[j][i]` in the others."""

    distinct: list[tuple[Any, ...]]
    codes: np.ndarray
    numbers: list[np.ndarray]  # NaN where a cell is empty, or no plain number.


class FileTable:
    """A Parquet file, or text whose separator DuckDB finds. Rows above the header are passed over."""

    def __init__(self, path: Any, is_name: Callable[[Any], bool]) -> None:
        import duckdb  # It is slow to import.

        self.name, file = os.fsdecode(path), expanded(path).absolute()
        if not file.is_file():
            raise FileNotFoundError(f"There is no file {self.name}. Check the path.")
        self._error = duckdb.Error
        self.typed = file.suffix.lower() in (".parquet", ".pq")
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._database.execute("SET enable_progress_bar = false")
        try:
            if self.typed:
                self._rows = self._database.read_parquet(glob.escape(str(file)))
            else:
                small = (
                    file.stat().st_size < _SMALL
                )  # DuckDB pads short rows safely in one thread only.
                options: Any = {**_AS_TEXT, "null_padding": small, "parallel": not small}
                self._rows = self._database.read_csv(glob.escape(str(file)), **options)
            top = [] if self.typed else self._rows.limit(_TITLE_ROWS).fetchall()
        except duckdb.Error as error:
            raise self._refusal(error) from None
        headers = (
            i for i, row in enumerate(top) if any(map(is_name, row)) and sum(map(bool, row)) > 1
        )
        self._skipped = next(headers, 0) + 1 if top else 0
        names = top[self._skipped - 1] if top else self._rows.columns
        self.columns: list[Any] = [(name or "").strip() for name in names]
        self._width = max((i + 1 for i, name in enumerate(self.columns) if name), default=0)

    def read(self, labels: Sequence[Any], numbers: Sequence[Any] = ()) -> Cells:
        """One pass gives the hash of each row's labels, which is then looked up."""
        places = [*map(self.columns.index, labels), *range(self._width, len(self.columns))]
        listed = [f"#{place + 1}" for place in places]
        casts = [
            f"coalesce(try_cast(#{self.columns.index(name) + 1} AS DOUBLE), 'nan') AS n{i}"
            for i, name in enumerate(numbers)
        ]
        try:
            rows = self._rows.select(", ".join([f"hash({', '.join(listed)})", *casts])).fetchnumpy()
            hashes, *columns = (np.asarray(column)[self._skipped :] for column in rows.values())
            found, codes = self._looked_up(hashes, listed)
        except self._error as error:
            raise self._refusal(error) from None
        present = np.zeros(len(found), bool)
        present[codes] = True
        found, codes = (
            [*itertools.compress(found, present)],
            (present.cumsum(dtype="i4") - 1)[codes],
        )
        if any(overlong := [any(row[len(labels) :]) for row in found]):
            refuse(
                self,
                np.take(overlong, codes).argmax(),
                "there are more cells than the header has. Write decimals with a point, and put "
                "quotes around any text that holds the separator.",
            )
        return Cells([row[: len(labels)] for row in found], codes, columns)

    def _looked_up(self, hashes: np.ndarray, listed: list[str]) -> tuple[list[Any], np.ndarray]:
        for candidates in self._candidates(listed, len(hashes)):
            found = candidates.select("hash(*COLUMNS(*)), *").order("#1").fetchall()
            known = np.array([row[0] for row in found], np.uint64)
            codes = _positions(known, hashes) if (known[1:] > known[:-1]).all() else None
            if codes is not None:
                return [row[1:] for row in found], codes
        raise ValueError(f"{self.name} changed while it was read. Read a copy of it.")

    def _candidates(self, listed: list[str], size: int) -> Iterator[Any]:
        """If the first rows have few labels, their combinations may spare a second pass."""
        rows = self._rows.select(", ".join(f"{place} AS c{i}" for i, place in enumerate(listed)))
        if size > 4 * _GLIMPSE:
            glimpse = rows.limit(_GLIMPSE, self._skipped).distinct()
            (seen,) = glimpse.aggregate("list(DISTINCT COLUMNS(*))").fetchall()
            if math.prod(map(len, seen)) <= _GLIMPSE:
                columns = ", ".join(f"(SELECT DISTINCT {name} FROM kept)" for name in rows.columns)
                yield glimpse.query("seen", f"WITH kept AS MATERIALIZED (FROM seen) FROM {columns}")
        yield rows.distinct()

    def _refusal(self, error: Exception) -> ValueError:
        cause = " ".join(str(error).partition("Possible")[0].partition("The search")[0].split())
        return ValueError(
            f"Cannot read {self.name} as a table. Save it as Parquet, or as CSV in UTF-8 with one "
            f"kind of line end, a cell for each column, and points for decimals. ({cause:.400})"
        )


def _positions(known: np.ndarray, hashes: np.ndarray) -> np.ndarray | None:
    """Where each hash is among the sorted `known`, if all are. Their leading bits find most."""
    bits = min(len(known).bit_length() + 4, 24)
    shift = np.uint64(64 - bits)
    firsts = (known >> shift).searchsorted(np.arange(2**bits, dtype=np.uint64))
    codes = np.minimum(firsts, len(known) - 1).astype(np.int32)[(hashes >> shift).view(np.int64)]
    missed = np.flatnonzero(known[codes] != hashes)
    codes[missed] = np.minimum(known.searchsorted(hashes[missed]), len(known) - 1)
    return codes if np.array_equal(known[codes[missed]], hashes[missed]) else None


class MemoryTable:
    """A DataFrame or a dict of columns."""

    name, typed = "the table", True

    def __init__(self, source: Any) -> None:
        self.columns = list(source if isinstance(source, Mapping) else source.columns)
        self._source = source

    def read(self, labels: Sequence[Any], numbers: Sequence[Any] = ()) -> Cells:
        arrays = {name: _as_array(self._source[name], name) for name in (*labels, *numbers)}
        if len(set(map(len, arrays.values()))) > 1:
            lengths = ", ".join(f"{name} has {len(array):,}" for name, array in arrays.items())
            raise ValueError(f"The columns differ in length: {lengths}. Give each a cell a step.")
        distinct: list[tuple[Any, ...]] = [()]
        codes = np.zeros(len(arrays[labels[0]]), np.int64)
        for name in labels:
            values, own = _factorised(arrays[name])
            both, codes = np.unique(codes * len(values) + own, return_inverse=True)
            distinct = [
                (*distinct[n // len(values)], values[n % len(values)]) for n in both.tolist()
            ]
        plain = [arrays[name] for name in numbers]
        floats = [
            a.astype(float) if a.ndim == 1 and a.dtype.kind in "biuf" else np.full(len(a), np.nan)
            for a in plain
        ]
        return Cells(distinct, codes.astype(np.int32), floats)


def _as_array(column: Any, name: Any) -> np.ndarray:
    if isinstance(column, str | Mapping) or not hasattr(column, "__len__"):
        raise ValueError(
            f"The column {name!r} must be a list or an array, with a cell for each step."
        )
    try:
        array = np.asarray(column)
    except ValueError:  # Cells of several shapes.
        array = None
    if array is None or (array.dtype.kind == "U" and not isinstance(column, np.ndarray)):
        return np.fromiter(column, object)  # NumPy would turn the numbers among text into text.
    return array


def _factorised(array: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if array.dtype != object:
        values, codes = np.unique(array, return_inverse=True, axis=0 if array.ndim > 1 else None)
        return list(values), codes.ravel()
    numbers: dict[Any, int] = {}
    cells = (cell if type(cell) is str else hashable(cell) for cell in array)
    codes = np.fromiter((numbers.setdefault(cell, len(numbers)) for cell in cells), np.int64)
    return list(numbers), codes


Table = FileTable | MemoryTable


def refuse(table: Table, row: Any, fault: str) -> NoReturn:
    """`row` counts from 0."""
    raise ValueError(f"In {table.name}, row {int(row) + 1:,} after the header: {fault}")


def open_table(source: Any, is_name: Callable[[Any], bool]) -> Table:
    """A file's header is the first row with a cell that `is_name`."""
    if isinstance(source, str | os.PathLike):
        return FileTable(source, is_name)
    if hasattr(source, "iterate_episodes"):
        return MemoryTable(_minari_columns(source))
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        return MemoryTable(source)
    raise TypeError(
        "A log is the path of a CSV, TSV or Parquet file, a DataFrame, a dict of columns or a Minari "
        f"dataset, not a {type(source).__name__}."
    )


def _minari_columns(dataset: Any) -> dict[str, np.ndarray]:
    """Minari keeps one observation more than it does steps."""
    names = "episode", "state", "action", "reward", "next_state", "terminated", "truncated"
    episodes = []
    for each in dataset.iterate_episodes():
        seen, ids = _stacked(each.observations), np.full(len(each.rewards), each.id)
        ends = each.terminations, each.truncations
        episodes.append((ids, seen[:-1], _stacked(each.actions), each.rewards, seen[1:], *ends))
    columns = dict(zip(names, map(np.concatenate, zip(*episodes, strict=True)), strict=False))
    for name in ("state", "action") if episodes else ():
        if columns[name].dtype.kind == "f" and (columns[name] % 1).any():
            raise ValueError(
                f"The dataset's {name}s are continuous, and tabular learning needs discrete ones. "
                "Put them in bins, and pass a dict of columns."
            )
    return columns


def _stacked(values: Any) -> np.ndarray:
    """A row for each step, from a space's arrays however they are nested."""
    if isinstance(values, Mapping):
        values = tuple(values[name] for name in sorted(values))
    if not isinstance(values, tuple):
        return np.asarray(values)
    parts = [_stacked(part) for part in values]
    mixed = any(part.dtype.kind in "UO" for part in parts)
    return np.hstack([p.reshape(len(p), -1).astype(object if mixed else p.dtype) for p in parts])
