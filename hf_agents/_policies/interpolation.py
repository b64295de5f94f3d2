"""A policy for any observation, which interpolates the Q-values of some points."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


class Scaling(NamedTuple):
    """Puts observations where distances are comparable. A coordinate that does not matter is dropped."""

    coordinates: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def scaled(self, observations: np.ndarray) -> np.ndarray:
        return (observations[:, self.coordinates] - self.mean) / self.spread

    def unscaled(self, points: np.ndarray) -> np.ndarray:
        """The coordinates that are kept, in their own units."""
        return points * self.spread + self.mean


def tree_of(points: np.ndarray) -> Any:
    from scipy.spatial import KDTree  # Tabular agents need not wait for this import.

    return KDTree(points)


def nearest(tree: Any, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices of about the nearest points of the tree, with a row for each point."""
    distances, indices = tree.query(points, min(count, tree.n), eps=0.5)
    return distances.reshape(len(points), -1), indices.reshape(len(points), -1)


def closeness(distances: np.ndarray) -> np.ndarray:
    """Gaussian weights, whose width in each row follows that row's last distance."""
    return np.exp(-2 * (distances / (distances[:, -1:] + 1e-9)) ** 2)


@dataclass(frozen=True, eq=False)
class Interpolation:
    """The Q-values of an observation are a weighted mean over its nearest points.

    Attributes:
        points: Observations, as `scaling` gives them.
        q_values: A row for each point, and a column for each action.
        neighbours: How many points are averaged. More give a smoother policy.
    """

    scaling: Scaling
    points: np.ndarray
    q_values: np.ndarray
    neighbours: int

    @cached_property
    def _tree(self) -> Any:
        return tree_of(self.points)

    def preferences(self, observations: np.ndarray) -> np.ndarray:
        """The Q-values, with a row for each observation's vector."""
        distances, indices = nearest(self._tree, self.scaling.scaled(observations), self.neighbours)
        weights = closeness(distances)
        totals = np.einsum("nk,nka->na", weights, self.q_values[indices])
        return totals / weights.sum(axis=1, keepdims=True)

    def state_dict(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return {**own, "scaling": self.scaling._asdict()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Interpolation":
        return cls(**{**state, "scaling": Scaling(**state["scaling"])})
