"""Policies that are asked one observation at a time: functions, objects with `predict`, and dicts."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.policies import Chances
from hf_envs._label_spaces import Labels, Vocabulary
from hf_envs._labels import as_spelling
from hf_envs._spaces import Codec

_ROUNDED = 0.02  # Probabilities that sum to this near 1 were rounded, as in 0.33, 0.33, 0.33.


class NoActionError(ValueError):
    """A policy was asked about a state that it does not list."""


class BlackBox:
    """A policy that can only be queried. It may be random, and may remember the episode so far."""

    def __init__(self, source: Any) -> None:
        self.source, self.memory = source, None
        self.takes_masks = (
            hasattr(source, "predict")
            and "action_masks" in inspect.signature(source.predict).parameters
        )

    def chances(self, observation: Any, step: int, actions: Codec, masks: Any = None) -> Chances:
        return chances_in(self.answer(observation, step, masks), observation, actions)

    def answer(
        self, observation: Any, step: int, masks: Any = None, batch_size: int | None = None
    ) -> Any:
        """What the policy returns. Only an object with `predict` is given batches, or rows of masks."""
        if not hasattr(self.source, "predict"):
            return self.source(observation)
        state, starting = None if step == 0 else self.memory, np.full(batch_size or 1, step == 0)
        more = {} if masks is None else {"action_masks": masks if batch_size else masks[0]}
        try:
            answer, self.memory = self.source.predict(
                observation, state=state, episode_start=starting, deterministic=True, **more
            )
        except TypeError as error:
            raise TypeError(
                f"{error}. As in Stable-Baselines3, predict must take state, episode_start and "
                "deterministic, and return (action, state). For another kind, pass a function."
            ) from error
        return answer

    def fixed_chances(
        self, observation: Any, actions: Codec, queries: int = 32, masks: Any = None
    ) -> Chances:
        """The action probabilities of a policy that must answer the same each time.

        That can only be spot-checked, by asking `queries` times.
        """
        first, *rest = (self.chances(observation, 0, actions, masks) for _ in range(queries))
        if self.memory is not None or any(answer != first for answer in rest):
            raise ValueError(
                "Here a policy must be known in full, and this one is random or has a state. "
                "Pass a table, or a function that returns the probability of each action."
            )
        return first


class Lookup(BlackBox):
    """The action probabilities of each state that is listed. It is known in full."""

    def __init__(self, chances: Mapping[Any, Chances], names: Sequence[str] = ()) -> None:
        self._states = Vocabulary(names)
        super().__init__({self._states.add(state): own for state, own in chances.items()})

    def chances(self, observation: Any, step: int, actions: Codec, masks: Any = None) -> Chances:
        if isinstance(observation, Mapping):  # Both players may see the one state.
            view, *others = set(map(as_spelling, observation.values()))
            if not others and (label := self._states.label(view)) in self.source:
                return self.source[label]
        if (label := self._states.label(observation)) not in self.source:
            raise NoActionError(
                f"The policy has no action in the state {as_spelling(observation)!r}. Give it one."
            )
        return self.source[label]

    def fixed_chances(
        self, observation: Any, actions: Codec, queries: int = 1, masks: Any = None
    ) -> Chances:
        return self.chances(observation, 0, actions)


def chances_in(answer: Any, state: Any, actions: Codec) -> Chances:
    """Read a policy's answer: an action, a dict of probabilities, or a probability for each action."""
    space, answer = actions.space, np.asarray(answer) if hasattr(answer, "__array__") else answer
    example = space.values[0] if isinstance(space, Labels) else space
    if isinstance(answer, Mapping) and not (
        isinstance(example, Mapping) and set(answer) == set(example)
    ):
        return normalised({as_spelling(action): p for action, p in answer.items()}, state)
    has_parts = (
        isinstance(example, tuple | Mapping) if isinstance(space, Labels) else not actions.is_scalar
    )
    if not has_parts and isinstance(answer, tuple) and not np.isscalar(answer[-1]):
        raise TypeError(
            f"The policy returned {answer!r}, which is not an action. Return predict(...)[0], "
            "or pass the agent itself."
        )
    if has_parts or np.size(answer) == 1:
        return {as_spelling(answer): 1.0}
    if np.shape(answer) == (actions.size,):
        labels = [as_spelling(actions.unrank(rank)) for rank in range(actions.size)]
    elif np.ndim(answer) == 1 and are_numbered(actions):
        labels = list(range(len(answer)))
    else:
        raise ValueError(
            f"The policy returned {answer!r}. Return an action, or a dict of their probabilities, "
            f"or one probability for each action of {space}."
        )
    return normalised(dict(zip(labels, answer, strict=True)), state)


def are_numbered(actions: Codec) -> bool:
    """Whether the actions are labels such as 0, 1 and 3, which may be only some of a numbered set."""
    space = actions.space
    return isinstance(space, Labels) and all(isinstance(a, int) and a >= 0 for a in space.values)


def normalised(chances: dict[Any, Any], state: Any) -> Chances:
    try:
        numbers = {action: float(p) for action, p in chances.items()}
    except (TypeError, ValueError):
        numbers = {}
    total = sum(numbers.values())
    if not math.isclose(total, 1, abs_tol=_ROUNDED) or min(numbers.values()) < 0:
        raise ValueError(
            f"In the state {state!r}, the policy's probabilities are {chances!r:.400}. Give each "
            "state one action, or give its actions probabilities that are at least 0 and sum to 1."
        )
    return {action: p / total for action, p in numbers.items() if p}
