"""A model of continuous dynamics, which is fitted to raw transitions and can be sampled anywhere."""

from typing import NamedTuple

import numpy as np

from hf_agents._learners.fitted.regression import EndClassifier, LocalRegression, quadratic, ridge
from hf_agents._policies.interpolation import Scaling, nearest, tree_of

_NEIGHBOURS_PER_WEIGHT = 7.5  # For the widest of the local fits.
_WIDER_IF_JUMPING = 3  # Random jumps need this many times the neighbours.
_REACH = 1.5  # The model is trusted this many times as far from a sample as a local fit reaches.
_MARGIN = 0.25  # A prediction may leave the range that was seen by this share of it.
# A coordinate influences a target if leaving it out raises the held-out error by this share. Rewards
# and ends may depend on it only now and then, so they need less.
_INFLUENCE_ON_MOVES, _INFLUENCE_ON_OUTCOMES = 0.2, 0.005
# A coordinate whose steps have this variance is drawn afresh each time. It is likely to be noise, so it
# needs more influence.
_FRESH, _INFLUENCE_IF_FRESH = 1.7, 0.06
_MOST_FITTED, _FEWEST_THINNED = 6000, 50
_FINEST_CELL, _IN_A_CELL = 0.05, 3  # The width of a cell in spreads, and its samples of one action.
_ULPS = 16  # A coordinate that varies by less is constant, but for rounding.
_FOLDS, _SAMPLES_PER_WEIGHT = 4, 5


class Transitions(NamedTuple):
    """Raw samples, in the order in which they were played. Observations are vectors."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    successors: np.ndarray
    terminated: np.ndarray

    def where(self, rows: np.ndarray) -> "Transitions":
        return Transitions(*(column[rows] for column in self))

    def thinned(self, scaling: Scaling, most: int, fewest: int = _FEWEST_THINNED) -> "Transitions":
        """Keep the latest few samples of each action in each cell of a grid. Outcomes play no part.

        That bounds their number, and keeps a place where play was stuck from crowding out the rest.
        """
        points, width = scaling.scaled(self.observations), _FINEST_CELL
        points -= points.min(axis=0)  # So that a wide enough cell holds them all.
        while True:
            cells = np.c_[np.floor(points / width), self.actions]
            cells = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
            order = cells.argsort(kind="stable")
            from_last = cells[order].searchsorted(cells[order], "right") - np.arange(len(order))
            if (count := int((from_last <= _IN_A_CELL).sum())) <= most:
                count = max(count, fewest) if width == _FINEST_CELL else most
                return self.where(np.sort(order[np.lexsort((-order, from_last))[:count]]))
            width *= 1.2


class Step(NamedTuple):
    """What the model draws for some points. `distances` says how far each was from any sample."""

    successors: np.ndarray
    rewards: np.ndarray
    end_chances: np.ndarray
    distances: np.ndarray


class Dynamics:
    """Predicts the change of state, the reward and the end, on points as `scaling` gives them.

    Args:
        action_features: A row of numbers for each action, by which actions share their samples.
        bounds: The least and the greatest observation.

    Attributes:
        points: The samples' states.
        reach: The distance from a sample beyond which the model is a guess.
        speed: The usual length of one step.
        jumps: Whether one step goes about as far as two samples are apart.
    """

    def __init__(
        self, samples: Transitions, action_features: np.ndarray, bounds: np.ndarray
    ) -> None:
        self.scaling = _scaling_without_noise(samples, action_features[samples.actions])
        steps = self.scaling.scaled(samples.successors) - self.scaling.scaled(samples.observations)
        self.jumps = bool(np.mean(steps**2) > 1)
        # Such steps are likely to be random, and then every sample of a place tells something new.
        fewest = _MOST_FITTED if self.jumps else _FEWEST_THINNED
        samples = samples.thinned(self.scaling, _MOST_FITTED, fewest)
        self._action_features, inputs = action_features, action_features[samples.actions]
        self.points = points = self.scaling.scaled(samples.observations)
        successors, self._tree = self.scaling.scaled(samples.successors), tree_of(points)
        count = int(_NEIGHBOURS_PER_WEIGHT * (1 + points.shape[1] + inputs.shape[1]))
        count *= _WIDER_IF_JUMPING if self.jumps else 1
        distances, neighbours = (each[:, 1:] for each in nearest(self._tree, points, count + 1))
        self._close_neighbours = neighbours[:, : neighbours.shape[1] // 3]

        self._moves = LocalRegression(points, inputs, successors - points, distances, neighbours)
        with_end = np.c_[inputs, samples.terminated]  # An end may bring a reward of its own.
        rewards = samples.rewards[:, None]
        self._rewards = LocalRegression(points, with_end, rewards, distances, neighbours)
        self._ends = EndClassifier(successors, samples.terminated)

        seen = np.r_[points, successors]
        margin = _MARGIN * np.ptp(seen, axis=0)
        low, high = self.scaling.scaled(bounds)
        self._box = (
            np.clip(low, seen.min(axis=0) - margin, seen.min(axis=0)),
            np.clip(high, seen.max(axis=0), seen.max(axis=0) + margin),
        )
        kept = np.r_[samples.observations, samples.successors][:, self.scaling.coordinates]
        self._is_whole = (kept == kept.round()).all(axis=0)
        self._whole_limits = kept.min(axis=0), kept.max(axis=0)
        self.reward_range = samples.rewards.min(), samples.rewards.max()
        self.reach = max(_REACH * float(np.quantile(self._moves.radii, 0.7)), 1e-3)
        self.speed = float(np.median(np.linalg.norm(successors - points, axis=1))) + 1e-9

    @property
    def num_actions(self) -> int:
        return len(self._action_features)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """How far each point is from its nearest sample."""
        return nearest(self._tree, points, 1)[0][:, 0]

    def noise(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the noise of a step from each point, which is the residual of a sample nearby."""
        return self._noise_near(nearest(self._tree, points, 1)[1][:, 0], rng)

    def _noise_near(self, anchors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        close = self._close_neighbours
        return self._moves.residuals[
            close[anchors, rng.integers(close.shape[1], size=len(anchors))]
        ]

    def step(
        self, points: np.ndarray, actions: np.ndarray, noise: np.ndarray | np.random.Generator
    ) -> Step:
        """`noise` is as that method returns it, or a generator to draw it with."""
        distances, anchors = (each[:, 0] for each in nearest(self._tree, points, 1))
        noise = noise if isinstance(noise, np.ndarray) else self._noise_near(anchors, noise)
        inputs = self._action_features[actions]
        successors = np.clip(
            points + self._moves.predict(points, inputs, anchors) + noise, *self._box
        )
        if self._is_whole.any():
            whole = np.clip(self.scaling.unscaled(successors).round(), *self._whole_limits)
            whole = (whole - self.scaling.mean) / self.scaling.spread
            successors = np.where(self._is_whole, whole, successors)
        end_chances = self._ends.predict(successors)
        rewards = self._rewards.predict(points, np.c_[inputs, end_chances], anchors)[:, 0]
        return Step(successors, np.clip(rewards, *self.reward_range), end_chances, distances)


def _scaling_without_noise(samples: Transitions, inputs: np.ndarray) -> Scaling:
    """Scale each coordinate that matters by its spread. If none varies at all, the first is kept."""
    seen = np.r_[samples.observations, samples.successors]
    mean, spread = seen.mean(axis=0), seen.std(axis=0)
    if not len(varying := np.flatnonzero(np.ptp(seen, axis=0) > _ULPS * np.spacing(np.abs(mean)))):
        return Scaling(np.zeros(1, np.int64), mean[:1], np.ones(1))
    scaling = Scaling(varying, mean[varying], spread[varying])
    kept = _mattering(samples, inputs, scaling)
    return Scaling(*(each[kept] for each in scaling))


def _mattering(samples: Transitions, inputs: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Flag the coordinates that the actions move, or that influence those, the reward or the end.

    A coordinate of noise is none of these, and would only spoil the distances. Influence is measured
    by how much worse a quadratic regression does without the coordinate, on held-out samples.
    """
    points, size = scaling.scaled(samples.observations), len(scaling.coordinates)
    moves = scaling.scaled(samples.successors) - points
    targets = np.c_[moves, samples.rewards, samples.terminated]
    causes = np.c_[points, inputs]
    if len(points) < _SAMPLES_PER_WEIGHT * quadratic(causes[:1]).shape[1]:
        return np.ones(size, bool)
    errors = _held_out_errors(causes, targets)
    without = [np.delete(causes, each, axis=1) for each in range(size)] + [points]
    losses = np.array([_held_out_errors(each, targets) for each in without]) - errors
    slight = np.where(moves.var(axis=0) > _FRESH, _INFLUENCE_IF_FRESH, _INFLUENCE_ON_OUTCOMES)
    needed = np.c_[np.full((size, size), _INFLUENCE_ON_MOVES), slight, slight] * errors
    influences = losses[:size] > needed + 1e-9 * targets.var(axis=0)  # Of row i on column j.

    moved = losses[size, :size] > slight * errors[:size]
    for _ in range(size):
        moved |= influences[:, :size][moved].any(axis=0)
    mattering = moved | influences[:, size:].any(axis=1)
    for _ in range(size):
        mattering |= influences[:, :size][:, mattering].any(axis=1)
    return mattering if mattering.any() else np.ones(size, bool)


def _held_out_errors(causes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The squared error of each target, by cross-validation on stretches of consecutive samples."""
    features, errors = quadratic(causes), np.zeros(targets.shape[1])
    folds = np.arange(len(causes)) * _FOLDS**2 // len(causes) % _FOLDS
    for fold in range(_FOLDS):
        held = folds == fold
        predicted = features[held] @ ridge(features[~held], targets[~held], 1e-4)
        predicted = np.clip(predicted, targets.min(axis=0), targets.max(axis=0))
        errors += ((predicted - targets[held]) ** 2).sum(axis=0)
    return errors / len(causes)
