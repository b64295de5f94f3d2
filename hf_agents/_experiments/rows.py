"""The rows of results.csv, one for each checkpoint of each run."""

import csv
import io
import itertools
import warnings
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from hf_agents._display.text import spreadsheet_safe
from hf_agents._experiments.gaps import Gap, gap_behind

COLUMNS = (
    *("env", "learner", "seed", "episodes", "timesteps", "seconds"),
    *("suboptimality", "regret", "exact", "error", "pseudo_regret"),
    *("suboptimality_low", "suboptimality_high", "measured_from"),
)
OPTIMUM, BEST_RUN = "optimum", "best run"

Row = dict[str, Any]
Record = dict[str, Any]
RunKey = tuple[str, str, int]  # The environment, the learner and the seed.


class _SampledTask:
    """Measures sampled scores from a given optimum, or else from the best final score."""

    def __init__(
        self, env: str, records: list[Record], optimum: float | None, tolerance: float
    ) -> None:
        runs = [record["returns"] for record in records]
        self._comparisons = len({tuple(returns) for run in runs for returns in run})
        self._rivals = np.unique([run[-1] for run in runs], axis=0)
        self.measured_from = BEST_RUN
        if optimum is None:
            return
        claimed = np.full(self._rivals.shape[1], optimum)
        if (excess := self.gap(claimed).value) > tolerance:
            warnings.warn(
                f"On {env}, a run scored {optimum + excess:g}, clearly above optimum={optimum:g}. So "
                "scores are measured from the best run.",
                stacklevel=4,
            )
        else:
            self._rivals, self.measured_from = claimed[None], OPTIMUM

    @property
    def best_score(self) -> float:
        return float(self._rivals.mean(axis=1).max())

    def gap(self, returns: Any) -> Gap:
        return gap_behind(self._rivals, np.asarray(returns), self._comparisons)


def tabulate(
    records: Mapping[RunKey, Record],
    endless: frozenset[str],
    optima: Mapping[str, float],
    tolerance: float,
) -> list[Row]:
    """The rows of all runs, which must be grouped by task. `optima` are those that the user gave."""
    rows = []
    for env, keys in itertools.groupby(records, itemgetter(0)):
        own = {key: records[key] for key in keys}
        sampled = [record for record in own.values() if "returns" in record]
        task = _SampledTask(env, sampled, optima.get(env), tolerance) if sampled else None
        for key, record in own.items():
            blank = dict.fromkeys(COLUMNS) | dict(zip(COLUMNS, key, strict=False))
            blank["exact"] = record["exact"]
            for number in range(len(record["checkpoints"])):
                rows.append(blank | _figures(record, number, task, env in endless))
            if record["error"]:
                rows.append(blank | {"error": record["error"]})
    return rows


def _figures(record: Record, number: int, task: _SampledTask | None, endless: bool) -> Row:
    episodes, timesteps, reward, seconds, score = record["checkpoints"][number]
    if task:
        gap, optimum = task.gap(record["returns"][number]), task.best_score
    else:
        exact = max(record["best_score"] - score, 0.0)
        gap, optimum = Gap(exact, exact, exact), record["optimum"]
    pseudo_regrets = record.get("pseudo_regrets")
    return {
        "episodes": episodes,
        "timesteps": timesteps,
        "seconds": seconds,
        "suboptimality": gap.value,
        "regret": (timesteps if endless else episodes) * optimum - reward,
        "pseudo_regret": pseudo_regrets[number] if pseudo_regrets else None,
        "suboptimality_low": gap.low,
        "suboptimality_high": gap.high,
        "measured_from": task.measured_from if task else OPTIMUM,
    }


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


def gap_name(learners: dict[str, list[list[Row]]]) -> str:
    """What a task's column `suboptimality` truly holds."""
    firsts = [rows[0] for runs in learners.values() for rows in runs]
    if any(row["measured_from"] == BEST_RUN for row in firsts):
        return "behind the best"
    sampled = any(row["exact"] is False for row in firsts)
    return "estimated suboptimality" if sampled else "suboptimality"


def as_csv(rows: list[Row]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows({name: spreadsheet_safe(value) for name, value in row.items()} for row in rows)
    return text.getvalue()
