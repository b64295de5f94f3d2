"""What an environment's actions and observations are called, where that is known."""

import enum
from collections.abc import Mapping
from typing import Any

from hf_agents._display.sheet import flattened
from hf_agents._sources.environments.identity import Identity
from hf_envs._spaces import Codec

_ACTIONS = {
    "blackjack": ("stick", "hit"),
    "cliffwalking": ("up", "right", "down", "left"),
    "frozenlake": ("left", "down", "right", "up"),
    "taxi": ("south", "north", "east", "west", "pick up", "drop off"),
}
_PARTS = {"blackjack": ("player's sum", "dealer's card", "usable ace")}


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
