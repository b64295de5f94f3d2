"""The arrays that the backups of one sweep read and fill."""

from typing import NamedTuple

import numpy as np

from hf_agents._planning.robust.sets import ConfidenceSets


class Backups(NamedTuple):
    sets: ConfidenceSets  # With rewards as the maximising side sees them.
    owners: np.ndarray  # The state of each pair.
    mean_rewards: np.ndarray
    needed: np.ndarray  # The pairs to back up.
    leaks: np.ndarray  # 1 - exp(-radius).
    order: np.ndarray  # Boxes keep each pair's outcomes sorted by worth here.
    advantages: np.ndarray
    discounted: np.ndarray  # Room for the values, one step later.
    spreads: np.ndarray  # Each outcome's worth less its pair's mean.
    variances: np.ndarray  # Of each pair's worth.
    tilted: np.ndarray  # The maximising distribution; what it lacks of 1 goes to an unseen outcome.
    rates: np.ndarray  # The maximising chance of a move.


def backups_of(sets: ConfidenceSets, owners: np.ndarray, sign: int) -> Backups:
    pairs = len(sets.offsets) - 1
    return Backups(
        sets._replace(rewards=sign * sets.rewards),
        owners.astype(np.uint32),
        sign * np.bincount(sets.owners(), sets.probabilities * sets.rewards, pairs).astype(float),
        np.ones(pairs, bool),
        -np.expm1(-sets.radii),
        np.arange(len(sets.rooms)),
        np.zeros(pairs),
        np.zeros(owners[-1] + 2),
        np.zeros(len(sets.rewards)),
        np.zeros(len(sets.bonuses)),
        sets.probabilities.copy(),
        np.ones(pairs),
    )
