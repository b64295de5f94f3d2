"""A game with one player's policy fixed, as a Gymnasium environment for the other player."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from hf_agents._evaluation.reader import as_actor, read_policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._sources.environments.connect import adapter_for, is_game, make_env
from hf_agents._sources.environments.defaults import horizon_of, require_horizon
from hf_agents._sources.environments.game_adapters import GameAdapter, TurnAdapter
from hf_envs._environments import is_tabular_env
from hf_envs._inputs import as_choice


class FixedOpponent(gym.Env):
    """Lets any single-agent learner try to exploit `policy`, which `player` plays.

    Rewards are the other player's own. That player sees its own observation, or both players' in a
    simultaneous game where they differ. It also sees the game's step, if the policy is not stationary
    or the turns are limited: as the last entry beside an integer, or else under the key "step".

    Args:
        policy: In any form that `certify` takes, for this player alone or for both.
        horizon: The steps in a game. By default, its time limit or the policy's horizon.
    """

    def __init__(self, env: Any, policy: Any, player: str, *, horizon: int | None = None) -> None:
        game = make_env(env)
        if not is_game(game):
            raise TypeError(f"FixedOpponent needs a two-player PettingZoo game, not {game}.")
        adapter = adapter_for(game)
        assert isinstance(adapter, GameAdapter)
        self._adapter, self._game = adapter, adapter.env
        self._fixed = adapter.players.index(as_choice(player, "player", adapter.players))
        self._free = 1 - self._fixed
        view, actions = adapter.observations[-self._fixed], adapter.actions[self._fixed]
        read = read_policy(
            policy,
            view,
            actions,
            adapter.players[self._fixed],
            *adapter.facts.labels[self._fixed : self._fixed + 1],
        )
        self._actor = as_actor(read, actions)

        table = read if isinstance(read, PolicyTable) else None
        self._shows_step = table is not None and len(table.strategy.starts) > 1
        covered = table.horizon if table is not None else None
        self._time_limit = horizon_of(adapter, horizon) or covered
        if horizon is None and covered is not None and self._time_limit is not None:
            self._time_limit = min(self._time_limit, covered)
        self._simultaneous = isinstance(self._game, ParallelEnv)
        # A limit on both players' turns ends an episode at no fixed step of this environment. So it
        # terminates the episode, and the observation must include the step.
        self._shows_step |= not self._simultaneous and self._time_limit is not None
        if self._shows_step:
            require_horizon(self._time_limit)
        self._joint_view = self._simultaneous and not is_tabular_env(game)

        self.metadata = {"render_modes": [*game.metadata.get("render_modes", ())], "render_fps": 4}
        self.render_mode = getattr(game, "render_mode", None)
        self.action_space = adapter.actions[self._free].space
        self.observation_space = self._space(
            self._parts(lambda side: game.observation_space(adapter.players[side]))
        )

        labels = adapter.facts.labels[self._free : self._free + 1]
        if self._shows_step or self._joint_view:
            labels = tuple(each._replace(states=()) for each in labels)
        self._model_facts = adapter.facts._replace(labels=labels)

    def _parts(self, view_of: Callable[[int], Any]) -> dict[str, Any]:
        """The players' spaces or observations in a flat dict, as Stable-Baselines3 refuses nesting."""
        parts = {}
        for side in (self._free, self._fixed) if self._joint_view else (self._free,):
            view, prefix = view_of(side), "" if side == self._free else "opponent_"
            named = view if isinstance(view, Mapping | spaces.Dict) else {"observation": view}
            parts.update({f"{prefix}{key}": part for key, part in named.items()})
        return parts

    def _space(self, parts: dict[str, spaces.Space]) -> spaces.Space:
        own, steps = (
            parts.get("observation") if len(parts) == 1 else None,
            (self._time_limit or 0) + 1,
        )
        if not self._shows_step:
            return spaces.Dict(parts) if own is None else own
        if isinstance(own, spaces.Discrete):
            return spaces.MultiDiscrete([int(own.n), steps], start=[int(own.start), 0])
        return spaces.Dict({**parts, "step": spaces.Discrete(steps)})

    def _observation(self) -> Any:
        parts, step = self._parts(self._adapter.view), self._adapter.steps
        if not isinstance(self.observation_space, spaces.Dict):
            own = parts["observation"]
            return np.array([own, step], np.int64) if self._shows_step else own
        parts = {**parts, "step": step} if self._shows_step else parts
        return {
            key: space.dtype.type(parts[key]) if isinstance(space, spaces.Discrete) else parts[key]  # type: ignore[union-attr]
            for key, space in self.observation_space.items()
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._adapter.seed = None if seed is None else int(self.np_random.integers(2**31))
        self._observed: Any = self._adapter.reset(options)
        self._pending_reward, self._terminated, self._truncated = 0.0, False, False
        self._let_opponent_move()
        return self._observation(), dict(self._adapter.info(self._free))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        # The opponent's first move may have ended the episode.
        if not (self._terminated or self._truncated):
            self._move(int(action) if isinstance(self.action_space, spaces.Discrete) else action)
        self._let_opponent_move()
        reward, self._pending_reward, info = (
            self._pending_reward,
            0.0,
            dict(self._adapter.info(self._free)),
        )
        return self._observation(), reward, self._terminated, self._truncated, info

    def _move(self, action: Any) -> None:
        adapter, (observation, _, legal) = self._adapter, self._observed
        rank, ranks = 0, legal[self._fixed]
        if ranks:
            rank = self._actor.act(
                adapter.for_policy(observation), adapter.steps, self.np_random.random, ranks
            )
        reply = self._actor.actions.unrank(rank)
        self._observed, _, truncated = adapter.move(
            (action, reply) if self._fixed else (reply, action)
        )
        self._pending_reward += adapter.rewards[self._free]
        out_of_time = adapter.steps == self._time_limit
        self._terminated = not adapter.present[self._free] or (
            out_of_time and not self._simultaneous
        )
        self._truncated = truncated or (out_of_time and adapter.present[self._free])
        if truncated and not self._terminated and self._opponents_turn():
            raise ValueError(
                f"The game was truncated after {adapter.steps} moves, before the opponent's reply, so "
                f"the last step is unlike the others. Pass horizon={adapter.steps} to FixedOpponent."
            )

    def _opponents_turn(self) -> bool:
        return isinstance(self._adapter, TurnAdapter) and self._adapter.mover == self._fixed

    def _let_opponent_move(self) -> None:
        while not (self._terminated or self._truncated) and self._opponents_turn():
            self._move(None)

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()
