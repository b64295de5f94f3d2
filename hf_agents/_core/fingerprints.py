"""Hashes by which episodes that have been counted once are known again."""

from typing import NamedTuple

import numpy as np


class Fingerprints(NamedTuple):
    """For each episode of one log, a hash of its name and a hash of what happened in it."""

    ids: np.ndarray
    contents: np.ndarray
    total: (
        int | None
    )  # Of all its rows in any order, unless they are few enough to recur by chance.
