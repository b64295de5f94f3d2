"""Stock control with lost sales."""

from typing import Any

import numpy as np
from scipy import special

from hf_envs._inputs import as_count, as_positive
from hf_envs._models import TabularMDP, from_table
from hf_envs._outcomes import Outcomes

_PRICE, _ORDER_COST, _UNIT_COST, _HOLDING_COST = 4, 3, 2, 0.2


def inventory(
    capacity: int = 20, horizon: int | None = 12, max_order: int = 10, demand: float = 5
) -> TabularMDP:
    """The state is the stock, from 0, and the action an order, which arrives at once.

    What exceeds `capacity` is paid for and lost. So is the Poisson demand that finds no stock. A
    sale pays 4, an order costs 3 plus 2 a unit, and a unit left over costs 0.2.
    """
    capacity, max_order = as_count(capacity, "capacity"), as_count(max_order, "max_order")
    return from_table(
        TabularMDP,
        _period(capacity, max_order, as_positive(demand, "demand")),
        capacity + 1,
        (max_order + 1,),
        horizon,
        reward_range=_reward_range(capacity, max_order),
        draw=lambda stock: f"[{'#' * stock:{capacity}}]",
    )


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
