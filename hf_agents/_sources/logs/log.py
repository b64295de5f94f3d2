"""Defines `Log`, the public face of a table of what happened."""

import contextlib
import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._core.notices import explained
from hf_agents._files.paths import names_a_file
from hf_agents._sources.logs.reading import read_rows
from hf_agents._sources.logs.rows import Rows
from hf_envs._inputs import as_number
from hf_envs._labels import AnyLabel, Labels, entry_numbers
from hf_envs._model_labels import LabelIndex, PlayerLabels
from hf_envs._table import sums_to_one


class Log:
    """A table with a row for each step, from which to learn and certify with no environment.

    Its columns are episode, state, action, reward, next_state, terminated, truncated, step, time
    and cost. States and actions may be any labels. The table is read and checked at once, and one
    that can be read in two ways is refused, with the cure for each reading.

    Args:
        source: The path of a CSV, TSV, JSON Lines or Parquet file; a folder or a pattern of Parquet
            parts; a DataFrame, an Arrow table, a dict of columns, or a Minari dataset.
        columns: Other names, as in {"episode": "patient", "state": ["ward", "score"]}.
        initial: The state in which episodes start, or a dict of the chance of each. By default it
            is learned from the first rows of the episodes.
        repeats: What an agent does with episodes whose numbers it already has, or with a copy of an
            earlier log: "skip" them, or "count" them as new. By default it refuses the log.
    """

    def __init__(
        self,
        source: Any,
        *,
        columns: Mapping[str, Any] | None = None,
        initial: Any = None,
        repeats: str | None = None,
    ) -> None:
        if repeats not in (None, "skip", "count"):
            raise ValueError(f'repeats must be "skip" or "count", not {repeats!r}.')
        with explained("Reading the log."):
            self._rows = replace(read_rows(source, columns), repeats=repeats)
        self._initial = None if initial is None else _start_chances(initial, self._rows)

    @property
    def reading(self) -> str:
        """A few lines on which column is what, what was ignored, and what was inferred."""
        return self._rows.reading

    def __len__(self) -> int:
        return len(self._rows.codes)

    def __repr__(self) -> str:
        rows = self._rows
        episodes = "no" if rows.edges is None else f"{len(rows.edges) - 1:,}"
        sizes = f"{len(rows.state_labels):,} states, {len(rows.action_space.values):,} actions"
        return f"<Log: {len(self):,} rows, {episodes} episodes, {sizes}>"


def _start_chances(initial: Any, rows: Rows) -> dict[Any, float]:
    space, is_sequence = rows.space, isinstance(initial, list | tuple | np.ndarray)
    if isinstance(initial, Mapping) and not _is_one_state(initial, rows):
        listed = list(initial.items())
    elif is_sequence and space.ndim == 0 and np.size(initial) > 1:
        listed = list(enumerate(initial))
    else:
        listed = [(initial, 1)]
    chances: dict[Any, float] = {}
    for state, chance in listed:
        if number := as_number(chance, f"In initial, the chance of {state!r}"):
            spelling = space.spelling(state)
            chances[spelling] = chances.get(spelling, 0) + number
    total = sum(chances.values())
    if not sums_to_one(np.array(total), len(listed)) or min(chances.values()) < 0:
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


def _is_one_state(initial: Mapping[Any, Any], rows: Rows) -> bool:
    """Return whether a dict gives the parts of a state, and not the chances of states."""
    example, names = rows.state_labels[0], rows.space.names
    with contextlib.suppress(ValueError, TypeError):
        if len(names) > 1:
            return bool(entry_numbers(names, initial))
        return set(initial) == set(example if isinstance(example, Mapping) else names)
    return False


def is_log(source: Any) -> bool:
    """Return whether the source is a log, and not an environment or its id."""
    if isinstance(source, str):
        return source not in gym.registry and names_a_file(source)
    tabular = hasattr(type(source), "columns") or hasattr(type(source), "iterate_episodes")
    return tabular or isinstance(source, Log | os.PathLike | Mapping)


def as_log(source: Any) -> Log:
    return source if isinstance(source, Log) else Log(source)


def log_content(log: Log) -> tuple[Rows, dict[Any, float] | None]:
    """Return a log's rows, and any chances of its starts. Other modules reach them only through this."""
    return log._rows, log._initial  # noqa: SLF001


def in_indices(log: Log, labels: PlayerLabels | None) -> Log:
    """Return the log as a model's environment would have shown it, if it holds that model's labels."""
    rows, _ = log_content(log)
    if labels is None or not labels.are_used_in(rows.state_labels, rows.action_space.values):
        return log
    if labels.states:
        rows = replace(
            rows, space=AnyLabel(), state_labels=_indices(rows.state_labels, labels.states)
        )
    if labels.actions:
        rows = replace(
            rows, action_space=Labels(_indices(rows.action_space.values, labels.actions))
        )
    translated = copy.copy(log)
    translated._rows = rows  # noqa: SLF001
    return translated


def _indices(logged: list[Any], labels: Sequence[Any]) -> list[Any]:
    indices = list(map(LabelIndex(labels).get, logged))
    if None in indices:
        raise ValueError(
            f"The log's {logged[indices.index(None)]!r:.200} is no label of the model. See "
            "model.states and model.actions."
        )
    return indices
