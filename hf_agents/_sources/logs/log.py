"""`Log`, the public face of a table of what happened."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hf_agents._sources.logs.reading import read_rows
from hf_agents._sources.logs.rows import Rows
from hf_envs._inputs import as_number
from hf_envs._labels import AnyLabel
from hf_envs._table import sums_to_one


class Log:
    """A table with a row for each step, from which to learn and certify with no environment.

    Its columns are episode, state, action, reward, next_state, terminated and truncated, under those
    names or other usual ones. States and actions may be any labels. It is read and checked at once.

    Args:
        source: The path of a CSV, TSV or Parquet file, a DataFrame, a dict of columns, or a Minari
            dataset.
        columns: Other names, as in {"episode": "patient", "state": ["ward", "score"]}.
        initial: The state in which episodes start, or a dict of the chance of each. By default it
            is learned from the first rows of the episodes.
    """

    def __init__(
        self, source: Any, *, columns: Mapping[str, Any] | None = None, initial: Any = None
    ) -> None:
        self._rows = read_rows(source, columns)
        self._initial = None if initial is None else _chances(initial, self._rows)

    def __len__(self) -> int:
        return len(self._rows.codes)

    def __repr__(self) -> str:
        rows = self._rows
        episodes = "no" if rows.edges is None else f"{len(rows.edges) - 1:,}"
        sizes = f"{len(rows.state_labels):,} states, {len(rows.action_labels):,} actions"
        return f"<Log: {len(self):,} rows, {episodes} episodes, {sizes}>"


def _chances(initial: Any, rows: Rows) -> dict[Any, float]:
    space: AnyLabel = rows.space
    if isinstance(initial, Mapping) and set(initial) != set(space.names):
        given = list(initial.items())
    elif (
        space.ndim == 0 and isinstance(initial, list | tuple | np.ndarray) and np.size(initial) > 1
    ):
        given = list(enumerate(initial))
    else:
        given = [(initial, 1)]
    chances: dict[Any, float] = {}
    for state, chance in given:
        if number := as_number(chance, f"In initial, the chance of {state!r}"):
            chances[space.label(state)] = chances.get(space.label(state), 0) + number
    total = sum(chances.values())
    if not sums_to_one(np.array(total), len(given)) or min(chances.values()) < 0:
        raise ValueError(
            f"The chances in initial sum to {total:g}. Give one state, or a dict of chances that are "
            "at least 0 and sum to 1."
        )
    if not all(map(space.contains, chances)) or chances.keys().isdisjoint(rows.state_labels):
        raise ValueError(
            f"initial={initial!r:.200} is no state of the log, whose states are like "
            f"{rows.state_labels[0]!r}. Give one of them, or a dict of their chances."
        )
    return {state: chance / total for state, chance in chances.items()}


def is_log(source: Any) -> bool:
    """Rather than an environment or its id."""
    if isinstance(source, str):
        return bool(re.search(r"\.(csv|tsv|txt|parquet|pq)(\.gz)?$", source.lower()))
    tabular = hasattr(type(source), "columns") or hasattr(type(source), "iterate_episodes")
    return tabular or isinstance(source, Log | os.PathLike | Mapping)


def as_log(source: Any) -> Log:
    return source if isinstance(source, Log) else Log(source)


def log_content(log: Log) -> tuple[Rows, dict[Any, float] | None]:
    """The project's one way behind a log's public face: its rows, and any chances of the starts."""
    return log._rows, log._initial  # noqa: SLF001
