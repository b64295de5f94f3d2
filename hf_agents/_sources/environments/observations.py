"""From what an environment shows to state numbers, for spaces that are tables and those that are not."""

import warnings
from typing import Any

import gymnasium as gym
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from hf_agents._core.layout import END
from hf_agents._data.states import StateIndex
from hf_envs._continuous_spaces import ActionGrid, is_real
from hf_envs._labels import hashable
from hf_envs._masks import Legal
from hf_envs._spaces import Codec

# An observation; its view; and the legal actions of each side. The view says which observation
# space it is from: the mover's side in a turn-based game, and otherwise 0.
# It is a plain tuple because one is made at every step.
MaskedObservation = tuple[Any, int, tuple[Legal, Legal]]

NO_ACTIONS: Legal = ()  # The legal actions of a side that is waiting, has left, or has an empty mask.
_PASS: Legal = (0,)  # Such a side plays the first action, as Gymnasium's `sample` does.
MAX_PAIRS_IN_A_STATE = 1_000_000


class Opaque(Codec):
    """Passes elements through as they are: an action is its own rank. `error` says why."""

    is_scalar = sized = has_floats = False
    size = 1

    def __init__(self, space: gym.Space, role: str, error: ValueError) -> None:
        self.space, self.role, self.error = space, role, error

    def key(self, element: Any) -> Any:
        return hashable(element)

    def unrank(self, rank: Any) -> Any:
        return rank

    def unbatch(self, elements: Any) -> list[Any]:
        return list(iterate(batch_space(self.space), elements))

    def batch(self, elements: list[Any]) -> Any:
        batch: Any = create_empty_array(self.space, len(elements))
        return concatenate(self.space, elements, batch)


def codec_for(space: gym.Space, role: str = "observation") -> Codec:
    try:
        return Codec(space, role)
    except ValueError as error:
        return Opaque(space, role, error)


def finite_actions(codec: Codec) -> Codec:
    """The actions that a learner chooses from. Those of a `Box` of real numbers are a grid."""
    space: Any = codec.space
    return ActionGrid(space) if isinstance(codec, Opaque) and is_real(space) else codec


def require_tabular(*codecs: Codec) -> None:
    for codec in codecs:
        if isinstance(codec, Opaque):
            raise codec.error


class ChangedMaskError(ValueError):
    """An observation, which is the argument, has come with other legal actions before."""

    def __str__(self) -> str:
        return (
            f"The observation {self.args[0]!r} came with two different action masks, so it is "
            "not a Markov state. Put what decides the mask into the observation; in a game, "
            "that includes whether a player has left."
        )


class Locator:
    """Finds the state of each observation, and checks that its legal actions never change."""

    def __init__(self, index: StateIndex) -> None:
        self._index, self._tables = index, index.tables
        self._keys = [codec.key for codec in index.codecs]
        self._scalar = [codec.is_scalar for codec in index.codecs]
        self._checked: dict[int, tuple[Legal, Legal]] = {}  # Each state's latest legal actions.

    def state(self, observed: MaskedObservation, step: int, last: bool = False) -> int:
        """The state of an observation after `step` steps, which is `last` if the episode stops there."""
        observation, view, legal = observed
        own_key = type(observation) is int and self._scalar[view]  # Spares a call.
        key = observation if own_key else self._keys[view](observation)
        if self._index.steps is not None:
            if step >= self._index.steps:
                return END
            key = self._index.joined(self._index.codecs[view], key, step)
        state = self._tables[view].get(key)
        if state is not None and self._checked.get(state) == legal:
            return state

        first, second = legal[0] or _PASS, legal[1] or _PASS
        if self._index.is_continuous and len(first) < self._index.actions[0].size:
            if last:
                return 0
            raise ValueError(
                "Action masks need discrete observations. Remove them, or cut those into cells."
            )
        if state is None:
            self._index.codecs[view].check(observation)
            _require_few(len(first), len(second))
            state = self._index.add(view, key, first, second)
        elif last and not any(legal):  # Many environments empty their masks when time is up.
            return state
        elif [[*first], [*second]] != [self._index.layout.legal(state, side) for side in (0, 1)]:
            raise ChangedMaskError(observation)
        if not (last or any(legal)):
            warnings.warn(
                "An action mask allowed no action, yet the episode went on, so the first action is "
                "played there as a pass. If that was meant as the end, return terminated=True.",
                stacklevel=2,
            )
        self._checked[state] = legal
        return state

    def has_no_move(self, state: int, side: int) -> bool:
        """Whether the side was seen to have no move in the state."""
        return state in self._checked and not self._checked[state][side]


def _require_few(first: int, second: int) -> None:
    if first * second > MAX_PAIRS_IN_A_STATE:
        raise ValueError(
            f"A position has {first:,} × {second:,} joint actions, and the limit is "
            f"{MAX_PAIRS_IN_A_STATE:,}. Wrap the game to offer fewer, or mask some."
        )
