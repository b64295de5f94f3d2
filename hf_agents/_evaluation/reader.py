"""Reads a policy in whatever form a user gives it."""

import numbers
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_agents._core.objectives import Objective
from hf_agents._evaluation.actors import (
    Actor,
    BlackBox,
    Lookup,
    TableActor,
    are_numbered,
    chances_in,
    normalised,
)
from hf_agents._evaluation.translation import (
    choices_in_indices,
    function_on_indices,
    table_in_indices,
    table_on_log,
)
from hf_agents._files import archive
from hf_agents._files.paths import expanded
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._policies.policy_table import PolicyTable, read_table, require_covered
from hf_agents._policies.relabelling import element_of
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.observations import require_tabular
from hf_agents._sources.logs.headers import names_a
from hf_agents._sources.logs.log import is_log
from hf_agents._sources.logs.policies import is_policy_table, read_policy_table
from hf_agents._training.saving.agent_file import load_state
from hf_envs._inputs import imported
from hf_envs._labels import Labels, Vocabulary, as_spelling
from hf_envs._model_labels import PlayerLabels
from hf_envs._spaces import Codec

AnyPolicy = PolicyTable | BlackBox

_FORMS = (
    "A policy is a Policy, an agent, an array, a dict from states to actions, a table with the "
    "columns state and action, a function of the observation, an object with predict(), or the "
    "path of a saved one"
)


def read_policy(
    source: Any,
    observations: Codec,
    actions: Codec,
    player: Any = None,
    labels: PlayerLabels | None = None,
) -> AnyPolicy:
    """Read a policy for these spaces, which are the indices of any `labels`.

    With `player`, `source` may also hold a policy for each player.
    """
    source = resolve_policy(source)
    if isinstance(source, Mapping) and player is not None and _holds_policy_of(source, player):
        return read_policy(source[player], observations, actions, player, labels)
    if hasattr(source, "to_frame") and not _is_unnamed_frame(source, player):
        source = source.to_dict()  # A Series by state.
    if isinstance(source, Policy):
        if isinstance(actions.space, Labels):
            return table_on_log(policy_table(source), observations, actions)
        return table_in_indices(policy_table(source), labels) if labels else policy_table(source)
    if isinstance(source, np.ndarray | list | tuple) or _is_unnamed_frame(source, player):
        return _from_array(source, observations, actions)
    if isinstance(source, Mapping) and not is_policy_table(source):
        return _from_dict(source, actions, labels)
    if is_log(source):
        return _from_table(source, observations, actions, player, labels)
    if hasattr(source, "predict"):
        return BlackBox(source, actions)
    if callable(source):
        return BlackBox(function_on_indices(source, labels) if labels else source, actions)
    raise TypeError(f"{_FORMS}; not {source!r:.200}.")


def read_policies(
    source: Any,
    observations: Sequence[Codec],
    actions: Sequence[Codec],
    players: Sequence[Any],
    labels: Sequence[PlayerLabels] = (),
) -> list[AnyPolicy]:
    """Read a policy for each of the `players` of a game, or else the only policy."""
    if not players:
        return [read_policy(source, observations[0], actions[0], None, *labels)]
    source = resolve_policy(source)
    by_player = isinstance(source, Mapping) and not is_policy_table(source)
    if not (set(source) == set(players) if by_player else is_log(source)):
        raise ValueError(f"A game's policy is a dict with one policy for each of {list(players)}.")
    views = observations[0], observations[-1]  # In a simultaneous game, both have the same space.
    return [
        read_policy(source, views[side], actions[side], player, *labels[side : side + 1])
        for side, player in enumerate(players)
    ]


def as_actor(policy: AnyPolicy, actions: Codec) -> Actor:
    return TableActor(policy, actions) if isinstance(policy, PolicyTable) else policy


def actors_for(source: Any, adapter: Adapter, objective: Objective) -> list[Actor]:
    """Read an actor for each player of an environment."""
    policies = read_policies(
        source, adapter.observations, adapter.actions, adapter.players, adapter.facts.labels
    )
    if isinstance(policies[0], Lookup) or (
        isinstance(policies[0], PolicyTable) and not policies[0].binding
    ):
        require_tabular(*adapter.observations, *adapter.actions)
    actors = list(map(as_actor, policies, adapter.actions))
    for table in (each for each in policies if isinstance(each, PolicyTable)):
        require_covered(table, objective.horizon)
        own, shown = table.spaces.observations.space, adapter.observations[0].space
        if type(own) is type(shown) is spaces.Discrete and own.n != shown.n:
            raise ValueError(
                f"The policy is for the observations {own}, and this environment has {shown}. If "
                "it is meant for both, pass its table(), or a function that calls its predict."
            )
    return actors


def _is_unnamed_frame(source: Any, player: Any) -> bool:
    """Whether it is a pandas Series, or a DataFrame that names no action, with rows 0, 1, 2, …"""
    if not hasattr(source, "to_numpy") or not hasattr(source, "index"):
        return False
    in_order = np.array_equal(source.index, np.arange(len(source)))
    columns = getattr(source, "columns", ())
    return in_order and not names_a(columns, "action") and f"action_{player}" not in columns


def _holds_policy_of(source: Mapping[Any, Any], player: Any) -> bool:
    """Whether `source` is a dict by player, and not by state.

    Players may be numbered, as states are. But an entry that is a number is an action, not a
    policy.
    """
    return player in source and not isinstance(source[player], numbers.Number)


def resolve_policy(source: Any) -> Any:
    """Load a saved file or import `module:name`, and replace an agent by its policy."""
    if isinstance(source, str | os.PathLike):
        path = expanded(source)
        if re.fullmatch(r"[\w.]{2,}:[\w.]+", str(source)) and not path.exists():
            return resolve_policy(imported(str(source), "policy"))
        if not (path.suffix or path.exists() or (path := archive.destination(path)).exists()):
            raise TypeError(f"There is no file {source} or {path}. {_FORMS}.")
        if path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
            if archive.read(path, "Agent", "SelfPlay", "Policy").kind == "Policy":
                return Policy.load(path)
            return load_state(path, "Agent", "SelfPlay").policy
        return path
    own = getattr(source, "policy", None)
    return own if is_ours(own) else source


def is_ours(policy: Any) -> bool:
    """Whether it is a `Policy`, or a dict with one for each player."""
    policies = policy.values() if isinstance(policy, dict) and policy else [policy]
    return all(isinstance(each, Policy) for each in policies)


def _from_dict(choices: Mapping[Any, Any], actions: Codec, labels: PlayerLabels | None) -> Lookup:
    choices = choices_in_indices(choices, labels) if labels else choices
    return Lookup(
        {as_spelling(s): chances_in(answer, s, actions) for s, answer in choices.items()}, actions
    )


def _from_table(
    source: Any, observations: Codec, actions: Codec, player: Any, labels: PlayerLabels | None
) -> Lookup:
    names = getattr(observations.space, "names", [])
    choices, state_names, action_names = read_policy_table(source, names, player)
    if labels:
        return _from_dict(choices, actions, labels)

    def action_of(cells: Any) -> Any:
        if isinstance(actions.space, Labels):
            return actions.space.aligned(cells, action_names)
        return (
            as_spelling(element_of(actions, cells, action_names, "policy"))
            if action_names[1:]
            else cells
        )

    chances = {
        state: {action_of(cells): p for cells, p in normalised(own, state).items()}
        for state, own in choices.items()
    }
    if isinstance(space := observations.space, Vocabulary):
        return Lookup(
            {space.aligned(state, state_names): own for state, own in chances.items()}, actions
        )
    return Lookup(chances, actions, state_names)


def _from_array(array: Any, observations: Codec, actions: Codec) -> PolicyTable:
    if not isinstance(actions.space, Labels):
        return read_table(
            array, observations.size if observations.is_scalar else None, actions.size
        )
    if not are_numbered(actions):
        raise needs_numbers()
    # A log need not name every action, so their number is taken from the array.
    array = np.asarray(array)
    one_hot = np.isin(array, (0, 1)).all() and (array.sum(axis=-1) <= 1).all()
    lists_actions = array.ndim == 1 or (
        array.ndim == 2 and array.dtype.kind in "iu" and not one_hot
    )
    size = int(array.max(initial=0)) + 1 if lists_actions else array.shape[-1]
    return read_table(
        np.eye(size)[array] if lists_actions and array.ndim == 2 else array, None, size
    )


def needs_numbers() -> ValueError:
    return ValueError(
        "An array has a row for each of the states 0, 1, 2, …, but the log has labels. Pass a "
        "dict from states to actions, a table of them, or a function."
    )
