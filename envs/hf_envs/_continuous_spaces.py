"""Codecs for spaces of real numbers, and the saved form of any codec."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hf_envs._spaces import Codec, Key, build_space, describe_space, simple_parts

MOST_DIMENSIONS = 12  # Of a continuous observation.
_LEVELS = {1: 7, 2: 5, 3: 3}  # For each number of continuous actions, the values of each.


class Vectors(Codec):
    """Continuous observations. No two need be equal, so all share one key, and learners get vectors."""

    is_scalar = has_floats = False
    sized, size = True, 1

    def __init__(self, space: spaces.Space) -> None:
        self.space, self.role, self._parts = space, "observation", simple_parts(space)
        numeric = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
        if not all(isinstance(part, numeric) for _, part in self._parts):
            raise ValueError(
                f"Beside real numbers an observation may hold only integers, not {space}."
            )
        if (
            dimensions := sum(int(np.prod(part.shape)) for _, part in self._parts)
        ) > MOST_DIMENSIONS:
            raise ValueError(
                f"The observations are continuous and have {dimensions:,} numbers, and the limit is "
                f"{MOST_DIMENSIONS}. Train elsewhere, as with Stable-Baselines3, and check the result "
                "here with estimate or certify."
            )

    @property
    def bounds(self) -> np.ndarray:
        """Two rows, with the least and the greatest of each number. Only a `Box` gives any."""
        ends = [
            np.reshape([part.low, part.high], (2, -1))
            if isinstance(part, spaces.Box)
            else np.tile([[-np.inf], [np.inf]], int(np.prod(part.shape)))
            for _, part in self._parts
        ]
        return np.concatenate(ends, axis=1, dtype=float)

    def key(self, element: Any) -> Key:
        return b""

    def recompressed(self, key: bytes) -> bytes:
        return key

    def element(self, key: Key) -> None:
        return None

    def check(self, element: Any) -> None:
        self.vector(element)

    def unbatch(self, elements: Any) -> list[Any] | None:
        if isinstance(elements, list) and elements and self._holds(elements[0]):
            return elements
        if self._holds(elements):
            return None
        try:
            return list(iterate(batch_space(self.space), elements))
        except (TypeError, ValueError, LookupError):
            return None  # `check` will say what is wrong.

    def _holds(self, element: Any) -> bool:
        try:
            self.vector(element)
        except ValueError:
            return False
        return True

    def batch(self, elements: list[Any]) -> Any:
        batch: Any = create_empty_array(self.space, len(elements))
        return concatenate(self.space, elements, batch)

    def describe(self) -> dict[str, Any]:
        return {"type": "Vectors", "space": describe_space(self.space, exactly=True)}


class ActionGrid(Codec):
    """A bounded `Box` of actions, as evenly spaced values. `levels` has each action within [-1, 1]."""

    is_scalar = has_floats = False
    sized = True

    def __init__(self, space: spaces.Box) -> None:
        self.space, self.role, dimensions = space, "action", space.low.size
        if dimensions not in _LEVELS or not space.is_bounded():
            raise ValueError(
                f"Continuous actions must be a bounded Box of at most {len(_LEVELS)} numbers, not "
                f"{space}. Bound them, or train elsewhere and check the result here with certify."
            )
        values = np.linspace(-1, 1, _LEVELS[dimensions])
        self.levels = np.array(list(itertools.product(values, repeat=dimensions)))
        shares = (self.levels.reshape(-1, *space.shape) + 1) / 2
        actions = (space.low * (1 - shares) + space.high * shares).astype(space.dtype)
        self._actions, self.size = actions.clip(space.low, space.high), len(actions)
        self.radices = [self.size]

    def unrank(self, rank: int) -> np.ndarray:
        return self._actions[rank].copy()

    def batch(self, elements: list[Any]) -> np.ndarray:
        return np.array(elements)

    def describe(self) -> dict[str, Any]:
        return {"type": "ActionGrid", "space": describe_space(self.space, exactly=True)}


def is_real(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def build_codec(description: Mapping[str, Any], role: str = "observation") -> Codec:
    """The inverse of `Codec.describe`."""
    if description["type"] in ("Vectors", "ActionGrid"):
        space: Any = build_space(description["space"])
        return Vectors(space) if description["type"] == "Vectors" else ActionGrid(space)
    return Codec(build_space(description), role)
