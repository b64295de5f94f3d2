"""The tables that are held in memory: DataFrames, dicts of columns and Minari datasets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.tables import CLOCK, Cells, Column, Table, combinations, database

_EXACT = 2**53  # A float holds every integer up to this.


class MemoryTable(Table):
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
        return _unaltered(column)


def _unaltered(column: Any) -> np.ndarray:
    """An array of the cells. It holds objects wherever NumPy's own types would change one."""
    if np.ma.is_masked(column):
        return np.fromiter(column, object)
    if isinstance(column, np.ndarray):
        return np.asarray(column)
    try:
        array = np.asarray(column)
    except ValueError:  # The cells have several shapes.
        return np.fromiter(column, object)
    if array.dtype.kind == "f" and (np.abs(array) >= np.float64(_EXACT)).any():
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
    """Dates become seconds."""
    if array.dtype.kind in "mM":
        return (array - np.zeros(1, array.dtype)) / np.timedelta64(1, "s")
    if array.dtype.kind in "biuf":
        return _floats(array)
    values, codes = _factorised(array)
    connection = database().register("cells", {"cell": np.array(list(map(str, values)), object)})
    (times,) = connection.sql(f"SELECT {CLOCK.format('cell')} FROM cells").fetchnumpy().values()
    return np.asarray(times)[codes]


def minari_table(dataset: Any) -> MemoryTable:
    """Minari keeps one observation more than it does steps."""
    names = "episode", "state", "action", "reward", "next_state", "terminated", "truncated"
    episodes = []
    for each in dataset.iterate_episodes():
        seen, ids = _by_step(each.observations, "state"), np.full(len(each.rewards), each.id)
        played, ends = _by_step(each.actions, "action"), (each.terminations, each.truncations)
        episodes.append((ids, seen[:-1], played, each.rewards, seen[1:], *ends))
    columns = map(np.concatenate, zip(*episodes, strict=True))
    return MemoryTable(dict(zip(names, columns, strict=False)))


def _by_step(values: Any, role: str) -> np.ndarray:
    """A cell for each step, from a space's arrays however they are nested."""
    if isinstance(values, Mapping):
        rows = _by_step(tuple(values.values()), role)
        return np.fromiter((dict(zip(values, row, strict=True)) for row in rows), object)
    if isinstance(values, tuple):
        return np.fromiter(zip(*(_by_step(part, role) for part in values), strict=True), object)
    if (array := np.asarray(values)).dtype.kind == "f" and (array % 1).any():
        raise ValueError(
            f"The dataset's {role}s are continuous, and tabular learning needs discrete ones. Put "
            "them in bins, and pass a dict of columns."
        )
    return array
