"""The rows of results.csv, one for each checkpoint of each run, with its suboptimality and regret."""

import csv
import io
import itertools
import warnings
from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hf_agents._display.text import spreadsheet_safe

_ERROR_RATE = 0.05  # The chance that noise is taken for a gap, anywhere in a task.
_CONFIDENCE = 0.95  # Of the interval for a median.

COLUMNS = (
    *("env", "learner", "seed", "episodes", "timesteps", "seconds"),
    *("suboptimality", "regret", "exact", "error", "pseudo_regret"),
    *("suboptimality_low", "suboptimality_high", "measured_from", "return"),
)
OPTIMUM, BEST_RUN = "optimum", "best run"

Row = dict[str, Any]
Rows = list[Row]  # Usually those of one run.
Record = dict[str, Any]  # What `execute` returns, and a run's file holds.
RunKey = tuple[str, str, int]  # The environment, the learner and the seed.


class Gap(NamedTuple):
    """A measured suboptimality, which is 0 within the noise, and bounds on the true one."""

    value: float
    low: float
    high: float


def gap_to_best(rivals: np.ndarray, returns: np.ndarray, comparisons: int) -> Gap:
    """Measure how far `returns` are behind the best row of `rivals`, allowing for the noise in both.

    All scores of a task come from the same seeds, so returns are compared episode by episode. The
    bounds are those of multiple comparisons with the best (Hsu, 1984), with a union bound over the
    task's `comparisons` different scores.
    """
    differences = rivals - returns
    means, margins = differences.mean(axis=1), _margins(differences, comparisons)
    low, high = float((means - margins).max()), float((means + margins).max())
    return Gap(float(means.max()) if low > 0 else 0.0, max(low, 0.0), max(high, 0.0))


def _margins(samples: np.ndarray, comparisons: int) -> np.ndarray:
    """The margin of error of each row's mean.

    Where rare outcomes matter, a sample with too few of them also understates its variance. So, as in
    Wilson's interval, the variance may grow with the error, at the rate that the skew implies:

        margin² = t²·(variance + margin·|third moment| / variance) / n.
    """
    n = samples.shape[1]
    deviations = samples - samples.mean(axis=1, keepdims=True)
    variances = samples.var(axis=1, ddof=1)
    rates = np.abs((deviations**3).mean(axis=1)) / np.where(variances > 0, variances, 1)
    scale = special.stdtrit(n - 1, _ERROR_RATE / (2 * comparisons)) ** 2 / n
    shifts = scale * rates / 2
    return shifts + np.sqrt(shifts**2 + scale * variances)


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
        return gap_to_best(self._rivals, np.asarray(returns), self._comparisons)


def tabulate(
    records: Mapping[RunKey, Record],
    endless: frozenset[str],
    games: frozenset[str],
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
            for number, (*_, score) in enumerate(record["checkpoints"]):
                figures = _figures(record, number, task, env in endless)
                rows.append(blank | figures | {"return": None if env in games else score})
            if record["error"]:
                rows.append(blank | {"error": record["error"]})
    return rows


def _figures(record: Record, number: int, task: _SampledTask | None, endless: bool) -> Row:
    """Work out the columns of a run's checkpoint. `task` is None where scores are exact."""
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


def runs_of(rows: list[Row]) -> dict[str, dict[str, list[Rows]]]:
    """Group the rows by environment, then by learner, and then by seed."""
    nested: dict[str, dict[str, list[Rows]]] = {}
    for (env, learner, _), run in itertools.groupby(rows, itemgetter(*COLUMNS[:3])):
        nested.setdefault(env, {}).setdefault(learner, []).append(list(run))
    return nested


def all_runs(learners: dict[str, list[Rows]]) -> list[Rows]:
    return [rows for runs in learners.values() for rows in runs]


def regret_column(runs: list[Rows]) -> str:
    """Choose pseudo-regret if every finished run has it, and otherwise regret."""
    lasts = [rows[-1] for rows in runs if not rows[-1]["error"]]
    known = lasts and all(row["pseudo_regret"] is not None for row in lasts)
    return "pseudo_regret" if known else "regret"


def suboptimality_label(runs: list[Rows]) -> str:
    """Say what the column `suboptimality` truly holds in the runs of a task."""
    if any(rows[0]["measured_from"] == BEST_RUN for rows in runs):
        return "behind the best"
    sampled = any(rows[0]["exact"] is False for rows in runs)
    return "estimated suboptimality" if sampled else "suboptimality"


def confidence(seeds: int, left_out: int) -> float:
    """The chance that more than `left_out` seeds fall on each side of the true median."""
    return 1 - 2 * float(special.bdtr(left_out, seeds, 0.5))


def trimmed(seeds: int) -> int:
    """How many of the lowest values, and of the highest, an interval leaves out."""
    return max((k for k in range(seeds // 2) if confidence(seeds, k) >= _CONFIDENCE), default=0)


def as_csv(rows: list[Row]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows({name: spreadsheet_safe(value) for name, value in row.items()} for row in rows)
    return text.getvalue()
