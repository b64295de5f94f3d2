"""A policy and its values as columns, which print, show in a notebook and go into a CSV file."""

import csv
import html
import io
import math
import os
from numbers import Real
from typing import Any

import numpy as np

from hf_agents._display.sheet import Chooser, Sheet
from hf_agents._display.text import inert, label, rounded
from hf_agents._files.paths import expanded, replacing

_MOST_ACTIONS = 32  # Beyond this many, not every action gets a column of its own.
_PRINTED_ROWS, _NOTEBOOK_ROWS = 100, 20
_OUTWARD = {"lower": -1, "upper": 1}


class Table(dict[str, Any]):
    """A dict of columns with a row for each state, as pandas takes it. Printing it lines them up."""

    _claim = ""

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every row. Text stays text in a spreadsheet, and what is not finite is left blank."""
        rows = self.keys(), *zip(*self.values(), strict=True)
        csv.writer(text := io.StringIO()).writerows(map(_csv_cell, row) for row in rows)
        with replacing(expanded(path)) as file:
            file.write(text.getvalue().encode())

    def __str__(self) -> str:
        rows, notes = self._shown(_PRINTED_ROWS)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
        return "\n".join([*lines, *notes])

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
        ]
        hidden = max(map(len, self.values()), default=0) - most
        notes = [f"… and {hidden:,} more states."] * (hidden > 0) + [self._claim]
        return list(zip(*columns, strict=True)), list(filter(None, notes))


def table_of(sheet: Sheet) -> Table:
    table = Table(observation=list(sheet.observations))
    table._claim = sheet.claim  # noqa: SLF001
    if sheet.movers is not None:
        table["player"] = list(sheet.movers)
    for chooser in sheet.choosers:
        ranks, chances = chooser.likeliest()
        whose = chooser.name and f"_{chooser.name}"
        table[f"action{whose}"] = chooser.labels(ranks)
        if not whose or chooser.actions.size > _MOST_ACTIONS:
            table[f"probability{whose}"] = chances
    if sheet.bounds is not None:
        table.update(lower=sheet.bounds[0], estimate=sheet.estimate, upper=sheet.bounds[1])
    if sheet.visits is not None:
        table["visits"] = sheet.visits
    for chooser in sheet.choosers:
        if sheet.q_values is not None and chooser.actions.size <= _MOST_ACTIONS:
            table |= _by_action("q", chooser, sheet.q_values.dense(), range(chooser.actions.size))
        if chooser.name or (table["probability"] < 1).any():
            table |= probability_columns(f"p_{chooser.name}" if chooser.name else "p", chooser)
    if sheet.refuted:
        table["refuted"] = [True] * len(sheet.observations)
    return table


def probability_columns(prefix: str, chooser: Chooser) -> dict[str, Any]:
    """A column for each action. Of many actions, only those that are left to chance get one."""
    legal, chances, states, size = chooser.chances
    if size <= _MOST_ACTIONS:
        return _by_action(prefix, chooser, chooser.chances.dense(illegal=0), range(size))
    is_drawn = (chances > 0) & (chances < 1) & np.isin(legal.owners(), states)
    ranks = np.unique(legal.actions[is_drawn])
    return (
        _by_action(prefix, chooser, chooser.chances.dense(illegal=0)[:, ranks], ranks)
        if len(ranks)
        else {}
    )


def _by_action(prefix: str, chooser: Chooser, numbers: np.ndarray, ranks: Any) -> dict[str, Any]:
    names = [f"{prefix}_{action}" for action in chooser.labels(ranks)]
    return dict(zip(names, numbers.T, strict=True))


def _text_cell(column: str, cell: Any) -> str:
    return rounded(cell, _OUTWARD.get(column, 0)) if isinstance(cell, np.float64) else label(cell)


def _csv_cell(cell: Any) -> Any:
    if isinstance(cell, Real):
        return cell if math.isfinite(cell) else ""
    return inert(str(cell))
