"""Plain data that tells one environment from another, without playing in it."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from hf_envs import AddCost
from hf_envs._environments import model_of
from hf_envs._models import TabularModel, model_table
from hf_envs._wrapping import is_unaltered, wrappers

_SCALARS = bool, int, float, str


def moments(model: TabularModel) -> list[float]:
    """A model's fingerprint: sums that ignore rounding and the order of outcomes.

    Saved files hold them, so the formula must not change.
    """
    table = model_table(model).outcomes
    weights = table.probabilities * np.sin(table.pairs + 1.0)
    moved = np.sin(table.successors - table.pairs // model_table(model).width)
    features = moved, table.terminated, table.rewards, table.rewards**2 + table.spreads**2
    start = model.initial @ np.sin(np.arange(model.num_states) + 1.0)
    return [float(start), *(float(weights @ feature) for feature in features)]


def log_moments(model: TabularModel) -> list[float]:
    """A second fingerprint, of logarithms, in which tiny probabilities and rewards show too."""
    table = model_table(model).outcomes
    codes = (table.pairs * (table.successors.max() + 1) + table.successors) * 2 + table.terminated
    codes, merged = np.unique(codes, return_inverse=True)
    rewards = np.maximum(table.rewards, 0), np.maximum(-table.rewards, 0)
    features = (
        1,
        *rewards,
        table.rewards**2 + table.spreads**2 + np.abs(table.costs) + table.costs / 2,
    )
    totals = [np.bincount(merged, table.probabilities * feature) for feature in features]
    columns = [(np.arange(len(model.initial)), model.initial), *((codes, t) for t in totals)]
    return [
        float(np.sin(at[size > 0] + 1.0) @ (np.log(size[size > 0]) + 0.1)) for at, size in columns
    ]


def describe_env(env: Any) -> dict[str, Any]:
    """Describe the unwrapped environment, and say whether a wrapper may have altered it."""
    core = env.unwrapped
    model, spec = model_of(core), getattr(core, "spec", None)
    return {
        "moments": None if model is None else moments(model),
        "log_moments": None if model is None else log_moments(model),
        "spec": spec and {"id": spec.id, "options": _options(spec.kwargs)},
        "altered": not is_unaltered(env) or any(isinstance(w, AddCost) for w in wrappers(env)),
    }


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _brief(_plain(each)) for name, each in arguments.items() if name != "render_mode"}


def _brief(data: Any) -> Any:
    """Replace long data by a checksum, since a whole table would swell the saved file."""
    return data if len(text := repr(data)) < 100_000 else f"table {zlib.crc32(text.encode())}"


def _plain(value: Any) -> Any:
    """`value` as JSON data. What cannot be compared across processes becomes the name of its type."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > 1000 and value.dtype != object:
            return f"array {zlib.crc32(value.tobytes())}"
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value if value is None or type(value) in _SCALARS else type(value).__name__
