"""Confidence sets over each pair's outcomes, in the form that robust value iteration reads."""

from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import END, START
from hf_agents._data.counts import Counts
from hf_agents._data.states import StateLimitError

EXACT, KL_BALL, BONUS, BOX = range(4)

PER_PAIR = (
    "radii",
    "deviations",
    "bonuses",
    "near_bonuses",
    "least_rates",
    "most_rates",
    "known_support",
)

_MAX_DENSE = 20_000_000
_NONE = np.zeros(0)


class ConfidenceSets(NamedTuple):
    """Pair p has the outcomes `offsets[p]:offsets[p + 1]`. An extra last pair is the start.

    With S states, successor S is the end of the episode and S + 1 any state yet to be discovered.
    A pair without outcomes may do anything. Otherwise its set depends on `kind`:

    - EXACT: only the listed distribution.
    - KL_BALL: every distribution q, over any outcomes, with KL(probabilities ‖ q) ≤ `radii[p]`.
      If `known_support[p]`, only those over the listed outcomes.
    - BONUS: the Q-value is the mean Bellman target plus a bonus of three terms. They are
      `deviations[p]` standard deviations of the target, `bonuses[p]` times the distance to the
      highest possible target or times `max_distance` if that is less, and `near_bonuses[p]` times
      the distance to the highest target seen from the same state. The sum of the last two is reduced
      by `negligible` times |Q|. The bonus saturates below the highest possible target, so that
      untried pairs still come first.
    - BOX: each probability may rise by its `rooms`, to a total of 1; then add `bonuses[p]`.

    If there are rates, the set describes only the *moves*: the outcomes other than a self-loop with
    no reward. The probability of a move is anywhere from `least_rates[p]` to `most_rates[p]`.
    """

    kind: int
    offsets: np.ndarray
    successors: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    radii: np.ndarray = _NONE
    deviations: np.ndarray = _NONE
    bonuses: np.ndarray = _NONE
    near_bonuses: np.ndarray = _NONE
    negligible: float = 0.0
    max_distance: float = np.inf
    rooms: np.ndarray = _NONE
    least_rates: np.ndarray = _NONE
    most_rates: np.ndarray = _NONE
    known_support: np.ndarray = np.zeros(0, bool)
    complete: bool = False  # Whether no state is left to discover.

    @classmethod
    def of(
        cls, pairs: Any, successors: Any, weights: Any, rewards: Any, sizes: tuple[int, int]
    ) -> "ConfidenceSets":
        """EXACT sets from weighted outcomes in any order; `sizes` is (states, pairs)."""
        pairs, successors = (np.ascontiguousarray(c, np.int64) for c in (pairs, successors))
        weights, rewards = (np.ascontiguousarray(c, float) for c in (weights, rewards))
        return cls(EXACT, *_grouped(pairs, successors, weights, rewards, *sizes))

    def owners(self) -> np.ndarray:
        """The pair of each outcome."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets).astype(np.int64))

    def with_balls(self, radii: np.ndarray, start_radius: float = 0) -> "ConfidenceSets":
        radii = np.append(radii, start_radius)
        return self._replace(kind=KL_BALL, radii=radii, known_support=np.zeros(len(radii), bool))

    def sped_up(self, factor: float) -> "ConfidenceSets":
        """The same moves, made `factor` times as often where there is room."""
        least, most = (np.minimum(factor * each, 1) for each in (self.least_rates, self.most_rates))
        return self._replace(least_rates=least, most_rates=most)

    def replaced(self, pairs: np.ndarray, other: "ConfidenceSets") -> "ConfidenceSets":
        """These balls, but with those of `other` where `pairs` is true."""
        if not pairs.any():
            return self
        lengths = np.where(pairs, np.diff(other.offsets), np.diff(self.offsets)).astype(np.int64)
        offsets = np.append(0, lengths.cumsum())
        sources = np.where(pairs, other.offsets[:-1] + len(self.rewards), self.offsets[:-1])
        rows = np.repeat(sources - offsets[:-1], lengths) + np.arange(offsets[-1])
        changes = {"offsets": offsets.astype(np.uint32)}
        for name in ("successors", "probabilities", "rewards"):
            changes[name] = np.append(getattr(self, name), getattr(other, name))[rows]
        for name in ("radii", "known_support"):
            changes[name] = np.where(pairs, getattr(other, name), getattr(self, name))
        for name in ("least_rates", "most_rates") if len(self.most_rates) else ():
            changes[name] = np.where(pairs, 1.0, getattr(self, name))  # `other` has no rates.
        return self._replace(**changes)  # type: ignore[arg-type]

    def with_bonuses(
        self,
        bonuses: np.ndarray,
        deviations: Any = 0,
        near_bonuses: Any = 0,
        negligible: float = 0.0,
        max_distance: float = np.inf,
    ) -> "ConfidenceSets":
        terms = np.zeros((3, len(bonuses) + 1))  # The start gets none.
        terms[0, :-1], terms[1, :-1], terms[2, :-1] = bonuses, deviations, near_bonuses
        return self._replace(
            kind=BONUS,
            bonuses=terms[0],
            deviations=terms[1],
            near_bonuses=terms[2],
            negligible=negligible,
            max_distance=float(max_distance),
        )


def require_dense(pairs: int, states: int) -> None:
    if (pairs + 1) * (states + 1) > _MAX_DENSE:
        raise StateLimitError(
            f"This learner keeps a number for each pair and successor, and {pairs:,} pairs in "
            f"{states:,} states are too many for that. What was learned is kept. With a horizon or "
            "a discount, horizon-free can go further."
        )


def successor_counts(counts: Counts) -> np.ndarray:
    """A dense table with a row for each pair and the start, and a column for each state and the end."""
    shape = counts.layout.num_pairs + 1, counts.layout.num_states + 1
    require_dense(*counts.sizes[::-1])
    table, entries = np.zeros(shape), counts.entries
    np.add.at(table, (entries["pair"], entries["successor"]), entries["count"])  # START, END = -1
    return table


@kernel
def _grouped(
    pairs: np.ndarray,
    successors: np.ndarray,
    weights: np.ndarray,
    rewards: np.ndarray,
    num_states: int,
    num_pairs: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort by pair, which also normalises the weights."""
    offsets, totals = np.zeros(num_pairs + 2, np.uint32), np.zeros(num_pairs + 1)
    for row in range(len(pairs)):
        pair = num_pairs if pairs[row] == START else pairs[row]
        offsets[pair] += 1
        totals[pair] += weights[row]
    for pair in range(1, num_pairs + 2):
        offsets[pair] += offsets[pair - 1]
    targets = np.empty(len(pairs), np.uint32)
    probabilities, sorted_rewards = np.empty(len(pairs)), np.empty(len(pairs))
    for row in range(len(pairs) - 1, -1, -1):
        pair = num_pairs if pairs[row] == START else pairs[row]
        offsets[pair] -= 1
        at = offsets[pair]
        targets[at] = num_states if successors[row] == END else successors[row]
        probabilities[at], sorted_rewards[at] = weights[row] / totals[pair], rewards[row]
    return offsets, targets, probabilities, sorted_rewards
