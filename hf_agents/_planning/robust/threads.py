"""Runs independent sweeps on two threads. Each stays on one thread, so results are deterministic."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGE = 20_000  # With fewer outcomes than this, starting a thread takes about as long as it saves.


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], size: int) -> list[Result]:
    """Map `work` over `items`, on two threads if `size`, the number of outcomes, is large.

    OMP_NUM_THREADS=1 turns threads off. Worker pools set it, including that of `compare`.
    """
    if size < _LARGE or len(items) < 2 or os.environ.get("OMP_NUM_THREADS") == "1":
        return list(map(work, items))
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, items))
