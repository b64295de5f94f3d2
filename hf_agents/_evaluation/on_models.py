"""A given policy, as a table on the states of a known model."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.black_boxes import NoActionError
from hf_agents._evaluation.reader import read_policies, read_policy
from hf_agents._planning.exact.known import KnownModel
from hf_agents._policies.arrays import read_table
from hf_agents._policies.policy_table import PolicyTable
from hf_envs._model_facts import facts_of_model
from hf_envs._models import PLAYERS
from hf_envs._spaces import Codec

# About this many queries in all are spent on checking that a function is not random.
_QUERIES = 20_000


def tables_on(known: KnownModel, source: Any, side: int | None = None) -> dict[int, PolicyTable]:
    """The policy's table for each side that has a choice, or for `side` alone."""
    labels = facts_of_model(known.model).labels
    states = Codec(spaces.Discrete(known.model.num_states))
    actions = [Codec(spaces.Discrete(size), "action") for size in known.table.actions]
    if side is None:
        players = PLAYERS if known.is_game else ()
        policies = dict(enumerate(read_policies(source, [states], actions, players, labels)))
    else:
        policies = {
            side: read_policy(
                source, states, actions[side], PLAYERS[side], *labels[side : side + 1]
            )
        }
    return {
        side: policy
        if isinstance(policy, PolicyTable)
        else tabulated(known, Actor(policy, actions[side]), side)
        for side, policy in policies.items()
    }


def tabulated(known: KnownModel, actor: Actor, side: int = 0) -> PolicyTable:
    """Query a black box with each observation that the model's environment would give.

    A state for which it has no action gets an empty row, and must be unreachable.
    """
    size, mask = known.model.num_states, known.table.masks()[side]
    rows, queries = np.zeros((size, actor.actions.size)), min(max(_QUERIES // size, 2), 256)
    for state in np.setdiff1d(np.arange(size), known.model.terminal).tolist():
        with contextlib.suppress(NoActionError, LookupError):
            observation = dict.fromkeys(PLAYERS, state) if known.is_game else state
            legal = tuple(np.flatnonzero(mask[state]).tolist())
            rows[state] = actor.fixed_row(observation, queries, legal)
    return read_table(rows)
