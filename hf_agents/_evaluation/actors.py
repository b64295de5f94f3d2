"""`Actor`: the one interface to a policy, whether it is a table or can only be asked."""

import inspect
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._policies.policy_table import PolicyTable, sampled
from hf_agents._policies.relabelling import element_of, for_actions
from hf_agents._policies.strategy import UNSEEN
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.observations import Opaque
from hf_agents._sources.logs.policies import Chances
from hf_envs._continuous_spaces import ActionGrid
from hf_envs._labels import Labels, Vocabulary, as_spelling
from hf_envs._masks import Legal, flags_of
from hf_envs._spaces import Codec

_ROUNDED = 0.02  # Probabilities that sum to this near 1 were rounded, as in 0.33, 0.33, 0.33.

Uniform = Callable[[], float]  # Draws a number from [0, 1).


class NoActionError(ValueError):
    """A policy was asked about a state in which it has no action."""


class Actor(ABC):
    """A policy that plays one episode at a time, with the `actions` of one task."""

    def __init__(self, actions: Codec) -> None:
        self.actions = actions

    @abstractmethod
    def select_masks(self, adapter: Adapter) -> None:
        """Tell the adapter which masks to read, since outside games a mask may be mere advice."""

    @abstractmethod
    def act(self, observation: Any, step: int, uniform: Uniform, legal: Legal | None = None) -> Any:
        """Sample an action, and return its index."""

    def act_in_batch(
        self, observations: list[Any], codec: Codec, step: int, uniform: Uniform, legal: list[Legal]
    ) -> list[Any]:
        """Sample an action for each sub-environment."""
        pairs = zip(observations, legal, strict=True)
        return [self.act(observation, step, uniform, own) for observation, own in pairs]

    @abstractmethod
    def sure_chances(
        self, observation: Any, step: int, legal: Legal | None, queries: int
    ) -> Chances:
        """Return the probability of each action's label, for a policy that must be known in full."""

    def without_state(self) -> "Actor":
        """The actor that plays as `predict` does when it gets no state. That may be this one."""
        return self

    @property
    def may_remember(self) -> bool:
        """Whether its action may depend on the episode so far, and not only on the step."""
        return False

    def require_within(self, played: Iterable[int], legal: Sequence[int], observation: Any) -> None:
        """Refuse illegal actions, since silently replacing them would evaluate another policy."""
        if illegal := set(played).difference(legal):
            action = self.actions.unrank(int(min(illegal)))
            raise ValueError(
                f"The policy plays the illegal action {action!r} at {observation!r}. Give no "
                "probability to an action that the mask forbids."
            )


class TableActor(Actor):
    """Plays a `PolicyTable`. Unless it `must_be_legal`, a mask silently replaces an illegal move."""

    def __init__(self, table: PolicyTable, actions: Codec, must_be_legal: bool = True) -> None:
        own, self._of_task = table.spaces.actions, actions
        self._takes_ranks = not (isinstance(own, ActionGrid) and isinstance(actions, Opaque))
        if not self._takes_ranks and own.space != actions.space:
            raise ValueError(f"The policy is for the actions {own.space}, not {actions.space}.")
        super().__init__(actions := actions if self._takes_ranks else own)
        self.table = table if actions is table.spaces.actions else for_actions(table, actions)
        if self.table.num_actions != actions.size:
            raise ValueError(
                f"The policy has {self.table.num_actions} actions, but the environment has "
                f"{actions.size}."
            )
        self._must_be_legal, self._run_starts = must_be_legal, table.strategy.starts.tolist()
        # Working out the cumulative probabilities takes longer than a step, so they are kept.
        self._sums: dict[Any, list[float]] = {}

    def select_masks(self, adapter: Adapter) -> None:
        """A mask in the observation binds any table.

        One in `info`, which `predict` does not see, binds a table that was learned with masks,
        unless it is known to be advice.
        """
        adapter.masks[0].heeds_observation = True
        adapter.masks[0].heeds_info = self.table.was_masked and not adapter.masks_are_advice

    def act(self, observation: Any, step: int, uniform: Uniform, legal: Legal | None = None) -> Any:
        if self._takes_ranks:
            return self._rank(observation, step, uniform, legal)
        return self.actions.unrank(self._rank(observation, step, uniform, None))

    def _rank(self, observation: Any, step: int, uniform: Uniform, legal: Legal | None) -> int:
        if not isinstance(observation, int | np.integer):
            return sampled(self._probabilities(observation, step, legal), uniform())
        is_past_horizon = self.table.horizon is not None and step >= self.table.horizon
        key = observation, legal, -1 if is_past_horizon else bisect_right(self._run_starts, step)
        if (sums := self._sums.get(key)) is None:
            sums = self._sums[key] = self._probabilities(observation, step, legal).cumsum().tolist()
        return bisect_right(sums, uniform() * sums[-1])

    def _probabilities(self, observation: Any, step: int, legal: Legal | None) -> np.ndarray:
        observation = self.table.shared(observation)
        if legal:
            self.require_legal(observation, legal, step)
        return self.table.probabilities(observation, step, legal)

    def require_legal(self, observation: Any, legal: Sequence[int], step: int | None) -> None:
        """Check that the table plays only legal actions here, at this step or with None at any."""
        is_masked = self._must_be_legal and len(legal) < self.actions.size
        if is_masked and (state := self.table.state(observation)) != UNSEEN:
            self.require_within(self.table.support(state, step), legal, observation)

    def sure_chances(
        self, observation: Any, step: int, legal: Legal | None, queries: int
    ) -> Chances:
        table = self.table
        try:
            is_unseen = table.state(observation) == UNSEEN
            chances = table.probabilities(observation, step, legal)
        except ValueError as error:  # Its row is blank.
            raise NoActionError(error) from None
        needs_mask = legal is None and (table.legal.widths < table.num_actions).any()
        if is_unseen and (table.fallback is None or needs_mask):
            raise NoActionError(f"The policy has never seen the state {observation!r}.")
        played = chances.nonzero()[0].tolist()
        return {as_spelling(self.actions.unrank(rank)): chances[rank] for rank in played}

    def without_state(self) -> Actor:
        table = self.table.without_state()
        return (
            self if table is self.table else TableActor(table, self._of_task, must_be_legal=False)
        )


class BlackBox(Actor):
    """A function, or an object with `predict`. It may be random, and may remember the episode."""

    def __init__(self, source: Any, actions: Codec) -> None:
        super().__init__(actions)
        self.source, self.memory = source, None
        self.takes_masks = (
            self.may_remember and "action_masks" in inspect.signature(source.predict).parameters
        )
        self._ranks: dict[Any, int] = {}

    @property
    def may_remember(self) -> bool:
        return hasattr(self.source, "predict")

    def select_masks(self, adapter: Adapter) -> None:
        """A black box is shown the masks if its `predict` takes them, and nothing binds it."""
        adapter.masks[0].heeds_observation = adapter.masks[0].heeds_info = self.takes_masks

    def act(self, observation: Any, step: int, uniform: Uniform, legal: Legal | None = None) -> Any:
        if isinstance(self.actions, Opaque):
            return self._continuous(self._answer(observation, step))
        row = np.zeros(self.actions.size)
        for action, chance in self._chances(observation, step, legal).items():
            row[self.rank_of(action)] += chance
        return sampled(row, uniform())

    def act_in_batch(
        self, observations: list[Any], codec: Codec, step: int, uniform: Uniform, legal: list[Legal]
    ) -> list[Any]:
        """An object with `predict` is asked once for all the sub-environments."""
        if not self.may_remember:
            return super().act_in_batch(observations, codec, step, uniform, legal)
        size, actions = len(observations), self.actions
        answer = self._answer(codec.batch(observations), step, self._masks(*legal), size)
        answers = actions.unbatch(answer) if np.ndim(answer) or not actions.is_scalar else None
        if answers is None or len(answers) != size:
            raise ValueError(
                f"For a batch of {size} observations, predict returned {answer!r:.200}. "
                "Return an action for each, or pass a function of one observation."
            )
        return list(map(self._continuous if isinstance(actions, Opaque) else actions.rank, answers))

    def sure_chances(
        self, observation: Any, step: int, legal: Legal | None, queries: int
    ) -> Chances:
        """That it always answers the same can only be spot-checked, by asking `queries` times."""
        if self.takes_masks and legal is None:
            raise ValueError(
                "The policy's predict takes action_masks, which a log does not hold. Pass a function "
                "that gives it the mask of each state."
            )
        first, *rest = (self._chances(observation, 0, legal) for _ in range(queries))
        if self.memory is not None or any(answer != first for answer in rest):
            raise ValueError(
                "Here a policy must be known in full, and this one is random or has a state. "
                "Pass a table, or a function that returns the probability of each action."
            )
        return first

    def rank_of(self, action: Any) -> int:
        if action not in self._ranks:
            self._ranks[action] = self.actions.rank(
                element_of(self.actions, action, whose="policy")
            )
        return self._ranks[action]

    def _chances(self, observation: Any, step: int, legal: Legal | None) -> Chances:
        answer = self._answer(observation, step, self._masks(legal))
        return chances_in(answer, observation, self.actions)

    def _masks(self, *legal: Legal | None) -> np.ndarray | None:
        """A row of flags for each observation, if `predict` takes them."""
        if not self.takes_masks or isinstance(self.actions, Opaque):
            return None
        everything = tuple(range(self.actions.size))
        return np.array([flags_of(each or everything, self.actions) for each in legal])

    def _answer(
        self, observation: Any, step: int, masks: Any = None, batch_size: int | None = None
    ) -> Any:
        """What the policy returns. Only an object with `predict` is given batches, or rows of masks."""
        if not self.may_remember:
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

    def _continuous(self, action: Any) -> Any:
        space = self.actions.space
        if not isinstance(space, gym.spaces.Box):
            return action
        if (isinstance(action, tuple) and action[-1] is None) or np.size(action) != math.prod(
            space.shape
        ):
            raise ValueError(f"The policy returned {action!r:.200}, which is no action of {space}.")
        return np.asarray(action, space.dtype).reshape(space.shape)


class Lookup(BlackBox):
    """A dict that lists the action probabilities of some states. It is known in full."""

    def __init__(
        self, chances: Mapping[Any, Chances], actions: Codec, names: Sequence[str] = ()
    ) -> None:
        self._states, self._by_spelling = Vocabulary(names), chances
        labelled = [(self._states.add(state), own) for state, own in chances.items()]
        # Two states that are spelled nearly alike, as "X " and " X" are, must be spelled exactly.
        by_label = dict(labelled)
        shared = {label for label, own in labelled if own != by_label[label]}
        super().__init__({label: own for label, own in labelled if label not in shared}, actions)

    def _chances(self, observation: Any, step: int, legal: Legal | None) -> Chances:
        if isinstance(observation, Mapping):  # Both players may see the one state.
            view, *others = set(map(as_spelling, observation.values()))
            if not others and (label := self._states.label(view)) in self.source:
                return self.source[label]
        if (label := self._states.label(observation)) in self.source:
            return self.source[label]
        if (spelling := as_spelling(observation)) in self._by_spelling:
            return self._by_spelling[spelling]
        raise NoActionError(f"The policy has no action in the state {spelling!r}. Give it one.")

    def sure_chances(
        self, observation: Any, step: int, legal: Legal | None, queries: int
    ) -> Chances:
        return self._chances(observation, step, legal)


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
