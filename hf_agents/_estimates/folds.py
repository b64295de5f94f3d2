"""Cross-validation on counts: choose a policy on some of the samples, and evaluate it on the rest.

A policy's value in the model that chose it is too high, since it seeks out whatever was lucky.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.policy_evaluation import rough_evaluation
from hf_agents._policies.strategy import Strategy

FOLDS, _DEALS = 3, 2


class Fold(NamedTuple):
    training: Problem  # With the samples of the other folds.
    held_out: ImputedModel


class Refit(NamedTuple):
    """What one way of choosing a policy gives on all the samples, and on each fold's training set."""

    on_all: Strategy
    by_fold: Sequence[Strategy]


class CrossValidation:
    """The scores of joint strategies, each on the samples that were held out from its choice."""

    def __init__(self, held_out: Sequence[ImputedModel], chosen: Sequence[Strategy]) -> None:
        self.scores = list(map(rough_evaluation, held_out, chosen))
        self.value = float(np.mean([score.value for score in self.scores]))

    def standard_error(self, against: "CrossValidation | None" = None) -> float:
        """The error of `value`, or of its lead over another. The folds of one deal are independent."""
        errors = [score.errors for score in self.scores]
        if against is not None:
            errors = [a - b.errors for a, b in zip(errors, against.scores, strict=True)]
        return math.sqrt(np.mean([each @ each for each in errors]) / FOLDS)


def folds_of(model: ImputedModel) -> list[Fold]:
    """Deal the samples into folds, several times over.

    The seed is fixed. So the same counts always give the same folds, and two signals whose entries
    match row by row are dealt alike.
    """
    rng, folds = np.random.default_rng(0), []
    for _ in range(_DEALS):
        for held in _dealt(model.entries, rng):
            rest = _without(model.entries, held)
            training = model.problem.with_entries(np.append(model.starts, rest[rest["count"] > 0]))
            folds.append(Fold(training, model.of_fold(held)))
    return folds


def _dealt(entries: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each sample goes to a random fold.

    An entry keeps only the mean and the scatter of its rewards. So each fold's mean is drawn as it
    would fall if they were normal; the same mean in all folds would hide the luck in it.
    """
    total = entries["count"]
    counts = rng.multinomial(total, [1 / FOLDS] * FOLDS).T
    noise = rng.standard_normal(counts.shape) * np.sqrt(counts)
    noise -= counts / total * noise.sum(axis=0)
    deviation = np.sqrt(entries["scatter"] / np.maximum(total - 1, 1))
    for count, own in zip(counts, noise, strict=True):
        fold = entries.copy()
        fold["count"], fold["scatter"] = count, deviation**2 * np.maximum(count - 1, 0)
        fold["reward"] += deviation * own / np.maximum(count, 1)
        yield fold


def _without(entries: np.ndarray, held: np.ndarray) -> np.ndarray:
    rest = entries.copy()
    rest["count"] -= held["count"]
    rest["reward"] -= (held["reward"] - entries["reward"]) * held["count"] / rest["count"].clip(1)
    rest["scatter"] *= (rest["count"] - 1).clip(0) / (entries["count"] - 1).clip(1)
    return rest
