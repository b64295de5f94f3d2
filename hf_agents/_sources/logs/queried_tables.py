"""The sources of a log that DuckDB reads: text files, Parquet, JSON Lines and Arrow."""

import glob
import json
import math
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from hf_agents._files.paths import expanded
from hf_agents._sources.logs.tables import CLOCK, Cells, Column, Table, database
from hf_envs._labels import parse_cell

_TOP_ROWS = 50  # The rows in which a header is looked for.
_GLIMPSE = 200_000  # The rows from which the labels of a long file are guessed.
_SMALL_FILE_BYTES = 2**24
_MOST_INDEX_BITS = 24  # The leading bits of a hash that index a lookup table.
_PARQUET = re.compile(r"\.(parquet|pq)(\.\w+)?$", re.IGNORECASE)
_NUMBER = "coalesce(try_cast({0} AS DOUBLE), 'nan')"
# DuckDB would take the id 1_11 for the number 111.
_NUMBER_IN_TEXT = f"CASE WHEN contains({{0}}::VARCHAR, '_') THEN 'nan' ELSE {_NUMBER} END"
_RFC_4180 = {"quotechar": '"', "escapechar": '"', "comment": ""}
_AS_TEXT = {"buffer_size": 2**23, "all_varchar": True, "header": False, "hive_partitioning": False}
_FROM_TYPE: dict[str, Callable[[Any], Any]] = {"FLOAT": np.float32, "JSON": json.loads}


class QueriedTable(Table):
    """A DuckDB relation. The columns of `partitions` come from the names of folders, and are text."""

    def __init__(self, name: str, rows: Any, partitions: Container[str] = ()) -> None:
        super().__init__(each.strip() for each in rows.columns)
        self.name, self._rows, self._partitions, self._skipped = name, rows, partitions, 0

    def read(
        self, labels: Sequence[Any], numbers: Sequence[Any] = (), clocks: Sequence[Any] = ()
    ) -> Cells:
        """Read a hash of each row's labels in one pass, and then look the hashes up.

        A join in DuckDB takes twice the time and memory, and loses the order of the rows.
        """
        width = max((i + 1 for i, name in enumerate(self.columns) if name), default=0)
        places = [*map(self.columns.index, labels), *range(width, len(self.columns))]
        listed = [f"#{place + 1}" for place in places]
        hashed = _hash_of(listed, [self._rows.types[place] for place in places])
        casts = [self._as_number(self.columns.index(name)) for name in numbers]
        casts += [CLOCK.format(f"#{self.columns.index(name) + 1}") for name in clocks]
        selected = [hashed, *(f"{c} AS n{i}" for i, c in enumerate(casts))]
        with _refusing(self.name):
            rows = self._rows.select(", ".join(selected)).fetchnumpy()
            hashes, *floats = (np.asarray(column)[self._skipped :] for column in rows.values())
            found, codes = self._looked_up(hashes, listed)
        present = np.zeros(len(found), bool)
        present[codes] = True
        found, codes = [*compress(found, present)], (present.cumsum(dtype="i4") - 1)[codes]
        columns = [self._column(found, i, place) for i, place in enumerate(places)]
        for unnamed in columns[len(labels) :]:
            self.refuse_first(
                unnamed.where(bool)[codes],
                lambda _: (
                    "there are more cells than the header has. Write decimals with a point, "
                    "and put quotes around any text that holds the separator."
                ),
            )
        return Cells(columns[: len(labels)], codes, floats)

    def _as_number(self, place: int) -> str:
        is_text = str(self._rows.types[place]) in ("VARCHAR", "JSON")
        return (_NUMBER_IN_TEXT if is_text else _NUMBER).format(f"#{place + 1}")

    def _column(self, found: list[Any], position: int, place: int) -> Column:
        cells = (row[position] for row in found)
        if convert := _FROM_TYPE.get(str(self._rows.types[place])):
            cells = (None if cell is None else convert(cell) for cell in cells)
        if self.columns[place] in self._partitions:
            cells = (parse_cell(cell) if isinstance(cell, str) else cell for cell in cells)
        return Column.of(cells)

    def _looked_up(self, hashes: np.ndarray, listed: list[str]) -> tuple[list[Any], np.ndarray]:
        """Return the distinct rows of the listed columns, and each hash's position among them."""
        for candidates in self._candidates(listed, len(hashes)):
            hashed = _hash_of(candidates.columns, candidates.types)
            found = candidates.select(f"{hashed}, *").order("#1").fetchall()
            known = np.array([row[0] for row in found], np.uint64)
            codes = _positions(known, hashes) if (known[1:] > known[:-1]).all() else None
            if codes is not None:
                return [row[1:] for row in found], codes
        raise ValueError(f"{self.name} changed while it was read. Read a copy of it.")

    def _candidates(self, listed: list[str], size: int) -> Iterator[Any]:
        """Yield relations that may hold every distinct row, the cheapest first.

        If the first rows have few labels, all their combinations may spare a second pass.
        """
        rows = self._rows.select(", ".join(f"{place} AS c{i}" for i, place in enumerate(listed)))
        if size > 4 * _GLIMPSE:
            glimpse = rows.limit(_GLIMPSE, self._skipped).distinct()
            (seen,) = glimpse.aggregate("list(DISTINCT COLUMNS(*))").fetchall()
            if math.prod(map(len, seen)) <= _GLIMPSE:
                columns = ", ".join(f"(SELECT DISTINCT {name} FROM kept)" for name in rows.columns)
                yield glimpse.query("seen", f"WITH kept AS MATERIALIZED (FROM seen) FROM {columns}")
        yield rows.distinct()


class TextTable(QueriedTable):
    """A text file, whose columns are named by the row `header`, at position `number`."""

    typed = False

    def __init__(self, name: str, scan: partial[Any], number: int, header: Sequence[Any]) -> None:
        super().__init__(name, scan())
        self.columns = [(cell or "").strip() for cell in header]
        self.separator, self._scan, self._skipped = scan.keywords["sep"], scan, number + 1

    def read(
        self, labels: Sequence[Any], numbers: Sequence[Any] = (), clocks: Sequence[Any] = ()
    ) -> Cells:
        """Read the columns, and seek only those words such as NA that occur, since that is slow."""
        with _refusing(self.name):
            top = self._rows.limit(_TOP_ROWS, self._skipped).fetchall()
        self._find_gaps(row[self.columns.index(name)] for row in top for name in labels)
        cells = super().read(labels, numbers, clocks)
        if self._find_gaps(cell for column in cells.labels for cell in column.values):
            return super().read(labels, numbers, clocks)
        return cells

    def _find_gaps(self, cells: Iterable[str | None]) -> bool:
        """Read any such words as missing from now on, and return whether some were new."""
        found = {cell for cell in cells if cell and cell.strip() in self.gap_words} - self.gaps
        if found:
            self.gaps |= found
            self._rows = self._scan(na_values=["", *self.gaps], allow_quoted_nulls=False)
        return bool(found)


def _hash_of(columns: Sequence[str], types: Sequence[Any]) -> str:
    """Return SQL for a hash of the columns. DuckDB's ignores nesting, so lists are hashed as text."""
    cells = (
        f"{column}::VARCHAR" if kind.id in ("list", "array", "struct", "map") else column
        for column, kind in zip(columns, types, strict=True)
    )
    return f"hash({', '.join(cells)})"


def _positions(known: np.ndarray, hashes: np.ndarray) -> np.ndarray | None:
    """Return where each hash is among the sorted `known`, or None if one is not there."""
    # A table of the leading bits finds most hashes, and a binary search finds the rest.
    bits = min(len(known).bit_length() + 4, _MOST_INDEX_BITS)
    shift = np.uint64(64 - bits)
    firsts = (known >> shift).searchsorted(np.arange(2**bits, dtype=np.uint64))
    codes = np.minimum(firsts, len(known) - 1).astype(np.int32)[(hashes >> shift).view(np.int64)]
    missed = np.flatnonzero(known[codes] != hashes)
    codes[missed] = np.minimum(known.searchsorted(hashes[missed]), len(known) - 1)
    return codes if np.array_equal(known[codes[missed]], hashes[missed]) else None


def arrow_table(source: Any) -> QueriedTable:
    with _refusing(Table.name):
        return QueriedTable(Table.name, database().from_arrow(source))


def file_table(path: Any, is_name: Callable[[Any], bool]) -> QueriedTable:
    """Open a file. A text file's header is its first row of several cells of which one `is_name`."""
    name, file = os.fsdecode(path), expanded(path).absolute()
    suffix = Path(file.name.lower().removesuffix(".gz")).suffix
    with _refusing(name):
        if not file.is_file() or _PARQUET.search(file.name):
            return _parquet_table(name, file)
        if suffix in (".jsonl", ".ndjson"):  # Each cell keeps its own type, as JSON.
            options = {"format": "newline_delimited", "maximum_depth": 1, "sample_size": -1}
            rows = database().read_json(glob.escape(str(file)), hive_partitioning=False, **options)
            return QueriedTable(name, rows)
        return _text_table(name, file, suffix, is_name)


def _parquet_table(name: str, path: Path) -> QueriedTable:
    """Open a file, or the parts that a folder or a pattern holds, with part 2 before part 10."""
    parts = [path] if path.is_file() else [*map(Path, glob.glob(str(path), recursive=True))]
    if path.is_dir():  # Writers keep their own files under names that start with . or _.
        inside = (part.relative_to(path) for part in path.rglob("*") if part.is_file())
        parts = [path / part for part in inside if not re.search(r"(^|/)[._]", part.as_posix())]
        parts = [part for part in parts if _PARQUET.search(part.name)]
    elif not parts:
        raise FileNotFoundError(f"There is no file {name}. Check the path.")
    if not parts or not all(_PARQUET.search(part.name) for part in parts):
        raise ValueError(
            f"A folder or a pattern is read as the parts of one Parquet table, and {name} is not. "
            "Name one file, or pass each to learn(log=...) in turn."
        )
    root = path if path.is_dir() else os.path.commonpath([part.parent for part in parts])
    parts.sort(key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))
    folders = {folder for part in parts for folder in part.parent.relative_to(root).parts}
    keys = {folder.partition("=")[0] for folder in folders if "=" in folder}
    rows = database().read_parquet(
        [glob.escape(str(part)) for part in parts],
        union_by_name=True,
        hive_partitioning=bool(keys),
    )
    return QueriedTable(name, rows, partitions=keys)


def _text_table(name: str, file: Path, suffix: str, is_name: Callable[[Any], bool]) -> QueriedTable:
    """Open a text file with the first separator that gives a header, or else the most columns."""
    import duckdb

    small = file.stat().st_size < _SMALL_FILE_BYTES  # DuckDB pads short rows only in one thread.
    options = {**_AS_TEXT, **_RFC_4180, "null_padding": small, "parallel": not small}
    headless, errors, connection = [], [], database()
    for separator in "\t,;|" if suffix == ".tsv" else ",;\t|":
        scan = partial(connection.read_csv, glob.escape(str(file)), sep=separator, **options)
        try:
            top = scan().limit(_TOP_ROWS).fetchall()
        except duckdb.Error as error:
            errors.append(error)
            continue
        for number, row in enumerate(top):
            if any(map(is_name, row)) and sum(map(bool, row)) > 1:
                return TextTable(name, scan, number, row)
        headless.append(TextTable(name, scan, 0, top[0] if top else ()))
    widest = max(headless, key=lambda table: len(table.columns), default=None)
    if errors and (widest is None or len(widest.columns) < 2):
        raise errors[0]
    if widest is None or (suffix not in (".csv", ".tsv", ".txt") and len(widest.columns) < 3):
        raise _unreadable(name, "It has no header.")
    return widest


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        cause = str(error).partition("Possible")[0].partition("The search")[0]
        raise _unreadable(name, " ".join(cause.split())) from None


def _unreadable(name: str, cause: str) -> ValueError:
    return ValueError(
        f"Cannot read {name} as a table. Save it as CSV in UTF-8, with one kind of line end, a cell "
        'for each column, points for decimals, and "" for a quote within quotes; or as Parquet, or '
        f"as JSON Lines in a .jsonl file. ({cause!r:.400})"
    )
