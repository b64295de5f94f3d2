"""Independent sweeps on two cores. Each is worked out by one thread, so results never vary."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGE = 20_000  # Outcomes. Below this, a thread costs about what it saves.


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], size: int) -> list[Result]:
    """Worker pools, `compare`'s among them, ask for one thread through OMP_NUM_THREADS."""
    if size < _LARGE or len(items) < 2 or os.environ.get("OMP_NUM_THREADS") == "1":
        return list(map(work, items))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, items))
