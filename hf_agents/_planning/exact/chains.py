"""The recurrent classes of a Markov chain, and the gain and bias of one of them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve


def recurrent_classes(chain: sparse.csr_array) -> list[np.ndarray]:
    count, labels = csgraph.connected_components(chain > 0, connection="strong")
    sources, targets = chain.nonzero()
    transient = labels[sources][labels[sources] != labels[targets]]
    return [np.flatnonzero(labels == label) for label in np.setdiff1d(np.arange(count), transient)]


def gain_and_bias(chain: sparse.csr_array, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """Solve g + h = r + P·h for one recurrent class, with g in the place of h(0) = 0."""
    matrix = (sparse.eye_array(len(rewards)) - chain).tolil()
    matrix[:, 0] = 1
    solution = np.atleast_1d(spsolve(matrix.tocsc(), rewards))
    return float(solution[0]), np.append(0, solution[1:])
