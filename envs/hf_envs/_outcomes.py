"""The sparse table behind every known model, and its transformations."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hf_envs._inputs import Range

_SUM_TOLERANCE = 1e-6  # Admits rows written in float32.


class Outcomes(NamedTuple):
    """One row for each thing that can follow a pair, which is state × actions + action."""

    pairs: np.ndarray
    probabilities: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    spreads: np.ndarray  # The reward is uniform within this distance of its mean.

    @classmethod
    def of(
        cls,
        pairs: Any,
        probabilities: Any,
        successors: Any,
        rewards: Any = 0.0,
        terminated: Any = False,
        spreads: Any = 0.0,
    ) -> "Outcomes":
        columns = np.broadcast_arrays(
            pairs, probabilities, successors, rewards, terminated, spreads
        )
        types = (np.int64, float, np.int64, float, bool, float)
        return cls(*(np.array(c, t).ravel() for c, t in zip(columns, types, strict=True)))

    def where(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(*(column[rows] for column in self))

    def joined(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(*map(np.concatenate, zip(self, other, strict=True)))

    def scaled(self, weights: Any) -> "Outcomes":
        return self._replace(probabilities=self.probabilities * weights)

    def reward_range(self) -> Range:
        return float((self.rewards - self.spreads).min()), float(
            (self.rewards + self.spreads).max()
        )


def read_arrays(
    transitions: Any, rewards: Any, players: int
) -> tuple[Outcomes, int, tuple[int, ...]]:
    """Read dense or sparse arrays into outcomes, a number of states and one of actions a player."""
    actions_text = ", ".join("AB"[:players])
    rewards = rewards if sparse.issparse(rewards) else as_floats(rewards, "rewards")
    if sparse.issparse(transitions) and transitions.ndim == 2:
        rows, states = transitions.shape
        actions = (rows // states,) if players == 1 else rewards.shape[1:3]
        fits = len(actions) == players and states * np.prod(actions) == rows
    else:
        if not sparse.issparse(transitions):
            transitions = as_floats(transitions, "transitions")
        shape = transitions.shape
        fits = len(shape) == players + 2 and shape[0] == shape[-1] and min(shape) > 0
        states, actions = (shape[0], shape[1:-1]) if fits else (0, ())
    if not fits:
        raise ValueError(
            f"transitions has shape {transitions.shape}. Give an array of shape "
            f"(S, {actions_text}, S), or a sparse matrix with one row for each state and action "
            f"beside rewards of shape (S, {actions_text})."
        )
    table = sparse.coo_array(transitions.reshape((-1, states)))
    pairs, successors = table.coords
    if rewards.shape == (states, *actions):
        paid = (rewards.toarray() if sparse.issparse(rewards) else rewards).ravel()[pairs]
    elif rewards.shape in ((states, *actions, states), table.shape):
        paid = sparse.csr_array(rewards.reshape(table.shape))[pairs, successors]
    else:
        raise ValueError(
            f"rewards has shape {rewards.shape}, but these transitions need "
            f"{(states, *actions)} or {(states, *actions, states)}."
        )
    return Outcomes.of(pairs, table.data, successors, paid), states, tuple(map(int, actions))


def as_floats(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def normalised(outcomes: Outcomes, num_states: int, num_actions: int) -> Outcomes:
    """Check that each pair has a distribution; sort by pair and drop what cannot happen."""

    def place(pair: int) -> str:
        return f"state {pair // num_actions}, action {pair % num_actions}"

    faults = {
        "a negative or NaN probability. Make each one at least 0": ~(outcomes.probabilities >= 0),
        "a reward that is NaN or infinite. Make each one finite": ~np.isfinite(outcomes.rewards),
        f"an unknown successor. Number the states from 0 to {num_states - 1}": (
            (outcomes.successors < 0) | (outcomes.successors >= num_states)
        ),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise ValueError(f"The model gives {place(outcomes.pairs[rows.argmax()])} {fault}.")
    totals = np.bincount(outcomes.pairs, outcomes.probabilities, num_states * num_actions)
    worst = int(np.abs(totals - 1).argmax())
    if abs(totals[worst] - 1) > _SUM_TOLERANCE:
        raise ValueError(
            f"The probabilities of {place(worst)} sum to {totals[worst]:.9g}. Make each row sum "
            "to 1, and list the states that end an episode in `terminal`."
        )
    outcomes = outcomes.scaled(1 / totals[outcomes.pairs]).where(outcomes.probabilities > 0)
    return outcomes.where(np.argsort(outcomes.pairs, kind="stable"))


def with_bernoulli_noise(outcomes: Outcomes, ends: Range) -> Outcomes:
    """Pay the end of the range on the reward's side, or else 0, so as to keep the mean."""
    end = np.where(outcomes.rewards < 0, *ends)
    chance = outcomes.rewards / end
    exact = outcomes._replace(spreads=np.zeros_like(end))
    paid = exact._replace(rewards=end).scaled(chance)
    return paid.joined(exact._replace(rewards=np.zeros_like(end)).scaled(1 - chance))


def with_uniform_noise(outcomes: Outcomes, ends: Range) -> Outcomes:
    """Spread each reward as widely as keeps it between 0 and the end of the range on its side."""
    size = np.abs(outcomes.rewards)
    end = np.abs(np.where(outcomes.rewards < 0, *ends))
    return outcomes._replace(spreads=np.minimum(size, end - size))


def value_envelope(outcomes: Outcomes, num_states: int, steps: int) -> Range | None:
    """Bound the expected reward from any state, under any policy, over any span up to `steps`.

    Returns None if that takes too long to prove.
    """
    affordable = 20_000
    onward = outcomes.probabilities * ~outcomes.terminated
    moves = sparse.csr_array(
        (onward, (outcomes.pairs, outcomes.successors)), (outcomes.pairs[-1] + 1, num_states)
    )
    paid = np.bincount(outcomes.pairs, outcomes.probabilities * outcomes.rewards)
    signed = np.stack([-paid, paid], axis=1)
    best = np.zeros((num_states, 2))
    for done in range(steps):
        if done == affordable:
            return None
        longer = (signed + moves @ best).reshape(num_states, -1, 2).max(axis=1).clip(min=0)
        if np.array_equal(longer, best):
            break
        best = longer
    return -float(best[:, 0].max()), float(best[:, 1].max())
