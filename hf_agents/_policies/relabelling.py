"""A log's labels, and a policy that was learned from them, in the terms of an environment."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_agents._policies.policy_table import PolicyTable
from hf_envs._labels import AnyLabel, Labels, as_label
from hf_envs._spaces import Codec, Key


def element_of(codec: Codec, label: Any, names: Sequence[str] = (), whose: str = "log") -> Any:
    """What a label means in a space. Its parts fill that in order, or a dict's by their `names`."""
    space, parts = codec.space, list(label) if isinstance(label, tuple) else [label]
    if isinstance(space, spaces.Dict) and set(names) == set(space.spaces):
        parts = [part for _, part in sorted(zip(names, parts, strict=False))]
    labelled, rest = isinstance(space, AnyLabel | Labels), iter(parts)
    with contextlib.suppress(ValueError, RuntimeError, StopIteration):
        codec.check(element := label if labelled else _filled(space, rest))
        if labelled or not list(rest):
            return element
    cure = "Give all the rows to a new agent" if labelled else "Write it as the environment does"
    raise ValueError(
        f"The {whose}'s {codec.role} {label!r} is outside the {codec.role} space {space}. {cure}."
    )


def _filled(space: spaces.Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_filled(each, parts) for each in space.spaces)
    if isinstance(space, spaces.Dict):
        return {name: _filled(space[name], parts) for name in sorted(space.spaces)}
    if isinstance(space, spaces.Discrete):
        return next(parts)
    if space.shape is None:
        return str(next(parts))
    return np.reshape([next(parts) for _ in range(math.prod(space.shape))], space.shape)


def for_actions(table: PolicyTable, actions: Codec) -> PolicyTable:
    """A log's actions are numbered among those that it names, which need not be all."""
    own = table.spaces.actions.space
    if not isinstance(own, Labels):
        return table
    ranks = np.array([actions.rank(element_of(actions, as_label(label))) for label in own.values])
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
