"""Encoders for the simple spaces, which hold values and not further spaces.

A `Codec` has an encoder for each simple space within its own. To support a new kind of space, write
a class with these members, and name it in `encoder_for` and `build_simple_space`.

    holds            Tests whether a value belongs to the space.
    encode, decode   Convert a value to bytes and back. Different values get different bytes.
    stack            Makes a batch of values, each of which has `ndim` axes.
    radices, sized   Count the possible values of each entry, and say whether those are finite.
    log_prior        Gives a value's fixed log-probability, which is the prior on successors.
    describe         Returns the space as JSON data.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_envs._labels import (
    AnyLabel,
    Labels,
    as_spelling,
    label_bytes,
    label_from_bytes,
    label_log_prior,
    parts_of,
)

FLOAT_EXACT = 2**53  # A float holds every whole number up to this.
UNBOUNDED_SIZE = 2**64  # The size given to an unbounded space: more than any table can hold.


class AnyText(spaces.Space):
    """The space of all strings."""

    def __init__(self) -> None:
        super().__init__(dtype=str)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __repr__(self) -> str:
        return "AnyText()"


class IntegerEncoder:
    """Encodes an array of whole numbers between bounds, or a single one. Its dtype may be a float."""

    def __init__(self, low: np.ndarray, high: np.ndarray, scalar_type: Any = None) -> None:
        self.low, self.high, self.dtype, self.ndim = low, high, low.dtype, low.ndim
        # The dtype of a `Discrete` space. Its keys are always int64.
        self.scalar_type = scalar_type
        self.is_float = low.dtype.kind == "f"
        self.sized = not self.is_float or bool(
            (np.abs([low, high], dtype=float) < FLOAT_EXACT).all()
        )
        self.radices = [UNBOUNDED_SIZE]
        if self.sized:
            self.radices = [int(b) - int(a) + 1 for a, b in zip(low.flat, high.flat, strict=True)]

    def holds(self, value: Any) -> bool:
        values = np.asarray(value)
        if values.shape != self.low.shape or values.dtype.kind not in "iubfO":
            return False
        whole = values.dtype.kind in "iub" or (values == np.floor(values.astype(float))).all()
        inside = whole and ((self.low <= values) & (values <= self.high)).all()
        if inside and self.is_float:  # A narrower float must not round two values to one.
            return bool(np.isfinite(values).all() and (values.astype(self.dtype) == values).all())
        return bool(inside)

    def encode(self, value: Any) -> bytes:
        """Return the bytes of a value. Raise if a cast would give two values the same bytes."""
        values = np.asarray(value)
        if values.shape != self.low.shape:
            raise ValueError
        if values.dtype != self.dtype:
            exact, values = values, values.astype(self.dtype)
            if exact.tolist() != values.tolist():
                raise ValueError
        return (values + 0.0 if self.is_float else values).tobytes()  # −0.0 becomes 0.0.

    def decode(self, raw: bytes, offset: int) -> tuple[Any, int]:
        values = np.frombuffer(raw, self.dtype, self.low.size, offset).copy()
        return self.shaped(values), offset + self.low.nbytes

    def shaped(self, values: Any) -> Any:
        if self.scalar_type is not None:
            return int(values[0])
        return np.asarray(values, self.dtype).reshape(self.low.shape)

    def stack(self, values: Sequence[Any]) -> Any:
        return np.array(values, self.scalar_type)

    def log_prior(self, value: Any) -> float:
        """Return the log of a prior that is uniform if the space has bounds.

        Without bounds, the magnitude m has the probability 1/((m + 1)(m + 2)), which its two signs
        share.
        """
        if self.sized:
            return -sum(map(math.log, self.radices))
        sizes = np.abs(value, dtype=float)
        return -float((np.log(sizes + 1) + np.log(sizes + 2) + math.log(2) * (sizes > 0)).sum())

    def describe(self) -> dict[str, Any]:
        bounds = {"dtype": self.dtype.name, "low": self.low.tolist(), "high": self.high.tolist()}
        if self.scalar_type is None:
            return {"type": "Array", **bounds}
        narrow = {} if self.scalar_type == np.int64 else {"spelling": self.scalar_type.name}
        return {"type": "Discrete", **bounds, **narrow}


class TextEncoder:
    """Encodes a string."""

    ndim, sized, is_float, radices = 0, False, False, (UNBOUNDED_SIZE,)

    def __init__(self, space: spaces.Space) -> None:
        self._space = space if isinstance(space, spaces.Text) else AnyText()

    def holds(self, value: Any) -> bool:
        return value in self._space

    def encode(self, value: Any) -> bytes:
        return str.encode(value) + b"\xff"  # That byte is no part of UTF-8.

    def decode(self, raw: bytes, offset: int) -> tuple[Any, int]:
        end = raw.index(b"\xff", offset)
        return raw[offset:end].decode(), end + 1

    def stack(self, values: Sequence[Any]) -> Any:
        return tuple(values)

    def log_prior(self, value: Any) -> float:
        """Return the log of a prior in which the strings of length n share 1/((n + 1)(n + 2))."""
        if isinstance(self._space, spaces.Text):
            length, letters = len(value), len(self._space.character_set)
        else:
            length, letters = len(value.encode()), 256
        return -math.log((length + 1) * (length + 2)) - length * math.log(letters)

    def describe(self) -> dict[str, Any]:
        if not isinstance(space := self._space, spaces.Text):
            return {"type": "Text"}
        lengths = {"min_length": int(space.min_length), "max_length": int(space.max_length)}
        return {"type": "Text", **lengths, "charset": "".join(sorted(space.character_set))}


class LabelEncoder:
    """Encodes a log's label."""

    is_float, ndim = False, 0

    def __init__(self, space: AnyLabel | Labels) -> None:
        self._space, self.sized = space, isinstance(space, Labels)
        self.radices = [len(space.values) if isinstance(space, Labels) else UNBOUNDED_SIZE]

    def holds(self, value: Any) -> bool:
        return value in self._space

    def encode(self, value: Any) -> bytes:
        return label_bytes(self._space.label(value))

    def decode(self, raw: bytes, offset: int) -> tuple[Any, int]:
        label = label_from_bytes(raw[offset:])
        return self._space.spellings.get(label, label), len(raw)

    def stack(self, values: Sequence[Any]) -> Any:
        """Return an array of objects, unless one of NumPy's own types holds the values unchanged."""
        kinds = {type(part) for value in values for part in parts_of(value)}
        with contextlib.suppress(ValueError):  # The tuples are ragged.
            stacked = np.array(values, None if len(kinds) == 1 else object)
            if list(map(as_spelling, stacked)) == list(values):
                return stacked
        return np.fromiter(values, object)

    def log_prior(self, value: Any) -> float:
        return label_log_prior(self._space.label(value))

    def describe(self) -> dict[str, Any]:
        return self._space.describe()


Encoder = IntegerEncoder | TextEncoder | LabelEncoder


def encoder_for(space: spaces.Space, role: str) -> Encoder:
    if isinstance(space, AnyLabel | Labels):
        return LabelEncoder(space)
    if isinstance(space, spaces.Discrete):
        low = np.array(space.start, np.int64)
        return IntegerEncoder(low, np.array(low + int(space.n) - 1), space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return IntegerEncoder(space.start, (space.start + space.nvec - 1).astype(space.dtype))
    if isinstance(space, spaces.MultiBinary):
        return IntegerEncoder(np.zeros(space.shape, np.int8), np.ones(space.shape, np.int8))
    if isinstance(space, spaces.Box):
        if space.low.dtype.kind in "iub":
            return IntegerEncoder(space.low, space.high)
        low, high = np.asarray(np.ceil(space.low)), np.asarray(np.floor(space.high))
        if role == "observation" and (low <= high).all():
            return IntegerEncoder(low, high)
        raise ContinuousSpaceError(space, role)
    if role == "observation" and getattr(space.dtype, "kind", None) == "U":
        return TextEncoder(space)
    kinds = "whole numbers or text" if role == "observation" else "whole numbers"
    raise ValueError(
        f"The {role} space {space} is not a finite table of integers. Wrap the environment in "
        f"gymnasium.wrappers.Transform{role.title()}, so that each {role} has a fixed shape and "
        f"holds {kinds}."
    )


class ContinuousSpaceError(ValueError):
    """A table cannot hold a space. The arguments are that space, its role, and any telling element."""

    def __str__(self) -> str:
        space, role, *element = self.args
        shown = f", as {element[0]!r:.200} shows" if element else ""
        when = "once it has met a fraction" if role == "observation" else "if they are one Box"
        return (
            f"The {role} space {space} is continuous{shown}. An Agent with the default learner takes "
            f"such {role}s {when}, and certify does with a return_range. For a table, a game, a "
            f"cost_limit or step_dependent, cut it into cells with gymnasium.wrappers.Discretize"
            f"{role.title()}."
        )


def build_simple_space(description: Any) -> spaces.Space:
    """Return the space that an encoder's `describe` described."""
    options = {name: value for name, value in description.items() if name != "type"}
    if description["type"] == "Text":
        return spaces.Text(**options) if options else AnyText()
    if description["type"] == "AnyLabel":
        return AnyLabel(**options)
    if description["type"] == "Labels":
        return Labels(**options)
    low, high, dtype = description["low"], description["high"], description["dtype"]
    if description["type"] == "Discrete":
        return spaces.Discrete(high - low + 1, start=low, dtype=description.get("spelling", dtype))
    if description.get("spelling") == "MultiBinary":
        return spaces.MultiBinary(np.shape(low) if np.ndim(low) > 1 else len(low))
    if description.get("spelling") == "MultiDiscrete":
        return spaces.MultiDiscrete(np.subtract(high, low) + 1, dtype, start=np.array(low))
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), np.shape(low), dtype)
