"""From a log's labels to a problem's states and pairs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv

from hf_agents._core.layout import END
from hf_agents._data.problem import Problem
from hf_agents._data.states import StateLimitError
from hf_agents._policies.relabelling import element_of
from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import renumbered
from hf_envs._environments import is_tabular_env
from hf_envs._labels import AnyLabel
from hf_envs._masks import mask_method
from hf_envs._wrapping import is_unaltered

MAX_PAIRS = 10_000_000  # Certifying takes about 200 bytes a pair.

Legality = Callable[[Any], Sequence[int]]  # The legal actions of an observation that is new.


class Numbering(NamedTuple):
    """Row i is the transition `codes[i]`, whose other fields are in the problem's terms."""

    codes: np.ndarray
    pairs: np.ndarray
    successors: np.ndarray


def number(problem: Problem, rows: Rows, kept: np.ndarray, legality: Legality) -> Numbering:
    """Add the states that the `kept` rows name. If anything is refused, no state is added."""
    index, codec = problem.index, problem.index.codecs[0]
    _require_never_left(problem, rows)
    codes, kinds = rows.codes, np.arange(len(rows.states))
    steps = np.zeros_like(kinds)
    if index.steps is not None:
        timed, codes = renumbered(codes.astype(np.int64) * rows.longest + rows.steps)
        kinds, steps = np.divmod(timed, rows.longest)
    used = np.zeros(len(kinds), bool)
    used[codes if kept.all() else codes[kept]] = True
    kinds, steps = kinds[used], steps[used]
    ended = (rows.successors[kinds] == END) | (steps + 1 == index.steps)
    later = (steps + (index.steps is not None))[~ended]

    # A place is a step and a state of the log.
    size, named = (
        len(rows.state_labels) - UNKNOWN,
        np.r_[rows.states[kinds], rows.successors[kinds][~ended]],
    )
    places, where = renumbered(np.r_[steps, later] * size + named - UNKNOWN)
    place_steps, place_states = places // size, places % size + UNKNOWN
    labels = {s: rows.state_labels[s] for s in np.unique(place_states).tolist() if s != UNKNOWN}
    found = {s: element_of(codec, label, rows.space.names) for s, label in labels.items()}
    if isinstance(codec.space, AnyLabel):
        for spelling in found.values():
            codec.space.add(spelling)
    observations = list(map(found.get, place_states.tolist()))
    keys = list(map(index.key, observations, place_steps.tolist()))
    known = index.tables[0]
    new = {key: each for key, each in zip(keys, observations, strict=True) if key not in known}
    require_room(problem, len(new))
    legal = {key: legality(observation) for key, observation in new.items()}

    actions, logged = index.actions[0], rows.action_space
    ranks = np.array([actions.rank(element_of(actions, a, logged.names)) for a in logged.values])
    played, sources = ranks[rows.actions[kinds]], where[: len(kinds)]
    for pair in np.unique(sources * actions.size + played).tolist():
        source, rank = divmod(pair, actions.size)
        key = keys[source]
        if rank not in (legal[key] if key in legal else index.layout.legal(known[key], 0)):
            raise ValueError(
                f"The log plays {actions.unrank(rank)!r} at {observations[source]!r}, which the "
                "environment's mask forbids. Use a log of play that heeded it, or Agent(log)."
            )

    for key, allowed in legal.items():
        index.add(0, key, allowed, (0,))
    states, data = np.array([known[key] for key in keys], np.int64), problem.data
    data.unordered = problem.num_states
    data.hidden = np.union1d(data.hidden, states[place_states == UNKNOWN])
    listed = index.layout.owners() * problem.num_actions + problem.arena.joint.actions
    pairs, successors = np.full(len(used), -1), np.full(len(used), END)
    pairs[used] = listed.searchsorted(states[sources] * problem.num_actions + played)
    successors[np.flatnonzero(used)[~ended]] = states[where[len(kinds) :]]
    return Numbering(codes, pairs, successors)


def _require_never_left(problem: Problem, rows: Rows) -> None:
    """Refuse a state that this log suggests is terminal, if earlier samples have left it."""
    index = problem.index
    if not (rows.terminal_states and problem.counts.visits.any()):
        return
    left = set(index.layout.owners()[problem.counts.visits > 0].tolist())
    for label in rows.terminal_states:
        try:
            key = index.key(element_of(index.codecs[0], label, rows.space.names))
        except ValueError:  # A name for the end need not be an observation.
            continue
        if index.tables[0].get(key) in left:
            raise ValueError(
                f"The log has no flag and never leaves {label!r}, as if episodes end there, but the "
                "agent has seen play go on from it. Add a column terminated."
            )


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


def legality_in(adapter: Adapter) -> Legality:
    """A log has no masks. They are known only from a model, from the observation, or as in Taxi."""
    reader = adapter.masks[0]
    if is_tabular_env(adapter.env):
        legal = adapter.env.unwrapped.model.legal
        return lambda state: np.flatnonzero(legal[state]).tolist()
    if (
        isinstance(adapter, GymAdapter)
        and is_unaltered(adapter.env)
        and isinstance(adapter.env.unwrapped, TaxiEnv)
    ):
        return lambda state: reader.legal(
            state, {"action_mask": adapter.env.unwrapped.action_mask(state)}
        )
    hidden = mask_method(adapter.env) is not None
    if isinstance(adapter, GymAdapter) and not hidden:
        observation, _, (shown, _) = adapter.reset()
        hidden = shown != reader.legal(observation, {})

    def legality(observation: Any) -> Sequence[int]:
        if hidden:
            raise ValueError(
                f"The environment masks its actions, and the log cannot tell which are legal at "
                f"{observation!r}. Put the mask into the observation, or learn "
                "from the log alone, with Agent(log)."
            )
        return reader.legal(observation, {}) or (0,)

    return legality
