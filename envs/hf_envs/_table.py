"""The sparse table of outcomes behind every known model, as planners and simulators read it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hf_envs._inputs import Range

_MOST_OUTCOMES = 30_000_000  # Some 1.2 GB, and several times that to build and to play.
_ROW_TOLERANCE = 1e-6
_FLOAT32_ROUNDING, _MOST_ROUNDING = 2.0**-24, 1e-3
# What `value_envelope` may spend: sweeps of a stationary table, or entries of an unrolled one.
_MOST_SWEEPS, _MOST_ENTRIES = 20_000, 10**9


class Outcomes(NamedTuple):
    """A row for each outcome of each pair. The number of a pair is state × actions + action."""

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
        """Build the outcomes from columns that are broadcast against each other."""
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

    def reward_range(self) -> Range:
        lowest, highest = (self.rewards - self.spreads).min(), (self.rewards + self.spreads).max()
        return float(lowest), float(highest)


def _zeros(size: Any) -> np.ndarray:
    """Return zeros that take no memory, since most models have no spreads and no costs."""
    return np.broadcast_to(0.0, size)


def _is_zeros(column: np.ndarray) -> bool:
    return column.strides == (0,) and column.dtype == float and not column[:1].any()


def with_bernoulli_noise(outcomes: Outcomes, limits: Range) -> Outcomes:
    """Pay either 0 or the limit on the reward's side, with the chances that keep the mean."""
    limit = np.where(outcomes.rewards < 0, *limits)
    chance = outcomes.rewards / limit
    exact = outcomes._replace(spreads=np.zeros_like(limit))
    paid = exact._replace(rewards=limit).scaled(chance)
    return paid.joined(exact._replace(rewards=np.zeros_like(limit)).scaled(1 - chance))


def with_uniform_noise(outcomes: Outcomes, limits: Range) -> Outcomes:
    """Spread each reward as widely as keeps it between 0 and the limit on its side."""
    size = np.abs(outcomes.rewards)
    limit = np.abs(np.where(outcomes.rewards < 0, *limits))
    return outcomes._replace(spreads=np.minimum(size, limit - size))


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
    unpaid = np.bincount(stays.pairs, np.where(pays, 0, stays.probabilities))
    looping = 1 - 1 / factor + unpaid[pairs]
    moves = outcomes.scaled(move_probability / factor).joined(stays.where(pays))
    return moves.joined(Outcomes.of(pairs, looping, pairs // width))


class Matrices(NamedTuple):
    """The transition matrix and the mean rewards, with a row for each legal pair.

    `moves` has a column for each state, and then one for termination. Its data are shared with the
    outcomes, so never sort or sum it in place.
    """

    moves: sparse.csr_array
    rewards: np.ndarray


class ModelLabels(NamedTuple):
    """What the user calls each state, and each action of each player."""

    states: Sequence[Any]
    actions: tuple[Sequence[Any], ...]


class ModelTable(NamedTuple):
    """Outcomes for each legal pair, sorted by pair.

    A table that depends on the step is *unrolled*: its state is step × S + the observation. The
    last step leads back to the first, so that its outcomes still say what is observed.
    """

    outcomes: Outcomes
    num_states: int
    actions: tuple[int, ...]  # The number of actions of each player.
    draw: Callable[[int], str] = "state {}".format
    # A mask of shape (states, actions) for each player.
    legal: tuple[np.ndarray, ...] | None = None
    steps: int | None = None  # The number of steps, if the table is unrolled.
    matrices: Matrices | None = None  # Rebuilt whenever the table is normalised.
    has_costs: bool = False
    labels: ModelLabels | None = None
    # What play that never ends is worth with no horizon: 0 if it pays nothing, or else +inf or -inf.
    endless: float = 0.0
    recipe: dict[str, Any] | None = None  # The id and options of an environment that plays it.

    @property
    def action_shape(self) -> tuple[int, int]:
        return self.actions[0], math.prod(self.actions[1:])

    @property
    def width(self) -> int:
        """The number of joint actions, legal or not."""
        return math.prod(self.actions)

    @property
    def is_game(self) -> bool:
        return len(self.actions) > 1

    @property
    def num_observations(self) -> int:
        return self.num_states // (self.steps or 1)

    def masks(self) -> tuple[np.ndarray, ...]:
        return self.legal or tuple(np.ones((self.num_states, n), bool) for n in self.actions)

    def legal_pairs(self) -> np.ndarray:
        """Flag the pairs that are legal."""
        first, *second = self.masks()
        return (first[:, :, None] & second[0][:, None] if second else first).ravel()

    def offsets(self) -> np.ndarray:
        """Return where each pair's outcomes begin. Pair p has `offsets[p]:offsets[p + 1]`."""
        return np.searchsorted(self.outcomes.pairs, np.arange(self.num_states * self.width + 1))

    def legal_offsets(self) -> np.ndarray:
        """Return the same as `offsets`, but with only the legal pairs numbered."""
        return self.offsets()[np.append(self.legal_pairs(), True)]

    def endings(self) -> np.ndarray:
        """Flag the outcomes that end an episode: they terminate, or the unrolled steps run out."""
        if self.steps is None:
            return self.outcomes.terminated
        return self.outcomes.terminated | (self.outcomes.successors < self.num_observations)

    def over(self, steps: int) -> "ModelTable":
        """Return the table unrolled for `steps`. One that is already unrolled can only be shortened."""
        size = self.num_observations
        if self.steps is None:
            outcomes = unroll([self.outcomes] * steps, size, self.width)
        else:
            outcomes = self.outcomes.where(self.outcomes.pairs < steps * size * self.width)
            outcomes = outcomes._replace(successors=outcomes.successors % (steps * size))
        legal = self.legal and tuple(np.resize(m, (steps * size, m.shape[1])) for m in self.legal)
        table = self._replace(outcomes=outcomes, num_states=steps * size, legal=legal, steps=steps)
        return table._replace(matrices=_matrices(table))

    def with_exit(self, pairs: np.ndarray) -> "ModelTable":
        """Add a last observation, to which these pairs lead at every step with reward 0."""
        size, steps, outcomes = self.num_observations, self.steps or 1, self.outcomes
        leaving = np.isin(outcomes.pairs % (size * self.width), pairs)
        outcomes = outcomes._replace(
            pairs=outcomes.pairs + outcomes.pairs // (size * self.width) * self.width,
            successors=outcomes.successors + outcomes.successors // size,
        )
        left = np.unique(outcomes.pairs[leaving])
        exits = (left // ((size + 1) * self.width) + 1) % steps * (size + 1) + size
        added = np.arange(1, steps + 1) * size
        return self._replace(
            outcomes=outcomes.where(~leaving).joined(Outcomes.of(left, 1, exits)),
            num_states=steps * (size + 1),
            labels=self.labels and self.labels._replace(states=[*self.labels.states, "omitted"]),
            draw=lambda state: "omitted" if state == size else self.draw(state),
            legal=self.legal and tuple(np.insert(m, added, True, axis=0) for m in self.legal),
        )

    def absorbing(self, terminal: np.ndarray) -> "ModelTable":
        """End the episode on entering a terminal state, which then loops and pays nothing."""
        if not len(terminal):
            return self
        flags, outcomes = np.zeros(self.num_observations, bool), self.outcomes
        flags[terminal] = True
        flags = np.resize(flags, self.num_states)
        entering = flags.take(outcomes.successors, mode="clip")
        outcomes = outcomes._replace(terminated=outcomes.terminated | entering)
        legal = self.legal and tuple(m | (flags & ~m.any(axis=1))[:, None] for m in self.legal)
        table = self._replace(legal=legal)
        pairs = np.flatnonzero(table.legal_pairs() & flags.repeat(self.width))
        later = (pairs // self.width + self.num_observations) % self.num_states
        loops, own = Outcomes.of(pairs, 1, later, 0, True), flags[outcomes.pairs // self.width]
        if not all(map(np.array_equal, outcomes.where(own), loops)):  # Spares two copies.
            outcomes = outcomes.where(~own).joined(loops)
        return table._replace(outcomes=outcomes)

    def normalised(self) -> "ModelTable":
        """Check that each legal pair has a distribution; sort, and drop what cannot happen."""
        allowed, outcomes = self.legal_pairs(), self.outcomes
        if (stuck := ~allowed.reshape(self.num_states, -1).any(axis=1)).any():
            raise ValueError(
                f"The model allows no action in {self._name(int(stuck.argmax()))}. Allow one, or "
                "list the state in `terminal`."
            )
        outcomes = outcomes.where(allowed[outcomes.pairs])
        self._refuse_faults(outcomes)
        totals = np.bincount(outcomes.pairs, outcomes.probabilities, len(allowed))
        num_terms = np.bincount(outcomes.pairs, minlength=len(allowed))
        if (wrong := allowed & ~sums_to_one(totals, num_terms)).any():
            pair = int(wrong.argmax())
            cure = (
                "each row sum to 1, list the states that end an episode in `terminal`, and rule out "
                "impossible actions with `legal`"
            )
            raise ValueError(
                f"The probabilities of {self._pair_name(pair)} sum to {totals[pair]:.9g}. Make "
                f"{'them sum to 1' if self.labels else cure}."
            )
        outcomes = outcomes.where(outcomes.probabilities > 0)
        outcomes = outcomes.scaled(1 / totals[outcomes.pairs])
        if (outcomes.pairs[1:] < outcomes.pairs[:-1]).any():
            outcomes = outcomes.where(np.argsort(outcomes.pairs, kind="stable"))
        table = self._replace(outcomes=outcomes, legal=None if allowed.all() else self.legal)
        return table._replace(matrices=_matrices(table))

    def _refuse_faults(self, outcomes: Outcomes) -> None:
        def refuse(rows: np.ndarray, fault: str) -> None:
            if rows.any():
                pair = int(outcomes.pairs[rows.argmax()])
                raise ValueError(f"The model gives {self._pair_name(pair)} {fault}.")

        unknown = (outcomes.successors < 0) | (outcomes.successors >= self.num_states)
        negative, last = ~(outcomes.probabilities >= 0), self.num_observations - 1
        refuse(negative, "a negative or NaN probability. Make each one at least 0")
        refuse(
            ~np.isfinite(outcomes.rewards),
            "a reward that is NaN or infinite. Make each one finite, and forbid actions with `legal`",
        )
        refuse(~np.isfinite(outcomes.costs), "a cost that is NaN or infinite. Make each one finite")
        refuse(unknown, f"an unknown successor. Number the states from 0 to {last}")

    def _name(self, state: int) -> str:
        step, observation = divmod(state, self.num_observations)
        label = self.labels.states[observation] if self.labels else observation
        return f"state {label!r}" if self.steps is None else f"step {step}, state {label!r}"

    def _pair_name(self, pair: int) -> str:
        state, joint = divmod(pair, self.width)
        actions: Any = divmod(joint, self.actions[1]) if self.is_game else (joint,)
        if self.labels:
            actions = tuple(own[i] for own, i in zip(self.labels.actions, actions, strict=True))
        return f"{self._name(state)}, action {actions if self.is_game else actions[0]!r}"


def _matrices(table: ModelTable) -> Matrices:
    outcomes, offsets, size = table.outcomes, table.legal_offsets(), table.num_states
    targets = outcomes.successors.astype(np.int32)
    if (ending := table.endings()).any():
        # A state that only ever terminates, with reward 0, can stand for the end. That keeps the
        # columns of dense rows in order.
        matters = ~ending | (outcomes.rewards != 0) | (outcomes.costs != 0)
        sources = outcomes.pairs // table.width
        is_idle = np.bincount(sources, matters, size) == 0
        targets[ending & (is_idle[sources] | ~is_idle[targets])] = size
    entries = outcomes.probabilities, targets, offsets.astype(np.int32)
    moves = sparse.csr_array(entries, (len(offsets) - 1, size + 1))
    moves.has_canonical_format  # noqa: B018  # Worked out on first use, and kept.
    return Matrices(moves, np.add.reduceat(outcomes.probabilities * outcomes.rewards, offsets[:-1]))


def unroll(steps: list[Outcomes], num_states: int, width: int) -> Outcomes:
    """Join the outcomes of each step into those of an unrolled table."""
    joined = Outcomes(*map(np.concatenate, zip(*steps, strict=True)))
    step = np.repeat(np.arange(len(steps)), [len(each.pairs) for each in steps])
    return joined._replace(
        pairs=joined.pairs + step * num_states * width,
        successors=joined.successors + (step + 1) % len(steps) * num_states,
    )


def require_size(outcomes: int, advice: str = "Use a smaller size, or fewer actions") -> None:
    """Refuse a model with too many outcomes. Call it before building the table."""
    if outcomes > _MOST_OUTCOMES:
        raise ValueError(
            f"That model would be past the limit of {_MOST_OUTCOMES:,} transitions, which is what a "
            f"table in memory can serve. {advice}."
        )


def sums_to_one(totals: np.ndarray, num_terms: np.ndarray | int) -> np.ndarray:
    """Return whether each total is 1, up to the error of normalising so many terms in float32."""
    rounding = np.minimum(num_terms * _FLOAT32_ROUNDING, _MOST_ROUNDING)
    return np.abs(totals - 1) <= _ROW_TOLERANCE + rounding


def value_envelope(table: ModelTable, steps: int | None, gamma: float) -> Range | None:
    """Bound the expected reward from any state, under any policy, over any span up to `steps`.

    Return None if that takes too long to prove.
    """
    assert table.matrices
    moves, paid = gamma * table.matrices.moves[:, :-1], table.matrices.rewards
    num_legal = table.legal_pairs().reshape(table.num_states, -1).sum(axis=1)
    first = num_legal.cumsum() - num_legal
    affordable = _MOST_SWEEPS if table.steps is None else _MOST_ENTRIES // (moves.nnz + 1)
    signed, best = np.stack([-paid, paid], axis=1), np.zeros((table.num_states, 2))
    for done in range(affordable + 1 if steps is None else steps):
        if done == affordable:
            return None
        longer = np.maximum.reduceat(signed + moves @ best, first).clip(min=0)
        if np.array_equal(longer, best):
            break
        best = longer
    return -float(best[:, 0].max()), float(best[:, 1].max())
