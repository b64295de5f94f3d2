"""Policy iteration by LU factorisation, which stays accurate even where 1/(1 - gamma) is 1e8."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from hf_agents._core.compiled import ULP
from hf_agents._planning.exact.answer import too_slow
from hf_agents._planning.sparse_mdp import SparseMDP

_DENSE_SHARE = 0.02
_REFINEMENTS = 12
_NOISE = 1e-13  # Relative to the terms of a sum.
_STALLED_ROUNDS = 3


class Values(NamedTuple):
    """Each value is a sum of two floats, since advantages need more digits than one holds."""

    rough: np.ndarray
    correction: np.ndarray
    error: float = 0.0  # A bound on the error of any, if there is next to no discount.

    def advantages(self, mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
        advantages, sizes = mdp.advantages(self.rough)
        without_rewards = mdp._replace(rewards=np.zeros(len(advantages)))
        return advantages + without_rewards.advantages(self.correction)[0], sizes


def policy_iteration(mdp: SparseMDP, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values and pairs, starting from the policy `pairs`."""
    values, stalled = chain_values(mdp.playing(pairs)), 0
    owners, leaving = mdp.legal.owners(), mdp.leaving()
    while stalled < _STALLED_ROUNDS:  # Where actions tie, rounding could switch them for ever.
        advantages, sizes = values.advantages(mdp)
        noise = _NOISE * sizes + ULP / 4 * leaving * np.abs(values.rough[owners])
        best = mdp.legal.best(advantages - noise)
        better = advantages[best] - noise[best] > advantages[pairs] + noise[pairs]
        proposed = np.where(better, best, pairs)
        if not (switched := proposed != pairs).any():
            break
        before, values, pairs = values, chain_values(mdp.playing(proposed)), proposed
        rises = (values.rough - before.rough) + (values.correction - before.correction)
        stalled += rises[switched].sum() <= 0
    return values.rough + values.correction, pairs


def chain_values(chain: SparseMDP) -> Values:
    """Policy evaluation, refined with residuals that avoid cancellation.

    The error is the expected total of the residuals. Solving for the expected number of moves, and
    checking the result, shows that the factors are accurate enough to compute such a total. A discount
    far enough below 1 shows that by itself.
    """
    leaving = 1 - chain.gamma + chain.gamma * chain.leaving()
    solve, may_be_slow = _factorised(chain, leaving), chain.gamma > 1 - 1e-9
    if may_be_slow:
        slack, sizes = chain._replace(rewards=leaving).advantages(moves := 2 * solve(leaving))
        if not (moves.min() > 0 and (slack + 4 * ULP * sizes <= 0).all()):
            raise too_slow()
    values = Values(solve(chain.rewards), np.zeros(len(chain.rewards)))
    for _ in range(_REFINEMENTS):
        step = solve(values.advantages(chain)[0])
        values = values._replace(correction=values.correction + step)
        if np.abs(step).max() <= _NOISE * np.abs(values.rough).max():
            break
    if not may_be_slow:
        return values
    residuals, sizes = values.advantages(chain)
    return values._replace(error=2 * float(solve(np.abs(residuals) + 2 * ULP * sizes).max()))


def _factorised(chain: SparseMDP, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    size = len(chain.rewards)
    states = np.arange(size)
    if chain.moves.nnz > _DENSE_SHARE * size**2:
        square = -chain.gamma * chain.moves.toarray()[:, :-1]
        square[states, states] = diagonal
        factors = linalg.lu_factor(square.T, overwrite_a=True, check_finite=False)
        return partial(linalg.lu_solve, factors, trans=1, check_finite=False)
    moves = chain.moves.tocoo()
    away = (moves.col != moves.row) & (moves.col < size)
    places = np.append(moves.row[away], states), np.append(moves.col[away], states)
    entries = np.append(-chain.gamma * moves.data[away], diagonal)
    matrix = sparse.coo_array((entries, tuple(c.astype(np.int32) for c in places)), (size, size))
    try:  # The diagonal dominates, so it needs no pivoting.
        return splu(matrix.tocsc(), diag_pivot_thresh=0).solve
    except RuntimeError:
        raise too_slow() from None
