"""An adapter turns what one environment returns into checked transitions. All play uses one."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym

from hf_agents._core.objectives import Objective
from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.observations import (
    NO_ACTIONS,
    Locator,
    MaskedObservation,
    Opaque,
    codec_for,
    require_tabular,
)
from hf_envs._encoders import ContinuousSpaceError
from hf_envs._environments import ModelFacts, model_facts
from hf_envs._hooks import installed
from hf_envs._masks import BY_METHOD, MASKS_IN_INFO, MaskReader, action_shuffler, mask_method
from hf_envs._signal_wrappers import cost_in
from hf_envs._spaces import Codec
from hf_envs._wrapping import (
    RawRewards,
    masks_are_advice,
    shortens_last_step,
    time_limit,
    wrappers_with_memory,
)

MAX_ACTIONS = 100_000

# The next observation, or None after termination; the reward; and whether the episode was
# truncated.
Transition = tuple[MaskedObservation | None, float, bool]


class Adapter:
    """One interface to every kind of environment: its spaces, resets, episode ends and masks."""

    players: tuple[str, ...] = ()

    def __init__(
        self, env: Any, observations: Sequence[gym.Space], actions: Sequence[gym.Space]
    ) -> None:
        self.env = env
        self.observations = [codec_for(space) for space in observations]
        self.actions = [codec_for(space, "action") for space in actions]
        if self.players:
            require_tabular(*self.observations, *self.actions)
        for codec in self.actions:
            if codec.size > MAX_ACTIONS:
                raise ValueError(
                    f"The action space {codec.space} has more than {MAX_ACTIONS:,} actions, too "
                    "many to try one by one. Wrap the environment to offer fewer."
                )
        self._ask_mask = None if self.players else mask_method(env)
        self._read_masks()
        self._raw = RawRewards(env)
        self.seed: int | None = None  # Used for the next reset only.
        self.steps = 0  # The steps taken in the running episode.
        # For callbacks: the latest action with what `step` returned, and what `reset` last
        # observed.
        self.last_result: tuple[Any, ...] = ()
        self.first_observation: Any = None

    def _read_masks(self) -> None:
        shuffler = next(filter(None, self.ask_layers(action_shuffler)), None)
        self.masks = [MaskReader(codec, shuffler) for codec in self.actions]

    def use(self, observations: Codec, actions: Codec) -> None:
        """Read the spaces of an environment with one player through these codecs from now on."""
        self.observations, self.actions = [observations], [actions]
        self._read_masks()

    def shows_fractions(self) -> bool:
        """Whether the observations are continuous. Only a reset can show that of most float spaces."""
        codec = self.observations[0]
        if isinstance(codec, Opaque):
            return isinstance(codec.error, ContinuousSpaceError)
        try:
            if codec.has_floats:
                self.seed = 0
                codec.check(self.reset()[0])
        except ContinuousSpaceError:
            return True
        return False

    @property
    def time_limit(self) -> int | None:
        return time_limit(self.env)

    @cached_property
    def masks_are_advice(self) -> bool:
        return any(self.ask_layers(masks_are_advice))

    @cached_property
    def facts(self) -> ModelFacts:
        return model_facts(self.env)

    def ask_layers(self, question: Callable[[Any], Any]) -> list[Any]:
        """The answer for the environment, and then for each of any sub-environments."""
        return [question(self.env)]

    def attach(self, index: StateIndex, horizon: int | None) -> None:
        """Prepare to learn from the environment, whose states go into `index`."""
        self.index, self.horizon, self.locator = index, horizon, Locator(index)
        # A game's floats must be whole numbers, which only an actual observation can show.
        if self.players and any(codec.has_floats for codec in self.observations):
            observation, view, _ = self.reset()
            self.observations[view].check(observation)

    def why_not_markov(self, objective: Objective) -> str | None:
        """What shows, before any play, that the environment is not Markov."""
        for names in filter(None, self.ask_layers(wrappers_with_memory)):
            return (
                f"{names[0]} makes a step depend on earlier ones, so the environment is not Markov. "
                "Remove that wrapper."
            )
        reaches_limit = (
            objective.horizon in (None, self.time_limit) and not objective.step_dependent
        )
        if reaches_limit and any(self.ask_layers(shortens_last_step)):
            return (
                "The time limit cuts the last repeated action short, so the environment is not Markov. "
                "Make the limit a multiple of the repeats, or pass step_dependent=True."
            )
        return None

    def reset(self) -> MaskedObservation:
        """Start an episode."""
        raise NotImplementedError

    def step(self, action: int) -> Transition:
        """Play the action with this index, which in a game is a joint action."""
        raise NotImplementedError

    def last_cost(self, sub_env: int = 0) -> float:
        _, (*_, info) = self.last_result
        return cost_in(info)

    def for_policy(self, observation: Any) -> Any:
        """A `MaskedObservation`'s observation, in the form that a policy takes."""
        return observation

    def _take_seed(self) -> int | None:
        """The seed, once only, since seeding every reset would replay the same episode."""
        seed, self.seed = self.seed, None
        return seed


class GymAdapter(Adapter):
    """A Gymnasium environment."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env, [env.observation_space], [env.action_space])

    def _read_masks(self) -> None:
        super()._read_masks()
        codec = self.actions[0]
        self._unrank = None if codec.is_scalar and codec.unrank(0) == 0 else codec.unrank
        self._unmasked = self.masks[0].everything, NO_ACTIONS
        in_observation = isinstance(self.env.observation_space, gym.spaces.Dict)
        self._masks_by_info_alone = not (self._ask_mask or in_observation)

    def observe(self, observation: Any, info: dict[str, Any]) -> MaskedObservation:
        if self._ask_mask:
            info = {**info, BY_METHOD: self._ask_mask()}
        return observation, 0, (self.masks[0].legal(observation, info), NO_ACTIONS)

    def reset(self) -> MaskedObservation:
        (self.first_observation, info), self.steps = self.env.reset(seed=self._take_seed()), 0
        return self.observe(self.first_observation, info)

    def step(self, action: int) -> Transition:
        if self._unrank:
            action = self._unrank(action)
        if self._raw.hooks:
            with installed(self._raw.hooks):
                observation, _, terminated, truncated, info = result = self.env.step(action)
            reward = self._raw.latest
        else:
            observation, reward, terminated, truncated, info = result = self.env.step(action)
        self.last_result = action, result
        self.steps += 1
        if terminated:
            return None, float(reward), False
        if self._masks_by_info_alone and MASKS_IN_INFO.isdisjoint(info):  # Spares two calls.
            return (observation, 0, self._unmasked), float(reward), truncated
        return self.observe(observation, info), float(reward), truncated
