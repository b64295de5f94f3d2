"""Numbers the observations of an environment as they are discovered."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.keys import pack_keys, unpack_keys
from hf_agents._core.layout import Arena, Layout
from hf_envs._continuous_spaces import ActionGrid, Vectors
from hf_envs._labels import hashable
from hf_envs._spaces import Codec, Key

MAX_STATES = 1_000_000  # Unless the user raises it.


class StateLimitError(RuntimeError):
    """An environment showed more than `max_states` states. All that was learned is kept."""


class StateIndex:
    """Maps observations to state numbers, and adds each new state to a `Layout`.

    A *codec* turns an observation into a hashable key. A *view* is a codec with its table from keys
    to states. A turn-based game has one view for each player, since the same observation can mean
    different positions to different movers. Any other environment has one view.

    If `steps` is given, it is the horizon, and a state is an observation together with its time step.
    """

    def __init__(
        self,
        codecs: Sequence[Codec],
        actions: Sequence[Codec],
        max_states: int,
        steps: int | None = None,
    ) -> None:
        self.codecs, self.actions = tuple(codecs), tuple(actions)
        self.tables: tuple[dict[Key, int], ...] = tuple({} for _ in codecs)
        self.layout = Layout((actions[0].size, actions[1].size if actions[1:] else 1))
        self.max_states, self.steps, self._layers = max_states, steps, np.zeros(0, np.int64)
        observations = sum(codec.size for codec in codecs)
        self.declared_states = observations * (steps or 1)
        self.log_declared_states = math.log(observations)  # A successor's step is always known.
        self._log_priors, self._vectors = np.zeros(0), np.zeros((0, 0))
        self._num_vectors = 0

    @property
    def is_continuous(self) -> bool:
        """Whether observations are vectors of real numbers, which all count as one state."""
        return isinstance(self.codecs[0], Vectors)

    @property
    def is_tabular(self) -> bool:
        """Whether states and actions are the environment's own. If not, the counts prove nothing."""
        return not (self.is_continuous or isinstance(self.actions[0], ActionGrid))

    def log_prior(self, states: np.ndarray) -> np.ndarray | float:
        """The log-probability of each state under a prior that was fixed before any was seen.

        The prior is uniform if the spaces are finite. Otherwise it depends on the length of a code
        for the observation.
        """
        if all(codec.sized for codec in self.codecs):
            return -self.log_declared_states
        known = len(self._log_priors)
        self._log_priors = np.append(self._log_priors, np.zeros(self.layout.num_states - known))
        for codec, table in zip(self.codecs, self.tables, strict=True):
            for key, state in table.items():
                if state >= known:
                    self._log_priors[state] = codec.log_prior(self.split(codec, key)[0])
                    self._log_priors[state] -= math.log(len(self.codecs))
        return self._log_priors[states]

    @property
    def capacity(self) -> int:
        """How many states there can ever be."""
        return min(self.declared_states, self.max_states + 1)

    def joined(self, codec: Codec, key: Key, step: int) -> Key:
        """The key of an observation at a step."""
        return key + step.to_bytes(8) if isinstance(key, bytes) else step * codec.size + key

    def key(self, observation: Any, step: int = 0, view: int = 0) -> Key:
        key = self.codecs[view].key(observation)
        return key if self.steps is None else self.joined(self.codecs[view], key, step)

    def split(self, codec: Codec, key: Key) -> tuple[Key, int]:
        """The inverse of `joined`. Without steps, any key is at step 0."""
        if self.steps is None:
            return key, 0
        if isinstance(key, bytes):
            return key[:-8], int.from_bytes(key[-8:])
        step = (key - codec.unrank(0)) // codec.size
        return key - step * codec.size, step

    def layers(self) -> np.ndarray:
        """The time step of each state, where states include their step."""
        known = len(self._layers)
        if known < self.layout.num_states:
            self._layers = padded(self._layers, self.layout.num_states)
            for state, codec, key in self._since(known):
                self._layers[state] = self.split(codec, key)[1]
        return self._layers

    def vectors(self) -> np.ndarray:
        """A row for each state, with the numbers of its observation."""
        known, size, codec = self._num_vectors, self.layout.num_states, self.codecs[0]
        # Any row will do, since this state's choice is never played.
        if isinstance(codec, Vectors):
            return np.zeros((size, codec.bounds.shape[1]))
        if size >= len(self._vectors):
            self._vectors = np.resize(self._vectors, (2 * size + 1, len(codec.radices)))
        for state, observation in enumerate(self.observations(known), known):
            self._vectors[state] = codec.vector(observation)
        self._num_vectors = size
        return self._vectors[:size]

    def _since(self, first: int) -> Iterator[tuple[int, Codec, Key]]:
        """Yield each state from `first` on, with its codec and its key, in no set order."""
        for codec, table in zip(self.codecs, self.tables, strict=True):
            for key, state in reversed(table.items()):
                if state < first:
                    break
                yield state, codec, key

    def add(
        self, view: int, key: Key, first_legal: Sequence[int], second_legal: Sequence[int]
    ) -> int:
        state = self.layout.num_states
        self.layout.add_state(first_legal, second_legal)
        self.tables[view][key] = state
        return state

    def add_unmasked(self, keys: list[int]) -> None:
        """Add many states at once, with every action legal. There must be only one view."""
        known = self.layout.num_states
        self.layout.extend(Arena.full(len(keys), self.layout.action_shape))
        self.tables[0].update(zip(keys, range(known, known + len(keys)), strict=True))

    def observations(self, first: int = 0) -> list[Any]:
        """The observation of each state from `first` on."""
        found = {
            s: codec.element(self.split(codec, key)[0]) for s, codec, key in self._since(first)
        }
        return [found[state] for state in sorted(found)]

    def pair_names(self) -> list[tuple[Any, Any]]:
        """Each pair as users know it: (observation, action), with two actions in a game.

        If states include their step, (observation, step) takes the place of the observation.
        """
        observations, names = list(map(hashable, self.observations())), []
        if self.steps is not None:
            observations = list(zip(observations, self.layers().tolist(), strict=True))
        for state, joint in zip(self.layout.owners(), self.layout.joint_actions, strict=True):
            ranks = divmod(joint, self.layout.action_shape[1])
            actions = [hashable(c.unrank(r)) for c, r in zip(self.actions, ranks, strict=False)]
            names.append((observations[state], tuple(actions) if actions[1:] else actions[0]))
        return names

    def require_room(self, discoveries: int = 1) -> None:
        """Raise if the next step could discover more states than `max_states` allows.

        Call it before the step. Refusing a state afterwards would drop a sample and bias the counts.
        """
        if min(self.layout.num_states + discoveries, self.declared_states) > self.max_states + 1:
            raise StateLimitError(
                f"The environment has more than max_states={self.max_states:,} states, which may "
                "be too many for a table. What was learned is kept; raise max_states to go on."
            )

    def state_dict(self) -> dict[str, Any]:
        views = [pack_keys(table) for table in self.tables]
        return {"views": views, "layout": self.layout.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.layout.load_state_dict(state["layout"])
        for codec, table, packed in zip(self.codecs, self.tables, state["views"], strict=True):
            table.update(unpack_keys(packed, codec, 8 if self.steps else 0))
        numbers = sorted(number for table in self.tables for number in table.values())
        if numbers != list(range(self.layout.num_states)):
            raise ValueError("its observations do not match its states")
