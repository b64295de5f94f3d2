"""A state's untried actions are all worth the same, so a sweep needs only one of them."""

from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import ActionSets, Arena
from hf_agents._planning.robust.sets import PER_PAIR, ConfidenceSets
from hf_agents._policies.strategy import Strategy

_FEW_PAIRS = 2000


class Thinned(NamedTuple):
    """An MDP with only the pairs `kept`."""

    sets: ConfidenceSets
    arena: Arena
    kept: np.ndarray
    first: np.ndarray  # Each state's first pair, as it was.

    def inward(self, strategy: Strategy) -> Strategy:
        pairs = self.kept.searchsorted(self.first + strategy.choices)
        return strategy._replace(choices=(pairs - self.arena.joint.first[:-1]).astype(np.int32))

    def outward(self, strategy: Strategy) -> Strategy:
        pairs = self.kept[self.arena.joint.first[:-1] + strategy.choices]
        return strategy._replace(choices=(pairs - self.first).astype(np.int32))


def thinned(sets: ConfidenceSets, arena: Arena, held: Strategy | None) -> Thinned | None:
    """It keeps the pairs that side 0 is `held` to. None if it is not an MDP, or would save little."""
    first, pairs = arena.joint.first, len(arena.joint.actions)
    if pairs < _FEW_PAIRS or len(arena.first_side.actions) < pairs or (held and len(held.mixtures)):
        return None
    keep = sets.offsets[1:-1] > sets.offsets[:-2]
    if 2 * np.count_nonzero(keep) + len(first) > pairs:
        return None
    untried = np.flatnonzero(~keep)
    keep[untried.take(untried.searchsorted(first[:-1]), mode="clip")] = True
    if held is not None:
        keep[first[:-1] + held.choices] = True
    kept = np.flatnonzero(keep)
    rows = np.append(kept, pairs)  # With the start.
    columns: Any = {
        name: getattr(sets, name)[rows] for name in PER_PAIR if len(getattr(sets, name))
    }
    fewer = sets._replace(offsets=sets.offsets[np.append(rows, pairs + 1)], **columns)
    legal = ActionSets(kept.searchsorted(first), arena.joint.actions[kept])
    return Thinned(fewer, Arena(legal, arena.second_side, legal), kept, first[:-1])
