"""The auxiliary environments that algorithms from the literature build around the user's.

In Li & Yang's, an omitted pair pays 0 and leads to a new absorbing state. In the one that estimates
the diameter, the agent travels to and fro between two states.
"""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, aec_to_parallel

from hf_envs._environments import TabularEnv, is_tabular_env
from hf_envs._models import TabularMDP, model_table
from hf_envs._spaces import Codec, omitted_keys
from hf_envs._table import ModelTable

_ABSORBED = "absorbed"


class AuxiliaryEnv(gym.Wrapper, RecordConstructorArgs):
    """Choosing one of the `omitted` (observation, action) pairs pays 0 and terminates the episode.

    The observation is then `absorbing_observation`, which the observation space is widened to hold.
    """

    absorbing_observation: Any

    def __init__(self, env: gym.Env, omitted: Iterable[tuple[Any, Any]]) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"AuxiliaryEnv wraps a Gymnasium environment, not {env}. See AuxiliaryGameEnv."
            )
        omitted = list(omitted)
        RecordConstructorArgs.__init__(self, omitted=omitted)
        gym.Wrapper.__init__(self, env)
        self._codecs = Codec(env.observation_space), Codec(env.action_space, "action")
        self._omitted = omitted_keys(omitted, *self._codecs)
        self.observation_space, self.absorbing_observation = _with_one_more(env.observation_space)
        self._current: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._current = self._codecs[0].key(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if (
            self._current == _ABSORBED
            or (self._current, self._codecs[1].key(action)) in self._omitted
        ):
            self._current = _ABSORBED
            return copy.deepcopy(self.absorbing_observation), 0.0, True, False, {}
        result = self.env.step(action)
        self._current = self._codecs[0].key(result[0])
        return result


class AuxiliaryGameEnv(BaseParallelWrapper):
    """`AuxiliaryEnv` for a game of simultaneous moves.

    In each pair of `omitted`, the action is one for each player, as a tuple or a dict. The
    observation is the dict of theirs, or the one that they share. `absorbing_observation` is a dict.
    """

    absorbing_observation: Any

    def __init__(self, env: ParallelEnv | AECEnv, omitted: Iterable[tuple[Any, Any]]) -> None:
        if isinstance(env, AECEnv) and env.metadata.get("is_parallelizable"):
            env = aec_to_parallel(env)
        if not isinstance(env, ParallelEnv):
            raise TypeError(
                f"AuxiliaryGameEnv needs a PettingZoo game of simultaneous moves, not {env}. For a "
                "turn-based one, wrap a FixedOpponent in AuxiliaryEnv."
            )
        super().__init__(env)
        players = self._players = list(env.possible_agents)
        self._codecs = (
            Codec(spaces.Tuple([env.observation_space(player) for player in players])),
            Codec(spaces.Tuple([env.action_space(player) for player in players]), "action"),
        )
        self._omitted = omitted_keys(omitted, *self._codecs, convert=self._in_order)
        widened = {player: _with_one_more(env.observation_space(player)) for player in players}
        self.observation_spaces = {player: space for player, (space, _) in widened.items()}
        self.absorbing_observation = {player: extra for player, (_, extra) in widened.items()}
        self.agents: list[str] = []

    def _in_order(self, observation: Any, action: Any) -> tuple[Any, Any]:
        """Return the observations and the actions as lists, in the order of the players."""

        def by_player(value: Any) -> bool:
            return isinstance(value, Mapping) and set(value) == set(self._players)

        views = [observation[p] if by_player(observation) else observation for p in self._players]
        return views, [action[p] for p in self._players] if by_player(action) else action

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._observations, infos = self.env.reset(seed=seed, options=options)
        self.agents = list(self.env.agents)
        return self._observations, infos

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        pair = self._in_order(self._observations, actions)
        if tuple(map(Codec.key, self._codecs, pair)) in self._omitted:
            self.agents = []
            rest = (dict.fromkeys(self._players, value) for value in (0.0, True, False))
            return copy.deepcopy(self.absorbing_observation), *rest, {p: {} for p in self._players}  # type: ignore[return-value]
        result = self.env.step(actions)
        self._observations, self.agents = result[0], list(self.env.agents)
        return result


def _with_one_more(space: spaces.Space) -> tuple[spaces.Space, Any]:
    """Widen a space by raising one upper bound by 1. Return it, and an element that is new."""
    codec = Codec(space)
    if not codec.sized:
        raise ValueError(
            f"The observation space {space} has no bounds, so no observation is sure to be free for "
            "the absorbing state. Give it bounds with gymnasium.wrappers.TransformObservation."
        )
    element = codec.unrank(0)
    if isinstance(space, spaces.Discrete):
        size, start = int(space.n), int(space.start)
        return spaces.Discrete(size + 1, start=start), np.int64(start + size)
    if isinstance(space, spaces.Tuple):
        first, extra = _with_one_more(space[0])
        return spaces.Tuple([first, *space.spaces[1:]]), (extra, *element[1:])
    if isinstance(space, spaces.Dict):
        name = next(name for name in space.spaces if name != "action_mask")
        first, extra = _with_one_more(space[name])
        return spaces.Dict({**space.spaces, name: first}), {**element, name: extra}
    high = codec.unrank(codec.size - 1)
    if high.dtype.kind in "bf" or high.flat[0] == np.iinfo(high.dtype).max:
        element, high = element.astype(np.int64), high.astype(np.int64)
    high.flat[0] += 1
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(high - element + 1, high.dtype, start=element), high
    return spaces.Box(element, high, dtype=high.dtype), high


def with_heading(env: Any, targets: tuple[int, int]) -> gym.Env:
    """Return an environment that also shows which of two target states the agent is heading for.

    The observation is heading × S + state, and reaching `targets[heading]` flips the heading. The
    round trips between the two give an estimate of the diameter.
    """
    if not is_tabular_env(env):
        return _HeadingWrapper(env, targets)
    model = env.unwrapped.model
    table = model_table(model)
    outcomes, size = table.outcomes, table.num_states
    there, back = (
        outcomes._replace(
            pairs=outcomes.pairs + heading * size * table.width,
            successors=_observation(outcomes.successors, heading, targets, size),
        )
        for heading in (0, 1)
    )
    initial = np.bincount(_observation(np.arange(size), 0, targets, size), model.initial, 2 * size)
    legal = table.legal and (np.tile(table.legal[0], (2, 1)),)
    doubled = ModelTable(there.joined(back), 2 * size, (table.width,), legal=legal)
    return TabularEnv(TabularMDP(doubled, None, initial=initial))


def _observation(state: Any, heading: int, targets: tuple[int, int], size: int) -> Any:
    return (heading ^ (state == targets[heading])) * size + state


class _HeadingWrapper(gym.Wrapper):
    def __init__(self, env: gym.Env, targets: tuple[int, int]) -> None:
        super().__init__(env)
        self._codec, self._targets, self._heading = Codec(env.observation_space), targets, 0
        self.observation_space = gym.spaces.Discrete(2 * self._codec.size)

    def _observe(self, observation: Any, heading: int) -> int:
        seen = _observation(self._codec.rank(observation), heading, self._targets, self._codec.size)
        self._heading = seen // self._codec.size
        return seen

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self._observe(observation, 0), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._observe(observation, self._heading), *rest
