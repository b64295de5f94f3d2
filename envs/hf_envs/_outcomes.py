"""The sparse table behind every known model, and its transformations."""

from typing import Any, NamedTuple

import numpy as np

from hf_envs._inputs import Range


class Outcomes(NamedTuple):
    """One row for each outcome of each pair. A pair's number is state × actions + action."""

    pairs: np.ndarray
    probabilities: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    spreads: np.ndarray  # The reward is uniform within this distance of its mean.
    costs: np.ndarray

    @classmethod
    def of(
        cls,
        pairs: Any,
        probabilities: Any,
        successors: Any,
        rewards: Any = 0.0,
        terminated: Any = False,
        spreads: Any = 0.0,
        costs: Any = 0.0,
    ) -> "Outcomes":
        columns = np.broadcast_arrays(
            pairs, probabilities, successors, rewards, terminated, spreads, costs
        )
        types = (np.int64, float, np.int64, float, bool, float, float)
        *varied, spreads, costs = (np.asarray(c, t) for c, t in zip(columns, types, strict=True))
        rare = (each.flatten() if each.any() else _zeros(each.size) for each in (spreads, costs))
        return cls(*(each.flatten() for each in varied), *rare)

    def where(self, rows: np.ndarray) -> "Outcomes":
        if rows.dtype == bool and rows.all():
            return self
        size = np.count_nonzero(rows) if rows.dtype == bool else len(rows)
        return Outcomes(*(_zeros(size) if _is_zeros(each) else each[rows] for each in self))

    def joined(self, other: "Outcomes") -> "Outcomes":
        size, columns = len(self.pairs) + len(other.pairs), zip(self, other, strict=True)
        return Outcomes(
            *(_zeros(size) if all(map(_is_zeros, c)) else np.concatenate(c) for c in columns)
        )

    def scaled(self, weights: Any) -> "Outcomes":
        return self._replace(probabilities=self.probabilities * weights)

    def mean_rewards(self, num_pairs: int) -> np.ndarray:
        return np.bincount(self.pairs, self.probabilities * self.rewards, num_pairs)

    def reward_range(self) -> Range:
        return float((self.rewards - self.spreads).min()), float(
            (self.rewards + self.spreads).max()
        )


def _zeros(size: Any) -> np.ndarray:
    """Most models have no spreads and no costs, and this takes no memory."""
    return np.broadcast_to(0.0, size)


def _is_zeros(column: np.ndarray) -> bool:
    return column.strides == (0,) and column.dtype == float and not column[:1].any()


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


def slowed(outcomes: Outcomes, width: int, factor: float, move_probability: float) -> Outcomes:
    """Make each pair a self-loop that pays nothing, except with probability 1/factor.

    In that case it pays as before. It then moves as before with `move_probability`, and otherwise
    keeps its state.
    """
    pairs = np.unique(outcomes.pairs)
    stays = outcomes._replace(
        successors=outcomes.pairs // width, terminated=np.zeros_like(outcomes.terminated)
    ).scaled((1 - move_probability) / factor)
    pays = (stays.rewards != 0) | (stays.spreads != 0) | (stays.costs != 0)
    looping = 1 - 1 / factor + np.bincount(stays.pairs, stays.probabilities * ~pays)[pairs]
    moves = outcomes.scaled(move_probability / factor).joined(stays.where(pays))
    return moves.joined(Outcomes.of(pairs, looping, pairs // width))
