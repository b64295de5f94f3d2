"""The results of a comparison: tidy rows, and a ranking."""

import csv
import io
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hf_agents._display.text import inert
from hf_agents._experiments.scoring import SAMPLED_EPISODES
from hf_envs._inputs import as_choice

COLUMNS = (
    *("env", "learner", "seed", "episodes", "timesteps", "seconds"),
    *("suboptimality", "regret", "exact", "error", "pseudo_regret"),
)
_FORMATS = {
    "to_tolerance": ",.0f",
    "suboptimality": ".4f",
    "regret": ",.1f",
    "seconds": ".2f",
    "pseudo_regret": ",.1f",
}

Row = dict[str, Any]
RunKey = tuple[str, str, int]  # The environment, the learner and the seed.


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
            regret = regret_column(learners)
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

        The confidence is at least 95% from six seeds on. With fewer, it spans all the seeds.
        """
        runs = runs_of(self.rows)[standing.env][standing.learner]
        figures = self._figures(standing.env, runs)
        return _interval(figures[as_choice(figure, "figure", figures)])

    def _figures(self, env: str, runs: list[list[Row]]) -> dict[str, list[float]]:
        """Each figure of a standing, seed by seed."""

        def needed(rows: list[Row]) -> float:
            since = math.inf
            for row in reversed(rows):
                if row["error"] or row["suboptimality"] > self.tolerance:
                    break
                since = row["timesteps" if env in self._endless else "episodes"]
            return since

        finals = {
            column: [math.inf if rows[-1]["error"] else rows[-1][column] for rows in runs]
            for column in dict.fromkeys(
                ("suboptimality", "regret", "seconds", regret_column({"": runs}))
            )
        }
        return {"to_tolerance": list(map(needed, runs)), **finals}

    def _standing(self, env: str, learner: str, runs: list[list[Row]]) -> Standing:
        figures = self._figures(env, runs)
        needed, *finals = (float(np.median(values)) for values in figures.values())
        reached = sum(map(math.isfinite, figures["to_tolerance"]))
        failed = sum(bool(rows[-1]["error"]) for rows in runs)
        standing = Standing(env, learner, needed, reached, failed, len(runs), *finals[:3])
        standing.pseudo_regret = finals[3] if finals[3:] else None
        return standing

    def __str__(self) -> str:
        lines, ranking = [], self.ranking
        for env, learners in runs_of(self.rows).items():
            unit = "steps" if env in self._endless else "episodes"
            shown = "suboptimality", regret_column(learners), "seconds"
            columns = (
                f"{unit} to {self.tolerance:g}",
                "seeds",
                *(name.replace("_", "-") for name in shown),
            )
            table = [["rank", "learner", *columns]]
            for rank, s in enumerate((s for s in ranking if s.env == env), 1):
                figures = self._figures(env, learners[s.learner])
                needed, *finals = (
                    _cell(name, figures.get(name, [math.inf])) for name in ("to_tolerance", *shown)
                )
                table.append([str(rank), s.learner, needed, f"{s.reached}/{s.seeds}", *finals])
            lines += [env, *_aligned(table)]
            last_rows = [rows[-1] for runs in learners.values() for rows in runs]
            if any(row["exact"] is False for row in last_rows):
                lines.append(
                    f"  No model is known, so scores are sampled returns over {SAMPLED_EPISODES} "
                    "episodes, measured from the best final one."
                )
            lines += [
                f"  {row['learner']} failed on seed {row['seed']}: {row['error']}"
                for row in last_rows
                if row["error"]
            ]
            lines.append("")
        lines.append("Medians over seeds; `seeds` counts those that reached the tolerance.")
        if (seeds := ranking[0].seeds) > 1:
            percent = math.floor(100 * _confidence(seeds, _trimmed(seeds)))
            lines.append(
                f"Each interval holds its true median with at least {percent}% confidence."
            )
        return "\n".join(lines)

    __repr__ = __str__


def _confidence(seeds: int, trimmed: int) -> float:
    """The chance that more than `trimmed` seeds fall on each side of the true median."""
    return 1 - 2 * float(special.bdtr(trimmed, seeds, 0.5))


def _trimmed(seeds: int) -> int:
    """How many of the lowest values, and of the highest, an interval leaves out."""
    return max((k for k in range(seeds // 2) if _confidence(seeds, k) >= 0.95), default=0)


def _interval(values: list[float]) -> tuple[float, float]:
    ordered, trimmed = sorted(values), _trimmed(len(values))
    return float(ordered[trimmed]), float(ordered[-1 - trimmed])


def _cell(figure: str, values: list[float]) -> str:
    median, low, high = (
        format(value, _FORMATS[figure]) for value in (np.median(values), *_interval(values))
    )
    shown = "not reached" if (figure, median) == ("to_tolerance", "inf") else median
    return shown if len(values) == 1 or low == "inf" else f"{shown} [{low}, {high}]"


def _aligned(table: list[list[str]]) -> list[str]:
    """The learners' names to the left, and all else to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    line = "  ".join(f"{{:{'<' if n == 1 else '>'}{width}}}" for n, width in enumerate(widths))
    return [line.format(*row) for row in table]


def runs_of(rows: list[Row]) -> dict[str, dict[str, list[list[Row]]]]:
    """By environment and learner, the rows of each seed."""
    nested: dict[str, dict[str, list[list[Row]]]] = {}
    for (env, learner, _), run in itertools.groupby(rows, itemgetter(*COLUMNS[:3])):
        nested.setdefault(env, {}).setdefault(learner, []).append(list(run))
    return nested


def regret_column(learners: dict[str, list[list[Row]]]) -> str:
    """Pseudo-regret if every finished run of a task has it."""
    lasts = [rows[-1] for runs in learners.values() for rows in runs if not rows[-1]["error"]]
    known = lasts and all(row["pseudo_regret"] is not None for row in lasts)
    return "pseudo_regret" if known else "regret"


def as_csv(rows: list[Row]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows({name: inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def tabulate(records: dict[RunKey, dict[str, Any]], endless: frozenset[str]) -> list[Row]:
    """The rows of results.csv. Where a task's optimum is unknown, its best final score stands in."""
    best_seen: dict[str, float] = defaultdict(lambda: -math.inf)
    for (env, _, _), record in records.items():
        for *_, score in record["checkpoints"][-1:]:
            best_seen[env] = max(best_seen[env], score)

    rows = []
    for key, record in records.items():
        env, exact = key[0], record["exact"]
        pseudo_regrets = iter(record.get("pseudo_regrets", ()))  # Earlier releases kept none.
        for episodes, timesteps, reward, seconds, score in record["checkpoints"]:
            best, optimum = (
                (record["best_score"], record["optimum"]) if exact else [best_seen[env]] * 2
            )
            regret = (timesteps if env in endless else episodes) * optimum - reward
            values = episodes, timesteps, seconds, max(best - score, 0.0), regret, exact, None
            rows.append(
                dict(zip(COLUMNS, (*key, *values, next(pseudo_regrets, None)), strict=True))
            )
        if record["error"]:
            rows.append(
                dict(zip(COLUMNS, (*key, *[None] * 5, exact, record["error"], None), strict=True))
            )
    return rows
