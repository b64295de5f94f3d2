"""Solves a turn-based game with no horizon and no discount.

Value iteration proposes a deterministic strategy for each side, one strongly connected component at a
time. It may settle on the wrong values, so each strategy is then evaluated against a best response.
"""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import Arena
from hf_agents._planning.exact.proper_iteration import flags_of
from hf_agents._planning.exact.strategy_iteration import Guarantee
from hf_agents._planning.exact.total_reward import TotalOptimum
from hf_agents._planning.graph import Graph
from hf_agents._planning.sparse_mdp import SparseMDP

_SETTLED = 1e-10  # A change of values, relative to the largest reward.
_MOST_BACKUPS = 30_000_000  # Of the states of one component.


def is_turn_based(arena: Arena) -> bool:
    return not ((arena.first_side.widths > 1) & (arena.second_side.widths > 1)).any()


def turn_based_guarantees(mdp: SparseMDP, arena: Arena, tolerance: float) -> list[Guarantee]:
    graph, signs = Graph(mdp), np.where(arena.second_side.widths > 1, -1.0, 1.0)
    components, pairs = (
        graph.components(np.ones(len(mdp.rewards), bool)),
        mdp.legal.first[:-1].copy(),
    )
    dynamics, settled = (
        (mdp.legal.first, *mdp.rows(), mdp.rewards),
        _SETTLED * np.abs(mdp.rewards).max(),
    )
    _iterate(*dynamics, signs, *components[1:], settled, np.zeros(graph.size + 1), pairs)
    guarantees, played = [], flags_of(pairs, np.zeros(len(mdp.rewards), bool))
    for side, sign in enumerate((1, -1)):
        replies, faced = (
            played | (signs != sign)[graph.owners],
            mdp._replace(rewards=-sign * mdp.rewards),
        )
        values = TotalOptimum(faced, replies, pairs, graph=graph).proved(tolerance).values
        weights = np.zeros(len(arena[side].actions))
        weights[arena[side].first[:-1] + (pairs - mdp.legal.first[:-1]) * (signs == sign)] = 1
        guarantees.append(Guarantee(weights, -values))
    return guarantees


@kernel
def _iterate(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    signs: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    settled: float,
    values: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """A choice is kept unless another beats it, so that a side does not turn to a loop that ties."""
    for c in range(len(bounds) - 1):
        for _ in range(100 + _MOST_BACKUPS // (100 + bounds[c + 1] - bounds[c])):
            change = 0.0
            for i in range(bounds[c], bounds[c + 1]):
                s = order[i]
                best, own, choice = -np.inf, 0.0, 0
                for pair in range(first[s], first[s + 1]):
                    q, at, stop = rewards[pair], np.uint64(offsets[pair]), offsets[pair + 1]
                    while at < stop:
                        q, at = q + probabilities[at] * values[successors[at]], at + np.uint64(1)
                    q *= signs[s]
                    own = q if pair == pairs[s] else own
                    best, choice = (q, pair) if q > best else (best, choice)
                if best > own + 1e-14 * abs(own):
                    pairs[s] = choice
                change, values[s] = max(change, abs(signs[s] * best - values[s])), signs[s] * best
            if change <= settled:
                break
