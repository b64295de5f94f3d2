"""The first steps that were played after seeded resets, to be replayed in another environment."""

from typing import Any

import numpy as np

from hf_agents._core.layout import END, START, Layout

NO_SEED = -1
# A reset has the pair START. Without a seed, it goes on with the random numbers of the event before.
EVENT = np.dtype(
    [("seed", "i8"), ("pair", "i8"), ("successor", "i8"), ("reward", "f8"), ("cost", "f8")]
)
_MOST_EVENTS = 4000


class Recording:
    """Every reset and step of one environment, in order, until there are enough."""

    def __init__(self) -> None:
        self.events: list[Any] = []  # Tuples with the fields of `EVENT`.
        self.has_room = True

    def add_reset(self, seed: int | None, state: int) -> None:
        self._add(NO_SEED if seed is None else seed, START, state, 0.0, 0.0)

    def add_step(self, pair: int, successor: int, reward: float, cost: float) -> None:
        self._add(NO_SEED, pair, successor, reward, cost)

    def _add(self, seed: int, pair: int, successor: int, reward: float, cost: float) -> None:
        if self.has_room:
            self.events.append((seed, pair, successor, reward, cost))
            self.has_room = len(self.events) < _MOST_EVENTS

    def state_dict(self) -> dict[str, np.ndarray]:
        events = np.array(self.events, EVENT)
        return {name: events[name].copy() for name in EVENT.names or ()}

    def load_state_dict(self, state: dict[str, np.ndarray], layout: Layout) -> None:
        events = np.zeros(len(state["pair"]), EVENT)
        for name in EVENT.names or ():
            events[name] = state[name]
        valid = (events["pair"] >= START) & (events["pair"] < layout.num_pairs)
        valid &= (events["successor"] >= END) & (events["successor"] < layout.num_states)
        if not valid.all():
            raise ValueError("its recording does not match its states")
        self.events, self.has_room = events.tolist(), len(events) < _MOST_EVENTS
