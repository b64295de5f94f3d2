"""Which states can be reached, and when, under given strategies in a known model."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._core.layout import Arena
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy


def first_reached(
    mdp: SparseMDP,
    arena: Arena,
    sides: list[Strategy],
    initial: np.ndarray,
    horizon: int | None,
    changes: np.ndarray,
    targets: Callable[[int], np.ndarray],
) -> tuple[int, int] | None:
    """The earliest step and state at which play can be in a state flagged by `targets(step)`.

    The flags may change only at the steps in `changes`.
    """
    starts = reduce(np.union1d, (side.starts for side in sides), changes)
    starts = starts[starts < (horizon or np.inf)].tolist()
    if not any(targets(step).any() for step in starts):
        return None
    here = initial > 0
    for start, stop in zip(starts, [*starts[1:], horizon or np.inf], strict=True):
        if not here.any():
            break
        weights = (side.weights(legal, start) for side, legal in zip(sides, arena, strict=False))
        moves = mdp.under(arena, *weights).moves[:, :-1]
        edges = tuple(c.astype(np.int32) for c in moves.nonzero())
        graph = sparse.csr_array((np.ones(len(edges[0])), edges), moves.shape)
        depths = csgraph.dijkstra(graph, indices=here.nonzero()[0], unweighted=True, min_only=True)
        depths[~targets(start)] = np.inf
        if start + depths.min() < stop:
            return start + int(depths.min()), int(depths.argmin())
        if start < starts[-1]:
            here = states_after(graph, here, stop - start)
    return None


def states_after(graph: sparse.csr_array, here: np.ndarray, steps: int) -> np.ndarray:
    """The states that can be reached from `here` in exactly `steps` steps.

    The sequence of such sets soon becomes periodic, so whole periods are skipped.
    """
    history: dict[bytes, int] = {}
    while steps > 0:
        if (earlier := history.setdefault(here.tobytes(), steps)) > steps:
            steps, history = steps % (earlier - steps), {}
        else:
            here, steps = here @ graph > 0, steps - 1
    return here
