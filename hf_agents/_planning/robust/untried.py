"""Prunes an MDP before planning: a state's untried actions share one Q-value, so one is enough."""

from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import ActionSets, Arena
from hf_agents._planning.robust.sets import PER_PAIR, ConfidenceSets
from hf_agents._policies.strategy import Strategy

_FEW_PAIRS = 2000


class Pruned(NamedTuple):
    """An MDP with only the pairs `kept`, and the conversion of strategies to and from it."""

    sets: ConfidenceSets
    arena: Arena
    kept: np.ndarray
    first: np.ndarray  # Each state's first pair in the original MDP.

    def to_pruned(self, strategy: Strategy) -> Strategy:
        pairs = self.kept.searchsorted(self.first + strategy.choices)
        return strategy._replace(choices=(pairs - self.arena.joint.first[:-1]).astype(np.int32))

    def to_original(self, strategy: Strategy) -> Strategy:
        pairs = self.kept[self.arena.joint.first[:-1] + strategy.choices]
        return strategy._replace(choices=(pairs - self.first).astype(np.int32))


def pruned(sets: ConfidenceSets, arena: Arena, given: Strategy | None) -> Pruned | None:
    """Keep the tried pairs, one untried pair of each state, and those that side 0's `given` plays.

    None in a game, if `given` is stochastic, or if pruning would save little.
    """
    first, pairs = arena.joint.first, len(arena.joint.actions)
    if (
        pairs < _FEW_PAIRS
        or len(arena.first_side.actions) < pairs
        or (given and len(given.mixtures))
    ):
        return None
    keep = sets.offsets[1:-1] > sets.offsets[:-2]
    if 2 * np.count_nonzero(keep) + len(first) > pairs:
        return None
    untried = np.flatnonzero(~keep)
    keep[untried.take(untried.searchsorted(first[:-1]), mode="clip")] = True
    if given is not None:
        keep[first[:-1] + given.choices] = True
    kept = np.flatnonzero(keep)
    rows = np.append(kept, pairs)  # With the start.
    columns: Any = {
        name: getattr(sets, name)[rows] for name in PER_PAIR if len(getattr(sets, name))
    }
    fewer = sets._replace(offsets=sets.offsets[np.append(rows, pairs + 1)], **columns)
    legal = ActionSets(kept.searchsorted(first), arena.joint.actions[kept])
    return Pruned(fewer, Arena(legal, arena.second_side, legal), kept, first[:-1])
