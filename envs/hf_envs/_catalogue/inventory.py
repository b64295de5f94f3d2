"""Stock control with lost sales."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from hf_envs._inputs import as_count, as_horizon, as_number, as_positive
from hf_envs._models import TabularMDP, from_table
from hf_envs._outcomes import Outcomes
from hf_envs._table import ModelTable, require_size, unroll

_PRICE, _ORDER_COST, _UNIT_COST, _HOLDING_COST = 4, 3, 2, 0.2


def inventory(
    capacity: int = 20, horizon: int | None = 12, max_order: int = 10, demand: float = 5
) -> TabularMDP:
    """The state is the stock, from 0, and the action an order, which arrives at once.

    Stock beyond `capacity` is paid for and lost. Demand is Poisson, and what finds no stock is lost.
    A sale pays 4, an order costs 3 plus 2 a unit, and a unit left over costs 0.2.
    """
    capacity, max_order = as_count(capacity, "capacity"), as_count(max_order, "max_order")
    require_size((capacity + 1) ** 2 * (max_order + 1), "Use a smaller capacity or max_order")
    return from_table(
        TabularMDP,
        _period(capacity, max_order, as_positive(demand, "demand")),
        capacity + 1,
        (max_order + 1,),
        horizon,
        reward_range=_reward_range(capacity, max_order),
        draw=partial(_draw, capacity),
    )


def seasonal_inventory(
    capacity: int = 20,
    horizon: int = 12,
    max_order: int = 10,
    demand: float = 5,
    amplitude: float = 0.8,
    period: int = 12,
) -> TabularMDP:
    """The inventory whose mean demand at step h is demand·(1 + amplitude·sin(2πh/period))."""
    capacity, max_order = as_count(capacity, "capacity"), as_count(max_order, "max_order")
    steps, period, swing = (
        as_horizon(horizon),
        as_count(period, "period"),
        as_number(amplitude, "amplitude"),
    )
    if not 0 <= swing < 1:
        raise ValueError(f"amplitude must be at least 0 and below 1, not {amplitude!r}.")
    size, width = capacity + 1, max_order + 1
    require_size(steps * size**2 * width, "Use a smaller horizon, capacity or max_order")
    waves = 1 + swing * np.sin(2 * np.pi * np.arange(min(period, steps)) / period)
    seasons = [_period(capacity, max_order, mean) for mean in as_positive(demand, "demand") * waves]
    outcomes = unroll([seasons[step % period] for step in range(steps)], size, width)
    table = ModelTable(outcomes, steps * size, (width,), partial(_draw, capacity), steps=steps)
    return TabularMDP(table, None, reward_range=_reward_range(capacity, max_order))


def _draw(capacity: int, stock: int) -> str:
    return f"[{'#' * stock:{capacity}}]"


def _period(capacity: int, max_order: int, demand: float) -> Outcomes:
    """One outcome for each number of units sold."""
    stock, order, sold = np.indices((capacity + 1, max_order + 1, capacity + 1))
    shelf = np.minimum(stock + order, capacity)
    exactly = np.exp(special.xlogy(sold, demand) - demand - special.gammaln(sold + 1))
    chances = np.where(sold < shelf, exactly, special.gammainc(sold, demand))
    outcomes = Outcomes.of(
        stock * (max_order + 1) + order, chances, shelf - sold, _profit(order, sold, shelf - sold)
    )
    return outcomes.where((sold <= shelf).ravel())


def _profit(order: Any, sold: Any, left: Any) -> Any:
    return _PRICE * sold - _ORDER_COST * (order > 0) - _UNIT_COST * order - _HOLDING_COST * left


def _reward_range(capacity: int, max_order: int) -> tuple[float, float]:
    return _profit(max_order, 0, capacity), _profit(0, capacity, 0)
