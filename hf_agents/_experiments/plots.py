"""The learning curves of a comparison."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hf_agents._display.figure import Picture
from hf_agents._experiments.rows import (
    Row,
    Rows,
    all_runs,
    regret_column,
    runs_of,
    suboptimality_label,
    trimmed,
)


def curves(
    rows: list[Row],
    tolerance: float,
    endless: frozenset[str],
    shown: Sequence[str],
    clock: str | None,
) -> Figure:
    """Draw a row of panels for each task, and in it a panel for each figure that is `shown`."""
    tasks = runs_of(rows)
    figure = Picture(figsize=(5 * len(shown), 0.4 + 3.2 * len(tasks)), layout="constrained")
    figure.suptitle("Medians over seeds, with their intervals")
    grid = figure.subplots(len(tasks), len(shown), squeeze=False)
    for panels, (env, learners) in zip(grid, tasks.items(), strict=True):
        x, runs = clock or ("timesteps" if env in endless else "episodes"), all_runs(learners)
        for axes, name in zip(panels, shown, strict=True):
            column = regret_column(runs) if name == "regret" else name
            for number, (learner, own) in enumerate(learners.items()):
                _band(axes, own, x, column, _plain(learner), f"C{number}")
            axes.set(title=_plain(env), xlabel=x.removeprefix("time"), ylabel=_label(column, runs))
            if name != "regret" and any(rows[-1][x] for rows in runs):
                axes.set_xscale("log")
            if name == "suboptimality":
                axes.axhline(tolerance, color="black", linestyle=":", label="tolerance")
                axes.set_ylim(bottom=0)
        # Matplotlib leaves out a label that starts with an underscore, so the texts come after.
        lines = panels[0].get_lines()
        legend = panels[0].legend(lines, ["-"] * len(lines), fontsize="small")
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set_text(str(line.get_label()))
    return figure


def _plain(text: str) -> str:
    """Keep Matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")


def _label(column: str, runs: list[Rows]) -> str:
    if column == "return" and any(rows[0]["exact"] is False for rows in runs):
        return "estimated return"
    return suboptimality_label(runs) if column == "suboptimality" else column.replace("_", "-")


def _band(axes: Axes, runs: list[Rows], clock: str, column: str, label: str, color: str) -> None:
    """Draw the median and its interval, as the table has them. A failed run counts as the worst."""
    finished = [rows for rows in runs if not rows[-1]["error"] and rows[0][column] is not None]
    if not finished:
        return
    x = np.unique([row[clock] for rows in finished for row in rows])
    x = x[x >= max(rows[0][clock] for rows in finished)]
    failed = np.full((len(runs) - len(finished), len(x)), -np.inf if column == "return" else np.inf)

    def ranked(name: str) -> np.ndarray:
        """At each x, the latest figure of every run, in order."""
        series = [np.transpose([(row[clock], row[name]) for row in rows]) for rows in finished]
        own = [figures[times.searchsorted(x, "right") - 1] for times, figures in series]
        return np.sort(np.r_[own, failed], axis=0)

    ends = [f"{column}_{end}" if column == "suboptimality" else column for end in ("low", "high")]
    low, high = ranked(ends[0])[trimmed(len(runs))], ranked(ends[1])[-1 - trimmed(len(runs))]
    axes.plot(x, np.median(ranked(column), axis=0), label=label, color=color)
    axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
