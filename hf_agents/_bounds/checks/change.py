"""A sequential test that new samples come from the same environment as old ones.

This is the test of markov.py, with the old samples as one group and the new as the other. It is made
on each pair's successor, and on the reward and the cost that come with each pair and successor.
The commonest change, from one constant to another, also gets a bet of its own. Values that vary are
known only by their cell and their mean there, so those means are compared too.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from hf_agents._bounds.checks.markov import evidence_by_pair, finding_from
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.layout import END, START
from hf_agents._data.context_counts import BIN_BITS, FEATURE_BITS
from hf_agents._data.counts import Counts, Samples, cell_edges, cells_of
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_problem
from hf_agents._data.states import StateIndex

_GROUPINGS = np.arange(2**BIN_BITS)[None]
_OUTCOMES = np.arange(2**FEATURE_BITS)
_FEATURES = np.array([_OUTCOMES >> 6, _OUTCOMES & 63])  # Hashes of a cell, and of an exact value.


class ChangeTest:
    """Compares the samples that it is given with those that the problem had when it was made."""

    def __init__(self, problem: Problem, index: StateIndex) -> None:
        """The `index` numbers the new samples' states, and begins with the problem's own."""
        self._index, self._log_inv_delta = index, UnionBound.of(problem).change()
        self._old = {"reward": problem.counts.entries.copy()}
        if problem.objective.has_cost_limit:
            self._old["cost"] = cost_problem(problem).counts.entries
        self._new = {signal: Counts(index.layout) for signal in self._old}
        self._has_exact_values = not problem.data.fingerprints  # A log may have rounded them.
        self.samples = 0

    def add(self, samples: Samples) -> None:
        self.samples += int(samples.batch.counts.sum())
        self._new["reward"].add(samples.batch)
        if "cost" in self._new and samples.costs is not None:
            self._new["cost"].add(samples.of_costs())

    def difference(self) -> str | None:
        """How the new samples differ from the old, or None if the test does not reject."""
        by_signal = partial(_by_signal, has_exact_values=self._has_exact_values)
        tests: list[tuple[str, Any]] = [
            ("reward", _by_successor),
            *((signal, by_signal) for signal in self._old),
        ]
        log_inv_delta = self._log_inv_delta + math.log(len(tests) + len(self._old))
        for signal, classify in tests:
            old, new = self._old[signal], self._new[signal].entries
            entries, groups = np.append(old, new), np.repeat([0, 1], [len(old), len(new)])
            units, outcomes = classify(entries)
            evidence = _evidence(units, groups, outcomes, entries["count"])
            if classify is by_signal and self._has_exact_values:
                evidence = np.c_[evidence, _evidence_of_new_constant(units, groups, entries)]
            finding = finding_from(np.unique(units), evidence)
            if finding.log_evidence > log_inv_delta:
                sides = [(units == finding.pair) & (groups == group) for group in (0, 1)]
                return self._described(signal, entries, outcomes, sides)
        for signal, old in self._old.items():
            if shift := _shifted_mean(old, self._new[signal].entries, log_inv_delta):
                pair, before, after = shift
                cause = self._cause(pair)
                return f"{cause} gave a {signal} of about {before:.4g}, and now gives {after:.4g}"
        return None

    def _cause(self, pair: int) -> str:
        if pair == START:
            return "a reset"
        observation, action = self._index.pair_names()[pair]
        return f"the action {action!r} at the observation {observation!r:.200}"

    def _described(
        self, signal: str, entries: np.ndarray, outcomes: np.ndarray, sides: list[np.ndarray]
    ) -> str:
        """Name the outcome whose share has fallen most, and the one whose share has risen most."""
        old, new = (
            np.bincount(outcomes[side], entries["count"][side], len(_OUTCOMES)) for side in sides
        )
        rise, results = new / new.sum() - old / old.sum(), []
        for side, counts, outcome in zip(
            sides, (old, new), (rise.argmin(), rise.argmax()), strict=True
        ):
            entry = entries[side & (outcomes == outcome)][0]
            result = "the end"
            if entry["successor"] != END:
                result = f"the observation {self._index.observations()[entry['successor']]!r:.200}"
            if entry["pair"] != START:
                result += f" with {signal} {entry['reward']:.7g}"
            results.append(f"{result} ({counts[outcome]:,.0f} of {counts.sum():,.0f} samples)")
        return f"{self._cause(entry['pair'])} gave {results[0]}, and now gives {results[1]}"


def _shifted_mean(
    old: np.ndarray, new: np.ndarray, log_inv_delta: float
) -> tuple[int, float, float] | None:
    """A pair whose mean within one successor and cell has moved, with the old mean and the new.

    Each mean gets Hoeffding's interval, with a union bound over its number of samples and over the
    entries in their order of discovery.
    """
    entries, is_new = np.append(old, new), np.arange(len(old) + len(new)) >= len(old)
    keys = np.c_[entries["pair"], entries["successor"], entries["cell"]]
    keys, rows = np.unique(keys, axis=0, return_inverse=True)
    log_inv_delta += math.log(4 * (len(keys) + 1) ** 2)
    means, radii = [], []
    for counts in (entries["count"] * ~is_new, entries["count"] * is_new):
        n = np.bincount(rows.ravel(), counts, len(keys)).clip(min=1e-9)
        means.append(np.bincount(rows.ravel(), counts * entries["reward"], len(keys)) / n)
        radii.append(np.sqrt((log_inv_delta + 2 * np.log1p(n)) / (2 * n)))
    widths = np.abs(cell_edges(keys[:, 2])) / 2
    for row in np.flatnonzero(np.abs(means[0] - means[1]) > widths * sum(radii)):
        return int(keys[row, 0]), means[0][row], means[1][row]
    return None


def _evidence(
    units: np.ndarray, groups: np.ndarray, outcomes: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    keys = (units << BIN_BITS | groups) << FEATURE_BITS | outcomes
    order = keys.argsort()
    return evidence_by_pair(keys[order], counts[order], _GROUPINGS, _FEATURES)[1]


def _evidence_of_new_constant(
    units: np.ndarray, groups: np.ndarray, entries: np.ndarray
) -> np.ndarray:
    """Each unit's ln E for the bet that all old values repeat the first, and that no new one does.

    If that value has probability p, the bet wins 1/p on each of the n later old samples, and
    1/(1 - p) on each of the m new ones. That is least where p = n/(n + m).
    """
    size, values = units.max() + 1, _values(entries)
    firsts = values[np.unique(units, return_index=True)[1]]
    lost = _varies(entries) | ((values == firsts[units]) != (groups == 0))
    old, new = (np.bincount(units, entries["count"] * (groups == g), size) for g in (0, 1))
    won = (np.bincount(units, lost, size) == 0) & (old > 0)
    n, m = np.maximum(old - 1, 0), new
    return np.where(won, xlogy(n + m, n + m) - xlogy(n, n) - xlogy(m, m), -np.inf)


def _values(entries: np.ndarray) -> np.ndarray:
    """The entries' rewards, rounded as vector environments round them."""
    return (entries["reward"] + 0.0).astype(np.float32)


def _varies(entries: np.ndarray) -> np.ndarray:
    return entries["scatter"] > entries["count"] * (1e-7 * entries["reward"]) ** 2


def _by_successor(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's unit, which is its pair, and a hash of its successor."""
    successors = entries["successor"]
    return entries["pair"] - START, np.where(successors == END, 0, successors % 63 + 1)


def _by_signal(entries: np.ndarray, has_exact_values: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's unit, which is its pair with its successor, and hashes of its cell and value.

    Where values vary within a cell they are not known, so that unit gives no evidence by them.
    """
    places = np.c_[entries["pair"], entries["successor"]]
    units = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    values = _values(entries)
    hashes = (values.view(np.uint32) * np.uint32(0x9E3779B1)) >> 26
    hashes[np.isin(units, units[_varies(entries)]) | (not has_exact_values)] = 0
    return units, cells_of(values.astype(float)) % 31 << 6 | hashes
