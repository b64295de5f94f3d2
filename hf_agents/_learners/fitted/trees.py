"""Decision trees that give the distribution of one digit from some others.

A tree is grown greedily, and a split is kept if it raises the Dirichlet marginal likelihood by more
than the cost of naming it (Friedman & Goldszmidt, 1996). Unlike a table over the parents, it can single
out the one action that matters to a component.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel, kernel

COLUMN, LOW, HIGH, INSIDE, OUTSIDE = range(5)  # The columns of `Tree.nodes`.
LEAF = -1  # In place of a column.
_PARENT_WEIGHT = 0.5  # A node leans on its parent's distribution as on this many samples.
_CREDIT = (
    1.6  # Splits that lose up to this many times their cost are followed, in case they pay later.
)
_DEEPEST = 30


class Tree(NamedTuple):
    """An inner node sends a row to its child INSIDE if LOW ≤ row[COLUMN] ≤ HIGH. Node 0 is the root.

    Attributes:
        chances: A row for each node, with the probability of each class.
        score: The log marginal likelihood of the samples, less the cost of the splits.
    """

    nodes: np.ndarray
    chances: np.ndarray
    score: float

    @property
    def parents(self) -> set[int]:
        return set(self.nodes[:, COLUMN].tolist()) - {LEAF}

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The probability of each class, with a row for each row of inputs."""
        return self.chances[_leaves(self.nodes, np.ascontiguousarray(inputs))]


def fit_tree(
    inputs: np.ndarray, radices: np.ndarray, classes: np.ndarray, size: int, weights: np.ndarray
) -> Tree:
    """Fit `classes`, which are below `size`, on as many columns of `inputs` as there are `radices`."""
    offsets, nodes, chances = np.append(0, radices.cumsum()), list[list[int]](), list[np.ndarray]()
    cost = math.log(max(np.where(radices > 2, 2 * radices - 3, radices - 1).sum(), 2))

    def grow(rows: np.ndarray, prior: np.ndarray, debt: float, depth: int) -> float:
        """Add the subtree of these rows, and return what it gains over a leaf."""
        node, counts = len(nodes), np.bincount(classes[rows], weights[rows], size)
        nodes.append([LEAF] * 5)
        chances.append(own := (counts + _PARENT_WEIGHT * prior) / (counts.sum() + _PARENT_WEIGHT))
        if np.count_nonzero(counts) < 2 or depth == _DEEPEST:
            return 0.0
        gain, column, low, high = _best_split(inputs, offsets, classes, weights, rows, counts)
        if (debt := max(debt + cost - gain, 0)) > _CREDIT * cost:
            return 0.0
        values, gain = inputs[rows, column], gain - cost
        inside = (low <= values) & (values <= high)
        gain += grow(rows[inside], own, debt, depth + 1)
        nodes[node] = [column, low, high, node + 1, len(nodes)]
        gain += grow(rows[~inside], own, debt, depth + 1)
        if gain <= 0:
            nodes[node:], chances[node:] = [[LEAF] * 5], [own]
        return max(gain, 0.0)

    gain = grow(np.arange(len(classes)), np.full(size, 1 / size), 0.0, 0)
    counts = np.bincount(classes, weights, size)
    return Tree(np.array(nodes), np.array(chances), gain + _evidence(counts[counts > 0]))


@inner_kernel
def _evidence(counts: np.ndarray) -> float:
    """The log marginal likelihood, under a uniform Dirichlet prior with a weight of one sample."""
    prior, total, result = 1 / max(len(counts), 1), 0.0, 0.0
    for count in counts:
        if count > 1e-9:
            total, result = total + count, result + math.lgamma(count + prior) - math.lgamma(prior)
    return result - math.lgamma(total + 1)


@kernel
def _best_split(
    inputs: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
) -> tuple[float, int, int, int]:
    """The gain, column, low and high of the best test, which is for one value or for all up to one."""
    places, size = np.zeros(len(counts), np.int64), 0
    for k in range(len(counts)):
        places[k], size = size, size + (counts[k] > 0)
    table, whole = np.zeros((offsets[-1], size)), np.zeros(size)
    for row in rows:
        place, weight = places[classes[row]], weights[row]
        whole[place] += weight
        for column in range(len(offsets) - 1):
            table[offsets[column] + inputs[row, column], place] += weight

    best, unsplit = (-np.inf, 0, 0, 0), _evidence(whole)
    up_to, rest = np.zeros(size), np.zeros(size)
    for column in range(len(offsets) - 1):
        radix = offsets[column + 1] - offsets[column]
        for value in range(radix if radix > 2 else radix - 1):
            alone, seen = table[offsets[column] + value], 0.0
            for k in range(size):
                up_to[k], seen = (up_to[k] if value else 0.0) + alone[k], seen + alone[k]
            for low in range(0, value + 1 if seen else 0, max(value, 1)):
                inside, others = alone if low else up_to, 0.0
                for k in range(size):
                    rest[k] = whole[k] - inside[k]
                    others += rest[k]
                gain = _evidence(inside) + _evidence(rest) - unsplit
                if others > 1e-9 and gain > best[0] + 1e-9:
                    best = gain, column, low, value
    return best


@inner_kernel
def leaf_of(nodes: np.ndarray, node: int, row: np.ndarray) -> int:
    while nodes[node, COLUMN] != LEAF:
        is_inside = nodes[node, LOW] <= row[nodes[node, COLUMN]] <= nodes[node, HIGH]
        node = nodes[node, INSIDE] if is_inside else nodes[node, OUTSIDE]
    return node


@kernel
def _leaves(nodes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    leaves = np.empty(len(inputs), np.int64)
    for i in range(len(inputs)):
        leaves[i] = leaf_of(nodes, 0, inputs[i])
    return leaves
