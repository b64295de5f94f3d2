"""Makes a stationary policy for the total reward end its episodes, in the empirical model."""

import contextlib
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._data.counts import Counts
from hf_agents._planning.exact.total_reward import TotalOptimum
from hf_agents._planning.graph import Graph
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy


def tried_mdp(counts: Counts, least_visits: int = 1, hidden: Any = ()) -> SparseMDP:
    """The empirical MDP. A pair with fewer visits is a self-loop that loses 1, and so is shunned.

    A step to a `hidden` successor is taken to keep its state.
    """
    (size, num_pairs), trusted = counts.sizes, counts.visits >= least_visits
    entries = counts.entries[np.append(trusted, False)[counts.entries["pair"]]]
    others, chances = np.flatnonzero(~trusted), entries["count"] / counts.visits[entries["pair"]]
    owners, successors = counts.layout.owners(), entries["successor"]
    successors = np.where(np.isin(successors, hidden), owners[entries["pair"]], successors)
    edges = (
        np.append(entries["pair"], others),
        np.append(successors % (size + 1), owners[others]),
    )
    moves = sparse.csr_array(
        (np.append(chances, np.ones(len(others))), tuple(each.astype(np.int32) for each in edges)),
        (num_pairs, size + 1),
    )
    rewards = np.bincount(entries["pair"], chances * entries["reward"], num_pairs)
    return SparseMDP(counts.layout.arena().joint, moves, np.where(trusted, rewards, -1.0), 1.0)


def ending(counts: Counts, strategy: Strategy) -> Strategy:
    """The first row of a deterministic strategy, changed in the states from which it may loop for ever.

    A plan for a long horizon may put off the end, since at its first step there is no hurry. In
    those states the exact optimum takes over, if it ends or is better. Between two ways to rest, the
    plan's is kept, since the other may only seem free for lack of samples.
    """
    mdp, first = tried_mdp(counts), counts.layout.arena().joint.first[:-1]
    pairs, size = first + strategy.choices[0], len(first)
    everything = np.ones(size, bool)

    def may_end(played: np.ndarray) -> np.ndarray:
        """Nothing is known of what follows an untried pair, so it counts as a way out."""
        ways_out = np.append(np.flatnonzero(counts.visits[played] == 0), size)
        return Graph(mdp.playing(played)).reaching(ways_out, everything)

    if len(stuck := np.flatnonzero(~may_end(pairs))):
        with contextlib.suppress(ArithmeticError):  # Rounding hides the optimum.
            whole = _with_ways_out(mdp, counts)
            best, own = TotalOptimum(whole), TotalOptimum(whole.playing(pairs))
            better = may_end(best.pairs)[:-1] | ~np.isclose(best.values, own.values, 1e-9, 0)
            at_risk = Graph(mdp.playing(pairs)).reaching(stuck, everything)[:-1]
            pairs = np.where(at_risk & better & np.isfinite(best.values), best.pairs, pairs)
    return Strategy.pure(pairs - first)


def _with_ways_out(mdp: SparseMDP, counts: Counts) -> SparseMDP:
    """An untried pair ends the episode, with a loss beyond any that has been seen."""
    untried, (size, num_pairs) = counts.visits == 0, counts.sizes
    loss = 10.0 * size * -min((counts.reward_span or (0,))[0], 0) + 1e-6
    ends = sparse.csr_array((untried * 1.0, np.full(num_pairs, size), np.arange(num_pairs + 1)))
    moves = sparse.diags_array(~untried * 1.0) @ mdp.moves + ends
    moves.eliminate_zeros()
    return mdp._replace(moves=moves, rewards=np.where(untried, -loss, mdp.rewards))
