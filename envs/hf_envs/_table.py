"""A model as the planners and the simulators read it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hf_envs._inputs import Range
from hf_envs._outcomes import Outcomes

_MOST_OUTCOMES = 30_000_000  # Some 1.2 GB, and several times that to build and to play.
_ROW_TOLERANCE = 1e-6
_FLOAT32_ROUNDING = 2.0**-24


class Matrices(NamedTuple):
    """A row for each legal pair. `moves` has a column for each state, and then one for the end.

    It shares the outcomes' probabilities, so it must never be sorted or summed in place.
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
        return math.prod(self.actions)

    @property
    def num_observations(self) -> int:
        return self.num_states // (self.steps or 1)

    def masks(self) -> tuple[np.ndarray, ...]:
        return self.legal or tuple(np.ones((self.num_states, n), bool) for n in self.actions)

    def legal_pairs(self) -> np.ndarray:
        """A flag for each pair."""
        first, *second = self.masks()
        return (first[:, :, None] & second[0][:, None] if second else first).ravel()

    def offsets(self) -> np.ndarray:
        """Pair p has the outcomes `offsets[p]:offsets[p + 1]`."""
        return np.searchsorted(self.outcomes.pairs, np.arange(self.num_states * self.width + 1))

    def legal_offsets(self) -> np.ndarray:
        """The same as `offsets`, but with only the legal pairs numbered."""
        return self.offsets()[np.append(self.legal_pairs(), True)]

    def endings(self) -> np.ndarray:
        """Whether each outcome is an episode's last: it terminates, or the unrolled steps run out."""
        if self.steps is None:
            return self.outcomes.terminated
        return self.outcomes.terminated | (self.outcomes.successors < self.num_observations)

    def over(self, steps: int) -> "ModelTable":
        """The table unrolled for `steps`. One that is already unrolled can only be shortened."""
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
        """The table with a new, last observation, to which `pairs` lead at every step with reward 0."""
        size, steps, outcomes = self.num_observations, self.steps or 1, self.outcomes
        leaving = np.isin(outcomes.pairs % (size * self.width), pairs)
        outcomes = outcomes._replace(
            pairs=outcomes.pairs + outcomes.pairs // (size * self.width) * self.width,
            successors=outcomes.successors + outcomes.successors // size,
        )
        left = np.unique(outcomes.pairs[leaving])
        exits = (left // ((size + 1) * self.width) + 1) % steps * (size + 1) + size
        ends = np.arange(1, steps + 1) * size
        return self._replace(
            outcomes=outcomes.where(~leaving).joined(Outcomes.of(left, 1, exits)),
            num_states=steps * (size + 1),
            labels=self.labels and self.labels._replace(states=[*self.labels.states, "omitted"]),
            draw=lambda state: "omitted" if state == size else self.draw(state),
            legal=self.legal and tuple(np.insert(m, ends, True, axis=0) for m in self.legal),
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
        terms = np.bincount(outcomes.pairs, minlength=len(allowed))
        if (wrong := allowed & ~sums_to_one(totals, terms)).any():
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
        faults = {
            "a negative or NaN probability. Make each one at least 0": ~(
                outcomes.probabilities >= 0
            ),
            "a reward that is NaN or infinite. Make each one finite, and forbid actions with "
            "`legal`": ~np.isfinite(outcomes.rewards),
            "a cost that is NaN or infinite. Make each one finite": ~np.isfinite(outcomes.costs),
            f"an unknown successor. Number the states from 0 to {self.num_observations - 1}": (
                (outcomes.successors < 0) | (outcomes.successors >= self.num_states)
            ),
        }
        for fault, rows in faults.items():
            if rows.any():
                pair = int(outcomes.pairs[rows.argmax()])
                raise ValueError(f"The model gives {self._pair_name(pair)} {fault}.")

    def _name(self, state: int) -> str:
        step, observation = divmod(state, self.num_observations)
        observation = repr(self.labels.states[observation]) if self.labels else observation  # type: ignore[assignment]
        return f"state {observation}" if self.steps is None else f"step {step}, state {observation}"

    def _pair_name(self, pair: int) -> str:
        state, action = divmod(pair, self.width)
        actions: Any = divmod(action, self.actions[1]) if self.actions[1:] else (action,)
        if self.labels:
            actions = tuple(
                own[each] for own, each in zip(self.labels.actions, actions, strict=True)
            )
        return f"{self._name(state)}, action {actions if actions[1:] else actions[0]!r}"


def _matrices(table: ModelTable) -> Matrices:
    outcomes, offsets, size = table.outcomes, table.legal_offsets(), table.num_states
    targets = outcomes.successors.astype(np.int32)
    if (ending := table.endings()).any():
        # A state that only ever terminates, with reward 0, can stand for the end. That keeps the
        # columns of dense rows in order.
        matters = ~ending | (outcomes.rewards != 0) | (outcomes.costs != 0)
        counts = np.bincount(outcomes.pairs // table.width, matters, size)
        targets[ending & ((counts > 0)[targets] | (counts == 0)[outcomes.pairs // table.width])] = (
            size
        )
    entries = outcomes.probabilities, targets, offsets.astype(np.int32)
    moves = sparse.csr_array(entries, (len(offsets) - 1, size + 1))
    moves.has_canonical_format  # noqa: B018  # Worked out on first use, and kept.
    return Matrices(moves, np.add.reduceat(outcomes.probabilities * outcomes.rewards, offsets[:-1]))


def unroll(steps: list[Outcomes], num_states: int, width: int) -> Outcomes:
    """The outcomes of an unrolled table, from those of each step."""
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
            f"That model would have about 1e{round(math.log10(outcomes))} transitions, past the "
            f"limit of {_MOST_OUTCOMES:,} that a table in memory can serve. {advice}."
        )


def sums_to_one(totals: np.ndarray, terms: np.ndarray | int) -> np.ndarray:
    """Up to what normalising so many terms in float32 can leave."""
    return np.abs(totals - 1) <= _ROW_TOLERANCE + np.minimum(terms * _FLOAT32_ROUNDING, 1e-3)


def value_envelope(table: ModelTable, steps: int | None, gamma: float) -> Range | None:
    """Bound the expected reward from any state, under any policy, over any span up to `steps`.

    Returns None if that takes too long to prove.
    """
    assert table.matrices
    moves, paid = gamma * table.matrices.moves[:, :-1], table.matrices.rewards
    first = np.append(
        0, table.legal_pairs().reshape(table.num_states, -1).sum(axis=1).cumsum()[:-1]
    )
    affordable = 20_000 if table.steps is None else 10**9 // (moves.nnz + 1)
    signed, best = np.stack([-paid, paid], axis=1), np.zeros((table.num_states, 2))
    for done in range(affordable + 1 if steps is None else steps):
        if done == affordable:
            return None
        longer = np.maximum.reduceat(signed + moves @ best, first).clip(min=0)
        if np.array_equal(longer, best):
            break
        best = longer
    return -float(best[:, 0].max()), float(best[:, 1].max())
