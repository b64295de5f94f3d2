"""A log's labels, and a policy that was learned from them, in the terms of an environment."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_agents._policies.policy_table import PolicyTable
from hf_envs._labels import (
    Labels,
    Vocabulary,
    as_label,
    entries_of,
    entry_numbers,
    parts_of,
    unnamed_parts,
)
from hf_envs._spaces import Codec, Key


def element_of(codec: Codec, spelling: Any, names: Sequence[str] = (), whose: str = "log") -> Any:
    """What a row's cells mean in a space. They fill it in order, and a dict by their `names`."""
    space = codec.space
    cells = _in_key_order(space, spelling, names) if isinstance(space, spaces.Dict) else spelling
    rest = iter(() if isinstance(space, Vocabulary) else parts_of(cells))
    with contextlib.suppress(ValueError, RuntimeError, StopIteration):
        element = (
            space.aligned(cells, names) if isinstance(space, Vocabulary) else _filled(space, rest)
        )
        codec.check(element)
        if not list(rest):
            return element
    labelled = isinstance(space, Vocabulary)
    cure = "Give all the rows to a new agent" if labelled else "Write it as the environment does"
    raise ValueError(
        f"The {whose}'s {codec.role} {spelling!r} is outside the {codec.role} space {space}. {cure}."
    )


def _in_key_order(space: spaces.Dict, spelling: Any, names: Sequence[str]) -> Any:
    if len(keys := [key for key, _ in entries_of(space)]) < 2:
        return spelling
    if isinstance(spelling, Mapping):
        entries = dict(entries_of(spelling))
        names, spelling = list(entries), tuple(entries.values())
    if len(names) < 2:
        raise unnamed_parts(keys)
    return tuple(spelling[i] for i in np.argsort(entry_numbers(names, space), kind="stable"))


def _filled(space: spaces.Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_filled(each, parts) for each in space.spaces)
    if isinstance(space, spaces.Dict):
        return {name: _filled(space[name], parts) for name in sorted(space.spaces)}
    if isinstance(space, spaces.Discrete):
        return as_label(next(parts))
    if space.shape is None:
        return str(next(parts))
    return np.reshape([as_label(next(parts)) for _ in range(math.prod(space.shape))], space.shape)


def for_actions(table: PolicyTable, actions: Codec) -> PolicyTable:
    """A log's actions are numbered among those that it names, which need not be all."""
    own = table.spaces.actions.space
    if not isinstance(own, Labels):
        return table
    ranks = np.array([actions.rank(element_of(actions, each, own.names)) for each in own.values])
    legal = table.legal._replace(actions=ranks[table.legal.actions])
    binding = table.spaces._replace(actions=actions)
    return replace(table, legal=legal, num_actions=actions.size, binding=binding)


def for_model(table: PolicyTable, num_states: int, num_actions: int) -> PolicyTable:
    if not isinstance(table.spaces.actions.space, Labels):
        return table
    states: dict[Key, int] = {state: table.state(state) for state in range(num_states)}
    if set(states.values()) == {table.default}:
        raise ValueError("The policy was learned from a log that names none of the model's states.")
    table = for_actions(table, Codec(spaces.Discrete(num_actions), "action"))
    binding = table.spaces._replace(observations=Codec(spaces.Discrete(num_states)), states=states)
    return replace(table, binding=binding)
