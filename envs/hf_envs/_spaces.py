"""Converts the elements of discrete Gymnasium spaces to hashable keys and to consecutive ranks."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_envs._encoders import ContinuousSpaceError, IntegerEncoder, build_simple_space, encoder_for
from hf_envs._labels import AnyLabel, Labels

Key = int | bytes
Path = tuple[Any, ...]

_LONG_KEY = 256  # Longer keys are compressed: a chess position takes 12 kB raw.
_MALFORMED = TypeError, ValueError, LookupError, OverflowError


def _subspaces(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the space and every space within it, each with the indices that lead there."""
    yield path, space
    if isinstance(space, spaces.Tuple):
        for position, part in enumerate(space.spaces):
            yield from _subspaces(part, (*path, position))
    elif isinstance(space, spaces.Dict):
        for name in sorted(space.spaces):  # Equal Dict spaces can order their keys differently.
            yield from _subspaces(space[name], (*path, name))


def simple_parts(space: spaces.Space) -> list[tuple[Path, Any]]:
    """Return the spaces within this one that hold values, each with the indices that lead there."""
    nested = spaces.Tuple | spaces.Dict
    return [(path, part) for path, part in _subspaces(space) if not isinstance(part, nested)]


def _at(element: Any, path: Path) -> Any:
    for part in path:
        element = element[part]
    return element


class Codec:
    """Encodes the elements of one discrete space, however large.

    A *key* identifies an element in a dict. A *rank* numbers the elements from 0 to `size` - 1, if
    the space is `sized`. Text and unbounded floats are not, and their `size` is just a huge number.
    """

    def __init__(self, space: spaces.Space, role: str = "observation") -> None:
        self.space, self.role = space, role
        self.is_scalar = isinstance(space, spaces.Discrete)
        parts, nested = list(_subspaces(space)), spaces.Tuple | spaces.Dict
        self._lengths = [(path, len(part)) for path, part in parts if isinstance(part, nested)]
        self._parts = simple_parts(space)
        self._encoders = [(path, encoder_for(part, role)) for path, part in self._parts]
        self._integers = [
            encoder for _, encoder in self._encoders if isinstance(encoder, IntegerEncoder)
        ]
        self.sized = all(encoder.sized for _, encoder in self._encoders)
        self.has_floats = any(encoder.is_float for _, encoder in self._encoders)
        self.radices = [radix for _, encoder in self._encoders for radix in encoder.radices]
        self._lows = [
            int(low) for encoder in self._integers if encoder.sized for low in encoder.low.flat
        ]
        self._raw_bytes = sum(encoder.low.nbytes for encoder in self._integers)
        self._compressed = self._raw_bytes > _LONG_KEY and len(self._integers) == len(
            self._encoders
        )

    @cached_property
    def size(self) -> int:
        # Multiplying an image's radices one by one would take minutes.
        return math.prod(radix**count for radix, count in Counter(self.radices).items())

    def key(self, element: Any) -> Key:
        """Return the key of an element. Keys are distinct, so it is enough to `check` each new one."""
        try:
            if self.is_scalar:
                if (number := int(element)) != element:
                    raise ValueError
                return number
            for path, length in self._lengths:
                if len(_at(element, path)) != length:
                    raise ValueError
            raw = b"".join([encoder.encode(_at(element, path)) for path, encoder in self._encoders])
        except _MALFORMED:
            raise self._refusal(element) from None
        return zlib.compress(raw, 1) if self._compressed else raw

    def check(self, element: Any) -> None:
        """Raise unless `element` belongs to the space, whatever its dtype."""
        try:
            if self.is_scalar:
                whole = getattr(element, "ndim", 0) == 0 and element == int(element)
                inside = whole and 0 <= int(element) - self._lows[0] < self.size
            else:
                inside = all(len(_at(element, path)) == length for path, length in self._lengths)
                inside &= all(encoder.holds(_at(element, path)) for path, encoder in self._encoders)
        except _MALFORMED:
            inside = False
        if not inside:
            raise self._refusal(element)

    def _refusal(self, element: Any) -> ValueError:
        try:
            floats = [_at(element, path) for path, encoder in self._encoders if encoder.is_float]
            continuous = any((np.floor(values) < values).any() for values in floats)
        except _MALFORMED:
            continuous = False
        if continuous:
            return ContinuousSpaceError(self.space, self.role, element)
        return ValueError(
            f"The {self.role} {element!r} is outside the {self.role} space {self.space}."
        )

    def vector(self, element: Any) -> np.ndarray:
        """Return all the numbers of an element, as floats in one row."""
        try:
            parts = [np.asarray(_at(element, path), float) for path, _ in self._parts]
            shapes = [part.shape for part in parts] == [part.shape for _, part in self._parts]
            if shapes and np.isfinite(vector := np.concatenate([p.ravel() for p in parts])).all():
                return vector
        except _MALFORMED:
            pass
        raise ValueError(f"The {self.role} {element!r} is no finite element of {self.space}.")

    def describe(self) -> dict[str, Any]:
        return describe_space(self.space)

    def element(self, key: Key) -> Any:
        """Return the element that has this key."""
        if isinstance(key, int):
            return key
        raw, values, offset = self._raw(key), [], 0
        for _, encoder in self._encoders:
            value, offset = encoder.decode(raw, offset)
            values.append(value)
        return self._assemble(values)

    def log_prior(self, key: Key) -> float:
        """Return the log of a prior on the elements, which depends only on the space."""
        element = self.element(key)
        return sum(encoder.log_prior(_at(element, path)) for path, encoder in self._encoders)

    def recompressed(self, key: bytes) -> bytes:
        """Compress a saved key anew, since the machine that saved it may have had another zlib."""
        return zlib.compress(self._raw(key), 1) if self._compressed else key

    def _raw(self, key: bytes) -> bytes:
        return zlib.decompressobj().decompress(key, self._raw_bytes) if self._compressed else key

    def rank(self, element: Any) -> int:
        self.check(element)
        if isinstance(self.space, Labels):
            return self.space.rank(element)
        values = [
            int(value) for path, _ in self._encoders for value in np.ravel(_at(element, path))
        ]
        rank = 0
        for value, low, radix in zip(values, self._lows, self.radices, strict=True):
            rank = rank * radix + value - low
        return rank

    def unrank(self, rank: int) -> Any:
        if self.is_scalar:
            return rank + self._lows[0]
        if isinstance(self.space, Labels):
            return self.space.values[rank]
        values = []
        for low, radix in zip(reversed(self._lows), reversed(self.radices), strict=True):
            rank, digit = divmod(rank, radix)
            values.append(low + digit)
        return self._assemble(
            [
                encoder.shaped([values.pop() for _ in range(encoder.low.size)])
                for encoder in self._integers
            ]
        )

    def unbatch(self, elements: Any) -> list[Any] | None:
        """Split a list, or a batch as vector environments stack it. Return None for one element."""
        if self.is_scalar:
            return list(np.ravel(elements)) if np.ndim(elements) else None
        try:
            if isinstance(self.space, AnyLabel):
                return self.space.unbatch(elements)
            if self._lengths and isinstance(elements, list) and self._is_nested(elements[0]):
                return elements
            columns = [_at(elements, path) for path, _ in self._encoders]
            if np.ndim(columns[0]) <= self._encoders[0][1].ndim:
                return None
            return [self._assemble(row) for row in zip(*columns, strict=True)]
        except _MALFORMED:
            return None  # `check` will say what is wrong.

    def _is_nested(self, element: Any) -> bool:
        """Return whether this is as deeply nested as a whole element, and so is no part of one."""
        for part in self._encoders[0][0]:
            if not isinstance(element, tuple | Mapping):
                return False
            element = element[part]
        return True

    def batch(self, elements: list[Any]) -> Any:
        """Stack elements as a vector environment does."""
        return self._assemble(
            [
                encoder.stack([_at(each, path) for each in elements])
                for path, encoder in self._encoders
            ]
        )

    def _assemble(self, values: Iterable[Any]) -> Any:
        """Nest one value for each encoder into an element of the space."""
        remaining = iter(values)

        def build(space: spaces.Space) -> Any:
            if isinstance(space, spaces.Tuple):
                return tuple(build(part) for part in space.spaces)
            if isinstance(space, spaces.Dict):
                return {name: build(space[name]) for name in sorted(space.spaces)}
            return next(remaining)

        return build(self.space)


def describe_space(space: spaces.Space, exactly: bool = False) -> dict[str, Any]:
    """Return a space as JSON data. Unless `exactly`, a float `Box` stands for its whole numbers."""
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe_space(part, exactly) for part in space.spaces]}
    if isinstance(space, spaces.Dict):
        names = sorted(space.spaces)
        parts = [describe_space(space[name], exactly) for name in names]
        return {"type": "Dict", "names": names, "parts": parts}
    if exactly and isinstance(space, spaces.Box):
        bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
        return {"type": "Array", "dtype": space.low.dtype.name, **bounds}
    description = encoder_for(space, "observation").describe()
    for kind in (spaces.MultiBinary, spaces.MultiDiscrete):
        if isinstance(space, kind):
            description["spelling"] = kind.__name__
    return description


def build_space(description: Mapping[str, Any]) -> spaces.Space:
    """Return a space with the same elements and keys as the one described."""
    if description["type"] not in ("Tuple", "Dict"):
        return build_simple_space(description)
    parts = [build_space(part) for part in description["parts"]]
    if description["type"] == "Tuple":
        return spaces.Tuple(parts)
    return spaces.Dict(dict(zip(description["names"], parts, strict=True)))


def omitted_keys(
    omitted: Iterable[Any],
    observations: Codec,
    actions: Codec,
    convert: Callable[[Any, Any], tuple[Any, Any]] = lambda *pair: pair,
) -> set[tuple[Key, Key]]:
    """Return the keys of (observation, action) pairs, each first passed through `convert`."""
    keys = set()
    for pair in omitted:
        try:
            observation, action = convert(*pair)
            observations.check(observation)
            actions.check(action)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The omitted pair {pair!r} is not an (observation, action) of this environment. "
                f"{error if isinstance(error, ValueError) else ''}"
            ) from None
        keys.add((observations.key(observation), actions.key(action)))
    return keys
