"""Ports for two-player zero-sum PettingZoo games."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from hf_agents._boundary.port import Port
from hf_agents._core.layout import END
from hf_envs._environments import plays_own_model
from hf_envs._spaces import Codec, Key, action_mask
from hf_envs._wrapping import attribute_holder

_HIDDEN_INFORMATION = ("leduc", "holdem", "hanabi", "gin_rummy", "kuhn")
_FULLY_OBSERVED = ("rps_", "tictactoe_", "connect_four_", "chess_", "go_")
_VIEWS_COMPARED = 5000  # Hidden information shows early, and looking for it takes time.


def refuse_hidden_information(name: str) -> None:
    if any(known in name.lower() for known in _HIDDEN_INFORMATION):
        raise ValueError(
            f"{name} is a game of hidden information, where a certificate would be false. "
            "SelfPlay needs a game whose state both players see."
        )


def players_of(env: Any) -> tuple[str, str]:
    refuse_hidden_information(str(env.metadata.get("name", "")))
    if len(env.possible_agents) != 2:
        raise ValueError(
            f"A zero-sum game has two players, but this one has {len(env.possible_agents)}: "
            f"{list(env.possible_agents)}. Use a two-player environment."
        )
    return env.possible_agents[0], env.possible_agents[1]


class GamePort(Port):
    """Watches that the rewards have a constant sum and that neither player has a secret."""

    def __init__(self, env: Any, observations: Sequence[spaces.Space]) -> None:
        self.players = players_of(env)
        super().__init__(env, observations, [env.action_space(p) for p in self.players])
        self._views = [Codec(env.observation_space(player)) for player in self.players]
        trusted = plays_own_model(env) or env.metadata.get("name", "").startswith(_FULLY_OBSERVED)
        self._comparisons_left = 0 if trusted else _VIEWS_COMPARED
        self._other_view: dict[tuple[int, Key], Key] = {}
        self._sums: dict[str, float] = {}
        self._varying: set[str] = set()
        self._begin_episode()

    def _begin_episode(self) -> None:
        self._episode_sum, self._steps = 0.0, 0

    def _reward(self, rewards: dict[str, Any], ended: bool) -> float:
        """The maximiser's reward. The two must have a constant sum, by step or by episode."""
        first, second = self.players
        reward, other = float(rewards.get(first, 0)), float(rewards.get(second, 0))
        self._episode_sum += reward + other
        self._steps += 1
        scale = abs(reward) + abs(other)
        self._compare("step", reward + other, scale)
        if ended or self._steps == self.horizon:
            self._compare("episode", self._episode_sum, scale * self._steps)
        return reward

    def _compare(self, span: str, total: float, scale: float) -> None:
        usual = self._sums.setdefault(span, total)
        if abs(total - usual) > 1e-6 * (scale + abs(usual)) and math.isfinite(total):
            self._varying.add(span)
            if len(self._varying) == 2:
                raise ValueError(
                    f"The game is not zero-sum: the players' rewards summed to {usual:g} in one "
                    f"{span} and {total:g} in another. SelfPlay needs a constant sum."
                )

    def _compare_views(self, side: int, own: Any, other: Any) -> None:
        self._comparisons_left -= 1
        seen = self._views[1 - side].key(other)
        if self._other_view.setdefault((side, self._views[side].key(own)), seen) != seen:
            self._comparisons_left = 0
            warnings.warn(
                f"What {self.players[side]} observes does not determine what its opponent does. "
                "If the game has hidden information, the certificate does not apply to it.",
                stacklevel=2,
            )


class ParallelPort(GamePort):
    """Simultaneous moves. A state is the pair of observations."""

    def __init__(self, env: Any) -> None:
        views = {player: env.observation_space(player) for player in players_of(env)}
        self._shared = plays_own_model(env)  # Then each view is the state.
        super().__init__(env, [next(iter(views.values())) if self._shared else spaces.Dict(views)])

    def _joint_state(self, observations: dict[str, Any], infos: dict[str, Any]) -> int:
        own = [observations[player] for player in self.players]
        masks = tuple(action_mask(observations[p], infos.get(p, {})) for p in self.players)
        state = self._state(0, own[0] if self._shared else observations, masks, None)
        for side in (0, 1):
            if self._comparisons_left > 0:
                self._compare_views(side, own[side], own[1 - side])
        return state

    def reset(self) -> int:
        self._begin_episode()
        return self.opening(self._joint_state(*self.env.reset(seed=self._first_seed())))

    def step(self, action: int) -> tuple[int, float, bool]:
        ranks = divmod(action, self.actions[1].size)
        actions = {
            p: c.unrank(r) for p, c, r in zip(self.players, self.actions, ranks, strict=True)
        }
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        terminated, truncated = any(terminations.values()), any(truncations.values())
        reward = self._reward(rewards, terminated or truncated)
        self.last = actions, (observations, reward, terminated, truncated, infos)
        if terminated:
            return END, reward, False
        return self._joint_state(observations, infos), reward, truncated


class TurnPort(GamePort):
    """Alternating moves. A state is the mover with its observation, and a step is one move."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, [env.observation_space(player) for player in players_of(env)])
        self._mover, self._holder = 0, attribute_holder(env)

    def _movers_state(self) -> tuple[int, Any]:
        env = self.env
        player = self._holder.agent_selection
        side = self._mover = self.players.index(player)
        observation = env.observe(player)
        masked = isinstance(observation, dict) and "action_mask" in observation
        mask = (
            observation["action_mask"] if masked else self._holder.infos[player].get("action_mask")
        )
        state = self._state(side, observation, (mask,), side)
        if self._comparisons_left > 0:
            self._compare_views(side, observation, env.observe(self.players[1 - side]))
        return state, observation

    def reset(self) -> int:
        self._begin_episode()
        self.env.reset(seed=self._first_seed())
        return self.opening(self._movers_state()[0])

    def step(self, action: int) -> tuple[int, float, bool]:
        move = self.actions[self._mover].unrank(divmod(action, self.actions[1].size)[self._mover])
        self.env.step(move)
        now = self._holder
        terminated, truncated = any(now.terminations.values()), any(now.truncations.values())
        # Not `last()`, which adds up the rewards since that player's previous move.
        reward = self._reward(now.rewards, terminated or truncated)
        state, observation = (END, None) if terminated else self._movers_state()
        self.last = move, (observation, reward, terminated, truncated, {})
        return state, reward, truncated and not terminated
