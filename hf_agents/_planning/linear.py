"""The values of an empirical Markov chain, quickly and with no proof of their accuracy."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

_DENSE = 150  # Up to this many states, a dense solve is the quickest.
_ITERATIONS = 1000


def totals(
    chain: sparse.sparray, rewards: np.ndarray, guess: np.ndarray | None = None
) -> np.ndarray:
    """Solve x = rewards + chain·x, where `chain` is discounted or loses probability.

    BiCGSTAB takes time in proportion to the chain's size, and a factorisation may take far more. So
    that is kept for chains that mix too slowly, whose factors tend to be sparse.
    """
    size = len(rewards)
    if size <= _DENSE:
        return np.linalg.solve(np.eye(size) - chain.toarray(), rewards)
    system, scale = (sparse.eye_array(size) - chain).tocsr(), np.abs(rewards).max()
    if not scale:
        return np.zeros(size)
    # A sparse first residual would make the method break down.
    start = np.random.default_rng(0).random(size) * 1e-4 + (0 if guess is None else guess / scale)
    with np.errstate(all="ignore"):
        found, failed = linalg.bicgstab(
            system, rewards / scale, start, rtol=1e-8, maxiter=_ITERATIONS
        )
    if failed or not np.abs(system @ found - rewards / scale).max() < 1e-5:
        return np.atleast_1d(linalg.spsolve(system.tocsc(), rewards))
    return found * scale
