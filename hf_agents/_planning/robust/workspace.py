"""The arrays that the Bellman backups of one sweep read and fill."""

from typing import NamedTuple

import numpy as np

from hf_agents._planning.robust.sets import ConfidenceSets


class Backups(NamedTuple):
    """An outcome's *target* is r + γ·V(s'), and a pair's advantage is Q(s, a) - V(s)."""

    sets: ConfidenceSets  # With rewards as the maximising side sees them.
    owners: np.ndarray  # The state of each pair.
    mean_rewards: np.ndarray
    needed: np.ndarray  # The pairs to back up.
    unseen_mass: np.ndarray  # 1 - exp(-radius): the most that a KL ball gives to unseen outcomes.
    order: np.ndarray  # For boxes, each pair's outcomes in order of their targets.
    advantages: np.ndarray
    discounted: np.ndarray  # Scratch space for γ·V.
    spreads: np.ndarray  # Each outcome's target minus its pair's mean target.
    variances: np.ndarray  # The variance of each pair's target.
    best_case: np.ndarray  # The maximising distribution. Any missing mass is on an unseen outcome.
    rates: np.ndarray  # The maximising probability of an outcome other than a self-loop.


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
