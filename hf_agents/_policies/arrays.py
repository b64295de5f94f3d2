"""Reads a policy that is given as an array."""

from typing import Any

import numpy as np

from hf_agents._core.layout import ActionSets
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_envs._table import sums_to_one


def read_table(
    table: Any, num_states: int | None = None, num_actions: int | None = None
) -> PolicyTable:
    """Read probabilities of shape (S, A) or (H, S, A).

    If the sizes are given, an array of actions of shape (S,) or (H, S) is accepted too.
    """
    if callable(table) or hasattr(table, "predict"):
        raise TypeError(
            f"Expected a table of probabilities, not a {type(table).__name__}. evaluate() and "
            "certify() take an agent or a function as it is."
        )
    try:
        weights = np.array(table, float)
    except (TypeError, ValueError):
        weights = np.zeros(0)
    by_step = weights.ndim == 2 and weights.shape[1] == num_states != num_actions
    if num_actions and weights.size and (weights.ndim == 1 or by_step):
        weights = _one_hot(weights, num_actions)
    if weights.ndim not in (2, 3) or weights.size == 0:
        raise ValueError(
            "A policy's table must hold probabilities of shape (states, actions) or (steps, states, "
            "actions). For one action in each state, pass np.eye(num_actions)[actions]."
        )
    blank = (weights == 0).all(axis=-1)
    weights[blank] = 1 / weights.shape[-1]
    totals = weights.sum(axis=-1, keepdims=True)
    faulty = ~((weights >= 0).all(axis=-1) & sums_to_one(totals[..., 0], weights.shape[-1]))
    if faulty.any():
        row = tuple(np.argwhere(faulty)[0].tolist())
        raise ValueError(
            f"Row {list(row)} of the policy's table is {weights[row]}. Make each row "
            "probabilities that are at least 0 and sum to 1."
        )
    legal = ActionSets.full(*weights.shape[-2:])
    strategy = Strategy.mixed((weights / totals).reshape(-1, len(legal.actions)), legal)
    horizon = len(weights) if weights.ndim == 3 else None
    blanks = np.atleast_2d(blank) if blank.any() else None
    return PolicyTable(strategy, legal, weights.shape[-1], horizon, blank=blanks)


def _one_hot(actions: np.ndarray, num_actions: int) -> np.ndarray:
    flags = actions[..., None] == np.arange(num_actions)
    if (invalid := actions[~flags.any(axis=-1)]).size:
        raise ValueError(
            f"A policy of one action for each state needs whole numbers from 0 to {num_actions - 1}, "
            f"not {invalid[0]:g}. Probabilities have the shape (states, actions)."
        )
    return flags * 1.0
