"""Spaces that are no tables, such as continuous ones. Only a black box can be played in them."""

from typing import Any

import gymnasium as gym
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hf_envs._spaces import Codec, hashable


class Opaque(Codec):
    """Passes elements through as they are: an action is its own rank. `error` says why."""

    is_scalar = sized = has_floats = False
    size = 1

    def __init__(self, space: gym.Space, role: str, error: ValueError) -> None:
        self.space, self.role, self.error = space, role, error

    def key(self, element: Any) -> Any:
        return hashable(element)

    def unrank(self, rank: Any) -> Any:
        return rank

    def unbatch(self, elements: Any) -> list[Any]:
        return list(iterate(batch_space(self.space), elements))

    def batch(self, elements: list[Any]) -> Any:
        batch: Any = create_empty_array(self.space, len(elements))
        return concatenate(self.space, elements, batch)


def codec_for(space: gym.Space, role: str = "observation") -> Codec:
    try:
        return Codec(space, role)
    except ValueError as error:
        return Opaque(space, role, error)


def require_tabular(*codecs: Codec) -> None:
    for codec in codecs:
        if isinstance(codec, Opaque):
            raise codec.error
