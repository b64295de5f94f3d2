"""A regression on digits as a sum of few terms, each of which is a product of factors.

A factor is a digit itself, or 1 where it lies in a range and 0 elsewhere. Terms are added while they
explain more than chance would, as in MARS (Friedman, 1991). That fits a cost for each machine as well
as a prize for one action in one place.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel

Factor = tuple[int, int, int]  # A column, with the low and the high end of a range.
Term = tuple[Factor, ...]
ITSELF = -1  # In place of both ends, for the digit itself.
_ROUNDS, _MOST_TERMS, _NEW_PRODUCTS = 6, 150, 40
_MOST_WORK = 1e9  # In multiplications, for a search of all pairs of factors.
_MOST_CELLS = 4_000_000  # Of the table of all factors on the samples.
_EXACT = 1e-9  # A share of the squared error that counts as none.


class Sum(NamedTuple):
    """Term t has the `factors[firsts[t]:firsts[t + 1]]`, and is multiplied by `coefficients[t]`."""

    factors: np.ndarray
    firsts: np.ndarray
    coefficients: np.ndarray

    @property
    def parents(self) -> set[int]:
        return set(self.factors[:, 0].tolist())

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return _columns(inputs, np.split(self.factors, self.firsts[1:-1])) @ self.coefficients


@inner_kernel
def sum_at(terms: Sum, row: np.ndarray) -> float:
    """`Sum.predict` for one row."""
    factors, firsts, coefficients = terms
    total = 0.0
    for term in range(len(coefficients)):
        product = coefficients[term]
        for at in range(firsts[term], firsts[term + 1]):
            low, value = factors[at, 1], row[factors[at, 0]]
            product *= value if low == ITSELF else low <= value <= factors[at, 2]
        total += product
    return total


def fit_sum(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, scatter: float) -> Sum:
    """`scatter` is a squared error that the rows do not show, since each holds a mean of samples."""
    roots = np.sqrt(weights)[:, None]
    factors = _factors_of(inputs)[: _MOST_CELLS // len(inputs)]
    singles = _columns(inputs, [(each,) for each in factors])
    terms: list[Term] = [()]
    candidates: list[Term] = [(each,) for each in factors]
    mean = weights @ targets / weights.sum()
    scaled, columns = roots[:, 0] * (targets - mean), roots * singles
    floor = scatter + _EXACT * scaled @ scaled + 1e-300
    stems: list[Term] = [()]
    may_pair = len(factors) ** 2 * max(len(inputs), 1000) <= _MOST_WORK
    for _ in range(_ROUNDS):
        # A term's squared z-score must be more than the best of so many would have by chance.
        needed = 2 * math.log(len(factors) * len(stems) + 1)
        own = roots * _columns(inputs, terms)
        chosen, residuals = _forward(own, columns, scaled, floor, needed)
        terms += [candidates[each] for each in chosen]
        if chosen:
            stems = terms
        elif may_pair and residuals @ residuals > floor - scatter:
            # Two factors may matter only together, as when the action must match a component.
            stems, may_pair = [(), *((each,) for each in factors)], False
        else:
            break
        products = _best_products(_columns(inputs, stems[1:]), singles, roots[:, 0], residuals)
        candidates = [(*stems[1 + stem], factors[factor]) for stem, factor in products]
        columns = roots * _columns(inputs, candidates)
    kept, coefficients = _backward(roots * _columns(inputs, terms), scaled, floor, needed)
    coefficients[0] += mean
    listed = np.array([factor for each in kept for factor in terms[each]], np.int64).reshape(-1, 3)
    return Sum(listed, np.cumsum([0] + [len(terms[each]) for each in kept]), coefficients)


def _factors_of(inputs: np.ndarray) -> list[Factor]:
    """All that vary over these rows. The digits themselves come first."""
    seen = [np.unique(column).tolist() for column in inputs.T]
    factors = [(column, ITSELF, ITSELF) for column, values in enumerate(seen) if values[1:]]
    for column, values in enumerate(seen):
        if len(values) > 1:
            factors += [(column, each, each) for each in values[: None if values[2:] else 1]]
            factors += [(column, 0, each) for each in values[1:-2]]
    return factors


def _columns(inputs: np.ndarray, terms: list) -> np.ndarray:
    columns = np.ones((len(inputs), len(terms)), order="F")
    for product, term in zip(columns.T, terms, strict=True):
        for column, low, high in term:
            values = inputs[:, column]
            product *= values if low == ITSELF else (low <= values) & (values <= high)
    return columns


def _forward(
    own: np.ndarray, candidates: np.ndarray, targets: np.ndarray, floor: float, needed: float
) -> tuple[list[int], np.ndarray]:
    """Forward selection from the candidates. Return those that were chosen, and the residuals.

    Noise may be far greater in some states than in others. So a term is judged by the noise of the
    rows that it touches, as though one more of them had been an outlier.
    """
    basis, chosen = np.linalg.qr(own)[0], list[int]()
    residuals, lengths = targets - basis @ (targets @ basis), (candidates**2).sum(axis=0)
    unspanned = lengths - ((basis.T @ candidates) ** 2).sum(axis=0)
    while len(lengths) and basis.shape[1] < _MOST_TERMS:
        is_new = unspanned > 1e-8 * lengths
        gains = is_new * (residuals @ candidates) ** 2 / np.where(is_new, unspanned, 1)
        best = int((gains >= gains.max() * (1 - 1e-9)).argmax())  # The first is the simplest.
        error = residuals @ residuals + floor
        if gains[best] <= needed * (error - gains[best]) / len(targets):
            break
        direction = candidates[:, best] - basis @ (candidates[:, best] @ basis)
        direction /= np.linalg.norm(direction)
        left, shares = residuals - direction * (direction @ residuals), direction**2
        if gains[best] <= needed * (shares @ left**2 + shares.max() * (residuals**4).sum() / error):
            unspanned[best] = 0
            continue
        residuals = left
        unspanned -= (direction @ candidates) ** 2
        basis = np.c_[basis, direction]
        chosen.append(best)
    return chosen, residuals


def _best_products(
    terms: np.ndarray, factors: np.ndarray, roots: np.ndarray, residuals: np.ndarray
) -> np.ndarray:
    """The rows (term, factor) of the products that would explain most, beside their own term."""
    terms = roots[:, None] * terms
    squares = terms**2
    lengths = squares.T @ factors**2
    overlaps, sizes = squares.T @ factors, squares.sum(axis=0)[:, None]
    unspanned = lengths - overlaps**2 / sizes
    moments = (terms.T * residuals) @ factors - (residuals @ terms)[:, None] * overlaps / sizes
    gains = moments**2 / (unspanned + 1e-6 * lengths + 1e-300)
    best = np.argsort(-gains, axis=None, kind="stable")[:_NEW_PRODUCTS]
    return np.transpose(np.unravel_index(best, gains.shape))


def _backward(
    columns: np.ndarray, targets: np.ndarray, floor: float, needed: float
) -> tuple[list[int], np.ndarray]:
    """Drop the terms that later ones made needless, but never the first. Fit those that are left."""
    kept, gram, moments = list(range(columns.shape[1])), columns.T @ columns, targets @ columns
    while True:
        inverse = np.linalg.pinv(gram[np.ix_(kept, kept)], hermitian=True)
        coefficients = inverse @ moments[kept]
        error = max(targets @ targets - coefficients @ moments[kept], 0) + floor
        losses = (coefficients**2 / inverse.diagonal())[1:]
        if losses.min(initial=np.inf) > needed * error / len(targets):
            return kept, coefficients
        del kept[1 + losses.argmin()]
