"""Validates files of version 1, which have no checksum to show that they were edited.

Kernels do not check their indices, so what is let through here could crash much later. The loaders
check the rest: action sets, strategies, spaces, ranges and random generators. The format is frozen.

A *shape* is a predicate, a type, a dict of shapes, a list of the items' shape, or a tuple of choices.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hf_agents._core.layout import START

_NONE = type(None)
_LARGEST = 2**62


def require_sound(kind: str, content: dict[str, Any]) -> None:
    shape = _policy(content) if kind == "Policy" else _agent(content, kind == "SelfPlay")
    for place in _mismatches(content, shape, "content"):
        raise ValueError(f"{place} is missing, or is not as save() writes it")


def _mismatches(value: Any, shape: Any, place: str) -> Iterator[str]:
    if isinstance(shape, dict) and isinstance(value, dict):
        for key, part in shape.items():
            inside = f"{place}.{key}"
            yield from _mismatches(value[key], part, inside) if key in value else [inside]
    elif isinstance(shape, list) and isinstance(value, list):
        for number, item in enumerate(value):
            yield from _mismatches(item, shape[0], f"{place}[{number}]")
    elif isinstance(shape, tuple):
        if all(any(_mismatches(value, choice, place)) for choice in shape):
            yield place
    elif not (
        type(value) is shape if isinstance(shape, type) else callable(shape) and shape(value)
    ):
        yield place


def _count(low: int = 0, high: int = _LARGEST) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and low <= value <= high


def _number(low: float = -math.inf, high: float = math.inf) -> Callable[[Any], bool]:
    return lambda value: type(value) in (int, float) and low <= value <= high


def _array(
    dtype: type, *sizes: int | range, low: float = -math.inf, high: float = math.inf
) -> Callable[[Any], bool]:
    """A predicate for an array. Each of `sizes` is the length of one axis, or a range of lengths."""
    allowed = [size if isinstance(size, range) else (size,) for size in sizes]
    return lambda value: (
        isinstance(value, np.ndarray)
        and (value.dtype, value.ndim) == (dtype, len(sizes))
        and all(size in each for size, each in zip(value.shape, allowed, strict=True))
        and bool(((low <= value) & (value <= high)).all())
    )


def _list(item: Any, *lengths: int) -> Callable[[Any], bool]:
    return lambda value: not any(_mismatches(value, [item], "list")) and len(value) in lengths


_ANY = range(_LARGEST)
_STRATEGY = {"mixtures": _array(np.float64, _ANY, low=0, high=1 + 1e-6)}


def _is_space(space: Any) -> bool:
    if space["type"] in ("Tuple", "Dict"):
        return all(map(_is_space, space["parts"]))
    return space["type"] in ("Discrete", "Array")


def _require_keys_in(space: dict[str, Any], keys: dict[str, Any]) -> None:
    shape = {"states": _array(np.int64, _ANY, low=0)}
    if space["type"] == "Discrete":
        shape["numbers"] = _array(np.int64, _ANY, low=space["low"], high=space["high"])
    elif len(keys["states"]):
        shape |= {"bytes": _array(np.uint8, _ANY), "ends": _array(np.int64, _ANY, low=0)}
    if any(_mismatches(keys, shape, "keys")):
        raise ValueError("its observations are outside their space")


def _is_action_sets(legal: dict[str, np.ndarray]) -> bool:
    """Whether the legal actions of each state are in increasing order."""
    return bool(np.isin(np.flatnonzero(np.diff(legal["actions"]) <= 0) + 1, legal["first"]).all())


def _policy(content: dict[str, Any]) -> dict[str, Any]:
    _require_distributions(content["strategy"], content["timeless"], content["menu"])
    _require_keys_in(content["observation_space"], content["observations"])
    return {
        "observation_space": _is_space,
        "action_space": _is_space,
        "menu": _is_action_sets,
        "strategy": _STRATEGY,
        "horizon": (_NONE, _count(1)),
        "uniform_unseen": (bool, np.bool_),
    }


def _agent(content: dict[str, Any], is_game: bool) -> dict[str, Any]:
    task, sides = content["task"], 1 + is_game
    action_sets = [content["states"]["layout"][side] for side in ("first_side", "second_side")]
    widths = [np.diff(legal["first"]) for legal in action_sets]
    states, pairs = len(widths[0]), int(widths[0] @ widths[1])
    if len(content["policies"]) != sides:
        raise ValueError("it does not have a policy for each side")
    for policy, legal in zip(content["policies"], action_sets, strict=False):
        _require_distributions(policy, policy["timeless"], legal)
    spaces = content["environment"]["observation_spaces"]
    for space, keys in zip(spaces, content["states"]["views"], strict=True):
        _require_keys_in(space, keys)
    kind = "game" if is_game else "endless" if task["horizon"] is None else "mdp"
    recipe = {"id": str, "options": dict}
    return {
        "environment": {
            "players": _list((str, int, float, _list((str, int), *range(1, 9))), 2 * is_game),
            "observation_spaces": _list(_is_space, 1, sides),
            "action_spaces": _list(_is_space, sides),
            "moments": (_NONE, _list(float, 5)),
            "spec": (_NONE, recipe),
            "recipe": (_NONE, _is_recipe),
        },
        "task": {
            "kind": lambda saved: saved == kind,
            "horizon": _count(1) if is_game else (_NONE, _count(1)),
            "generative": bool,
            "omitted": (_NONE, _array(np.bool_, range(pairs + 1))),
        },
        "states": {"layout": {"first_side": _is_action_sets, "second_side": _is_action_sets}},
        "counts": _counts(content["counts"]),
        "progress": {"episodes": _count(), "timesteps": _count(), "total_reward": float},
        "uncounted_steps": _count(0, content["progress"]["timesteps"]),
        "learner": {"name": str, "options": dict, **_learner(content, states, pairs)},
        "policies": [_STRATEGY],
    }


def _is_recipe(recipe: Any) -> bool:
    shape = {"id": str, "options": dict, "stretch": (_NONE, _number(0))}
    if not isinstance(recipe, dict) or recipe.keys() - shape:
        return False
    return not any(_mismatches({"options": {}, "stretch": None, **recipe}, shape, "recipe"))


def _require_distributions(strategy: dict, stationary: np.ndarray, legal: dict) -> None:
    totals = np.append(0, strategy["mixtures"].cumsum())
    for row in (*strategy["choices"], stationary):
        starts = ~row[row < 0].astype(np.int64)
        ends = starts + np.diff(legal["first"])[row < 0]
        if not np.allclose(totals[ends] - totals[starts], 1, atol=1e-4):
            raise ValueError("the probabilities of its policy do not sum to 1")


def _counts(counts: dict[str, Any]) -> dict[str, Any]:
    size, began = len(counts["pair"]), counts["pair"] == START
    whole = _array(np.int64, size)
    return {
        "pair": whole,
        "successor": lambda column: whole(column) and (column[began] >= 0).all(),
        "cell": _array(np.int64, size, low=-4000, high=4000),
        "count": lambda column: whole(column) and column.sum(dtype=float) < _LARGEST,
        "openings": _array(np.int64, size, low=0, high=counts["count"]),
        "reward": _array(np.float64, size),
        "scatter": _array(np.float64, size, low=0),
        "reward_span": lambda span: began.all() or _spans(span, counts["reward"][~began]),
    }


def _spans(span: Any, means: np.ndarray) -> bool:
    slack = 1e-9 * np.abs(means)
    return (
        _list(_number(), 2)(span)
        and ((span[0] <= means + slack) & (means - slack <= span[1])).all()
    )


def _learner(content: dict[str, Any], states: int, pairs: int) -> dict[str, Any]:
    """The shape of a built-in learner's state. The state of a user's own learner can be anything."""
    name, state = content["learner"]["name"], content["learner"]["state"]
    some, epsilon = range(pairs + 1), (_NONE, _number(math.ulp(0), 1e300))
    if name == "horizon-free":
        return {"state": {"epsilon": epsilon, "value_size": _number(0)}}
    if name in ("q-learning", "minimax-q", "ucb-q"):
        steps = [content["task"]["horizon"]] if name == "ucb-q" else []
        tables = {"q": _array(np.float64, some, *steps), "n": _array(np.float64, some, low=0)}
        return {"state": {table: tables[table] for table in dict(state)}}
    if name == "ebf":
        known = range(states + 2)  # One extra state stands for those not yet seen.
        trips = {"table": _array(np.float64, known, known, 5), "clock": _array(np.float64, 2)}
        return {"state": {"trips": trips, "lowest_gain": _number()}}
    if name not in ("rbucbi", "mdp-full", "mg-full"):
        return {}
    flags = _array(np.bool_, some)
    stage = {"episodes": _count(), "omitted": flags, "score": (_NONE, _number())}
    search = {"episodes": _count(), "collections": _array(np.int64, some, low=0), "removed": flags}
    return {
        "state": {
            **stage,
            "epsilon": epsilon,
            "records": [stage],
            "candidates": [_list(_STRATEGY, len(content["policies"]))],
            "reply": [_STRATEGY],
            "result": [_STRATEGY],
            "luck": _number(0, 1),
            "counts": _counts(state["counts"]),
            "exploration": search,
        }
    }
