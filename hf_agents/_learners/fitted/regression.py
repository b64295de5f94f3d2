"""The regressions that a model of continuous dynamics is made of. Their inputs have a spread of 1."""

import numpy as np
from scipy.special import expit

from hf_agents._policies.interpolation import closeness

# The local fits to choose from: a share of the neighbours, and the penalty on the slopes.
_LOCAL_FITS = (1 / 3, 0.01), (1, 0.1), (1, 10)
_AT_ONCE = 400  # The samples whose local fits are made together, or serve to choose among fits.
_EXTRAPOLATION = 1.5  # A local slope is followed this many times as far as its samples reach.
_LOGISTIC_PENALTY, _NEWTON_STEPS = 0.03, 25
_LEAST_EXPLAINED = 0.75  # The share of the ends that limits on single coordinates must explain.


def ridge(features: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """Least squares, with a penalty for each sample."""
    gram = features.T @ features + penalty * len(features) * np.eye(features.shape[1])
    return np.linalg.solve(gram, features.T @ targets)


def quadratic(points: np.ndarray) -> np.ndarray:
    """A constant, the coordinates, and the product of every two."""
    first, second = np.triu_indices(points.shape[1])
    return np.c_[np.ones(len(points)), points, points[:, first] * points[:, second] / 2]


class LocalRegression:
    """One linear model of all the samples, corrected by a linear fit around each of them.

    This is locally weighted regression (Atkeson, Moore & Schaal, 1997). A sample is left out of its own
    fit, so `residuals` shows the noise together with the error. Each target gets the local fit with
    the least such residuals, or none.

    Args:
        points: The states, which decide who is a neighbour.
        inputs: What else the targets depend on, such as the action.
        distances, neighbours: For each sample, the other samples that are nearest.
    """

    def __init__(
        self,
        points: np.ndarray,
        inputs: np.ndarray,
        targets: np.ndarray,
        distances: np.ndarray,
        neighbours: np.ndarray,
    ) -> None:
        self._points, self._inputs = points, inputs
        self._distances, self._neighbours = distances, neighbours
        self.radii = distances[:, distances.shape[1] // 3 - 1] + 1e-9
        features = _global_features(points, inputs)
        self._global = ridge(features, targets, 1e-4)
        rest, everything = targets - features @ self._global, np.arange(len(points))

        tested = everything[:: max(len(points) // _AT_ONCE, 1)]
        at_centre = _local_features(np.zeros_like(points[tested]), inputs[tested])
        errors = [rest[tested]] + [
            rest[tested] - np.einsum("np,npt->nt", at_centre, self._fit(tested, rest, *each))
            for each in _LOCAL_FITS
        ]
        best = np.abs(errors).mean(axis=1).argmin(axis=0)
        self._local = np.zeros((len(points), at_centre.shape[1], targets.shape[1]))
        for number, each in enumerate(_LOCAL_FITS, 1):
            if (chosen := best == number).any():
                for rows in np.array_split(everything, len(points) // _AT_ONCE + 1):
                    self._local[rows[0] : rows[-1] + 1, :, chosen] = self._fit(
                        rows, rest[:, chosen], *each
                    )
        self.residuals = targets - self.predict(points, inputs, everything)

    def _fit(
        self, rows: np.ndarray, targets: np.ndarray, share: float, penalty: float
    ) -> np.ndarray:
        count = round(share * self._neighbours.shape[1])
        distances, others = self._distances[rows, :count], self._neighbours[rows, :count]
        widths = distances[:, -1:, None] + 1e-9
        offsets = (self._points[others] - self._points[rows, None]) / widths
        features = _local_features(offsets, self._inputs[others])
        weighted = (features * closeness(distances)[..., None]).transpose(0, 2, 1)
        penalties = np.diag([1e-3] + [penalty] * (features.shape[2] - 1))
        weights = np.linalg.solve(weighted @ features + penalties, weighted @ targets[others])
        weights[:, 1 : 1 + offsets.shape[2]] /= widths
        return weights

    def predict(self, points: np.ndarray, inputs: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """`anchors` has the sample that is nearest to each point."""
        offsets = points - self._points[anchors]
        lengths = np.linalg.norm(offsets, axis=1) + 1e-12
        offsets *= np.minimum(_EXTRAPOLATION * self.radii[anchors] / lengths, 1)[:, None]
        local = np.einsum("np,npt->nt", _local_features(offsets, inputs), self._local[anchors])
        return _global_features(points, inputs) @ self._global + local


def _global_features(points: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    products = (points[:, :, None] * inputs[:, None, :]).reshape(len(points), -1)
    return np.concatenate([np.ones((len(points), 1)), points, inputs, 0.3 * products], axis=1)


def _local_features(offsets: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*offsets.shape[:-1], 1)), offsets, inputs], axis=-1)


class EndClassifier:
    """The probability that an episode terminates on reaching a point.

    Most tasks end where one coordinate passes a limit, so such limits are sought first. Any other ends
    are left to a logistic regression on quadratic features.
    """

    def __init__(self, points: np.ndarray, ended: np.ndarray) -> None:
        self._limits = np.array([[-np.inf], [np.inf]]).repeat(points.shape[1], axis=1)
        self._weights, self._always = None, bool(ended.all())
        if self._always or not ended.any():
            return
        limits, unexplained = _limits_between(points, ended)
        if unexplained.sum() <= (1 - _LEAST_EXPLAINED) * ended.sum():
            inside = unexplained | ~ended
            self._limits, points, ended = limits, points[inside], unexplained[inside]
        if ended.any():
            self._weights = _logistic(quadratic(points), ended * 1.0)

    def predict(self, points: np.ndarray) -> np.ndarray:
        beyond = ((points < self._limits[0]) | (points > self._limits[1])).any(axis=1)
        inside = 0.0 if self._weights is None else expit(quadratic(points) @ self._weights)
        return np.where(beyond | self._always, 1.0, inside)


def _limits_between(points: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As few limits as part the ends from the other points, and the ends that none of them can."""
    size, unexplained = points.shape[1], ended.copy()
    signed = np.c_[-points, points]  # So that every limit is an upper one.
    excess, limits = signed - signed[~ended].max(axis=0), np.full(2 * size, np.inf)
    while (counts := (excess[unexplained] > 0).sum(axis=0)).any():
        column = counts.argmax()
        beyond = excess[:, column] > 0
        limits[column] = signed[beyond, column].min() - excess[beyond, column].min() / 2
        unexplained &= ~beyond
    return np.array([-limits[:size], limits[size:]]), unexplained


def _logistic(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Newton's method, which halves a step until the loss falls. The first feature is the constant."""
    penalties = np.r_[1e-6, np.full(features.shape[1] - 1, _LOGISTIC_PENALTY)]

    def loss(weights: np.ndarray) -> float:
        logits = features @ weights
        return np.logaddexp(0, logits).sum() - labels @ logits + penalties @ weights**2 / 2

    weights = np.r_[np.log(labels.mean()), np.zeros(len(penalties) - 1)]
    for _ in range(_NEWTON_STEPS):
        chances, before = expit(features @ weights), loss(weights)
        curvature = (features.T * chances * (1 - chances)) @ features + np.diag(penalties)
        step = np.linalg.solve(curvature, features.T @ (chances - labels) + penalties * weights)
        size = next((s for s in 0.5 ** np.arange(10) if loss(weights - s * step) <= before), 0)
        weights = weights - size * step
        if before - loss(weights) < 0.01:
            break
    return weights
