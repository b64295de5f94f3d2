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

from hf_agents._experiments.scoring import SAMPLED_EPISODES

COLUMNS = (
    *("env", "learner", "seed", "episodes", "timesteps", "seconds"),
    *("suboptimality", "regret", "exact", "error"),
)

Row = dict[str, Any]
RunKey = tuple[str, str, int]  # The environment, the learner and the seed.


class Standing(NamedTuple):
    """One learner on one task. The figures are medians over the seeds, with failures as infinite."""

    env: str
    learner: str
    to_tolerance: float  # Episodes, or steps if endless, until it stays within the tolerance.
    reached: int  # The seeds on which it did.
    failed: int
    seeds: int
    suboptimality: float
    regret: float
    seconds: float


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
        """Task by task, the best learner first: by episodes needed, or if endless by regret."""
        ranking = []
        for env, learners in runs_of(self.rows).items():
            standings = [self._standing(env, *each) for each in learners.items()]
            first = "regret" if env in self._endless else "to_tolerance"
            ranking += sorted(
                standings, key=lambda s: (getattr(s, first), s.suboptimality, s.regret)
            )
        return ranking

    def _standing(self, env: str, learner: str, runs: list[list[Row]]) -> Standing:
        def needed(rows: list[Row]) -> float:
            since = math.inf
            for row in reversed(rows):
                if row["error"] or row["suboptimality"] > self.tolerance:
                    break
                since = row["timesteps" if env in self._endless else "episodes"]
            return since

        def final(column: str) -> float:
            return float(np.median([math.inf if r[-1]["error"] else r[-1][column] for r in runs]))

        times, failed = list(map(needed, runs)), sum(bool(rows[-1]["error"]) for rows in runs)
        counts = sum(map(math.isfinite, times)), failed, len(runs)
        finals = map(final, ("suboptimality", "regret", "seconds"))
        return Standing(env, learner, float(np.median(times)), *counts, *finals)

    def __str__(self) -> str:
        lines, ranking = [], self.ranking
        width = max(len("learner"), *(len(standing.learner) for standing in ranking))
        line = f"{{:>4}}  {{:<{width}}}  {{:>18}}  {{:>7}}  {{:>13}}  {{:>11}}  {{:>7}}"
        for env, learners in runs_of(self.rows).items():
            unit = "steps" if env in self._endless else "episodes"
            columns = f"{unit} to {self.tolerance:g}", "seeds", "suboptimality", "regret", "seconds"
            lines += [env, line.format("rank", "learner", *columns)]
            for rank, s in enumerate((s for s in ranking if s.env == env), 1):
                needed = (
                    f"{s.to_tolerance:,.0f}" if math.isfinite(s.to_tolerance) else "not reached"
                )
                figures = f"{s.suboptimality:.4f}", f"{s.regret:,.1f}", f"{s.seconds:.2f}"
                lines.append(
                    line.format(rank, s.learner, needed, f"{s.reached}/{s.seeds}", *figures)
                )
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
        return "\n".join(
            [*lines, "Medians over seeds; `seeds` counts those that reached the tolerance."]
        )

    __repr__ = __str__


def runs_of(rows: list[Row]) -> dict[str, dict[str, list[list[Row]]]]:
    """By environment and learner, the rows of each seed."""
    nested: dict[str, dict[str, list[list[Row]]]] = {}
    for (env, learner, _), run in itertools.groupby(rows, itemgetter(*COLUMNS[:3])):
        nested.setdefault(env, {}).setdefault(learner, []).append(list(run))
    return nested


def as_csv(rows: list[Row]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """An apostrophe stops a spreadsheet from reading a name as a formula, a number or a date."""
    return f"'{value}" if isinstance(value, str) and not value[:1].isalpha() else value


def tabulate(records: dict[RunKey, dict[str, Any]], endless: frozenset[str]) -> list[Row]:
    """Where the optimum is unknown, the best final score on that task stands in for it."""
    best_seen: dict[str, float] = defaultdict(lambda: -math.inf)
    for (env, _, _), record in records.items():
        for *_, score in record["checkpoints"][-1:]:
            best_seen[env] = max(best_seen[env], score)

    rows = []
    for key, record in records.items():
        env, exact = key[0], record["exact"]
        for episodes, timesteps, reward, seconds, score in record["checkpoints"]:
            best, optimum = (
                (record["best_score"], record["optimum"]) if exact else [best_seen[env]] * 2
            )
            regret = (timesteps if env in endless else episodes) * optimum - reward
            values = episodes, timesteps, seconds, max(best - score, 0.0), regret, exact, None
            rows.append(dict(zip(COLUMNS, (*key, *values), strict=True)))
        if record["error"]:
            rows.append(
                dict(zip(COLUMNS, (*key, *[None] * 5, exact, record["error"]), strict=True))
            )
    return rows
