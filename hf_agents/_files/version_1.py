"""Checks that the parts of a file of version 1 agree, since it has no checksum to show an edit.

Kernels do not check their indices, so what is let through here could crash much later. The loaders
check the rest: action sets, strategies, spaces, ranges and random generators. A part that is missing
or malformed may raise any error, which the caller reports as damage.
"""

import math
from typing import Any

import numpy as np

from hf_agents._core.layout import START

Part = dict[str, Any]
_LARGEST = 2**62  # Of any count.
_LAST_CELL = 4000  # No float is in a later power-of-two cell of rewards.


def require_consistent(kind: str, content: Part) -> None:
    if kind == "Policy":
        _check_policy(content["strategy"], content["timeless"], content["menu"])
        _check_observations(content["observation_space"], content["observations"])
        _require(_is_space(content["action_space"]), "action space")
        _require(content["horizon"] is None or _is_count(content["horizon"], 1), "horizon")
        _require(type(content["uniform_unseen"]) is bool, "choice in unseen states")
        return
    is_game, task, progress = kind == "SelfPlay", content["task"], content["progress"]
    sides = [content["states"]["layout"][side] for side in ("first_side", "second_side")]
    first, second = (np.diff(legal["first"]) for legal in sides)
    states, pairs, players = len(first), int(first @ second), 2 if is_game else 1
    _require(len(content["policies"]) == players, "policies")
    for policy, legal in zip(content["policies"], sides, strict=False):
        _check_policy(policy, policy["timeless"], legal)
    _check_environment(content["environment"], content["states"]["views"], players)
    _check_counts(content["counts"])
    _check_learner(content["learner"], task["horizon"], states, pairs, players)
    endless = task["horizon"] is None and not is_game
    kinds = {"mdp": not (is_game or endless), "game": is_game, "endless": endless}
    _require(kinds.get(task["kind"]), "kind")
    _require(endless or _is_count(task["horizon"], 1), "horizon")
    _require(type(task["generative"]) is bool, "task")
    _require(task["omitted"] is None or _is_by_pair(task["omitted"], np.bool_, pairs), "task")
    steps, uncounted = progress["timesteps"], content["uncounted_steps"]
    _require(all(map(_is_count, (progress["episodes"], steps, uncounted))), "progress")
    _require(uncounted <= steps, "progress")
    _require(type(progress["total_reward"]) is float, "progress")


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"save() cannot have written its {part}")


def _is_count(value: Any, low: int = 0) -> bool:
    return type(value) is int and low <= value <= _LARGEST


def _is_number(value: Any, low: float = -math.inf, high: float = math.inf) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _is_array(value: Any, dtype: type, low: Any = -math.inf, high: Any = math.inf) -> bool:
    """Return whether the value is a flat array of this type, within these bounds."""
    return (value.dtype, value.ndim) == (dtype, 1) and ((low <= value) & (value <= high)).all()


def _is_by_pair(value: Any, dtype: type, pairs: int) -> bool:
    return _is_array(value, dtype, 0) and len(value) <= pairs


def _is_space(space: Part) -> bool:
    if space["type"] in ("Tuple", "Dict"):
        return all(map(_is_space, space["parts"]))
    return space["type"] in ("Discrete", "Array")


def _is_named(part: Part, key: str) -> bool:
    return type(part[key]) is str and type(part["options"]) is dict


def _is_strategy(strategy: Part) -> bool:
    return _is_array(strategy["mixtures"], np.float64, 0, 1 + 1e-6)


def _check_policy(strategy: Part, stationary: np.ndarray, legal: Part) -> None:
    descents = np.flatnonzero(np.diff(legal["actions"]) <= 0) + 1
    _require(np.isin(descents, legal["first"]).all(), "legal actions")
    _require(_is_strategy(strategy), "probabilities")
    totals = np.append(0, strategy["mixtures"].cumsum())
    for row in (*strategy["choices"], stationary):
        starts = ~row[row < 0].astype(np.int64)
        stops = starts + np.diff(legal["first"])[row < 0]
        _require(np.allclose(totals[stops] - totals[starts], 1, atol=1e-4), "probabilities")


def _check_observations(space: Part, keys: Part) -> None:
    _require(_is_space(space) and _is_array(keys["states"], np.int64, 0), "observations")
    if space["type"] == "Discrete":
        _require(_is_array(keys["numbers"], np.int64, space["low"], space["high"]), "observations")
    elif len(keys["states"]):
        _require(_is_array(keys["bytes"], np.uint8), "observations")
        _require(_is_array(keys["ends"], np.int64, 0), "observations")


def _check_environment(environment: Part, views: list[Part], players: int) -> None:
    names, actions = environment["players"], environment["action_spaces"]
    _require(type(names) is list and len(names) == (2 if players == 2 else 0), "players")
    _require(all(type(name) in (str, int, float, list) for name in names), "players")
    _require(len(actions) == players and all(map(_is_space, actions)), "action spaces")
    _require(len(views) in (1, players), "observations")
    for space, keys in zip(environment["observation_spaces"], views, strict=True):
        _check_observations(space, keys)
    _require(environment["spec"] is None or _is_named(environment["spec"], "id"), "environment")
    if environment["recipe"] is not None:
        recipe = {"options": {}, "stretch": None, **environment["recipe"]}
        _require(len(recipe) == 3 and _is_named(recipe, "id"), "environment")
        _require(recipe["stretch"] is None or _is_number(recipe["stretch"], 0), "stretch")


def _check_counts(counts: Part) -> None:
    whole = [counts[name] for name in ("pair", "successor", "cell", "count", "openings")]
    pairs, successors, cells, samples, openings = whole
    rewards, scatter, is_start = counts["reward"], counts["scatter"], pairs == START
    _require(len({column.shape for column in (*whole, rewards, scatter)}) == 1, "counts")
    _require(all(_is_array(column, np.int64) for column in whole), "counts")
    _require((successors[is_start] >= 0).all() and samples.sum(dtype=float) < _LARGEST, "counts")
    _require(_is_array(openings, np.int64, 0, samples), "counts")
    _require(_is_array(cells, np.int64, -_LAST_CELL, _LAST_CELL), "rewards")
    _require(_is_array(rewards, np.float64) and _is_array(scatter, np.float64, 0), "rewards")
    if len(means := rewards[~is_start]):
        (low, high), slack = counts["reward_span"], 1e-9 * np.abs(means)
        _require(_is_number(low) and _is_number(high), "span of rewards")
        _require(_is_array(means, np.float64, low - slack, high + slack), "span of rewards")


def _check_learner(learner: Part, horizon: Any, states: int, pairs: int, players: int) -> None:
    """Check the state of a built-in learner. That of a user's own learner can be anything."""
    name, state, part = learner["name"], learner["state"], "learner's state"
    _require(_is_named(learner, "name"), "learner")
    if name in ("horizon-free", "rbucbi", "mdp-full", "mg-full"):
        _require(state["epsilon"] is None or _is_number(state["epsilon"], math.ulp(0), 1e300), part)
    if name == "horizon-free":
        _require(_is_number(state["value_size"], 0), part)
    elif name in ("q-learning", "minimax-q", "ucb-q"):
        for key, table in state.items():
            row = (horizon,) if (name, key) == ("ucb-q", "q") else ()
            _require(table.shape[1:] == row and len(table) <= pairs, part)
            _require(_is_array(table.ravel(), np.float64, {"q": -math.inf, "n": 0}[key]), part)
    elif name == "ebf":
        table, clock = state["trips"]["table"], state["trips"]["clock"]
        _require(table.shape[2:] == (5,) and clock.shape == (2,), part)
        _require(max(table.shape[:2]) <= states + 1, part)  # One stands for those not yet seen.
        _require(_is_array(table.ravel(), np.float64) and _is_array(clock, np.float64), part)
        _require(_is_number(state["lowest_gain"]), part)
    elif name in ("rbucbi", "mdp-full", "mg-full"):
        search, candidates = state["exploration"], state["candidates"]
        lists = state["reply"], state["result"], *candidates
        _require(all(type(each) is list for each in (*lists, candidates, state["records"])), part)
        _require(all(_is_strategy(strategy) for each in lists for strategy in each), part)
        _require(all(len(each) == players for each in candidates), part)
        for stage in (state, *state["records"]):
            _require(_is_count(stage["episodes"]), part)
            _require(_is_by_pair(stage["omitted"], np.bool_, pairs), part)
            _require(stage["score"] is None or _is_number(stage["score"]), part)
        _require(_is_count(search["episodes"]) and _is_number(state["luck"], 0, 1), part)
        _require(_is_by_pair(search["collections"], np.int64, pairs), part)
        _require(_is_by_pair(search["removed"], np.bool_, pairs), part)
        _check_counts(state["counts"])
