"""Hashes that identify logged episodes, so that none is counted twice."""

from typing import NamedTuple

import numpy as np


class Fingerprints(NamedTuple):
    """For each episode of one log, its id and a hash of its transitions."""

    ids: np.ndarray
    contents: np.ndarray
    # A hash of all the log's rows that ignores their order. None if the rows are so few that
    # another log could match them by chance.
    total: int | None
