"""The learning curves of a comparison."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from hf_agents._display.figure import FILE_DPI, Picture
from hf_agents._experiments.rows import (
    Row,
    Rows,
    all_runs,
    regret_column,
    runs_of,
    suboptimality_label,
)


def _plain(text: str) -> str:
    """Keep Matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")


def curves_png(rows: list[Row], tolerance: float, endless: frozenset[str]) -> bytes:
    curves(rows, tolerance, endless).savefig(image := io.BytesIO(), format="png", dpi=FILE_DPI)
    return image.getvalue()


def curves(rows: list[Row], tolerance: float, endless: frozenset[str]) -> Figure:
    """Draw a row for each task: suboptimality and regret, as means with 95% confidence bands."""
    tasks = runs_of(rows)
    figure = Picture(figsize=(10, 0.4 + 3.2 * len(tasks)), layout="constrained")
    figure.suptitle("Means over seeds, with 95% confidence bands")
    for panels, (env, learners) in zip(
        figure.subplots(len(tasks), 2, squeeze=False), tasks.items(), strict=True
    ):
        clock, unit = ("timesteps", "steps") if env in endless else ("episodes", "episodes")
        regret, gap = regret_column(all_runs(learners)), suboptimality_label(all_runs(learners))
        for number, (learner, runs) in enumerate(learners.items()):
            if finished := [run for run in runs if not run[-1]["error"]]:
                for axes, column in zip(panels, ("suboptimality", regret), strict=True):
                    _band(axes, finished, clock, column, _plain(learner), f"C{number}")
        panels[0].axhline(tolerance, color="black", linestyle=":", label="tolerance")
        panels[0].set(title=_plain(env), xlabel=unit, ylabel=gap, xscale="log")
        panels[0].set_ylim(bottom=0)
        panels[1].set(title=_plain(env), xlabel=unit, ylabel=regret.replace("_", "-"))
        # Matplotlib leaves out a label that starts with an underscore, so the texts come after.
        lines = panels[0].get_lines()
        legend = panels[0].legend(lines, ["-"] * len(lines), fontsize="small")
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set_text(str(line.get_label()))
    return figure


def _band(axes: Axes, runs: list[Rows], clock: str, column: str, label: str, color: str) -> None:
    x = [row[clock] for row in runs[0]]
    curves = [np.array([(row[clock], row[column]) for row in rows]) for rows in runs]
    y = np.array([np.interp(x, curve[:, 0], curve[:, 1]) for curve in curves])
    axes.plot(x, y.mean(axis=0), label=label, color=color)
    if len(runs) > 1:
        margin = stats.t.ppf(0.975, len(runs) - 1) * y.std(axis=0, ddof=1) / len(runs) ** 0.5
        low, high = y.mean(axis=0) - margin, y.mean(axis=0) + margin
        axes.fill_between(x, low, high, color=color, alpha=0.15, linewidth=0)
