"""A policy and its values as columns, which print, show in a notebook and go into a CSV file."""

import csv
import html
import io
import json
import math
import os
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from hf_agents._display.sheet import Sheet, ShownPolicy
from hf_agents._display.text import aligned, label, rounded, spreadsheet_safe
from hf_agents._files.paths import expanded, replacing
from hf_envs._labels import name_stem, parse_cell

_MOST_ACTIONS = 32  # Beyond this many, not every action gets a column of its own.
_PRINTED_ROWS, _NOTEBOOK_ROWS = 100, 20
_ROUNDING_BY_COLUMN = {"lower": -1, "upper": 1}


class Table(dict[str, Any]):
    """A dict of columns with a row for each state, as pandas takes it. Printing it lines them up.

    States that are tuples also have a column for each component, such as `state_0`.
    """

    _claim = ""
    _components: tuple[str, ...] = ()

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every row. Text stays text in a spreadsheet.

        A tuple state is written as its components, and a figure that is not finite is left blank.
        """
        names = [*self][1:] if self._components else [*self]
        columns = ([spreadsheet_safe(name), *_csv_cells(self[name])] for name in names)
        csv.writer(text := io.StringIO()).writerows(zip(*columns, strict=True))
        with replacing(expanded(path)) as file:
            file.write(text.getvalue().encode())

    def __str__(self) -> str:
        rows, notes = self._shown(_PRINTED_ROWS)
        return "\n".join([*aligned(rows), *notes])

    def _repr_html_(self) -> str:
        rows, notes = self._shown(_NOTEBOOK_ROWS)
        tags = ["th"] + ["td"] * (len(rows) - 1)
        lines = (
            "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for tag, row in zip(tags, rows, strict=True)
        )
        paragraphs = (f"<p>{html.escape(note)}</p>" for note in notes)
        return f"<table>{''.join(lines)}</table>{''.join(paragraphs)}"

    def _shown(self, most: int) -> tuple[list[tuple[str, ...]], list[str]]:
        """The header and the first rows as text, and what to say below them."""
        columns = [
            [label(name), *(_text_cell(name, cell) for cell in column[:most])]
            for name, column in self.items()
            if name not in self._components
        ]
        hidden = max(map(len, self.values()), default=0) - most
        notes = f"… and {hidden:,} more rows." if hidden > 0 else "", self._claim
        return list(zip(*columns, strict=True)), list(filter(None, notes))


def captioned(table: Table, claim: str) -> Table:
    """Set the sentence that is shown below the table."""
    table._claim = claim  # noqa: SLF001
    return table


def table_by(name: str, states: Sequence[Any], parts: Sequence[str] = ()) -> Table:
    """A table whose first column holds the states. `parts` are a log's names for their components."""
    table = Table({name: list(states)})
    widths = {len(state) if isinstance(state, tuple) else 0 for state in states}
    if len(widths) != 1 or (width := min(widths)) < 2:
        return table
    columns = list(map(list, zip(*states, strict=True)))
    if all(_fits_a_cell(part) for column in columns for part in set(column)):
        stems = list(map(name_stem, parts))
        names = [f"{name}_{each}" for each in (stems if len({*stems}) == width else range(width))]
        table |= dict(zip(names, columns, strict=True))
        table._components = tuple(names)  # noqa: SLF001
    return table


def _fits_a_cell(part: Any) -> bool:
    """Whether a component would come back as it is from a cell of its own."""
    return part is not None and parse_cell(str(part)) == part and not isinstance(part, tuple)


def table_of(sheet: Sheet) -> Table:
    table = captioned(table_by("observation", sheet.observations, sheet.parts), sheet.claim)
    if sheet.movers is not None:
        table["player"] = list(sheet.movers)
    for policy in sheet.policies:
        ranks, chances = policy.likeliest()
        suffix = f"_{policy.name}" if policy.name else ""
        table[f"action{suffix}"] = policy.labels(ranks)
        if not policy.name or policy.actions.size > _MOST_ACTIONS:
            table[f"probability{suffix}"] = chances
    if sheet.bounds is not None:
        table.update(lower=sheet.bounds[0], estimate=sheet.estimate, upper=sheet.bounds[1])
    if sheet.visits is not None:
        table["visits"] = sheet.visits
    for policy in sheet.policies:
        if sheet.q_values is not None and policy.actions.size <= _MOST_ACTIONS:
            table |= _by_action("q", policy, sheet.q_values.dense(), range(policy.actions.size))
        if policy.name or (table["probability"] < 1).any():
            table |= probability_columns(f"p_{policy.name}" if policy.name else "p", policy)
    if sheet.refuted:
        table["refuted"] = [True] * len(sheet.observations)
    return table


def probability_columns(prefix: str, policy: ShownPolicy) -> dict[str, Any]:
    """A column for each action. Of many actions, only those that are left to chance get one."""
    legal, chances, states, size = policy.chances
    if size <= _MOST_ACTIONS:
        return _by_action(prefix, policy, policy.chances.dense(illegal=0), range(size))
    is_drawn = (chances > 0) & (chances < 1) & np.isin(legal.owners(), states)
    ranks = np.unique(legal.actions[is_drawn])
    if len(ranks) == 0:
        return {}
    return _by_action(prefix, policy, policy.chances.dense(illegal=0)[:, ranks], ranks)


def _by_action(prefix: str, policy: ShownPolicy, numbers: np.ndarray, ranks: Any) -> dict[str, Any]:
    names = [f"{prefix}_{quoted_if_padded(action)}" for action in policy.labels(ranks)]
    return dict(zip(names, numbers.T, strict=True))


def _text_cell(column: str, cell: Any) -> str:
    return (
        rounded(cell, _ROUNDING_BY_COLUMN.get(column, 0))
        if isinstance(cell, np.float64)
        else label(cell)
    )


def quoted_if_padded(label: Any) -> Any:
    """A reader strips a cell, so text such as the board "X  " goes in quotes."""
    is_padded = isinstance(label, str) and (not label or label != label.strip())
    return json.dumps(label, ensure_ascii=False) if is_padded else label


def _csv_cells(column: Any) -> list[Any]:
    """An array holds figures, and a list holds labels."""
    if isinstance(column, np.ndarray) and column.dtype == float:
        return [cell if math.isfinite(cell) else "" for cell in column]
    return [
        cell if isinstance(cell, Real) and math.isfinite(cell) else spreadsheet_safe(str(cell))
        for cell in map(quoted_if_padded, column)
    ]
