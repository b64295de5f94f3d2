"""Builds a model's table from rules, by enumerating the states that can be reached."""

import itertools
import math
import struct
import sys
import time
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial, reduce
from numbers import Integral
from operator import iconcat
from typing import Any

import numpy as np

from hf_envs._inputs import as_count, as_number
from hf_envs._table import ModelLabels, ModelTable, Outcomes, require_size, sums_to_one

MAX_STATES = 2_000_000
_CHUNK = 500  # The outcomes that are kept as Python objects. More would keep the collector busy.
_MOST_OUTCOMES = 2_000_000  # Of one action, in case they never stop.
_MOST_PAIRS = 200_000_000  # Of states with actions, whether or not they are legal.
_MOST_SORTED = 100_000  # More states than this keep the order of discovery.
_QUIET_SECONDS = 2  # The time before progress is first shown.


def enumerate_rules(
    start: Any,
    actions: Callable[..., Any],
    outcomes: Callable[..., Any],
    players: int,
    max_states: Any,
) -> tuple[ModelTable, np.ndarray, np.ndarray]:
    """Return the table, the start distribution and the terminal states."""
    search, limit = _Search(actions, outcomes, players), as_count(max_states, "max_states")
    chances = _start_chances(start)
    starts = [search.numbers[state] for state in chances]
    search.note_discoveries()
    due = time.monotonic() + _QUIET_SECONDS
    while search.done < len(search.states):
        search.expand()
        if len(search.states) > limit:
            raise ValueError(
                f"The rules reach more than max_states={limit:,} states, such as "
                f"{search.states[-1]!r:.200}. Cap any counter in the state, or raise max_states."
            )
        require_size(len(search.successors), "Cap any counter in the state")
        if time.monotonic() > due:
            due = time.monotonic() + 2 * _QUIET_SECONDS
            print(f"Enumerating the rules: {len(search.states):,} states so far.", file=sys.stderr)
    table, ranks, terminal = search.table()
    if search.flags_as_costs and not len(terminal):
        raise ValueError(
            "An outcome's fourth item is its cost, but these are booleans, like Gymnasium's "
            "`terminated`. To end an episode, lead to a state that has no actions. For a cost, give "
            "a number, such as float(crashed)."
        )
    return table, np.bincount(ranks[starts], list(chances.values()), table.num_states), terminal


def _start_chances(start: Any) -> dict[Any, float]:
    try:
        starts = start if isinstance(start, Mapping) else {start: 1}
    except TypeError:
        raise TypeError(
            f"The start {start!r:.200} is not hashable. Use a tuple for a state."
        ) from None
    chances = {s: as_number(p, f"The chance of the start {s!r:.200}") for s, p in starts.items()}
    if not sums_to_one(np.array(sum(chances.values())), len(chances)) or min(chances.values()) < 0:
        raise ValueError(
            f"start is a dict of chances, and these sum to {sum(chances.values()):g}. Make each at "
            "least 0, and their sum 1. A state cannot itself be a dict, so use a tuple."
        )
    return {state: chance for state, chance in chances.items() if chance}


def _numbering() -> defaultdict[Any, int]:
    return defaultdict(itertools.count().__next__)


class _Search:
    """A breadth-first search. Outcomes become arrays in chunks, so that little runs in Python."""

    def __init__(
        self, actions: Callable[..., Any], outcomes: Callable[..., Any], players: int
    ) -> None:
        self._actions, self._outcomes, self._players = actions, outcomes, players
        self.numbers, self.states, self.done = _numbering(), list[Any](), 0
        # A state's *menu* is what `actions` returns there. Most states share theirs with others.
        self._menus, self._menu_of = _numbering(), array("i")
        self._choices: list[list[tuple[Any, ...]]] = []  # The joint actions of each menu.
        self._offsets = array("q")  # The position after each pair's last outcome.
        self.successors, self.flags_as_costs = array("i"), False
        self._chances, self._rewards, self._costs = array("d"), array("d"), array("d")

    def note_discoveries(self) -> None:
        """Append the states that have been numbered since the last call to `states`."""
        new = itertools.islice(reversed(self.numbers), len(self.numbers) - len(self.states))
        self.states += reversed([*new])

    def expand(self) -> None:
        """Expand the next states, until they have a chunk of outcomes. This is the hot loop."""
        rows, offsets, first_state = list[Any](), list[int](), self.done
        actions, outcomes, islice = self._actions, self._outcomes, itertools.islice
        menus, choices, numbers = self._menus, self._choices, list[int]()
        is_game = self._players > 1
        for state in self.states[first_state : first_state + _CHUNK]:
            choice: Any = None
            try:
                if isinstance(offered := actions(state), str):
                    raise TypeError(f"actions must return a list, not the text {offered!r}")
                menu = (
                    () if offered is None else (*map(tuple, offered),) if is_game else (*offered,)
                )
                numbers.append(number := menus[menu])
                if number == len(choices):
                    if is_game and any(isinstance(side, str) for side in offered or ()):
                        raise TypeError(f"actions must return a list for each player: {offered}")
                    choices.append(self._joint_actions(menu))
                for choice in choices[number]:
                    if is_game:
                        listed = outcomes(state, choice[0], choice[1])
                    else:
                        listed = outcomes(state, choice[0])
                    rows += islice(listed, _MOST_OUTCOMES)
                    offsets.append(len(rows))
            except Exception as error:
                raise ValueError(
                    f"{_where(state, choice)}, the rules raised {error!r:.400}."
                ) from error
            if len(rows) > _CHUNK:
                break
        self._menu_of.fromlist(numbers)
        self.done += len(numbers)
        self._offsets.frombytes((np.array(offsets, np.int64) + len(self.successors)).tobytes())
        try:
            self._add(rows)
        except (TypeError, ValueError, struct.error):
            self._refuse_first(rows, first_state, offsets)
            raise
        self.note_discoveries()

    def _joint_actions(self, menu: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        sides = self._sides(menu)
        if len(sides) != self._players or any(sides) != all(sides):
            raise TypeError(
                f"actions must return a list for each player, [None] for one who waits: {menu}"
            )
        if any(len(set(side)) < len(side) for side in sides):
            raise TypeError(f"actions lists an action twice: {menu}")
        return list(itertools.product(*sides))

    def _sides(self, menu: tuple[Any, ...]) -> tuple[Any, ...]:
        return (menu,) if self._players == 1 else menu or ((), ())

    def _add(self, rows: list[Any]) -> None:
        """Store outcomes as the user gave them, and number their successors."""
        lengths = set(map(len, rows))
        if lengths - ({3, 4} if self._players == 1 else {3}):
            raise ValueError("it has too few or too many items")
        if len(lengths) > 1:
            rows = [(*row, 0)[:4] for row in rows]
        items, width = reduce(iconcat, rows, list[Any]()), max(lengths, default=3)
        chances, successors = items[::width], items[1::width]
        if not all(chances):  # What cannot happen leads to no new state.
            successors = [
                s if p else self.states[0] for p, s in zip(chances, successors, strict=True)
            ]
        floats = struct.Struct(f"{len(rows)}d").pack  # Several times quicker than `array.extend`.
        self._chances.frombytes(floats(*chances))
        self._rewards.frombytes(floats(*items[2::width]))
        if width == 4:
            self.flags_as_costs |= isinstance(items[3], bool | np.bool_)
            self._pad_costs()
            self._costs.frombytes(floats(*items[3::4]))
        numbers = map(self.numbers.__getitem__, successors)
        self.successors.frombytes(struct.pack(f"{len(rows)}i", *numbers))

    def _pad_costs(self) -> None:
        """Give a cost of 0 to the outcomes so far that have none."""
        missing = len(self.successors) - len(self._costs)
        self._costs.frombytes(bytes(self._costs.itemsize * missing))

    def _refuse_first(self, rows: list[Any], state: int, offsets: list[int]) -> None:
        """Raise an error that names the first malformed outcome, with its state and action."""
        listed = [(s, c) for s in range(state, self.done) for c in self._choices[self._menu_of[s]]]
        for position, row in enumerate(rows):
            try:
                self._add([row])
            except (TypeError, ValueError, struct.error) as error:
                number, choice = listed[bisect_right(offsets, position)]
                or_cost = " or add a cost" if self._players == 1 else ""
                raise ValueError(
                    f"{_where(self.states[number], choice)}, outcomes gave {row!r:.200} ({error}). "
                    f"Yield (chance, next_state, reward){or_cost}, "
                    "where the next state is hashable, as a tuple is, and the others are numbers."
                ) from None

    def table(self) -> tuple[ModelTable, np.ndarray, np.ndarray]:
        """Return the table, each discovered state's number in it, and the terminal states."""
        states, ranks = _in_order(self.states)
        menus = [self._sides(menu) for menu in self._menus]
        if not any(self._choices):
            raise ValueError(f"The start {self.states[0]!r:.200} has no actions. Give it some.")
        labels = [
            _in_order([*{a: 0 for menu in menus for a in menu[i]}])[0] for i in range(self._players)
        ]
        shape, menu_of = tuple(map(len, labels)), np.asarray(self._menu_of)
        if len(states) * math.prod(shape) > _MOST_PAIRS:
            raise ValueError(
                f"{len(states):,} states with {' × '.join(map(str, shape))} different actions are "
                "too many for a table. Name actions so that states share them, such as by "
                "direction and not by goal."
            )
        masks, joint = _menu_tables(menus, labels)
        # List each state's joint actions, in the order in which they were expanded.
        sizes = np.array(list(map(len, joint)))
        widths = sizes[menu_of]
        places = np.repeat((sizes.cumsum() - sizes)[menu_of] - widths.cumsum() + widths, widths)
        actions = np.concatenate(joint)[places + np.arange(len(places))]
        pairs = ranks.repeat(widths) * math.prod(shape) + actions
        if self._costs:
            self._pad_costs()
        outcomes = Outcomes.of(
            pairs.repeat(np.diff(self._offsets, prepend=0)),
            self._chances,
            ranks[self.successors],
            self._rewards,
            costs=self._costs or 0,
        )
        table = ModelTable(
            outcomes,
            len(states),
            shape,
            partial(_drawn, states),
            tuple(mask[menu_of[ranks.argsort()]] for mask in masks),
            has_costs=bool(self._costs),
            labels=ModelLabels(states, tuple(labels)),
        )
        return table, ranks, ranks[widths == 0]


def _menu_tables(menus: list[Any], labels: list[Any]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each player's masks, with a row for each menu, and each menu's joint actions."""
    numbers = [{action: i for i, action in enumerate(own)} for own in labels]
    shape = tuple(map(len, labels))
    masks, joint = [np.zeros((len(menus), size), bool) for size in shape], []
    for i, menu in enumerate(menus):
        listed = [[own[a] for a in side] for own, side in zip(numbers, menu, strict=True)]
        joint.append(np.ravel_multi_index(np.ix_(*listed), shape).ravel())
        for mask, own in zip(masks, listed, strict=True):
            mask[i, own or 0] = True  # A terminal state is offered the first action.
    return masks, joint


def _in_order(labels: list[Any]) -> tuple[list[Any], np.ndarray]:
    """Return the labels, sorted so that the same rules get the same numbers, and their ranks.

    Any None comes last. Very many labels keep the order of discovery, unless they are whole
    numbers.
    """
    order: Any = np.arange(len(labels))
    if all(label is None or isinstance(label, Integral) for label in labels):
        order = np.argsort(
            [math.inf if label is None else label for label in labels], kind="stable"
        )
    elif len(labels) <= _MOST_SORTED:
        try:
            order = sorted(range(len(labels)), key=labels.__getitem__)
        except TypeError:
            order = sorted(range(len(labels)), key=lambda i: (labels[i] is None, repr(labels[i])))
    return [labels[i] for i in order], np.argsort(order)


def _drawn(states: list[Any], state: int) -> str:
    return str(states[state])


def _where(state: Any, choice: tuple[Any, ...] | None) -> str:
    if choice is None:
        return f"In the state {state!r:.200}"
    action = choice if len(choice) > 1 else choice[0]
    return f"In the state {state!r:.200} with the action {action!r:.200}"
