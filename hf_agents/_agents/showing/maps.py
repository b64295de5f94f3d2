"""Names for an agent's states and actions, and a map to lay them out on, where those are known."""

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import MAPS

from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._display.grid import Direction, Grid, grid_of
from hf_agents._display.sheet import flattened
from hf_agents._sources.environments.identity import Identity
from hf_envs._labels import hashable
from hf_envs._spaces import Codec

_ACTIONS = {
    "blackjack": ("stick", "hit"),
    "cliffwalking": ("up", "right", "down", "left"),
    "frozenlake": ("left", "down", "right", "up"),
    "taxi": ("south", "north", "east", "west", "pick up", "drop off"),
}
_PARTS = {"blackjack": ("player's sum", "dealer's card", "usable ace")}

LEFT, DOWN, RIGHT, UP = (0, -1), (1, 0), (0, 1), (-1, 0)

_CLIFF = ["." * 12] * 3 + ["." + "C" * 10 + "G"]
_MARKS = {"H": "hole", "G": "goal", "C": "cliff"}


def name_of(environment: Identity) -> str:
    return str(spec_of(environment).get("id", ""))


def spec_of(environment: Identity) -> dict[str, Any]:
    return environment.recipe or environment.spec or {}


def toy_text_name(environment: Identity, env: Any) -> str:
    """Which of Gymnasium's toy-text environments it is, unless a wrapper has relabelled it."""
    if environment.relabelled:
        return ""
    name = f"{name_of(environment)} {type(getattr(env, 'unwrapped', None)).__name__}".lower()
    return next((known for known in _ACTIONS if known in name), "")


def action_names(environment: Identity, env: Any, size: int) -> list[str]:
    """From a toy-text environment, `get_action_meanings` as in Atari, or an enum as in MiniGrid."""
    core, names = (
        getattr(env, "unwrapped", None),
        list(_ACTIONS.get(toy_text_name(environment, env), ())),
    )
    if core is not None and getattr(core, "action_space", 0) == env.action_space:
        if hasattr(core, "get_action_meanings"):
            names = list(map(str, core.get_action_meanings()))
        elif isinstance(getattr(core, "actions", None), enum.EnumMeta):
            names = [action.name for action in core.actions]
    return names if len(names) == size else []


def part_names(environment: Identity, env: Any, observations: Codec, example: Any) -> list[str]:
    """A name for each number of an observation: a log's columns, or a dict's keys."""
    names: Any = getattr(
        observations.space, "names", _PARTS.get(toy_text_name(environment, env), ())
    )
    if isinstance(example, Mapping):
        names = [name for name in example if name != "action_mask"]
    return list(map(str, names)) if len(names) == len([*flattened(example)]) > 1 else []


def map_of(
    problem: Problem, environment: Identity, env: Any, shown: list[Any], shape: Any
) -> Grid | None:
    """The map for the observations that are `shown`, or None if they fit no map."""
    if problem.is_game:
        if shape is not None:
            raise ValueError("A game is drawn as a table of states by actions. Leave shape out.")
        return None
    letters, moves = _toy_text(environment, env)
    size = np.shape(letters)
    fits = problem.index.codecs[0].size == np.prod(size) and problem.num_actions == len(moves)
    if fits and (shape is None or np.array_equal(shape, size)) and (grid := grid_of(shown, size)):
        marks = {cell: _MARKS[x] for cell, x in np.ndenumerate(letters) if x in _MARKS}
        return grid._replace(arrows=dict(enumerate(moves)), landmarks=marks)  # type: ignore[arg-type]
    grid = grid_of(shown, shape)
    if grid is None:
        return None
    names = part_names(environment, env, problem.index.codecs[0], shown[0])
    arrows = {} if grid.blocks else _usual_directions(problem, shape)
    return grid._replace(arrows=arrows, inferred=True, names=names)


def _toy_text(environment: Identity, env: Any) -> tuple[np.ndarray, list[Direction]]:
    """A letter for each cell of a toy-text map, and a direction for each action.

    No environment is made from the saved id, since a file must not cause an import.
    """
    options, name = spec_of(environment).get("options", {}), toy_text_name(environment, env)
    if "cliffwalking" in name:
        return np.array(list(map(list, _CLIFF))), [UP, RIGHT, DOWN, LEFT]
    if "frozenlake" not in name:
        return np.zeros((0, 0)), []
    default = "8x8" if "8x8" in name_of(environment) else "4x4"
    rows = getattr(getattr(env, "unwrapped", None), "desc", None)
    if rows is None:  # A map that was drawn at random leaves only its size in a file.
        rows = options.get("desc") or MAPS.get(options.get("map_name", default)) or []
    return np.array(list(map(list, rows))).astype(str), [LEFT, DOWN, RIGHT, UP]


def _usual_directions(problem: Problem, shape: Any) -> dict[int, Direction]:
    """Where each action leads on average, unless two actions would then look alike."""
    observations, hidden = problem.index.observations(), problem.data.hidden
    named = next((seen for seen in observations if seen is not None), None)
    grid = grid_of([hashable(named if seen is None else seen) for seen in observations], shape)
    entries, joint = problem.counts.entries, problem.arena.joint
    moves = entries[(entries["pair"] != START) & ~np.isin(entries["successor"], [END, *hidden])]
    if grid is None:
        return {}
    shifts = grid.cells[moves["successor"]] - grid.cells[joint.owners()[moves["pair"]]]
    chances = moves["count"] / problem.counts.visits[moves["pair"]]
    drifts = np.zeros((problem.num_actions, 2))
    np.add.at(drifts, joint.actions[moves["pair"]], chances[:, None] * np.sign(shifts))
    arrows = {
        rank: (DOWN if down > 0 else UP)
        if abs(down) > abs(across)
        else RIGHT
        if across > 0
        else LEFT
        for rank, (down, across) in enumerate(drifts)
        if max(abs(down), abs(across)) > 1.5 * min(abs(down), abs(across))
    }
    return arrows if len(set(arrows.values())) == len(arrows) else {}
