"""A game with one player's policy fixed, as a Gymnasium environment for the other player."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from hf_agents._agents.opening import horizon_of, require_horizon
from hf_agents._agents.playing.actors import Actor, unwrapped_policy
from hf_agents._boundary.connect import is_game, make_env, open_port
from hf_envs._environments import plays_own_model
from hf_envs._inputs import as_choice
from hf_envs._spaces import action_mask


class FixedOpponent(gym.Env):
    """Lets any single-agent learner try to exploit `policy`, which `player` plays.

    Rewards are the other player's own. That player sees its own observation, or both players' in a
    simultaneous game where they differ. It also sees the game's step, if the policy is not stationary
    or the turns are limited: as the last entry beside an integer, or else under the key "step".

    Args:
        policy: A `Policy`, a `SelfPlay`, {player: policy}, a table, or a function.
        horizon: The game's steps, if neither its time limit nor the policy tells.
    """

    def __init__(self, env: Any, policy: Any, player: str, *, horizon: int | None = None) -> None:
        game = make_env(env)
        if not is_game(game):
            raise TypeError(f"FixedOpponent needs a two-player PettingZoo game, not {game}.")
        port = open_port(game)
        self._game, self._fixed = port.env, as_choice(player, "player", port.players)
        side = port.players.index(self._fixed)
        self._free = port.players[1 - side]
        policy = unwrapped_policy(policy)
        self._actor = Actor(
            policy[self._fixed] if isinstance(policy, Mapping) else policy, port.actions[side]
        )

        ours = self._actor.table
        self._timed = ours is not None and len(ours.strategy.starts) > 1
        covered = ours.horizon if ours is not None else None
        self._time_limit = horizon_of(port, horizon) or covered
        if horizon is None and covered is not None and self._time_limit is not None:
            self._time_limit = min(self._time_limit, covered)
        self._simultaneous = isinstance(self._game, ParallelEnv)
        # A limit on both players' turns ends an episode at no fixed step, so it has to terminate.
        self._timed |= not self._simultaneous and self._time_limit is not None
        if self._timed:
            require_horizon(self._time_limit)
        self._joint_view = self._simultaneous and not plays_own_model(game)

        self.metadata = {"render_modes": [*game.metadata.get("render_modes", ())], "render_fps": 4}
        self.render_mode = getattr(game, "render_mode", None)
        self.action_space = game.action_space(self._free)
        views = {name: game.observation_space(name) for name in port.players}
        self.observation_space = self._space(self._parts(views))

    def _parts(self, views: Mapping[str, Any]) -> dict[str, Any]:
        """Spaces or observations, flat, since Stable-Baselines3 refuses nested ones."""
        parts = {}
        for name in (self._free, self._fixed) if self._joint_view else (self._free,):
            view, prefix = views[name], "" if name == self._free else "opponent_"
            named = view if isinstance(view, Mapping | spaces.Dict) else {"observation": view}
            parts.update({f"{prefix}{key}": part for key, part in named.items()})
        return parts

    def _space(self, parts: dict[str, spaces.Space]) -> spaces.Space:
        own, steps = (
            parts.get("observation") if len(parts) == 1 else None,
            (self._time_limit or 0) + 1,
        )
        if not self._timed:
            return spaces.Dict(parts) if own is None else own
        if isinstance(own, spaces.Discrete):
            return spaces.MultiDiscrete([int(own.n), steps], start=[int(own.start), 0])
        return spaces.Dict({**parts, "step": spaces.Discrete(steps)})

    def _observation(self) -> Any:
        views = self._views if self._simultaneous else {self._free: self._game.observe(self._free)}
        parts = self._parts(views)
        if not isinstance(self.observation_space, spaces.Dict):
            own = parts["observation"]
            return np.array([own, self._step], np.int64) if self._timed else own
        parts = {**parts, "step": self._step} if self._timed else parts
        return {key: np.int64(part) if np.ndim(part) == 0 else part for key, part in parts.items()}

    def _info(self, player: str) -> dict[str, Any]:
        return dict((self._infos if self._simultaneous else self._game.infos).get(player, {}))

    def _opponents_move(self, observation: Any) -> Any:
        own = observation[self._fixed] if self._simultaneous else observation
        mask = action_mask(own, self._info(self._fixed))
        return self._actor.act(observation, self._step, self.np_random.random, mask)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        game_seed = None if seed is None else int(self.np_random.integers(2**31))
        result = self._game.reset(seed=game_seed, options=options)
        self._step, self._owed, self._over = 0, 0.0, False
        if self._simultaneous:
            self._views, self._infos = result
        else:
            self._let_opponent_move()
        return self._observation(), self._info(self._free)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = int(action) if isinstance(self.action_space, spaces.Discrete) else action
        if self._simultaneous:
            moves = {self._free: action, self._fixed: self._opponents_move(self._views)}
            self._views, rewards, terminations, truncations, self._infos = self._game.step(moves)
            self._step += 1
            reward, terminated = float(rewards[self._free]), any(terminations.values())
            truncated = any(truncations.values()) or self._step == self._time_limit
        else:
            if not self._over:
                self._move(action)
            self._let_opponent_move()
            reward, self._owed, terminated, truncated = self._owed, 0.0, self._over, False
        return self._observation(), reward, terminated, truncated, self._info(self._free)

    def _move(self, action: Any) -> None:
        game = self._game
        game.step(action)
        self._step += 1
        self._owed += float(game.rewards[self._free])
        endings = *game.terminations.values(), *game.truncations.values()
        self._over = any(endings) or self._step == self._time_limit

    def _let_opponent_move(self) -> None:
        while not self._over and self._game.agent_selection == self._fixed:
            self._move(self._opponents_move(self._game.observe(self._fixed)))

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()
