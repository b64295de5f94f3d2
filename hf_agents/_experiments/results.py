"""The results of a comparison, as a ranking and a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hf_agents._display.text import aligned
from hf_agents._experiments.rows import (
    BEST_RUN,
    Row,
    Rows,
    all_runs,
    confidence,
    regret_column,
    runs_of,
    suboptimality_label,
    trimmed,
)
from hf_envs._inputs import as_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = {
    "to_tolerance": ",.0f",
    "suboptimality": ".4f",
    "regret": ",.1f",
    "seconds": ".2f",
    "pseudo_regret": ",.1f",
}


class _Standing(NamedTuple):
    env: str
    learner: str
    to_tolerance: float  # Episodes, or steps if endless, until it stays within the tolerance.
    reached: int  # The number of seeds on which it reached the tolerance.
    failed: int
    seeds: int
    suboptimality: float
    regret: float
    seconds: float


class Standing(_Standing):
    """One learner's result on one task. Figures are medians over the seeds; a failure is infinite.

    `pseudo_regret` is None where it is unknown, and is no item of the tuple.
    """

    pseudo_regret: float | None = None


@dataclass(frozen=True, repr=False)
class Comparison:
    """`rows` are those of results.csv, one for each checkpoint. Printing it gives a ranked table.

    `unwritten` has a message for each file in `out` that could not be written at the end.
    """

    rows: list[Row]
    tolerance: float
    _endless: frozenset[str]
    unwritten: tuple[str, ...] = ()

    @property
    def ranking(self) -> list[Standing]:
        """Task by task, the best learner first: by episodes needed, or if endless by regret.

        Pseudo-regret takes the place of regret wherever it is known.
        """
        ranking = []
        for env, learners in runs_of(self.rows).items():
            standings = [self._standing(env, *each) for each in learners.items()]
            regret = regret_column(all_runs(learners))
            first = regret if env in self._endless else "to_tolerance"
            ranking += sorted(
                standings,
                key=lambda s: (
                    s.failed == s.seeds,
                    *(getattr(s, name) or 0 for name in (first, "suboptimality", regret)),
                ),
            )
        return ranking

    def interval(self, standing: Standing, figure: str = "to_tolerance") -> tuple[float, float]:
        """A distribution-free confidence interval for the median of one of a standing's figures.

        The confidence is at least 95% from six seeds on. With fewer, it spans all the seeds. Where
        scores are sampled, it is widened by their noise, and the confidence is approximate.
        """
        runs = runs_of(self.rows)[standing.env][standing.learner]
        intervals = self._intervals(standing.env, runs)
        return intervals[as_choice(figure, "figure", intervals)]

    def plot(
        self, y: str | Sequence[str] = ("suboptimality", "regret"), x: str | None = None
    ) -> "Figure":
        """Draw the table's medians and intervals as curves. Restyle the figure, and `savefig` it.

        Args:
            y: A panel for each of `suboptimality`, `regret` and `return` that is named.
            x: `episodes`, `timesteps` or `seconds`. By default, the table's unit.
        """
        from hf_agents._experiments.plots import curves  # Matplotlib is slow to import.

        names = [y] if isinstance(y, str) else y
        shown = [as_choice(name, "y", ("suboptimality", "regret", "return")) for name in names]
        clock = x and as_choice(x, "x", ("episodes", "timesteps", "seconds"))
        return curves(self.rows, self.tolerance, self._endless, shown, clock)

    def _intervals(self, env: str, runs: list[Rows]) -> dict[str, tuple[float, float]]:
        lows = self._figures(env, runs, "suboptimality_low")
        highs = self._figures(env, runs, "suboptimality_high")
        cut = trimmed(len(runs))
        return {
            name: (float(sorted(lows[name])[cut]), float(sorted(highs[name])[-1 - cut]))
            for name in lows
        }

    def _figures(
        self, env: str, runs: list[Rows], gap: str = "suboptimality"
    ) -> dict[str, list[float]]:
        """Each figure of a standing, seed by seed, with the suboptimality from the column `gap`."""

        def needed(rows: Rows) -> float:
            since = math.inf
            for row in reversed(rows):
                if row["error"] or row[gap] > self.tolerance:
                    break
                since = row["timesteps" if env in self._endless else "episodes"]
            return since

        def final(column: str) -> list[float]:
            return [math.inf if rows[-1]["error"] else rows[-1][column] for rows in runs]

        others = {name: final(name) for name in ("regret", "seconds", regret_column(runs))}
        return {"to_tolerance": list(map(needed, runs)), "suboptimality": final(gap), **others}

    def _standing(self, env: str, learner: str, runs: list[Rows]) -> Standing:
        figures = self._figures(env, runs)
        medians: dict[str, Any] = {name: float(np.median(each)) for name, each in figures.items()}
        pseudo_regret = medians.pop("pseudo_regret", None)
        reached = sum(map(math.isfinite, figures["to_tolerance"]))
        failed = len([rows for rows in runs if rows[-1]["error"]])
        standing = Standing(
            env, learner, reached=reached, failed=failed, seeds=len(runs), **medians
        )
        standing.pseudo_regret = pseudo_regret
        return standing

    def __str__(self) -> str:
        lines, ranking = [], self.ranking
        for env, learners in runs_of(self.rows).items():
            lines += [env, *self._table(env, learners, ranking)]
            last_rows = [rows[-1] for rows in all_runs(learners)]
            lines += self._notes_on_sampling([row for row in last_rows if not row["error"]])
            lines += [
                f"  {row['learner']} failed on seed {row['seed']}: {row['error']}"
                for row in last_rows
                if row["error"]
            ]
            lines.append("")
        lines.append("Medians over seeds; `seeds` counts those that reached the tolerance.")
        if (seeds := ranking[0].seeds) > 1:
            percent = math.floor(100 * confidence(seeds, trimmed(seeds)))
            lines.append(
                f"Each interval holds its true median with at least {percent}% confidence."
            )
        return "\n".join(lines)

    __repr__ = __str__

    def _table(
        self, env: str, learners: dict[str, list[Rows]], ranking: list[Standing]
    ) -> list[str]:
        unit, runs = "steps" if env in self._endless else "episodes", all_runs(learners)
        regret = regret_column(runs)
        columns = f"{unit} to {self.tolerance:g}", "seeds", suboptimality_label(runs)
        table = [["rank", "learner", *columns, regret.replace("_", "-"), "seconds"]]
        for rank, s in enumerate((s for s in ranking if s.env == env), 1):
            intervals = self._intervals(env, learners[s.learner])
            needed, *finals = (
                _cell(name, getattr(s, name), *intervals[name], s.seeds)
                if name in intervals
                else "inf"
                for name in ("to_tolerance", "suboptimality", regret, "seconds")
            )
            table.append([str(rank), s.learner, needed, f"{s.reached}/{s.seeds}", *finals])
        return aligned(table, left_column=1)

    def _notes_on_sampling(self, last_rows: list[Row]) -> list[str]:
        if all(row["exact"] for row in last_rows):
            return []
        notes = [
            "  No model is known, so scores are estimated from sampled returns. A gap within their "
            "noise counts as 0."
        ]
        if last_rows[0]["measured_from"] == BEST_RUN:
            notes.append(
                "  Gaps and regret are measured from the best run's estimated score, which may be "
                "far from the optimum."
            )
        passed = [row for row in last_rows if row["suboptimality"] <= self.tolerance]
        hidden = max((row["suboptimality_high"] for row in passed), default=0)
        if hidden > self.tolerance:
            notes.append(
                f"  The noise may hide a gap of up to {hidden:.2g}. To tell, raise eval_episodes "
                "(--eval-episodes)."
            )
        return notes


def _cell(figure: str, median: float, low: float, high: float, seeds: int) -> str:
    """Format a median with its interval."""
    shown, first, last = (format(value, _FORMATS[figure]) for value in (median, low, high))
    if figure == "to_tolerance" and median == math.inf:
        shown = "not reached"
    is_point = low == math.inf or (seeds == 1 and first == last)
    return shown if is_point else f"{shown} [{first}, {last}]"
