"""The legal actions of each state, and the numbering of state-action pairs that follows from them.

Side 0 maximises and side 1 minimises; in an MDP, side 1 has one action. A *pair* is a state with
a legal action of each side. Pairs are numbered state by state, with side 0's action varying slowest.
"""

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

END = -1  # The successor of a transition that terminates the episode.
START = -1  # Used as a pair number. The outcomes of this pair are the initial states.
JOINT = 2  # Used as a side, to mean the joint actions of sides 0 and 1.


class ActionSets(NamedTuple):
    """The legal actions of state s are `actions[first[s]:first[s + 1]]`, in increasing order."""

    first: np.ndarray
    actions: np.ndarray

    @classmethod
    def full(cls, num_states: int, num_actions: int) -> "ActionSets":
        return cls(
            np.arange(num_states + 1) * num_actions, np.tile(np.arange(num_actions), num_states)
        )

    @classmethod
    def of(cls, mask: np.ndarray) -> "ActionSets":
        """The action sets of a boolean mask of shape (states, actions)."""
        states, actions = np.nonzero(mask)
        return cls(np.append(0, np.bincount(states, minlength=len(mask)).cumsum()), actions.copy())

    @property
    def num_states(self) -> int:
        return len(self.first) - 1

    @property
    def widths(self) -> np.ndarray:
        """The number of legal actions in each state."""
        return self.first[1:] - self.first[:-1]

    def owners(self) -> np.ndarray:
        """The state that each listed action belongs to."""
        return np.repeat(np.arange(self.num_states), self.widths)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """For each state, the index in `actions` of its highest score. Ties go to the first."""
        scores, firsts = np.where(np.isnan(scores), -np.inf, scores), self.first[:-1]
        highest = np.flatnonzero(scores == np.maximum.reduceat(scores, firsts).repeat(self.widths))
        return highest[highest.searchsorted(firsts)]

    def head(self, num_states: int) -> "ActionSets":
        if num_states == self.num_states:
            return self
        return ActionSets(self.first[: num_states + 1], self.actions[: self.first[num_states]])

    def repeated(self, times: int) -> "ActionSets":
        first = np.append(0, np.tile(self.widths, times).cumsum())
        return ActionSets(first, np.tile(self.actions, times))

    def equals(self, other: "ActionSets") -> bool:
        return other is self or all(map(np.array_equal, self, other))


class Arena(NamedTuple):
    """The legal actions of each side, and their joint actions, in a fixed set of states.

    A joint action is a × B + b, where side 1 has B actions. Each entry of `joint.actions` is one pair.
    """

    first_side: ActionSets
    second_side: ActionSets
    joint: ActionSets

    @classmethod
    def full(cls, num_states: int, action_shape: tuple[int, int]) -> "Arena":
        sizes = *action_shape, action_shape[0] * action_shape[1]
        return cls(*(ActionSets.full(num_states, size) for size in sizes))

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """For each pair, the index of each side's action in that side's `actions`."""
        owners = self.joint.owners()
        positions = np.arange(len(owners)) - self.joint.first[owners]
        rows, columns = np.divmod(positions, self.second_side.widths[owners])
        return self.first_side.first[owners] + rows, self.second_side.first[owners] + columns

    def between(self, start: int, stop: int) -> "Arena":
        """The arena of the states from `start` up to `stop`."""
        return Arena(
            *(
                ActionSets(
                    first[start : stop + 1] - first[start], actions[first[start] : first[stop]]
                )
                for first, actions in self
            )
        )

    def controlled_by(self, side: int) -> "Arena":
        """The same pairs, with one side choosing the whole joint action."""
        no_choice = ActionSets.full(self.joint.num_states, 1)
        return Arena(
            *((self.joint, no_choice) if side == 0 else (no_choice, self.joint)), self.joint
        )


class Layout:
    """The legal actions of the states discovered so far. States are added, and never removed."""

    def __init__(self, action_shape: tuple[int, int]) -> None:
        self.action_shape = action_shape
        self._columns = [(array("q", [0]), array("q")) for _ in Arena._fields]
        self.first_pair, self.joint_actions = self._columns[-1]
        self._arena = Arena.full(0, action_shape)
        self._owners = np.zeros(0, np.int64)

    @property
    def num_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def num_pairs(self) -> int:
        return len(self.joint_actions)

    def add_state(self, first_legal: Sequence[int], second_legal: Sequence[int]) -> None:
        joint = [a * self.action_shape[1] + b for a in first_legal for b in second_legal]
        for (first, actions), listed in zip(
            self._columns, (first_legal, second_legal, joint), strict=True
        ):
            actions.extend(listed)
            first.append(len(actions))

    def extend(self, arena: Arena) -> None:
        for (first, actions), legal in zip(self._columns, arena, strict=True):
            first.frombytes((legal.first[1:] + len(actions)).astype(np.int64).tobytes())
            actions.frombytes(legal.actions.astype(np.int64).tobytes())

    def legal(self, state: int, side: int) -> list[int]:
        first, actions = self._columns[side]
        return actions[first[state] : first[state + 1]].tolist()

    def arena(self) -> Arena:
        if self._arena.joint.num_states != self.num_states:
            self._arena = Arena(*(ActionSets(np.array(f), np.array(a)) for f, a in self._columns))
        return self._arena

    def owners(self) -> np.ndarray:
        """The state of each pair."""
        if len(self._owners) != self.num_pairs:
            self._owners = self.arena().joint.owners()
        return self._owners

    def state_dict(self) -> dict[str, Any]:
        arena = self.arena()
        return {"first_side": arena[0]._asdict(), "second_side": arena[1]._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        sides = ActionSets(**state["first_side"]), ActionSets(**state["second_side"])
        for legal, size in zip(sides, self.action_shape, strict=True):
            check_action_sets(legal, size)
        lists = [np.split(legal.actions, legal.first[1:-1])[: legal.num_states] for legal in sides]
        for first_legal, second_legal in zip(*lists, strict=True):
            self.add_state(first_legal.tolist(), second_legal.tolist())


def check_action_sets(legal: ActionSets, num_actions: int) -> None:
    """Validate action sets that were read from a file, since compiled code checks no indices."""
    valid = (
        all(column.dtype == np.int64 and column.ndim == 1 for column in legal)
        and legal.first[0] == 0
        and legal.first[-1] == len(legal.actions)
        and (legal.widths >= 1).all()
        and ((legal.actions >= 0) & (legal.actions < num_actions)).all()
    )
    if not valid:
        raise ValueError("its lists of legal actions are inconsistent")
