"""States and actions as a table names them: numbers, text, or tuples of those.

A *spelling* is a state or an action as the user wrote it, and is what the user gets back. Its
*label* is what identifies it, and is the same for 3, 3.0 and "3". Saved files hold labels, so the
rule of `as_label` must not change.
"""

import ast
import contextlib
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

# "007" is a code, and stays text.
_NUMBER = re.compile(r"(-?(?:0|[1-9]\d{0,30}))(\.\d*)?", re.ASCII)
# As programs print numbers. "1e5" may be a code.
_SCIENTIFIC = re.compile(r"-?\d(\.\d+[eE][-+]?|[eE][-+])\d+", re.ASCII)
_DECIMAL_COMMA = re.compile(r"-?(0|[1-9]\d{0,30}),\d+([eE][-+]\d+)?", re.ASCII)
_WORDS = {"true": True, "false": False, "nan": None, "<na>": None, "": None}
_COMMON = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789_- ")


class FrozenDict(dict):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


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


def as_spelling(value: Any) -> Any:
    """The value in a hashable form, or None if it is missing.

    Lists and arrays become tuples, but [3] becomes 3. Whole numbers become Python's integers.
    """
    if value is np.ma.masked or type(value).__name__ == "NaTType":
        return None
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return as_spelling(value[()])
    if isinstance(value, np.ndarray | list):
        nested = _as_tuple(value)
        return nested[0] if len(nested) == 1 and not isinstance(nested[0], tuple) else nested
    if isinstance(value, tuple):
        parts = _as_tuple(value)
        return value._make(parts) if hasattr(value, "_make") else parts
    if isinstance(value, Mapping):
        return FrozenDict({name: as_spelling(value[name]) for name in sorted(value)})
    label = as_label(value)
    if label is None or isinstance(value, float | np.integer | np.bool_):
        return label
    if isinstance(value, np.floating) and isinstance(label, int):
        return label
    return str(value) if isinstance(value, np.str_) else value


def _as_tuple(parts: Any) -> tuple[Any, ...]:
    return tuple(
        _as_tuple(part) if depth_of(part) and not isinstance(part, tuple) else as_spelling(part)
        for part in parts
    )


def is_missing(spelling: Any) -> bool:
    """Whether it is empty, or has a part that is."""
    label = as_label(spelling)
    return label is None or (isinstance(label, tuple) and (not label or None in label))


def parsed(text: str | None) -> Any:
    """The spelling that a cell of a text file stands for."""
    label = as_label(text)
    if isinstance(label, str) and _SCIENTIFIC.fullmatch(label):
        return as_label(float(label))
    if isinstance(label, tuple) and text is not None:
        return as_spelling(ast.literal_eval(text.strip()))
    return label


def as_printed(label: Any) -> Any:
    """The label that would come back from a text file, where float32's 0.1 is printed as 0.1."""
    if isinstance(label, tuple):
        return tuple(map(as_printed, label))
    if isinstance(label, float) and abs(label) < 2**24 and float(np.float32(label)) == label:
        return float(str(np.float32(label)))
    return parsed(label) if isinstance(label, str) else label


def with_points(label: Any) -> Any:
    """Return the label that this one stands for where commas mark decimals, as 2.5 for "2,5"."""
    if isinstance(label, tuple):
        return tuple(map(with_points, label))
    if isinstance(label, str) and _DECIMAL_COMMA.fullmatch(label):
        return as_label(float(label.replace(",", ".")))
    return label


def parts_of(spelling: Any) -> list[Any]:
    """The numbers and texts in a spelling, however they are nested."""
    if isinstance(spelling, Mapping):
        spelling = tuple(spelling[name] for name in sorted(spelling))
    if isinstance(spelling, tuple):
        return [each for part in spelling for each in parts_of(part)]
    return list(label) if isinstance(label := as_label(spelling), tuple) else [spelling]


def width_of(label: Any) -> int:
    return len(label) if isinstance(label, tuple) else 1


def depth_of(value: Any) -> int:
    """The number of axes, counted along the first entries."""
    if isinstance(value, list | tuple):
        return 1 + (depth_of(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def label_order(label: Any) -> tuple[Any, ...]:
    """Sorts numbers before text."""
    if isinstance(label, tuple):
        return 2, [label_order(part) for part in label]
    return (3,) if label is None else (int(isinstance(label, str)), label)


def label_bytes(label: Any) -> bytes:
    """Equal labels get equal bytes."""
    parts = label if isinstance(label, tuple) else [label]
    return json.dumps([int(part) if isinstance(part, bool) else part for part in parts]).encode()


def label_in(raw: bytes) -> Any:
    """The inverse of `label_bytes`."""
    parts = json.loads(raw)
    return parts[0] if len(parts) == 1 else tuple(parts)


def label_log_prior(label: Any) -> float:
    """A code that no data have a say in. Whole numbers get 1/2 of it, tuples 1/4, and text 1/8."""
    if isinstance(label, int):
        return -math.log((abs(label) + 1) * (abs(label) + 2) * (4 if label else 2))
    if isinstance(label, tuple):
        return -math.log(4 * (len(label) + 1) * (len(label) + 2)) + sum(map(label_log_prior, label))
    raw = str("" if label is None else label).encode(errors="surrogatepass")
    letters = sum(math.log(50 if byte in _COMMON else 1000) for byte in raw)
    return -math.log(8 * (len(raw) + 1) * (len(raw) + 2)) - letters
