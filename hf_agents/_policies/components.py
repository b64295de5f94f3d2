"""Observations that are made of a few small whole numbers, and Q-values for any such observation."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hf_envs._spaces import Codec, simple_parts

MOST_COMPONENTS, MOST_VALUES, MOST_IN_ALL = 100, 256, 1024
_BATCH = 512  # More observations are split, to bound the memory.


class Components(NamedTuple):
    """Which numbers of an observation's vector are its components, and the values of each.

    Counted from its lowest value, a component is called a digit.
    """

    columns: np.ndarray
    lows: np.ndarray
    radices: np.ndarray

    def digits(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors[:, self.columns] - self.lows).astype(np.int16)


class Basis(NamedTuple):
    """Indicator functions: one for each value of each component, and of some pairs of components.

    Attributes:
        scopes: A row (i, j) for each pair, and (j, j) for each component alone.
        strides: For each scope, the number of values of j, or 0 if j is alone.
        firsts: The first indicator of each scope, and then the number of all.
    """

    scopes: np.ndarray
    strides: np.ndarray
    firsts: np.ndarray

    @classmethod
    def of(cls, radices: np.ndarray, pairs: list[tuple[int, int]]) -> "Basis":
        i, j = (scopes := np.array([(each, each) for each in range(len(radices))] + pairs)).T
        sizes = radices[j] * np.where(i == j, 1, radices[i])
        return cls(scopes, radices[j] * (i != j), np.append(0, sizes.cumsum()))

    @property
    def size(self) -> int:
        return int(self.firsts[-1])

    def indicators(self, digits: np.ndarray) -> np.ndarray:
        """The indicator of each scope that is 1, along the last axis."""
        i, j = self.scopes.T
        return self.firsts[:-1] + self.strides * digits[..., i] + digits[..., j]


def components_of(codec: Codec) -> Components | None:
    """None unless the space has several components, within the limits. A mask is not one of them."""
    parts = simple_parts(codec.space)
    numeric = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    if not (codec.sized and all(isinstance(part, numeric) for _, part in parts)):
        return None
    is_mask = [path == ("action_mask",) for path, _ in parts]
    columns = np.flatnonzero(~np.repeat(is_mask, [np.prod(p.shape, dtype=int) for _, p in parts]))
    if not 2 <= len(columns) <= MOST_COMPONENTS:
        return None
    radices = [codec.radices[column] for column in columns]
    if max(radices) > MOST_VALUES or sum(radices) > MOST_IN_ALL:
        return None
    return Components(columns, codec.vector(codec.unrank(0))[columns], np.array(radices))


def names_of(codec: Codec) -> list[str]:
    """A name for each number of an element's vector, such as "stock[2]"."""
    names = []
    for path, part in simple_parts(codec.space):
        root = [] if path and isinstance(path[0], str) else [codec.role]
        for place in np.ndindex(part.shape):
            keys = [*root, *path, *place]
            names.append(str(keys[0]) + "".join(f"[{each!r}]" for each in keys[1:]))
    return names


def hashes_of(digits: np.ndarray) -> np.ndarray:
    """A number for each row, which tells it from any other but for a chance of about 2^-64."""
    return digits @ _multipliers()[: digits.shape[-1]]


@cache
def _multipliers() -> np.ndarray:
    return np.random.RandomState(0).randint(-(2**63), 2**63 - 1, MOST_COMPONENTS, np.int64)


class Finder:
    """Finds rows of digits among the given ones."""

    def __init__(self, digits: np.ndarray) -> None:
        self._hashes, self._rows = np.unique(hashes_of(digits), return_index=True)

    def rows(self, hashes: np.ndarray) -> np.ndarray:
        """The first row that has each hash, or -1."""
        places = self._hashes[:-1].searchsorted(hashes)
        return np.where(self._hashes[places] == hashes, self._rows[places], -1)


@dataclass(frozen=True, eq=False)
class FactoredQ:
    """Q-values that are listed for some states, and elsewhere a sum over a basis.

    Attributes:
        weights: A row for each indicator of the basis, and a column for each action.
        states, q_values: The digits of the listed states, and a row for each.
    """

    components: Components
    basis: Basis
    weights: np.ndarray
    states: np.ndarray
    q_values: np.ndarray

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.states)

    def preferences(self, observations: np.ndarray) -> np.ndarray:
        """The Q-values, with a row for each observation's vector. A row is the same in any batch."""
        if len(observations) > _BATCH:
            return np.concatenate([*map(self.preferences, np.array_split(observations, 8))])
        digits = self.components.digits(observations)
        q_values = self.weights[self.basis.indicators(digits)].sum(axis=1)
        if len(self.states):
            rows = self._finder.rows(hashes_of(digits))
            q_values[rows >= 0] = self.q_values[rows[rows >= 0]]
        return q_values

    def state_dict(self) -> dict[str, Any]:
        arrays = {"weights": self.weights, "states": self.states, "q_values": self.q_values}
        return {"components": self.components._asdict(), "basis": self.basis._asdict(), **arrays}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "FactoredQ":
        arrays = (state[name] for name in ("weights", "states", "q_values"))
        return cls(Components(**state["components"]), Basis(**state["basis"]), *arrays)
