"""Numbers and users' labels, as text that is safe in a terminal and in a spreadsheet."""

import math
import re
from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

import numpy as np

_ROUNDINGS = {-1: ROUND_FLOOR, 0: ROUND_HALF_EVEN, 1: ROUND_CEILING}
_TYPED_WORDS = re.compile(
    r"(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d", re.IGNORECASE
)


def rounded(value: float, direction: int = 0, digits: int = 4) -> str:
    """Format to `digits` significant digits, down for -1 and up for 1, so that a bound stays true."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    near = Context(digits, _ROUNDINGS[direction]).plus(Decimal(repr(float(value))))
    return f"{float(near):z.{max(digits, 6)}g}"


def rounded_alike(
    values: np.ndarray, direction: int = 0, like: np.ndarray | None = None
) -> list[str]:
    """Format for a picture: three digits, and no more decimals than most values in `like` get."""
    like = values if like is None or not like.any() else like
    sizes = np.abs(like[np.isfinite(like) & (like != 0)])
    unit = 10.0 ** (math.floor(math.log10(np.quantile(sizes, 0.75))) - 2) if len(sizes) else 1.0
    snap = (np.rint, np.ceil, np.floor)[direction]
    coarse = np.where(np.abs(values) < 100 * unit, snap(values / unit) * unit, values)
    return [rounded(float(f"{value:.15g}"), direction, 3) for value in coarse]


def label(value: Any, most: int = 60) -> str:
    """A value as one short line of text, with no characters that a terminal would act on."""
    text = _compact(value) if isinstance(value, Mapping | tuple) else str(value)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _compact(value: Any) -> str:
    """An observation as text, without its mask. A board of two planes is written with X and O."""
    if isinstance(value, Mapping):
        parts = {name: _compact(part) for name, part in value.items() if name != "action_mask"}
        if list(parts) == ["observation"]:
            return parts["observation"]
        return ", ".join(f"{name}: {part}" for name, part in parts.items())
    if not isinstance(value, tuple):
        return str(value)
    cells = np.array(value, object)
    if cells.size > 6 and all(type(cell) is int and 0 <= cell <= 9 for cell in cells.flat):
        if cells.shape[2:] == (2,) and cells.sum(axis=2).max() <= 1:
            return "/".join("".join(".XO"[x + 2 * o] for x, o in row) for row in value)
        return "".join(map(str, cells.flat))
    return f"({', '.join(map(_compact, value))})"


def inert(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would read as a formula, number or date."""
    risky = isinstance(value, str) and (not value[:1].isalpha() or _TYPED_WORDS.match(value))
    return f"'{value}" if risky else value


def outward(value: float, direction: int) -> str:
    """Format to four decimals, rounding down for -1 and up for 1, so that a bound stays true."""
    return f"{direction * np.ceil(direction * value * 1e4) / 1e4 + 0.0:.4f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def verdict_on_safety(safe: bool, delta: float, cost_upper: float, limit: float) -> str:
    return (
        f"{'Proved safe' if safe else 'NOT proved safe'}: with probability at least {1 - delta:.10g}, "
        f"the expected cost is at most {rounded(cost_upper, 1)}, and the limit is {limit:g}."
    )
