"""Finds the episodes that an agent may already have, whatever format held them.

Saved agents keep the hashes, so those must not change.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln

from hf_agents._core.keys import Fingerprints
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._sources.logs.rows import Rows
from hf_envs._labels import Vocabulary, as_label, label_bytes
from hf_envs._spaces import Codec

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # From Fibonacci hashing.
_EPISODES_AT_ONCE = 2**14
_NO_CHANCE = 25  # Two logs that would be equal with a chance of exp(-25) are one.
_ROWS_JUDGED = 100_000  # The rows from which that chance is judged.


def digests(labels: Sequence[Any]) -> np.ndarray:
    raw = (hashlib.blake2b(label_bytes(label), digest_size=8).digest() for label in labels)
    return np.frombuffer(b"".join(raw), "<u8")


def _mixed(x: np.ndarray) -> np.ndarray:
    """Scramble the bits of each number."""
    x = x * _MULTIPLIER
    x ^= x >> np.uint64(32)
    x *= _MULTIPLIER
    return x


def _digests_in(codec: Codec, spellings: list[Any], names: list[str]) -> np.ndarray:
    """Hash the labels. One that the codec knows keeps its hash, however this log spells it."""
    if isinstance(space := codec.space, Vocabulary):
        spellings = [space.spelling(space.aligned(each, names)) for each in spellings]
    return digests(list(map(as_label, spellings)))


def fingerprints_of(rows: Rows, observations: Codec, actions: Codec) -> Fingerprints:
    """Hash each episode. Some formats omit successors and round rewards, so the hash does too."""
    states = _digests_in(observations, rows.state_labels, rows.space.names)
    played = _digests_in(actions, rows.action_space.values, rows.action_space.names)
    pairs, edges = _mixed(_mixed(states[rows.states]) + played[rows.actions]), rows.units
    successors = np.append(states, np.zeros(2, np.uint64))[rows.successors]
    parts, total = [], 0
    for first in range(0, len(edges) - 1, _EPISODES_AT_ONCE):
        own = edges[first : first + _EPISODES_AT_ONCE + 1]
        chunk = slice(own[0], own[-1])
        rewards = (rows.rewards[chunk].astype(np.float32) + 0).view(np.uint32)
        hashes = _mixed(pairs[rows.codes[chunk]] + rewards)
        total += int(hashes.sum())
        if rows.edges is None:  # No later row tells of the successor.
            hashes += successors[rows.codes[chunk]]
        else:
            hashes += rows.positions[chunk].astype(np.uint64)
        parts.append(np.add.reduceat(_mixed(hashes), own[:-1] - own[0]))
    contents = (np.concatenate(parts) >> np.uint64(32)).astype(np.uint32)
    ids = np.arange(len(contents)) if rows.ids is None else rows.ids
    return Fingerprints(ids, contents, total % 2**64, numbered=rows.ids is not None)


def new_episodes(rows: Rows, own: Fingerprints, earlier: Sequence[Fingerprints]) -> np.ndarray:
    """Flag the episodes to count, or without episodes the rows."""
    fresh = np.ones(len(own.ids), bool)
    if rows.repeats == "count":
        return fresh
    numbers = [old.ids for old in earlier if old.numbered]
    if own.numbered and numbers:
        fresh = ~np.isin(own.ids, np.concatenate(numbers))
    fault = f"The agent already has the numbers of {(~fresh).sum():,} of the log's episodes."
    if fresh.all():
        fresh[: _num_copied(rows, own, earlier)] = False
        fault = (
            f"The log's first {rows.units[(~fresh).sum()]:,} rows equal those of an earlier log."
        )
    if fresh.all() or rows.repeats == "skip":
        return fresh
    raise ValueError(
        f"{fault} Counting an episode twice voids the certificate. If they are the same episodes, "
        'pass Log(..., repeats="skip") (--repeats skip); if they are new ones, repeats="count".'
    )


def overlaps(rows: Rows, policy: PolicyTable) -> bool:
    """Return whether the policy was learned from some of these rows."""
    if not policy.learned_from:
        return False
    own = fingerprints_of(rows, policy.spaces.observations, policy.spaces.actions)
    for old in policy.learned_from:
        _, ours, theirs = np.intersect1d(own.ids, old.ids, return_indices=True)
        if len(ours) and np.array_equal(own.contents[ours], old.contents[theirs]):
            return True
    return _num_copied(rows, own, policy.learned_from) > 0


def _num_copied(rows: Rows, own: Fingerprints, earlier: Sequence[Fingerprints]) -> int:
    """Count the first episodes that equal an earlier log, and are too varied for that to be chance."""
    size = len(own.ids)
    if any(_same_rows(own, old) for old in earlier):
        in_order = any(np.array_equal(own.contents, old.contents) for old in earlier)
        if _is_varied(rows, len(rows.codes), in_order):
            return size
    # A log may have grown since, and its last episode with it.
    shared = 0
    for old in earlier:
        length = min(size, len(old.ids))
        if np.array_equal(own.contents[: length - 1], old.contents[: length - 1]):
            shared = max(shared, length)
    return shared if shared > 1 and _is_varied(rows, rows.units[shared - 1], True) else 0


def _same_rows(own: Fingerprints, old: Fingerprints) -> bool:
    """Return whether two logs hold the same rows in any order, even if only one has episodes."""
    if len(own.ids) != len(old.ids):
        return own.total == old.total
    return np.array_equal(np.sort(own.contents), np.sort(old.contents))


def _is_varied(rows: Rows, size: int, in_order: bool) -> bool:
    """Return whether fresh samples would hardly ever equal the first `size` rows.

    An experiment may play the same states and actions every day. So those count only where they
    follow no pattern, and the outcomes differ too.
    """
    size = min(size, _ROWS_JUDGED)
    codes = rows.codes[:size]
    pairs, outcomes = rows.pairs[codes], _numbered(rows.rewards[:size], rows.successors[codes])
    visits = np.bincount(pairs)
    noise = _surprise(outcomes, np.where(visits[pairs] > 1, pairs, -1), in_order)
    if in_order:
        changes = np.flatnonzero(np.diff(pairs, prepend=-1))
        runs = _numbered(pairs[changes], np.diff(changes, append=size))
        design = _surprise(runs[1:], runs[:-1], True)
    else:
        design = np.log(2 * np.pi * np.unique(visits[visits > 0])).sum() / 2
    return max(noise, min(design, _surprise(outcomes, np.zeros(size), True))) > _NO_CHANCE


def _surprise(values: np.ndarray, contexts: np.ndarray, in_order: bool) -> float:
    """Return -ln of the greatest chance of drawing these values, with one distribution a context."""
    cells, totals = np.bincount(_numbered(contexts, values)), np.bincount(_numbered(contexts))
    entropy = totals @ np.log(totals) - cells @ np.log(cells)
    orders = gammaln(totals + 1).sum() - gammaln(cells + 1).sum()
    return float(entropy if in_order else entropy - orders)


def _numbered(*columns: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
