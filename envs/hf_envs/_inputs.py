"""Turns arguments, as users write them, into clean values or into errors that say what to change."""

import math
import pkgutil
from collections.abc import Iterable
from typing import Any

import numpy as np

Range = tuple[float, float]

MAX_HORIZON = 10**10


def as_number(value: Any, name: str) -> float:
    try:
        number = math.nan if isinstance(value, bool | np.bool_) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(
            f"{name} must be a finite number, written like 1000 or 1e3, not {value!r}."
        )
    return number


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    """Accept 1000, 1e3, "1e3" and NumPy's numbers."""
    number = as_number(value, name)
    if not number.is_integer() or number < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    is_exact = isinstance(value, int | np.integer) or str(value).isdigit()
    return int(value if is_exact else number)  # Large seeds do not survive a float.


def as_horizon(value: Any) -> int:
    horizon = as_count(value, "horizon")
    if horizon > MAX_HORIZON:
        raise ValueError(
            f"A horizon of {horizon:.3g} steps is past the limit of {MAX_HORIZON:.0e}, beyond "
            "which rounding errors blur the bounds. Use a shorter horizon or a smaller stretch."
        )
    return horizon


def is_infinite(value: Any) -> bool:
    """Return whether the value is infinity of either sign, as a number or as text such as "inf"."""
    try:
        return math.isinf(float(value))
    except (TypeError, ValueError):
        return False


def is_no_horizon(horizon: Any) -> bool:
    return is_infinite(horizon) and float(horizon) > 0


def as_discount(value: Any) -> float:
    gamma = as_number(value, "gamma")
    if not 0 <= gamma <= 1:
        raise ValueError(f"gamma must lie from 0 to 1, such as 0.99, not {value!r}.")
    return gamma


def as_positive(value: Any, name: str) -> float:
    number = as_number(value, name)
    if number <= 0:
        raise ValueError(f"{name} must be greater than 0, such as 0.1, not {value!r}.")
    return number


def as_fraction(value: Any, name: str) -> float:
    number = as_number(value, name)
    if not 0 < number < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.05, not {value!r}.")
    return number


def as_range(value: Any, name: str, open_ended: bool = False) -> Range | None:
    """Read a pair (low, high). If `open_ended`, the low end may be -inf and the high end inf."""
    if value is None:
        return None
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a pair (low, high), such as (0, 1), not {value!r}.")
    low, high = (
        limit
        if open_ended and is_infinite(end) and float(end) == limit
        else as_number(end, f"Each end of {name}")
        for end, limit in zip(value, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise ValueError(f"{name} is reversed: write the low end first, as ({high:g}, {low:g}).")
    return low, high


def as_choice(value: Any, name: str, known: Iterable[str]) -> str:
    """Match one of `known`, whatever the letter case, and with `_` for `-`."""

    def plain(text: Any) -> str:
        return str(text).strip().lower().replace("_", "-")

    choices = list(known)
    if value in choices:
        return str(value)
    for choice in choices:
        if plain(choice) == plain(value):
            return choice
    raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(map(str, choices))}.")


def as_flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def imported(name: str, what: str) -> Any:
    """Return what `module:name` names. That runs code, so never pass a name from a file."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"Cannot import the {what} {name!r}: {error}. Write module:name, with the module "
            "installed or in the current folder."
        ) from None
