"""Plain data that tells one environment from another, without playing in it."""

import inspect
import sys
import zlib
from collections.abc import Mapping, Set
from types import CodeType, FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from hf_envs import AddCost, Reachability
from hf_envs._environments import model_of
from hf_envs._models import TabularModel, model_table
from hf_envs._wrapping import altering_wrappers, wrappers

_SCALARS = bool, int, float, str, np.number, np.bool_
_INCIDENTAL = {"self", "env", "venv", "render_mode", "seed", "rng", "verbose"}
_REWRITING = (
    AddCost,
    Reachability,
    gym.RewardWrapper,
    gym.ObservationWrapper,
    gym.ActionWrapper,
    gym.vector.VectorRewardWrapper,
    gym.vector.VectorObservationWrapper,
    gym.vector.VectorActionWrapper,
)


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
    """Describe the unwrapped environment, and then its wrappers."""
    core = env.unwrapped
    model, spec = model_of(core), getattr(core, "spec", None)
    return {
        "moments": None if model is None else moments(model),
        "log_moments": None if model is None else log_moments(model),
        "spec": spec and {"id": spec.id, "options": _options(spec.kwargs, {"render_mode"})},
        "core": _describe_layer(core),
        "wrappers": describe_wrappers(env),
    }


def describe_wrappers(env: Any) -> list[dict[str, Any]]:
    """Describe the wrappers that may alter the environment, innermost first.

    One that `rewrites` is sure to change what is learned, and any other only may.
    """
    altering = altering_wrappers(env)
    return [
        {**_describe_layer(wrapper), "rewrites": isinstance(wrapper, _REWRITING)}
        for wrapper in reversed([*wrappers(env)])
        if wrapper in altering or isinstance(wrapper, AddCost)
    ]


def _describe_layer(layer: Any) -> dict[str, Any]:
    """The class and constructor arguments of an environment or a wrapper.

    If it did not record its arguments, the attributes with the same names are used.
    """
    attributes = vars(layer)
    arguments = attributes.get("_saved_kwargs") or {
        name: attributes[spelling]
        for name in inspect.signature(type(layer).__init__).parameters
        for spelling in (f"_{name}", name)
        if spelling in attributes
    }
    if isinstance(layer, AddCost | Reachability):  # Their functions define what is proved.
        functions = [each for each in arguments.values() if isinstance(each, FunctionType)]
        arguments = {**arguments, "data that it reads": list(map(_data_read_by, functions))}
    return {"name": type(layer).__name__, "options": _options(arguments, _INCIDENTAL)}


def _data_read_by(function: FunctionType) -> list[Any]:
    """Its defaults, and the outer variables that it names."""
    outer = inspect.getclosurevars(function)
    named = sorted({**outer.globals, **outer.nonlocals}.items())
    values = [*(function.__defaults__ or ()), *(value for _, value in named)]
    return [sorted(map(repr, each)) if isinstance(each, Set | range) else each for each in values]


def _options(arguments: Mapping[str, Any], ignored: set[str]) -> dict[str, Any]:
    return {name: _brief(_plain(value)) for name, value in arguments.items() if name not in ignored}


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
    if isinstance(value, FunctionType):
        return {"function": {sys.implementation.cache_tag: _digest(value)}}
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value if value is None or type(value) in _SCALARS else type(value).__name__


def _digest(function: FunctionType) -> int:
    """A checksum of a function's code and bound numbers. It differs between versions of Python."""
    code, bound = function.__code__, inspect.getclosurevars(function).nonlocals.values()
    numbers = [
        each for each in (*bound, *(function.__defaults__ or ())) if isinstance(each, _SCALARS)
    ]
    constants = [each for each in code.co_consts if not isinstance(each, CodeType | frozenset)]
    return zlib.crc32(code.co_code + repr((code.co_names, constants, _plain(numbers))).encode())
