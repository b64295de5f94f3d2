"""Which states the observed transitions show to be reachable, and how soon."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem


def observed_graph(problem: Problem) -> sparse.csr_array:
    """The graph with an edge from each state to every successor that has been seen to follow it."""
    size, entries = problem.num_states, problem.counts.entries
    moves = entries[(entries["pair"] != START) & (entries["successor"] != END)]
    edges = problem.layout.owners()[moves["pair"]], moves["successor"]
    return sparse.csr_array(
        (np.ones(len(moves)), tuple(ends.astype(np.int32) for ends in edges)), (size, size)
    )


def earliest_steps(problem: Problem) -> np.ndarray:
    """The first step at which each state is known to be reachable, or infinity if there is none."""
    entries = problem.counts.entries
    starts = entries["successor"][entries["pair"] == START]
    if (given := problem.data.given_start) is not None:
        starts = np.flatnonzero(given)
    return csgraph.dijkstra(observed_graph(problem), indices=starts, unweighted=True, min_only=True)
