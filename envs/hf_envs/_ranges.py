"""The ranges of rewards, values and returns that follow from what can happen in a model.

They depend on which outcomes are possible, and never on how likely those are.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_envs._inputs import Range
from hf_envs._models import TabularModel, model_table

_STEPS = 256  # Longer sums are bounded by stretches of this many steps.
_ROUNDING = 1e-12  # The relative error that is allowed for each step.


class Ranges(NamedTuple):
    reward_range: Range
    value_range: Range | None
    return_range: Range | None


def successor_graph(model: TabularModel) -> sparse.csr_array:
    table = model_table(model)
    onward = table.outcomes.where(~table.endings())
    edges = (onward.pairs // table.width).astype(np.int32), onward.successors.astype(np.int32)
    return sparse.csr_array((np.ones(len(onward.pairs)), edges), (table.num_states,) * 2)


def reachable(model: TabularModel, steps: int | None = None) -> np.ndarray:
    """Flag the states in which an episode can act, within so many steps or ever."""
    starts, graph = np.flatnonzero(model.initial), successor_graph(model)
    depths = csgraph.dijkstra(graph, indices=starts, unweighted=True, min_only=True)
    return depths < (steps or np.inf)


def possible_ranges(model: TabularModel) -> Ranges:
    table, states = model_table(model), reachable(model)
    rewards = table.outcomes.where(states[table.outcomes.pairs // table.width]).reward_range()
    losses, gains = (_greatest_totals(model, states, sign) for sign in (-1, 1))
    ranges = ((0.0 - loss, gain) for loss, gain in zip(losses, gains, strict=True))
    return Ranges(rewards, *(each if np.isfinite(each).any() else None for each in ranges))


def _greatest_totals(model: TabularModel, states: np.ndarray, sign: int) -> tuple[float, float]:
    """Bound the total of sign × reward from these states over any span, and that of an episode.

    With no horizon and no discount, the second bound covers every partial sum too. With k steps
    left, the greatest total is W_k(s) = max over the outcomes of s of r + γ·W_{k-1}(s').
    """
    table, gamma, horizon = model_table(model), model.gamma, model.horizon or math.inf
    outcomes, first = table.outcomes, table.offsets()[: -1 : table.width]
    paid, discounts = (
        sign * outcomes.rewards + outcomes.spreads,
        np.where(table.endings(), 0, gamma),
    )
    totals, starts = np.zeros(table.num_states), np.flatnonzero(model.initial)
    of_span, of_episode, is_total = -math.inf, -math.inf, (horizon, gamma) == (math.inf, 1)
    for step in range(1, _STEPS + 1):
        previous = totals
        totals = np.maximum.reduceat(paid + discounts * previous[outcomes.successors], first)
        of_span = max(of_span, totals[states].max())
        of_episode = max(totals[starts].max(), of_episode if is_total else -math.inf)
        if step == horizon or np.array_equal(totals[states], previous[states]):
            return _rounded_up(of_span), _rounded_up(of_episode)
    if of_span <= 0:
        return _rounded_up(of_span), _rounded_up(of_episode)
    if (paid[discounts > 0] <= 0).all():  # Only a last step pays.
        return (_rounded_up(of_span),) * 2
    stretches = np.ceil(horizon / _STEPS)
    if gamma < 1:
        stretches = min(stretches, -1 / math.expm1(_STEPS * math.log(gamma)))
    return (_rounded_up(of_span * stretches),) * 2


def _rounded_up(total: float) -> float:
    """Add an allowance for rounding, unless the total is a whole number and so is exact."""
    return (
        float(total if np.floor(total) == total else total + _ROUNDING * _STEPS * abs(total)) + 0.0
    )
