"""States and actions as a table names them: numbers, text, or tuples of those."""

import ast
import contextlib
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from gymnasium import spaces

_NUMBER = re.compile(
    r"(-?(?:0|[1-9]\d{0,30}))(\.\d*)?", re.ASCII
)  # "007" is a code, and stays text.
_WORDS = {"true": True, "false": False, "nan": None, "<na>": None, "": None}
_COMMON = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789_- ")


def as_label(value: Any) -> Any:
    """One spelling for 3, 3.0 and " 3", whatever format held it. None stands for an empty cell."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        value = [value[name] for name in sorted(value)]
    if isinstance(value, list | tuple):
        parts = [as_label(part) for part in value]
        flat = [each for part in parts for each in (part if isinstance(part, tuple) else [part])]
        return flat[0] if len(flat) == 1 else tuple(flat)
    if isinstance(value, numbers.Real | Decimal):
        return None if math.isnan(value) else int(value) if value % 1 == 0 else float(value)  # type: ignore[arg-type]
    text = unicodedata.normalize("NFC", str(value).strip())
    if number := _NUMBER.fullmatch(text):
        return float(text) if (number[2] or "").strip(".0") else int(number[1])
    if text[:1] + text[-1:] in ("()", "[]"):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return as_label(ast.literal_eval(text))
    return _WORDS.get(text.lower(), text)


def label_order(label: Any) -> tuple[Any, ...]:
    """Sorts numbers before text."""
    if isinstance(label, tuple):
        return 2, [label_order(part) for part in label]
    return (3,) if label is None else (int(isinstance(label, str)), label)


def label_bytes(label: Any) -> bytes:
    """Equal labels get equal bytes."""
    parts = label if isinstance(label, tuple) else [label]
    return json.dumps([int(part) if isinstance(part, bool) else part for part in parts]).encode()


class AnyLabel(spaces.Space):
    """Every label of `width` parts, which a dict may give by their `names`. One has `ndim` axes."""

    def __init__(self, width: int = 1, names: Iterable[str] = (), ndim: int = 0) -> None:
        super().__init__()
        self.width, self.names, self.ndim = int(width), list(names), int(ndim)

    def label(self, value: Any) -> Any:
        named = isinstance(value, Mapping) and set(value) == set(self.names)
        return as_label([value[name] for name in self.names] if named else value)

    def contains(self, x: Any) -> bool:
        label = self.label(x)
        return label is not None and self.width == (len(label) if isinstance(label, tuple) else 1)

    def __repr__(self) -> str:
        return "of single labels" if self.width == 1 else f"of tuples of {self.width} labels"


class Labels(spaces.Space):
    """These labels, in this order."""

    def __init__(self, values: Iterable[Any]) -> None:
        super().__init__()
        self.values = [tuple(value) if isinstance(value, list) else value for value in values]
        self.ranks = {as_label(value): rank for rank, value in enumerate(self.values)}

    def label(self, value: Any) -> Any:
        return as_label(value)

    def contains(self, x: Any) -> bool:
        return as_label(x) in self.ranks

    def __repr__(self) -> str:
        return f"{self.values!r:.200}"


class Label:
    """The leaf of either space."""

    is_float = False

    def __init__(self, space: AnyLabel | Labels, countless: int) -> None:
        self._space, self.sized = space, isinstance(space, Labels)
        self.radices = [len(space.values) if isinstance(space, Labels) else countless]
        self.ndim = space.ndim if isinstance(space, AnyLabel) else 0

    def holds(self, value: Any) -> bool:
        return value in self._space

    def encode(self, value: Any) -> bytes:
        return label_bytes(self._space.label(value))

    def decode(self, raw: bytes, offset: int) -> tuple[Any, int]:
        parts = json.loads(raw[offset:])
        return parts[0] if len(parts) == 1 else tuple(parts), len(raw)

    def stack(self, values: Sequence[Any]) -> Any:
        return np.array(values, None if len(set(map(type, values))) == 1 else object)

    def log_prior(self, value: Any) -> float:
        return label_log_prior(value)

    def describe(self) -> dict[str, Any]:
        if isinstance(space := self._space, Labels):
            return {"type": "Labels", "values": space.values}
        return {"type": "AnyLabel", "width": space.width, "names": space.names, "ndim": space.ndim}


def label_log_prior(label: Any) -> float:
    """A code that no data have a say in. Whole numbers get 1/2 of it, tuples 1/4, and text 1/8."""
    if isinstance(label, int):
        return -math.log((abs(label) + 1) * (abs(label) + 2) * (4 if label else 2))
    if isinstance(label, tuple):
        return -math.log(4 * (len(label) + 1) * (len(label) + 2)) + sum(map(label_log_prior, label))
    raw = str("" if label is None else label).encode(errors="surrogatepass")
    letters = sum(math.log(50 if byte in _COMMON else 1000) for byte in raw)
    return -math.log(8 * (len(raw) + 1) * (len(raw) + 2)) - letters
