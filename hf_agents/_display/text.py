"""Numbers and users' labels, as text that is safe in a terminal, a spreadsheet and JSON."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

import numpy as np

_LONGEST_LISTED = 6  # A tuple of more digits than this is written with no commas.
_ROUNDINGS = {-1: ROUND_FLOOR, 0: ROUND_HALF_EVEN, 1: ROUND_CEILING}
_BOOLEAN_OR_DATE = re.compile(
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
    snap = {-1: np.floor, 0: np.rint, 1: np.ceil}[direction]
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
    if cells.size > _LONGEST_LISTED and all(
        type(cell) is int and 0 <= cell <= 9 for cell in cells.flat
    ):
        if cells.shape[2:] == (2,) and cells.sum(axis=2).max() <= 1:
            return "/".join("".join(".XO"[x + 2 * o] for x, o in row) for row in value)
        return "".join(map(str, cells.flat))
    return f"({', '.join(map(_compact, value))})"


def spreadsheet_safe(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would read as a formula, number or date."""
    risky = isinstance(value, str) and (not value[:1].isalpha() or _BOOLEAN_OR_DATE.match(value))
    return f"'{value}" if risky else value


def outward(value: float, direction: int) -> str:
    """Format to four decimals, rounding down for -1 and up for 1, so that a bound stays true."""
    return f"{direction * np.ceil(direction * value * 1e4) / 1e4 + 0.0:.4f}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def aligned(rows: Sequence[Sequence[str]], left_column: int | None = None) -> list[str]:
    """Format rows as lines, with every column but `left_column` flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (f"{{:{'<' if n == left_column else '>'}{width}}}" for n, width in enumerate(widths))
    line = "  ".join(cells)
    return [line.format(*row).rstrip() for row in rows]


def estimate_figures(name: str, estimate: Any) -> dict[str, float | None]:
    """Return what `--json` prints of an `Estimate` or None. An unknown or infinite figure is None."""
    ends = (estimate.value, estimate.low, estimate.high) if estimate else [math.inf] * 3
    keys = name, f"{name}_low", f"{name}_high"
    figures = {key: x if math.isfinite(x) else None for key, x in zip(keys, ends, strict=True)}
    if estimate and estimate.stateless:
        figures |= estimate_figures(f"stateless_{name}", estimate.stateless)
    return figures


def verdict_on_safety(safe: bool, delta: float, cost_upper: float, limit: float) -> str:
    return (
        f"{'Proved safe' if safe else 'NOT proved safe'}: with probability at least {1 - delta:.10g}, "
        f"the expected cost is at most {rounded(cost_upper, 1)}, and the limit is {limit:g}."
    )
