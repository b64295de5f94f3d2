"""Adapters for two-player PettingZoo games. A game goes on until both players have terminated."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter, Transition
from hf_agents._sources.environments.game_checks import GameChecker, check_length, players_of
from hf_agents._sources.environments.observations import NO_ACTIONS, MaskedObservation
from hf_envs._environments import plays_own_model
from hf_envs._wrapping import attribute_holder

MAX_JOINT_ACTIONS = 25_000_000  # Chess declares 22 million.


class GameAdapter(Adapter):
    def __init__(self, env: Any, observations: Sequence[spaces.Space]) -> None:
        self.players = players_of(env)
        super().__init__(env, observations, [env.action_space(p) for p in self.players])
        first, second = (codec.size for codec in self.actions)
        if first * second > MAX_JOINT_ACTIONS:
            raise ValueError(
                f"The game has {first:,} × {second:,} joint actions, and the limit is "
                f"{MAX_JOINT_ACTIONS:,}. Wrap it to offer fewer."
            )
        self.rewards = 0.0, 0.0  # Each player's reward at the latest step.
        self.present = [True, True]  # Whether each player has yet to terminate.
        self._checker: GameChecker | None = None
        self._limit = self.time_limit

    def attach(self, index: StateIndex, horizon: int | None) -> None:
        super().attach(index, horizon)
        self._checker = GameChecker(self.env, horizon)

    def reset(self, options: dict[str, Any] | None = None) -> MaskedObservation:
        self.present, self.steps = [True, True], 0
        self._after_reset(self.env.reset(seed=self._first_seed(), options=options))
        observed = self._observe()
        self.first_observation = self.for_policy(observed[0])
        return observed

    def step(self, action: int) -> Transition:
        first, second = divmod(action, self.actions[1].size)
        return self.move((self.actions[0].unrank(first), self.actions[1].unrank(second)))

    def move(self, actions: Sequence[Any]) -> Transition:
        """Play an action for each side. The action of a side that has no move is ignored."""
        played, rewards, terminations, truncations = self._send(actions)
        first, second = self.players
        reward, other = self.rewards = float(rewards.get(first, 0)), float(rewards.get(second, 0))
        self.steps += 1
        truncated = False
        for side, player in enumerate(self.players):
            if terminations.get(player):
                self.present[side] = False
            elif self.present[side] and truncations.get(player):
                truncated = True
        terminated = not any(self.present)
        if self._checker:
            self._checker.check_rewards(reward, other, self.steps, terminated or truncated)
        if terminated:
            self.last_result = played, (self._final_observation(), reward, True, False, {})
            return None, reward, False
        check_length(self.env, self.steps, self._limit, truncated)
        if not truncated:
            self._before_next_step()
        scene: MaskedObservation = self._observe()
        self.last_result = played, (self.for_policy(scene[0]), reward, False, truncated, {})
        return scene, reward, truncated

    def _before_next_step(self) -> None:
        """Called after a step that did not end the episode."""

    def _final_observation(self) -> Any:
        return None

    def view(self, side: int) -> Any:
        """What one player now observes."""
        raise NotImplementedError

    def info(self, side: int) -> Mapping[str, Any]:
        raise NotImplementedError

    def _after_reset(self, reset_result: Any) -> None:
        pass

    def _send(self, actions: Sequence[Any]) -> tuple[Any, Any, Any, Any]:
        """Step the game. Return what was played, the rewards, terminations and truncations."""
        raise NotImplementedError

    def _observe(self) -> MaskedObservation:
        raise NotImplementedError


class ParallelAdapter(GameAdapter):
    """Simultaneous moves. A state is both players' observations; one who has left keeps its last."""

    def __init__(self, env: Any) -> None:
        views = {player: env.observation_space(player) for player in players_of(env)}
        self._shared = plays_own_model(env)  # If so, both players observe the state itself.
        super().__init__(env, [next(iter(views.values())) if self._shared else spaces.Dict(views)])

    def for_policy(self, observation: Any) -> Any:
        return dict.fromkeys(self.players, observation) if self._shared else observation

    def _final_observation(self) -> Any:
        return self._views

    def view(self, side: int) -> Any:
        return self._views[self.players[side]]

    def info(self, side: int) -> Mapping[str, Any]:
        return self._infos.get(self.players[side], {})

    def _after_reset(self, reset_result: Any) -> None:
        self._views: dict[str, Any] = {}
        self._store_views(reset_result[0], reset_result[1], {})

    def _store_views(self, views: Any, infos: Any, terminations: Any) -> None:
        self._views, self._infos = dict(self._views), infos
        for player, present in zip(self.players, self.present, strict=True):
            if present and player in views:
                leaving = terminations.get(player) and not all(terminations.values())
                self._views[player] = copy.deepcopy(views[player]) if leaving else views[player]
            elif present and not terminations.get(player):
                raise ValueError(
                    f"The game gave no observation for {player}, who has not terminated. In a "
                    "Parallel game both must play from the start; otherwise use an AEC environment."
                )

    def _send(self, actions: Sequence[Any]) -> tuple[Any, Any, Any, Any]:
        played = {p: actions[side] for side, p in enumerate(self.players) if self.present[side]}
        views, rewards, terminations, truncations, infos = self.env.step(played)
        if not self.env.agents and not any(truncations.values()):
            if not any(terminations.values()):
                raise ValueError(
                    "The game emptied its list of agents with neither a termination nor a "
                    "truncation. Set one of them, to say whether the game or only its time is over."
                )
            terminations = dict.fromkeys(self.players, True)  # Some games flag only the loser.
        self._store_views(views, infos, terminations)
        return played, rewards, terminations, truncations

    def _observe(self) -> MaskedObservation:
        first, second = (
            self.masks[side].legal(self.view(side), self.info(side))
            if self.present[side]
            else NO_ACTIONS
            for side in (0, 1)
        )
        if self._checker and self._checker.compares_views and all(self.present):
            for side in (0, 1):
                self._checker.compare_views(side, self.view(side), self.view(1 - side))
        return self.view(0) if self._shared else self._views, 0, (first, second)


class TurnAdapter(GameAdapter):
    """Alternating moves. A state is the player to move with its observation. A step is one move."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, [env.observation_space(player) for player in players_of(env)])
        self.mover, self._holder = 0, attribute_holder(env)

    def view(self, side: int) -> Any:
        return self.env.observe(self.players[side])

    def info(self, side: int) -> Mapping[str, Any]:
        return self._holder.infos.get(self.players[side], {})

    def _send(self, actions: Sequence[Any]) -> tuple[Any, Any, Any, Any]:
        self.env.step(actions[self.mover])
        # `env.last()` will not do: it adds up the rewards since a player's previous move.
        now = self._holder
        return actions[self.mover], now.rewards, now.terminations, now.truncations

    def _before_next_step(self) -> None:
        if not self.present[self.players.index(self._holder.agent_selection)]:
            self.env.step(None)  # PettingZoo's way to remove a player; it is no move.

    def _observe(self) -> MaskedObservation:
        side = self.players.index(self._holder.agent_selection)
        side = self.mover = side if self.present[side] else 1 - side
        observation = self.view(side)
        legal = self.masks[side].legal(observation, self.info(side))
        if self._checker and self._checker.compares_views and all(self.present):
            self._checker.compare_views(side, observation, self.view(1 - side))
        return observation, side, (NO_ACTIONS, legal) if side else (legal, NO_ACTIONS)
