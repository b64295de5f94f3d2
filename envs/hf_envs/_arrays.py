"""Reads models in the layouts that users and other libraries keep them in, and writes them back."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hf_envs._table import ModelTable, Outcomes, sums_to_one

_MOST_DENSE = 10**8  # The entries of the largest dense array that is written back.


class _Rows(NamedTuple):
    """A matrix with a row for each pair and a column for each successor."""

    matrix: Any
    # How the rows are indexed: by any step, then by state, then by each player's action.
    shape: tuple[int, ...]
    by_action: bool = False  # Whether it came as one matrix for each action.


def as_floats(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def read_arrays(transitions: Any, rewards: Any, costs: Any, legal: Any, players: int) -> ModelTable:
    rewards = _as_array(rewards, "rewards")
    rows = _read_transitions(transitions, getattr(rewards, "shape", ()), players)
    entries = sparse.coo_array(rows.matrix)
    size, actions, possible = rows.matrix.shape[1], rows.shape[-players:], entries.data != 0
    pairs, successors = (column[possible].astype(np.int64) for column in entries.coords)
    paid, forbidden = _read_rewards(rewards, "rewards", rows, players, pairs, successors)
    spent: Any = 0.0
    if costs is not None:
        costs = _as_array(costs, "costs")
        spent, _ = _read_rewards(costs, "costs", rows, players, pairs, successors)
    masks = None if legal is None else _read_legal(legal, rows.shape[:-players], actions)
    if players == 1 and forbidden.any():
        masks = (~forbidden.reshape(-1, *actions) & (masks[0] if masks else True),)
    steps = rows.shape[0] if len(rows.shape) > players + 1 else None
    if steps:
        successors += (pairs // (size * math.prod(actions)) + 1) % steps * size
    outcomes = Outcomes.of(pairs, entries.data[possible], successors, paid, costs=spent)
    table = ModelTable(outcomes, size * (steps or 1), actions, legal=masks, steps=steps)
    return table._replace(has_costs=costs is not None)


def _as_array(values: Any, name: str) -> Any:
    return (
        values if sparse.issparse(values) or _sparse_list_shape(values) else as_floats(values, name)
    )


def _sparse_list_shape(values: Any) -> tuple[int, ...]:
    """Return the lengths of the nested lists around sparse matrices, or () for anything else."""
    listed = isinstance(values, list | tuple) or (
        isinstance(values, np.ndarray) and values.dtype == object and values.ndim > 0
    )
    if not listed or not len(values):
        return ()
    inner = _sparse_list_shape(values[0])
    return (len(values), *inner) if inner or any(map(sparse.issparse, values)) else ()


def _stacked(values: Any, players: int, name: str) -> tuple[Any, tuple[int, ...], bool]:
    """Stack nested lists of sparse matrices into one.

    Also return the lists' lengths, and whether the innermost lists run over actions.
    """
    lengths = _sparse_list_shape(values)
    for _ in lengths[1:]:
        values = [inner for each in values for inner in each]
    matrices = [sparse.csr_array(each) for each in values]
    if len(matrices) != math.prod(lengths) or len({each.shape for each in matrices}) > 1:
        raise ValueError(f"The sparse matrices of {name} differ in shape. Give them all the same.")
    stack, (rows, size) = sparse.vstack(matrices, format="csr"), matrices[0].shape
    if rows != size or len(lengths) < players:
        return stack, lengths, False
    order = np.arange(stack.shape[0]).reshape(-1, math.prod(lengths[-players:]), size)
    return stack[order.transpose(0, 2, 1).ravel()], lengths, True


def _read_transitions(transitions: Any, reward_shape: tuple[int, ...], players: int) -> _Rows:
    steps: tuple[int, ...] = ()
    if _sparse_list_shape(transitions):
        transitions, steps, by_action = _stacked(transitions, players, "transitions")
        if by_action and len(steps) <= players + 1:
            shape = *steps[:-players], transitions.shape[1], *steps[-players:]
            return _Rows(transitions, shape, True)
    elif not sparse.issparse(transitions):
        transitions = as_floats(transitions, "transitions")
    shape, actions = transitions.shape, ", ".join("AB"[:players])
    if min(shape, default=0) > 0:
        if sparse.issparse(transitions) and len(shape) == 2 and len(steps) <= 1:
            width = shape[0] // (shape[1] * math.prod(steps))
            sides = (width,) if players == 1 else reward_shape[len(steps) + 1 :][:2]
            if len(sides) == players and math.prod((*steps, shape[1], *sides)) == shape[0]:
                return _Rows(transitions, (*steps, shape[1], *sides))
        elif len(shape) - players in (2, 3) and shape[-players - 2] == shape[-1]:
            return _Rows(transitions.reshape((-1, shape[-1])), shape[:-1])
    swapped = players == 1 and len(shape) == 3 and shape[1] == shape[2]
    hint = " For (A, S, S), pass np.swapaxes(transitions, 0, 1)." if swapped else ""
    raise ValueError(
        f"transitions has shape {shape}. Give an array of shape (S, {actions}, S), or (H, S, "
        f"{actions}, S) if it depends on the step; a sparse matrix with one row for each state and "
        f"action, beside rewards of shape (S, {actions}); or a list of one sparse (S, S) matrix for "
        f"each action.{hint}"
    )


def _read_rewards(
    rewards: Any, name: str, rows: _Rows, players: int, pairs: np.ndarray, successors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the reward or the cost of each outcome, and for each pair whether it pays -inf."""
    size, full = rows.matrix.shape[1], (*rows.shape, rows.matrix.shape[1])
    if lengths := _sparse_list_shape(rewards):
        rewards = _stacked(rewards, players, name)[0]
    elif rows.by_action and len(rows.shape) == 2:  # pymdptoolbox's layouts.
        if rewards.shape == full and size == rows.shape[1] > 1:
            raise ValueError(
                f"{name} of shape {full} could be (S, A, S) or (A, S, S). Give a list of one "
                "sparse matrix for each action, like the transitions, or means of shape (S, A)."
            )
        if rewards.shape == (size,):
            rewards = np.broadcast_to(rewards[:, None], rows.shape)
        elif rewards.shape == (rows.shape[1], size, size):
            rewards = rewards.transpose(1, 0, 2)
    if rewards.shape == rows.shape and not lengths:
        means = (rewards.toarray() if sparse.issparse(rewards) else rewards).ravel()
        return means[pairs], means == -np.inf
    if rewards.shape not in (full, rows.matrix.shape):
        raise ValueError(
            f"{name} has shape {rewards.shape}, but these transitions need {rows.shape} or {full}. "
            "If either depends on the step, give both a leading axis of steps, as np.broadcast_to does."
        )
    matrix = rewards.reshape(rows.matrix.shape)
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    paid = matrix[pairs, successors] if len(pairs) else np.zeros(0)
    forbidden = (matrix == -np.inf).sum(axis=1) == size
    forbidden[pairs[paid == -np.inf]] = True
    return paid, forbidden


def _read_legal(
    legal: Any, states: tuple[int, ...], actions: tuple[int, ...]
) -> tuple[np.ndarray, ...]:
    """Return a mask for each player. `states` is (S,) or (H, S), and one mask may serve all steps."""
    is_game = len(actions) > 1
    sides = legal if is_game and isinstance(legal, Iterable) else [legal]
    masks = [as_floats(mask, "legal") for mask in sides]
    if len(masks) != len(actions) or not all(
        mask.shape in ((*states, n), (states[-1], n)) and np.isin(mask, (0, 1)).all()
        for mask, n in zip(masks, actions, strict=True)
    ):
        shapes = " and ".join(str((states[-1], n)) for n in actions)
        kind = "a pair of arrays" if is_game else "an array"
        raise ValueError(f"legal must be {kind} of true and false, of shape {shapes}.")
    return tuple(
        np.broadcast_to(mask == 1, (*states, n)).reshape(-1, n)
        for mask, n in zip(masks, actions, strict=True)
    )


def read_toy_text(P: Any, initial: Any) -> tuple[ModelTable, np.ndarray]:
    """Return the table of Gymnasium's toy-text layout `P[state][action]`, and its terminal states."""
    try:
        rows = [
            (state, action, probability, successor, reward, terminated)
            for state, choices in _numbered(P)
            for action, listed in _numbered(choices)
            for probability, successor, reward, terminated in listed
        ]
        size = max(state for state, _ in _numbered(P)) + 1
        width = max(action for _, choices in _numbered(P) for action, _ in _numbered(choices)) + 1
        states, actions, *columns = zip(*rows, strict=True)
        outcomes = Outcomes.of(np.multiply(states, width) + actions, *columns)
    except (TypeError, ValueError, LookupError) as error:
        raise ValueError(
            "P[state][action] must list (probability, successor, reward, terminated), with states "
            f"and actions numbered from 0 ({error!r})."
        ) from None
    legal = np.zeros((size, width), bool)
    legal.flat[outcomes.pairs] = True
    actionless = np.flatnonzero(~legal.any(axis=1))
    outcomes = outcomes.where(outcomes.probabilities != 0)
    legal.flat[outcomes.pairs[outcomes.rewards == -np.inf]] = False
    table = ModelTable(outcomes, size, (width,), legal=(legal,)).absorbing(actionless).normalised()
    # A state is terminal if episodes only ever end there.
    successors, terminated = table.outcomes.successors, table.outcomes.terminated
    live = np.union1d(np.flatnonzero(read_start(initial, size)), successors[~terminated])
    return table, np.union1d(np.setdiff1d(successors[terminated], live), actionless)


def _numbered(entries: Any) -> list[tuple[int, Any]]:
    if not isinstance(entries, Mapping):
        return list(enumerate(entries))
    if invalid := [key for key in entries if key != int(key) or key < 0]:
        raise KeyError(invalid[0])
    return [(int(key), entries[key]) for key in sorted(entries)]


def read_states(states: Any, num_states: int, name: str) -> np.ndarray:
    listed = np.ravel(list(states) if isinstance(states, set | frozenset) else states)
    if listed.dtype == bool and listed.size == num_states:
        return np.flatnonzero(listed)
    if not np.isin(listed, np.arange(num_states)).all():
        raise ValueError(f"{name} must name states from 0 to {num_states - 1}, not {states!r}.")
    return np.unique(listed.astype(np.int64))


def read_start(initial: Any, num_states: int) -> np.ndarray:
    """Return the start distribution, from one state or from a probability for each."""
    if np.ndim(initial) == 0:
        weights = np.bincount(read_states(initial, num_states, "initial"), minlength=num_states)
    else:
        weights = np.asarray(initial, float)
    fits = weights.shape == (num_states,) and (weights >= 0).all()
    if not fits or not sums_to_one(weights.sum(), int(np.count_nonzero(weights))):
        raise ValueError(
            f"initial must be one state, or {num_states} probabilities that sum to 1: {initial!r}."
        )
    return weights / weights.sum()


def state_axes(table: ModelTable) -> tuple[int, ...]:
    """Return the leading axes of a model's arrays: (S,), or (H, S) if it depends on the step."""
    return (table.num_states,) if table.steps is None else (table.steps, table.num_observations)


def write_transitions(table: ModelTable, terminal: np.ndarray) -> Any:
    outcomes, size = table.outcomes, table.num_observations
    kept = outcomes.where(~outcomes.terminated | np.isin(outcomes.successors % size, terminal))
    shape = table.num_states * table.width, size
    matrix = sparse.csr_array((kept.probabilities, (kept.pairs, kept.successors % size)), shape)
    if math.prod(shape) <= _MOST_DENSE:
        return matrix.toarray().reshape(*state_axes(table), *table.actions, size)
    if table.steps is None:
        return matrix
    rows = size * table.width
    return [matrix[step * rows : (step + 1) * rows] for step in range(table.steps)]


def write_means(table: ModelTable, values: np.ndarray, illegal: float) -> np.ndarray:
    """Return each pair's mean of its outcomes' `values`. One that never varies stays exact."""
    pairs, legal = table.outcomes.pairs, table.legal_pairs()
    constant = np.full(len(legal), illegal)
    constant[pairs] = values
    varies = np.bincount(pairs, values != constant[pairs], len(legal)) > 0
    means = np.bincount(pairs, table.outcomes.probabilities * values, len(legal))
    return np.where(varies, means, constant).reshape(*state_axes(table), *table.actions)
