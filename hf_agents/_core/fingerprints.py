"""Hashes that identify logged episodes, so that none is counted twice."""

from typing import NamedTuple

import numpy as np


class Fingerprints(NamedTuple):
    """For each episode of one log, its id and a hash of its transitions."""

    ids: np.ndarray
    contents: np.ndarray
    total: int | None  # A hash of all the log's rows that ignores their order, if one was saved.
    numbered: bool = True  # Whether the log gave the ids. Otherwise they are positions.
