"""Tells which of a log's episodes have been taken in before, whatever format held them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import bdtrc

from hf_agents._core.fingerprints import Fingerprints
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._sources.logs.rows import Rows
from hf_envs._label_spaces import Vocabulary
from hf_envs._labels import as_label, label_bytes
from hf_envs._spaces import Codec

# So many episodes in a row, so many of them different, do not recur by chance.
_RUN, _VARIED = 24, 12
_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHANCE = 1e-7
_CHUNK = 2**14  # Episodes.


def digests(labels: Sequence[Any]) -> np.ndarray:
    raw = (hashlib.blake2b(label_bytes(label), digest_size=8).digest() for label in labels)
    return np.frombuffer(b"".join(raw), "<u8")


def _mixed(x: np.ndarray) -> np.ndarray:
    x = x * _ODD
    x ^= x >> np.uint64(32)
    x *= _ODD
    return x


def _digests_in(codec: Codec, spellings: list[Any], names: list[str]) -> np.ndarray:
    """A label that an agent knows keeps its digest, however a later log spells it."""
    if isinstance(space := codec.space, Vocabulary):
        spellings = [space.spelling(space.aligned(each, names)) for each in spellings]
    return digests(list(map(as_label, spellings)))


def fingerprints_of(rows: Rows, observations: Codec, actions: Codec) -> Fingerprints:
    """Successors are left out, as some tables leave them out, and rewards are rounded as some do."""
    states = _digests_in(observations, rows.state_labels, rows.space.names)
    played = _digests_in(actions, rows.action_space.values, rows.action_space.names)
    pairs, edges = _mixed(_mixed(states[rows.states]) + played[rows.actions]), rows.units
    successors = np.append(states, np.zeros(2, np.uint64))[rows.successors]
    parts, total = [], 0
    for first in range(0, len(edges) - 1, _CHUNK):
        own = edges[first : first + _CHUNK + 1]
        chunk = slice(own[0], own[-1])
        rewards = (rows.rewards[chunk].astype(np.float32) + 0).view(np.uint32)
        terms = _mixed(pairs[rows.codes[chunk]] + rewards)
        total += int(terms.sum())
        # Without episodes, no later row tells of the successor.
        terms += (
            successors[rows.codes[chunk]]
            if rows.edges is None
            else rows.positions[chunk].astype(np.uint64)
        )
        parts.append(np.add.reduceat(_mixed(terms), own[:-1] - own[0]))
    contents = (np.concatenate(parts) >> np.uint64(32)).astype(np.uint32)
    distinctive = len(rows.codes) >= 4 * _VARIED and len(np.unique(pairs)) >= _VARIED / 3
    ids = np.arange(len(contents)) if rows.ids is None else rows.ids
    return Fingerprints(ids, contents, total % 2**64 if distinctive else None)


def new_episodes(new: Fingerprints, earlier: Sequence[Fingerprints]) -> np.ndarray:
    """Flags those that are in no earlier log.

    Two logs of one task share short episodes by chance, and dropping those would select by outcome.
    So episodes are the same only if the logs agree on every number that they share.
    """
    fresh = np.ones(len(new.ids), bool)
    for old in earlier:
        _, ours, theirs = np.intersect1d(new.ids, old.ids, return_indices=True)
        if len(ours) and np.array_equal(new.contents[ours], old.contents[theirs]):
            fresh[ours] = False
        elif (new.total is not None and new.total == old.total) or _is_copy(new, old):
            fresh[:] = False
    rest = new._replace(ids=new.ids[fresh], contents=new.contents[fresh])
    if any(_agree(rest, old) or _share_a_run(rest.contents, old.contents) for old in earlier):
        raise ValueError(
            "The log repeats part of one that was taken in before, under other numbers or with "
            "changes, and counting episodes twice voids the certificate. Pass only the new episodes, "
            "with numbers of their own, or give the whole to a new agent."
        )
    return fresh


def _is_copy(new: Fingerprints, old: Fingerprints) -> bool:
    """Whether they hold the same episodes in the same order, which chance would not give."""
    if not np.array_equal(new.contents, old.contents):
        return False
    _, counts = np.unique(new.contents, return_counts=True)
    return bool(counts @ np.log(counts / counts.sum()) < 2 * np.log(_CHANCE))


def is_rearranged(new: Fingerprints, old: Fingerprints) -> bool:
    """Whether they hold the same episodes, in any order."""
    return np.array_equal(np.sort(new.contents), np.sort(old.contents))


def overlaps(rows: Rows, policy: PolicyTable) -> bool:
    """Whether the policy was learned from some of these rows."""
    if not policy.learned_from:
        return False
    try:
        own = fingerprints_of(rows, policy.spaces.observations, policy.spaces.actions)
        return not new_episodes(own, policy.learned_from).all()
    except ValueError:  # Under other numbers, or with changes.
        return True


def _agree(new: Fingerprints, old: Fingerprints) -> bool:
    """Whether episodes of the same number are equal far more often than any two are."""
    _, ours, theirs = np.intersect1d(new.ids, old.ids, return_indices=True)
    if not (equal := np.count_nonzero(new.contents[ours] == old.contents[theirs])):
        return False
    kinds, both = np.unique(np.r_[new.contents[ours], old.contents[theirs]], return_inverse=True)
    first, second = (
        np.bincount(half, minlength=len(kinds)) / len(ours) for half in both.reshape(2, -1)
    )
    return bool(bdtrc(equal - 1, len(ours), min(first @ second, 1)) < _CHANCE)


def _is_varied(contents: np.ndarray) -> bool:
    return len(np.unique(contents)) >= _VARIED


def _share_a_run(new: np.ndarray, old: np.ndarray) -> bool:
    if min(len(new), len(old)) < (length := max(min(_RUN, len(new), len(old)), _VARIED)):
        return False
    runs = [np.zeros(len(each) - length + 1, np.uint64) for each in (new, old)]
    for run, contents in zip(runs, (new, old), strict=True):
        for offset in range(length):
            run[:] = _mixed(run + contents[offset : offset + len(run)])
    shared = np.flatnonzero(np.isin(runs[0], runs[1]))
    shared = shared[:: len(shared) // 1000 + 1]
    return any(_is_varied(new[first : first + length]) for first in shared)
