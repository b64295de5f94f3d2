"""Learning curves, and the closing of a certificate."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from scipy import stats

from hf_agents._experiments.results import Comparison, Row
from hf_agents._planning.certificate import Certificate


def image_format(path: Path) -> str:
    known = FigureCanvasBase.get_supported_filetypes()
    suffix = path.suffix[1:].lower() or "png"
    if suffix not in known:
        raise ValueError(f"Cannot draw a .{suffix} file. End the name in .png, .svg or .pdf.")
    return suffix


def rendered(figure: Figure, kind: str = "png") -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=130)
    return image.getvalue()


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def bounds_figure(
    title: str, history: Sequence[Certificate], optimum: float | None, is_game: bool
) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, shown = figure.subplots(), [each for each in history if each.episodes > 0] or history
    episodes, lower, upper = np.array([(c.episodes, c.lower, c.upper) for c in shown]).T
    ends = ("the minimiser concedes at most", "the maximiser secures at least")
    labels = ends if is_game else ("no policy is worth more than", "the policy is worth at least")
    axes.set(xscale="log" if episodes.all() else "linear", xlabel="episodes")
    axes.fill_between(episodes, lower, upper, alpha=0.15)
    for values, label in zip((upper, lower), labels, strict=True):
        axes.plot(episodes, values, label=label)
    if optimum is not None:
        axes.axhline(optimum, color="black", linestyle=":", label="exact optimum")
    title = f"{_plain(title)}: bounds at {100 * (1 - shown[0].delta):.10g}% confidence"
    axes.set(title=title, ylabel="expected return")
    axes.legend()
    return figure


def curves_figure(comparison: Comparison) -> Figure:
    """A row for each task: suboptimality and regret, as means with 95% confidence bands."""
    tasks = comparison._runs()
    figure = Figure(figsize=(10, 0.4 + 3.2 * len(tasks)), layout="constrained")
    figure.suptitle("Means over seeds, with 95% confidence bands")
    for panels, (env, learners) in zip(
        figure.subplots(len(tasks), 2, squeeze=False), tasks.items(), strict=True
    ):
        clock = comparison._clock(env)
        for number, (learner, runs) in enumerate(learners.items()):
            if finished := [rows for rows in runs if not rows[-1]["error"]]:
                for axes, column in zip(panels, ("suboptimality", "regret"), strict=True):
                    _band(axes, finished, clock, column, _plain(learner), f"C{number}")
        unit = "steps" if clock == "timesteps" else clock
        panels[0].axhline(comparison.tolerance, color="black", linestyle=":", label="tolerance")
        panels[0].set(title=_plain(env), xlabel=unit, ylabel="suboptimality", xscale="log")
        panels[0].set_ylim(bottom=0)
        panels[1].set(title=_plain(env), xlabel=unit, ylabel="regret")
        panels[0].legend(fontsize="small")
    return figure


def _band(
    axes: Axes, runs: list[list[Row]], clock: str, column: str, label: str, color: str
) -> None:
    x = [row[clock] for row in runs[0]]
    curves = [np.array([(row[clock], row[column]) for row in rows]) for rows in runs]
    y = np.array([np.interp(x, curve[:, 0], curve[:, 1]) for curve in curves])
    axes.plot(x, y.mean(axis=0), label=label, color=color)
    if len(runs) > 1:
        margin = stats.t.ppf(0.975, len(runs) - 1) * y.std(axis=0, ddof=1) / len(runs) ** 0.5
        axes.fill_between(
            x,
            y.mean(axis=0) - margin,
            y.mean(axis=0) + margin,
            color=color,
            alpha=0.15,
            linewidth=0,
        )
