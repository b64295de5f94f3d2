"""A policy's value in a `ImputedModel`, and its standard error by the delta method.

With d_t(p) the discounted probability of playing pair p at step t, one sample (r, s') of p has the
influence Σ_t d_t(p)·(r + γ·V_{t+1}(s')). The value's variance is the sum over pairs of the variance
of that influence, divided by the pair's number of samples.

Time passes in *stages*. A short horizon has a stage for each step, and an infinite one has a single
stage. A long one has a few, and each of them lasts a geometric number of steps, so that it takes
one linear solve.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.objectives import Objective
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._planning.chains import approximate_values, gain_and_bias, recurrent_classes
from hf_agents._planning.graph import fewest_steps
from hf_agents._planning.robust.limits import rest_limits
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range

_MOST_NUMBERS = 10_000_000  # Of values that are kept for the standard error.
_STEPS_PER_SOLVE = 50  # Roughly, in time.
_ROUNDING = 1e-9
_SURE_LOOP = 30  # Samples.


class MissingData(NamedTuple):
    """Where a policy's episodes first lack data, and how far that could move its value.

    Attributes:
        met: For each state, the discounted probability that it is the first to lack data.
        seen: The change in value if the rest is worth the lowest value seen, and the highest.
        declared: The same for the ends that the declarations allow.
    """

    met: np.ndarray
    seen: np.ndarray
    declared: np.ndarray


class PolicyEvaluation:
    """`joint` is a strategy on the pairs. Its weights in a state may sum to less than 1."""

    def __init__(
        self, model: ImputedModel, joint: Strategy, stages: int = 400, least_surprise: float = 0.0
    ) -> None:
        self._least_surprise = least_surprise
        self.model, self.joint, objective = model, joint, model.problem.objective
        self._gamma, self._run = objective.gamma, (-1, np.zeros(0), np.zeros(0))
        self._steps, self._stay = _stages(objective, stages)
        self._stride = math.ceil(len(self._steps) * len(model.initial) / _MOST_NUMBERS)
        self.drift = 0  # The sign of a total that is infinite, which `value` leaves out.
        self._onward: dict[int, np.ndarray] = {}
        values: np.ndarray = np.zeros(len(model.initial) + 1)  # The last is the end's.
        for stage, step in reversed(list(enumerate(self._steps))):
            weights, later = self._played(step)[0], values
            q = model.rewards + self._gamma * (1 - self._stay) * (model.moves @ later)
            values = np.bincount(model.owners, weights * q, len(values))
            if self._stay:
                values[:-1] = approximate_values(self._staying(weights), values[:-1], later[:-1])
            self._onward[stage // self._stride] = self._stay * values + (1 - self._stay) * later
        self.values = values[:-1]
        self.value = float(model.initial @ self.values)

    def _played(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        if (run := self.joint.run_at(step)) != self._run[0]:
            weights = self.joint.weights(self.model.problem.arena.joint, step)
            self._run = run, *self.model.weights_on_tried(weights)
            if self.model.problem.objective.is_total:
                self._doubt_rare_loops(*self._run[1:])
                self._stop_in_loops(self._run[1])
        return self._run[1:]

    def _doubt_rare_loops(self, weights: np.ndarray, shortfall: np.ndarray) -> None:
        """Count a closed loop with few samples as missing data, since its exit may not have shown."""
        model = self.model
        for loop in self._closed_loops(weights)[1]:
            inside = np.isin(model.owners, loop)
            if model.visits[(inside & (weights > 0))[:-1]].sum() < _SURE_LOOP:
                weights[inside], shortfall[loop] = model.behaviour[inside], 1

    def _stop_in_loops(self, weights: np.ndarray) -> None:
        """End the episode on entering a closed loop, and note which way its rewards drift."""
        model, size = self.model, len(self.model.initial)
        paid = np.bincount(model.owners, weights * model.rewards, size)
        chain, loops = self._closed_loops(weights)
        starts = np.flatnonzero(model.initial)
        reached = fewest_steps(chain, starts) < np.inf
        for loop in loops:
            weights[np.isin(model.owners, loop)] = 0
            if reached[loop[0]] and paid[loop].any():
                gain = gain_and_bias(chain[loop][:, loop], paid[loop])[0]
                self.drift = 1 if gain > 0 and self.drift >= 0 else -1

    def _closed_loops(self, weights: np.ndarray) -> tuple[sparse.csr_array, list[np.ndarray]]:
        """The policy's chain, and the sets of states that it never leaves."""
        chain, size = self._chain(weights), len(self.model.initial)
        chain.resize((size + 1, size + 1))
        return chain, [each for each in recurrent_classes(chain) if each[0] < size]

    def _staying(self, weights: np.ndarray) -> sparse.csr_array:
        """The discounted chain of one step, within a stage."""
        return self._chain(weights * self._gamma * self._stay)[:, :-1]

    def _chain(self, weights: np.ndarray) -> sparse.csr_array:
        model, played = self.model, np.flatnonzero(weights)
        entries = weights[played], (model.owners[played].astype(np.int32), played.astype(np.int32))
        return sparse.csr_array(entries, (len(model.initial), len(weights))) @ model.moves

    @cached_property
    def _forward(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each pair's occupancy, each entry's influence, and the occupancy that lacks samples."""
        model, arriving, lacking = self.model, self.model.initial, 0.0
        occupancy, onward = np.zeros(len(model.owners)), np.zeros(len(model.rows))
        backwards = model.moves.T
        for stage, step in enumerate(self._steps):
            weights, shortfall = self._played(step)
            here = (
                approximate_values(self._staying(weights).T, arriving) if self._stay else arriving
            )
            now = weights * here[model.owners]
            occupancy, lacking = occupancy + now, lacking + here @ shortfall
            onward += now[model.rows] * self._onward[stage // self._stride][model.successors]
            arriving = self._gamma * (1 - self._stay) * (backwards @ now)[:-1]
        influence = occupancy[model.rows] * model.entries["reward"]
        return occupancy, influence + self._gamma * model.imputed(onward), lacking

    def missing_data(self, doubted: np.ndarray) -> MissingData:
        """Follow each episode until it first meets a pair without samples, or a `doubted` state."""
        model, arriving = self.model, self.model.initial
        met, seen, declared = np.zeros(len(arriving)), np.zeros(2), np.zeros(2)
        if self._forward[2] < _ROUNDING and not doubted.any():
            return MissingData(met, seen, declared)
        objective, backwards = model.problem.objective, model.moves.T
        for stage, step in enumerate(self._steps):
            weights, shortfall = self._played(step)
            weights = (weights - shortfall[model.owners] * model.behaviour).clip(0)
            weights[doubted[model.owners]] = 0
            here = (
                approximate_values(self._staying(weights).T, arriving) if self._stay else arriving
            )
            now = here * np.where(doubted, 1, shortfall)
            if (chance := now.sum()) > _ROUNDING:
                onward = self._gamma * self._onward[stage // self._stride]
                q = model.rewards + model.moves @ onward
                assumed = now @ np.bincount(model.owners, model.behaviour * q)
                targets = model.entries["reward"] + onward[model.successors]
                left = (objective.horizon or step) - step
                limits = rest_limits(objective, model.problem.declared, left)
                met += now
                seen += chance * np.array([targets.min(), targets.max()]) - assumed
                declared += chance * np.array(limits) - assumed
            played = weights * here[model.owners]
            arriving = self._gamma * (1 - self._stay) * (backwards @ played)[:-1]
        return MissingData(met, seen, declared)

    def value_after(self, pairs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The value of going on after each of these pairs of the problem, played at these steps."""
        model, values = self.model, np.zeros(len(pairs))
        rows = model.pairs.searchsorted(pairs).clip(max=len(model.pairs) - 1)
        going = model.moves[:, :-1][np.where(model.pairs[rows] == pairs, rows, len(model.pairs))]
        kept = (np.searchsorted(self._steps, steps, "right") - 1).clip(0) // self._stride
        for stage in np.unique(kept):
            values[kept == stage] = going[kept == stage] @ self._onward[stage][:-1]
        return values / going.sum(axis=1).clip(1e-300)

    @cached_property
    def _q_values(self) -> tuple[np.ndarray, np.ndarray]:
        """At the first stage: each pair's Q-value, and how far each entry's target is from it."""
        model = self.model
        targets = model.entries["reward"] + self._gamma * model.imputed(
            self._onward[0][model.successors]
        )
        q = model.by_pair(model.chances * targets)
        return q, targets - q[model.rows]

    @cached_property
    def _scatter(self) -> tuple[np.ndarray, float]:
        """The sum of each pair's squared deviations, and the variance pooled over pairs."""
        model, entries = self.model, self.model.entries
        scatter = model.by_pair(entries["count"] * self._q_values[1] ** 2 + entries["scatter"])
        return scatter, scatter.sum() / max((model.visits - 1).sum(), 1)

    @cached_property
    def errors(self) -> np.ndarray:
        """A vector whose length is the standard error. Two policies' vectors can be subtracted.

        A few samples may miss a pair's rare outcome. So outside a fold, each pair gets one sample
        more, which deviates half as far as any outcome has, or as far as is usual, or by
        `least_surprise`.
        """
        model, (occupancy, influence, _) = self.model, self._forward
        entries, visits, occupancy = model.entries, model.visits, occupancy[:-1]
        centred = influence - model.by_pair(model.chances * influence)[model.rows]
        surprise = max(
            np.abs(self._q_values[1]).max() / 2, math.sqrt(self._scatter[1]), self._least_surprise
        )
        starts = model.starts["count"]
        starting = self.values[model.numbers[model.starts["successor"]]] - self.value
        return np.concatenate(
            [
                centred * np.sqrt(entries["count"]) / visits[model.rows],
                occupancy * np.sqrt(model.by_pair(entries["scatter"])) / visits,
                occupancy * (0 if model.is_fold else surprise) / visits,
                starting * np.sqrt(starts) / starts.sum(),
            ]
        )

    def widest_deviations(self) -> Range:
        """How far below and above its pair's Q-value any outcome has been."""
        return float(self._q_values[1].min()), float(self._q_values[1].max())

    def variance_from_actions(self) -> float:
        """Of the behaviour policy's value, from its sampled actions: Σ d(s)²·Var Q(s, ·)/n(s)."""
        model, q = self.model, self._q_values[0]
        owners, shares, occupancy = model.owners[:-1], model.behaviour[:-1], self._forward[0][:-1]
        deviations = q - np.bincount(owners, shares * q)[owners]
        return float(np.sum((occupancy * deviations) ** 2 / model.visits))


def rough_evaluation(model: ImputedModel, joint: Strategy) -> PolicyEvaluation:
    """With few stages at a long horizon, which serves for a difference between values."""
    return PolicyEvaluation(model, joint, stages=20)


def _stages(objective: Objective, most: int) -> tuple[list[int], float]:
    """A step that stands for each stage, and the probability that a stage lasts another step."""
    if objective.horizon is None:
        return [0], 1.0
    horizon, gamma = objective.horizon, objective.gamma
    if gamma < 1:
        horizon = min(horizon, math.ceil(20 / (1 - gamma)))
    if horizon <= _STEPS_PER_SOLVE * most or objective.step_dependent:
        return list(range(horizon)), 0.0
    return [int((stage + 0.5) * horizon / most) for stage in range(most)], 1 - most / horizon
