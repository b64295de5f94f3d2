"""Python values as strict JSON and back, unchanged. See docs/saving.md.

A value that JSON lacks is written as an object with one key, a *marker*, that starts with `$`.
"""

import math
import warnings
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_MAX_DEPTH = 64
_MAX_DTYPE_TEXT = 9000  # NumPy writes longer headers than it will read.
_DICTS: dict[str, Callable[..., dict]] = {
    "$dict": dict,
    "$OrderedDict": OrderedDict,
    "$Counter": lambda items: Counter(dict(items)),
    **{f"$defaultdict({f.__name__})": partial(defaultdict, f) for f in (int, float, list, dict)},
}


def encode(value: Any, set_aside: Callable[[np.ndarray], str]) -> Any:
    """`set_aside` takes each array, and returns the name under which it will be stored."""
    simplified: dict[str, str] = {}

    def visit(value: Any, place: tuple[Any, ...]) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"$float": str(value)}
        if len(place) > _MAX_DEPTH:
            raise ValueError(
                f"Cannot save {_named(place[:4])}, which contains itself or is nested more than "
                f"{_MAX_DEPTH} deep. Flatten it."
            )
        if kind in (list, tuple):
            items = [visit(item, (*place, number)) for number, item in enumerate(value)]
            return items if kind is list else {"$tuple": items}
        if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
            return {key: visit(item, (*place, key)) for key, item in value.items()}
        if marker := _dict_marker(value):
            return {marker: [[visit(k, place), visit(v, (*place, k))] for k, v in value.items()]}
        if isinstance(value, np.generic) and value.dtype.char in "?bBhHiIlLqQefdU":
            return {"$scalar": [value.dtype.str[1:], visit(value.item(), place)]}
        if kind is np.ndarray and _is_storable(value.dtype):
            return {"$array": set_aside(value)}
        plain = _plain(value, place)
        simplified.setdefault(f"{kind.__name__} as a plain {type(plain).__name__}", _named(place))
        return visit(plain, place)

    encoded = visit(value, ())
    for change, place in simplified.items():
        warnings.warn(
            f"Loading will return the {change}, at {place}. Convert it in state_dict(), and back "
            "in load_state_dict().",
            stacklevel=4,
        )
    return encoded


def _dict_marker(value: Any) -> str | None:
    if type(value) is defaultdict and value.default_factory in (int, float, list, dict):
        return f"$defaultdict({value.default_factory.__name__})"  # type: ignore[union-attr]
    return f"${type(value).__name__}" if type(value) in (dict, OrderedDict, Counter) else None


def _is_storable(dtype: np.dtype) -> bool:
    return not dtype.hasobject and len(str(dtype.descr)) < _MAX_DTYPE_TEXT


def _plain(value: Any, place: tuple[Any, ...]) -> Any:
    """An equal value of the base type, for a class that a file could only name by importing it."""
    bases = {dict: dict, list: list, tuple: tuple, str: str.__str__, int: int, float: float}
    for base, convert in bases.items():
        if isinstance(value, base):
            return convert(value)  # type: ignore[operator]
    is_array = isinstance(value, np.ndarray)
    if is_array and _is_storable(value.dtype) and not np.ma.isMaskedArray(value):
        return np.asarray(value)
    what = type(value).__name__ + (f" of {value.dtype.name}" if is_array else "")
    raise TypeError(
        f"Cannot save a {what}, at {_named(place)}. A learner's options and state_dict() may hold "
        "only dicts, lists, tuples, strings, numbers, None and NumPy arrays of numbers."
    )


def _named(place: tuple[Any, ...]) -> str:
    return "content" + "".join(f"[{part!r}]" for part in place)


def decoder(fetch: Callable[[str], np.ndarray], version: int) -> Callable[[dict], Any]:
    """An `object_hook` for `json`. In version 1, `$array` was the only marker."""
    markers: dict[str, Callable[[Any], Any]] = {"$array": fetch}
    if version > 1:
        markers |= {"$float": float, "$tuple": tuple, "$scalar": _scalar, **_DICTS}

    def decode(found: dict[str, Any]) -> Any:
        if len(found) == 1 and (marker := next(iter(found))) in markers:
            return markers[marker](found[marker])
        return found

    return decode


def _scalar(saved: list[Any]) -> np.generic:
    dtype, value = saved
    return np.dtype(dtype).type(value)
