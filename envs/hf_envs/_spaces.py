"""Discrete Gymnasium spaces as hashable keys, consecutive ranks and plain data."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

Key = int | bytes

_LONG_KEY = 256  # Longer keys are compressed: a chess position takes 12 kB raw.


class _Leaf(NamedTuple):
    """One array of whole numbers inside a nested space."""

    path: tuple[Any, ...]
    low: np.ndarray
    high: np.ndarray
    scalar: bool

    def of(self, element: Any) -> Any:
        for part in self.path:
            element = element[part]
        return element


def _leaves(space: spaces.Space, role: str, path: tuple[Any, ...] = ()) -> Iterator[_Leaf]:
    if isinstance(space, spaces.Tuple):
        for position, part in enumerate(space.spaces):
            yield from _leaves(part, role, (*path, position))
    elif isinstance(space, spaces.Dict):
        for name in sorted(space.spaces):  # Equal Dict spaces can order their keys differently.
            yield from _leaves(space[name], role, (*path, name))
    elif isinstance(space, spaces.Discrete):
        low = np.array(space.start, np.int64)
        yield _Leaf(path, low, np.array(low + space.n - 1), True)
    elif isinstance(space, spaces.MultiDiscrete):
        yield _Leaf(path, space.start, (space.start + space.nvec - 1).astype(space.dtype), False)
    elif isinstance(space, spaces.MultiBinary):
        yield _Leaf(path, np.zeros(space.shape, np.int8), np.ones(space.shape, np.int8), False)
    elif isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
        yield _Leaf(path, space.low, space.high, False)
    else:
        fault = "continuous" if isinstance(space, spaces.Box) else "not a finite table of integers"
        raise ValueError(
            f"The {role} space {space} is {fault}, and tabular learning needs a discrete one. "
            f"Wrap the environment, for example in gymnasium.wrappers.Discretize{role.title()}."
        )


class Codec:
    """Encodes the elements of one discrete space, however large.

    A *key* identifies an element in a dict. A *rank* numbers the elements from 0 to `size` - 1.
    """

    def __init__(self, space: spaces.Space, role: str = "observation") -> None:
        self.space = space
        self.role = role
        self.is_scalar = isinstance(space, spaces.Discrete)
        self._leaves = list(_leaves(space, role))
        self._lows = [int(low) for leaf in self._leaves for low in leaf.low.flat]
        highs = [int(high) for leaf in self._leaves for high in leaf.high.flat]
        self.radices = [high - low + 1 for low, high in zip(self._lows, highs, strict=True)]
        self._raw_bytes = sum(leaf.low.nbytes for leaf in self._leaves)
        self._compressed = self._raw_bytes > _LONG_KEY

    @cached_property
    def size(self) -> int:
        return math.prod(self.radices)

    def key(self, element: Any) -> Key:
        """The key of an element that `check` would accept."""
        if self.is_scalar:
            return int(element)
        raw = b"".join(
            [np.asarray(leaf.of(element), leaf.low.dtype).tobytes() for leaf in self._leaves]
        )
        return zlib.compress(raw, 1) if self._compressed else raw

    def check(self, element: Any) -> None:
        """Raise unless `element` belongs to the space, whatever number types spell it."""
        try:
            if self.is_scalar:
                inside = element == int(element) and 0 <= element - self._lows[0] < self.size
            else:
                inside = all(_holds(leaf, np.asarray(leaf.of(element))) for leaf in self._leaves)
        except (TypeError, ValueError, LookupError):
            inside = False
        if not inside:
            raise ValueError(
                f"The {self.role} {element!r} is outside the {self.role} space {self.space}."
            )

    def element(self, key: Key) -> Any:
        """The inverse of `key`."""
        if isinstance(key, int):
            return key
        raw = self._raw(key)
        parts, offset = [], 0
        for leaf in self._leaves:
            parts.append(np.frombuffer(raw, leaf.low.dtype, leaf.low.size, offset).copy())
            offset += leaf.low.nbytes
        return self._from_flat(parts)

    def refreshed(self, key: bytes) -> bytes:
        """A key made elsewhere, as made here: builds of zlib compress differently."""
        return zlib.compress(self._raw(key), 1) if self._compressed else key

    def _raw(self, key: bytes) -> bytes:
        return zlib.decompressobj().decompress(key, self._raw_bytes) if self._compressed else key

    def rank(self, element: Any) -> int:
        self.check(element)
        values = [int(value) for leaf in self._leaves for value in np.ravel(leaf.of(element))]
        rank = 0
        for value, low, radix in zip(values, self._lows, self.radices, strict=True):
            rank = rank * radix + value - low
        return rank

    def unrank(self, rank: int) -> Any:
        if self.is_scalar:
            return rank + self._lows[0]
        values = []
        for low, radix in zip(reversed(self._lows), reversed(self.radices), strict=True):
            rank, digit = divmod(rank, radix)
            values.append(low + digit)
        return self._from_flat(
            [[values.pop() for _ in range(leaf.low.size)] for leaf in self._leaves]
        )

    def unbatch(self, elements: Any) -> list[Any] | None:
        """Split a batch, as vector environments stack it or as a list; None for one element."""
        if self.is_scalar:
            return list(np.ravel(elements)) if np.ndim(elements) else None
        first = self._leaves[0]
        if first.path and isinstance(elements, list) and isinstance(elements[0], tuple | Mapping):
            return elements
        try:
            columns = [np.asarray(leaf.of(elements)) for leaf in self._leaves]
        except (TypeError, ValueError, LookupError):
            return None  # Malformed: `check` will say so.
        if columns[0].ndim <= first.low.ndim:
            return None
        return [self._assemble(list(row)) for row in zip(*columns, strict=True)]

    def batch(self, elements: list[Any]) -> Any:
        """The inverse of `unbatch`."""
        return self._assemble(
            [np.array([leaf.of(element) for element in elements]) for leaf in self._leaves]
        )

    def _from_flat(self, parts: list[Any]) -> Any:
        return self._assemble(
            [
                int(part[0])
                if leaf.scalar
                else np.asarray(part, leaf.low.dtype).reshape(leaf.low.shape)
                for leaf, part in zip(self._leaves, parts, strict=True)
            ]
        )

    def _assemble(self, parts: list[Any]) -> Any:
        remaining = iter(parts)

        def build(space: spaces.Space) -> Any:
            if isinstance(space, spaces.Tuple):
                return tuple(build(part) for part in space.spaces)
            if isinstance(space, spaces.Dict):
                return {name: build(space[name]) for name in sorted(space.spaces)}
            return next(remaining)

        return build(self.space)


def _holds(leaf: _Leaf, values: np.ndarray) -> bool:
    whole = values.dtype.kind in "iub" or bool((values == np.floor(values)).all())
    return (
        whole
        and values.shape == leaf.low.shape
        and bool(((leaf.low <= values) & (values <= leaf.high)).all())
    )


class _FrozenDict(dict):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def hashable(element: Any) -> Any:
    """An element of a space that can go in a set: arrays become nested tuples."""
    if isinstance(element, Mapping):
        return _FrozenDict({name: hashable(part) for name, part in element.items()})
    if isinstance(element, np.ndarray):
        return hashable(element.tolist())
    return tuple(map(hashable, element)) if isinstance(element, list | tuple) else element


def describe_space(space: spaces.Space) -> dict[str, Any]:
    """A discrete space as JSON data; equal spaces get equal descriptions."""
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [describe_space(part) for part in space.spaces]}
    if isinstance(space, spaces.Dict):
        names = sorted(space.spaces)
        return {"type": "Dict", "names": names, "parts": [describe_space(space[n]) for n in names]}
    (leaf,) = _leaves(space, "observation")
    bounds = {"low": leaf.low.tolist(), "high": leaf.high.tolist()}
    return {"type": "Discrete" if leaf.scalar else "Array", "dtype": leaf.low.dtype.name, **bounds}


def build_space(description: Mapping[str, Any]) -> spaces.Space:
    """A space with the same elements and keys as the one described."""
    if description["type"] in ("Tuple", "Dict"):
        parts = [build_space(part) for part in description["parts"]]
        if description["type"] == "Tuple":
            return spaces.Tuple(parts)
        return spaces.Dict(dict(zip(description["names"], parts, strict=True)))
    low, high, dtype = description["low"], description["high"], description["dtype"]
    if description["type"] == "Discrete":
        return spaces.Discrete(high - low + 1, start=low)
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


def omitted_keys(
    omitted: Iterable[Any],
    observations: Codec,
    actions: Codec,
    spell: Callable[[Any, Any], tuple[Any, Any]] = lambda *pair: pair,
) -> set[tuple[Key, Key]]:
    """The keys of (observation, action) pairs, each first passed through `spell`."""
    keys = set()
    for pair in omitted:
        try:
            observation, action = spell(*pair)
            observations.check(observation)
            actions.check(action)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The omitted pair {pair!r} is not an (observation, action) of this environment. "
                f"{error if isinstance(error, ValueError) else ''}"
            ) from None
        keys.add((observations.key(observation), actions.key(action)))
    return keys


class Listed(tuple):
    """A mask given as the legal actions themselves."""


def action_mask(observation: Any, info: Mapping[str, Any]) -> Any:
    """The mask that an environment offers, in the observation or else in `info`, or None."""
    if isinstance(observation, dict) and "action_mask" in observation:
        return observation["action_mask"]
    if "admissible_actions" in info and "action_mask" not in info:
        return Listed(info["admissible_actions"])
    return info.get("action_mask")


def legal_ranks(mask: Any, actions: Codec) -> np.ndarray:
    """The ranks of the actions that `mask` allows: one flag an action, or one a component's value."""
    if mask is None:
        return np.arange(actions.size)
    if isinstance(mask, Listed):
        return np.unique([actions.rank(action) for action in mask])
    flags = np.hstack(mask) if isinstance(mask, tuple) else np.ravel(mask)
    if flags.size == actions.size and (actions.is_scalar or not isinstance(mask, tuple)):
        return flags.nonzero()[0]
    if flags.size != sum(actions.radices):
        raise ValueError(
            f"The action mask has {flags.size} flags, but {actions.space} has {actions.size} "
            "actions. Give one flag for each action."
        )
    allowed = np.ones(1, bool)
    for component in np.split(flags != 0, np.cumsum(actions.radices)[:-1]):
        allowed = np.outer(allowed, component).ravel()
    return allowed.nonzero()[0]
