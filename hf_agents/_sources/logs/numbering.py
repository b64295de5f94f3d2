"""From a log's labels to a problem's states and pairs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import END
from hf_agents._data.problem import Problem
from hf_agents._data.states import StateLimitError
from hf_agents._policies.relabelling import element_of
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_envs._labels import as_label

MAX_PAIRS = 10_000_000  # Certifying takes about 200 bytes a pair.

Legality = Callable[[Any], Sequence[int]]  # The legal actions of an observation that is new.


class Numbering(NamedTuple):
    """Row i is the transition `codes[i]`, whose other fields are in the problem's terms."""

    codes: np.ndarray
    pairs: np.ndarray
    successors: np.ndarray


def number(problem: Problem, rows: Rows, kept: np.ndarray, legality: Legality) -> Numbering:
    """Add the states that the `kept` rows name. If anything is refused, nothing is added."""
    index, codec = problem.index, problem.index.codecs[0]
    codes, kinds, steps = (
        rows.codes,
        np.arange(len(rows.states)),
        np.zeros(len(rows.states), np.int64),
    )
    if index.steps is not None:
        timed, codes = np.unique(
            codes.astype(np.int64) * rows.longest + rows.steps, return_inverse=True
        )
        kinds, steps = np.divmod(timed, rows.longest)
    used = np.zeros(len(kinds), bool)
    used[codes if kept.all() else codes[kept]] = True
    kinds, steps = kinds[used], steps[used]
    ended = (rows.successors[kinds] == END) | (steps + 1 == index.steps)
    later = (steps + (index.steps is not None))[~ended]

    places = np.r_[np.c_[steps, rows.states[kinds]], np.c_[later, rows.successors[kinds][~ended]]]
    places, where = np.unique(places, axis=0, return_inverse=True)
    found = [element_of(codec, label, rows.space.names) for label in rows.state_labels]
    observations = [None if state == UNKNOWN else found[state] for state in places[:, 1]]
    keys = [index.key(*each) for each in zip(observations, places[:, 0].tolist(), strict=True)]
    new = {
        key: each
        for key, each in zip(keys, observations, strict=True)
        if key not in index.tables[0]
    }
    require_room(problem, len(new))
    legal = {key: legality(observation) for key, observation in new.items()}

    actions = index.actions[0]
    ranks = np.array(
        [actions.rank(element_of(actions, as_label(label))) for label in rows.action_labels]
    )
    played, sources = ranks[rows.actions[kinds]], where.ravel()[: len(kinds)]
    for source, rank in np.unique(np.c_[sources, played], axis=0).tolist():
        key = keys[source]
        if rank not in (
            legal[key] if key in legal else index.layout.legal(index.tables[0][key], 0)
        ):
            raise ValueError(
                f"The log plays {actions.unrank(rank)!r} at {observations[source]!r}, which the "
                "environment's mask forbids. Use a log of play that heeded it, or Agent(log)."
            )

    for key, allowed in legal.items():
        index.add(0, key, allowed, (0,))
    states, data = np.array([index.tables[0][key] for key in keys], np.int64), problem.data
    data.unordered = problem.num_states
    data.hidden = np.union1d(data.hidden, states[places[:, 1] == UNKNOWN])
    listed = index.layout.owners() * problem.num_actions + problem.arena.joint.actions
    pairs, successors = np.zeros(len(used), np.int64), np.full(len(used), END)
    pairs[used] = listed.searchsorted(states[sources] * problem.num_actions + played)
    successors[np.flatnonzero(used)[~ended]] = states[where.ravel()[len(kinds) :]]
    return Numbering(codes, pairs, successors)


def require_room(problem: Problem, discoveries: int) -> None:
    states, limit = problem.num_states + discoveries, problem.index.max_states
    if states > limit + 1:
        raise StateLimitError(
            f"The log brings {states - 1:,} states, more than max_states={limit:,}. Put measurements "
            "in bins, and keep ids and times out of the state; or raise max_states."
        )
    if states * problem.num_actions > MAX_PAIRS:
        raise StateLimitError(
            f"{states:,} states with {problem.num_actions:,} actions are more than {MAX_PAIRS:,} "
            "pairs. Put measurements and doses in bins."
        )
