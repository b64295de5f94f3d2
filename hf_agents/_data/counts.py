"""Batches of transitions, and the sparse table of counts that accumulates them."""

import math
import struct
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.compiled import inner_kernel, kernel, padded
from hf_agents._core.layout import END, START, Layout
from hf_envs._inputs import Range, as_range

_EMPTY = -1  # A slot with no entry.
_CELL_OF_ONE = 2000  # Keeps the cells of all positive floats above 0.


class Batch(NamedTuple):
    """What happened under a plan. Row i of the arrays happened `counts[i]` times.

    Attributes:
        states, actions, rewards, next_states: A next state of -1 means that the episode
            terminated. In a game the action is joint, a × B + b, and the reward is the maximiser's.
        counts: More than 1 where equal transitions were merged.
        steps: The step at which the row first happened.
        pairs: The number of each row's state and action, as in `Task.pair`.
        starts: The first state of each episode that began.
        episodes: How many episodes ended.
        observations, next_observations: Where observations are continuous, each row's as a vector.
    """

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    counts: np.ndarray
    steps: np.ndarray
    pairs: np.ndarray
    starts: np.ndarray
    episodes: int
    observations: np.ndarray | None = None
    next_observations: np.ndarray | None = None


# What came before a transition: the episode's previous pair, or START; its first state; and the
# sub-environment that it ran in.
HISTORY = "previous", "first", "sub_env"
ROW = np.dtype(
    [
        ("pair", "i8"),
        ("reward", "f8"),
        ("next_state", "i8"),
        ("count", "i8"),
        ("step", "i8"),
        ("cost", "f8"),
        ("history", "i4", len(HISTORY)),
    ],
    align=True,
)
_WHOLE = "starts", "episodes"  # The fields of a batch that are not by row.
_BATCHED = "pair", "reward", "next_state", "count", "step"
packed_row = struct.Struct("=qdqqqdiii4x").pack  # Much quicker than converting tuples to `ROW`.


def batch_of(rows: np.ndarray, starts: np.ndarray, episodes: int, layout: Layout) -> Batch:
    """Build a batch from rows of type `ROW`."""
    pairs, rewards, next_states, counts, steps = (rows[name].copy() for name in _BATCHED)
    states, actions = layout.owners()[pairs], layout.arena().joint.actions[pairs]
    return Batch(states, actions, rewards, next_states, counts, steps, pairs, starts, episodes)


class Samples(NamedTuple):
    """A batch, with what learners are not shown of its rows.

    Attributes:
        costs: The cost of each row, under a limit on cost.
        histories: The `HISTORY` of each row, if its step is exact and no rows were merged.
    """

    batch: Batch
    costs: np.ndarray | None = None
    histories: np.ndarray | None = None

    def where(self, rows: np.ndarray) -> "Samples":
        """Only these rows, but all the starts and episodes."""
        columns = (
            (name, getattr(self.batch, name)) for name in Batch._fields if name not in _WHOLE
        )
        batch = self.batch._replace(**{name: own[rows] for name, own in columns if own is not None})
        extras = (None if each is None else each[rows] for each in (self.costs, self.histories))
        return Samples(batch, *extras)

    def of_costs(self) -> Batch:
        """The batch, with the costs in place of the rewards."""
        assert self.costs is not None
        return self.batch._replace(rewards=self.costs)


# One entry for each pair, successor and reward cell. A cell is the interval between neighbouring
# powers of two, so that the rewards can be split exactly between the levels of any `reward_range`,
# even one that is declared later.
ENTRY = np.dtype(
    [
        ("pair", "i8"),
        ("successor", "i8"),
        ("cell", "i8"),
        ("count", "i8"),
        ("reward", "f8"),  # The mean of the entry's rewards.
        ("scatter", "f8"),  # The sum of their squared deviations from that mean.
    ]
)


class Counts:
    """How often each outcome followed each state-action pair, for one signal such as the reward.

    Memory is linear in the number of distinct outcomes.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._entries = np.zeros(16, ENTRY)
        self._size = 0
        self._slots = np.full(32, _EMPTY)  # An open-addressing table of positions in `_entries`.
        self._visits = np.zeros(0, np.int64)
        self.reward_span: Range | None = None  # The least and the greatest reward seen.

    @property
    def entries(self) -> np.ndarray:
        return self._entries[: self._size]

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of states and of pairs."""
        return self.layout.num_states, self.layout.num_pairs

    @property
    def visits(self) -> np.ndarray:
        """The number of samples of each pair."""
        if len(self._visits) < self.layout.num_pairs:
            self._visits = padded(self._visits, 2 * self.layout.num_pairs)
        return self._visits[: self.layout.num_pairs]

    @property
    def shows_chance(self) -> bool:
        """Whether the start, or some pair, has had more than one outcome."""
        pairs = self.entries["pair"]
        return len(np.unique(pairs)) < len(pairs) or bool(self.entries["scatter"].any())

    def add(self, batch: Batch) -> None:
        columns = batch.pairs, batch.next_states, batch.rewards, batch.counts
        if len(batch.rewards):
            low, high = self.reward_span or (math.inf, -math.inf)
            self.reward_span = (
                min(low, float(batch.rewards.min())),
                max(high, float(batch.rewards.max())),
            )
        added, total = 0, len(batch.pairs) + len(batch.starts)
        while added < total:
            if self._size == len(self._entries):
                self._rehash(2 * self._size)
            tables = self._entries, self._size, self._slots, self.visits
            added, self._size = _add(*tables, *columns, batch.starts, added)

    def _rehash(self, capacity: int) -> None:
        self._entries = padded(self.entries, capacity)
        self._slots = np.full(2 * capacity, _EMPTY)
        _index(self._entries, self._size, self._slots)

    def state_dict(self) -> dict[str, Any]:
        columns = {name: self.entries[name].copy() for name in ENTRY.names or ()}
        return {**columns, "reward_span": self.reward_span}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        entries = np.zeros(len(state["pair"]), ENTRY)
        for name in ENTRY.names or ():
            entries[name] = state[name]
        pairs, successors = entries["pair"], entries["successor"]
        valid = (pairs >= START) & (pairs < self.layout.num_pairs) & (entries["count"] > 0)
        valid &= (successors >= END) & (successors < self.layout.num_states)
        if not (valid & np.isfinite(entries["reward"])).all():
            raise ValueError("its counts do not match its states")
        self.reward_span = as_range(state["reward_span"], "reward_span")
        self._entries, self._size = entries, len(entries)
        self._rehash(max(16, 1 << self._size.bit_length()))
        self._visits = np.zeros(self.layout.num_pairs, np.int64)
        np.add.at(self._visits, pairs[pairs != START], entries["count"][pairs != START])


def reward_moments(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance (with divisor N) of each pair's rewards; 0 if untried."""
    entries = counts.entries[counts.entries["pair"] != START]
    pairs, size, visits = entries["pair"], len(counts.visits), np.maximum(counts.visits, 1)
    means = np.bincount(pairs, entries["count"] * entries["reward"], size) / visits
    scatter = entries["scatter"] + entries["count"] * (entries["reward"] - means[pairs]) ** 2
    return means, np.bincount(pairs, scatter, size) / visits


@inner_kernel
def _slot(entries: np.ndarray, slots: np.ndarray, pair: int, successor: int, cell: int) -> int:
    """The slot of the hash table that holds this entry, or the empty slot where it belongs."""
    mixed = ((pair * 1_000_003 + successor) * 8191 + cell) * 0x2545F4914F6CDD1D
    slot = (mixed >> 24) & (len(slots) - 1)
    while slots[slot] != _EMPTY:
        entry = entries[slots[slot]]
        if entry.pair == pair and entry.successor == successor and entry.cell == cell:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _index(entries: np.ndarray, size: int, slots: np.ndarray) -> None:
    for position in range(size):
        entry = entries[position]
        slots[_slot(entries, slots, entry.pair, entry.successor, entry.cell)] = position


@inner_kernel
def _cell(reward: float) -> int:
    """The cell of a reward: 0 for 0, and one number for each interval ±(2^(e-1), 2^e]."""
    if reward == 0:
        return 0
    mantissa, exponent = math.frexp(abs(reward))
    cell = _CELL_OF_ONE + exponent - (mantissa == 0.5)
    return cell if reward > 0 else -cell


def cells_of(rewards: np.ndarray) -> np.ndarray:
    """`_cell`, for an array."""
    mantissas, exponents = np.frexp(np.abs(rewards))
    return np.sign(rewards).astype(np.int64) * (_CELL_OF_ONE + exponents - (mantissas == 0.5))


def cell_edges(cells: np.ndarray) -> np.ndarray:
    """The end of each cell that is further from 0."""
    return np.ldexp(np.sign(cells), np.abs(cells) - _CELL_OF_ONE)


@kernel
def _add(
    entries: np.ndarray,
    size: int,
    slots: np.ndarray,
    visits: np.ndarray,
    pairs: np.ndarray,
    successors: np.ndarray,
    rewards: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    row: int,
) -> tuple[int, int]:
    """Add the transitions and then the starts, from `row` on, until `entries` is full."""
    while row < len(pairs) + len(starts) and size < len(entries):
        if row < len(pairs):
            pair, successor, reward, count = pairs[row], successors[row], rewards[row], counts[row]
            visits[pair] += count
        else:
            pair, successor, reward, count = START, starts[row - len(pairs)], 0.0, 1
        cell = _cell(reward)
        slot = _slot(entries, slots, pair, successor, cell)
        if slots[slot] == _EMPTY:
            slots[slot], size = size, size + 1
            new = entries[slots[slot]]
            new.pair, new.successor, new.cell, new.reward = pair, successor, cell, reward
        entry = entries[slots[slot]]
        entry.count += count
        deviation = reward - entry.reward  # Welford's update keeps a constant reward exact.
        entry.reward += deviation * count / entry.count
        entry.scatter += deviation * (reward - entry.reward) * count
        row += 1
    return row, size
