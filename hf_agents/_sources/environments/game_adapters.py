"""Adapters for two-player PettingZoo games, and checks that such a game can be certified.

That needs a constant sum and no hidden information. A game goes on until both players have
terminated.
"""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from hf_agents._data.states import StateIndex
from hf_agents._sources.environments.adapter import Adapter, Transition
from hf_agents._sources.environments.observations import NO_ACTIONS, MaskedObservation
from hf_envs._environments import is_tabular_env
from hf_envs._spaces import Codec, Key
from hf_envs._wrapping import attribute_holder

MAX_JOINT_ACTIONS = 25_000_000  # Chess declares 22 million.

_HIDDEN_INFORMATION = ("leduc", "holdem", "hanabi", "gin_rummy", "kuhn")
# In rock, paper, scissors each player sees only the other's last move, but no past move matters.
_FULLY_OBSERVED = re.compile(r"(rps|tictactoe|connect_four|chess|go)_v\d+")
_SUM_TOLERANCE = 1e-6  # Relative to the size of the rewards.
_WHOLE_GAME = "Use hf_envs.TabularGame.from_open_spiel(game), which has the whole game."


class GameAdapter(Adapter):
    """What the adapters of simultaneous and alternating moves share."""

    def __init__(self, env: Any, observations: Sequence[spaces.Space]) -> None:
        self.players = _players_of(env)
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
        self._after_reset(self.env.reset(seed=self._take_seed(), options=options))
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
        _check_length(self.env, self.steps, self._limit, truncated)
        if not truncated:
            self._before_next_step()
        scene: MaskedObservation = self._observe()
        self.last_result = played, (self.for_policy(scene[0]), reward, False, truncated, {})
        return scene, reward, truncated

    def _before_next_step(self) -> None:
        """Prepare the game after a step that did not end the episode."""

    def _final_observation(self) -> Any:
        return None

    def view(self, side: int) -> Any:
        """Return what one player now observes."""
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
    """Adapts a game of simultaneous moves, whose state is both players' observations.

    A player who has left keeps its last observation.
    """

    def __init__(self, env: Any) -> None:
        views = {player: env.observation_space(player) for player in _players_of(env)}
        self._shared = is_tabular_env(env)  # If so, both players observe the state itself.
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
    """Adapts a game of turns. A state is the mover with its observation, and a step is one move."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, [env.observation_space(player) for player in _players_of(env)])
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


class UnsuitableGameError(ValueError):
    """Play has shown that the game breaks an assumption, so that no certificate of it applies."""


def refuse_hidden_information(name: str, declared: bool = False) -> None:
    if declared or any(known in name.lower() for known in _HIDDEN_INFORMATION):
        raise ValueError(
            f"{name} is a game of hidden information, where a certificate would be false. "
            "SelfPlay needs a game whose state both players see."
        )


def _open_spiel_type(env: Any) -> Any:
    """Return OpenSpiel's description of the game, if `env` is Shimmy's view of one."""
    kind = getattr(env.unwrapped, "game_type", None)
    return kind if hasattr(kind, "dynamics") else None


def _players_of(env: Any) -> tuple[str, str]:
    refuse_hidden_information(str(env.metadata.get("name", "")))
    if len(env.possible_agents) != 2:
        raise ValueError(
            f"A zero-sum game has two players, but this one has {len(env.possible_agents)}: "
            f"{list(env.possible_agents)}. Use a two-player environment."
        )
    if kind := _open_spiel_type(env):
        # Shimmy hides the first of two simultaneous moves as a turn.
        refuse_hidden_information(kind.short_name, kind.information.name.startswith("IMPERFECT"))
        if kind.dynamics.name == "SIMULTANEOUS" and not env.metadata.get("is_parallelizable"):
            raise ValueError(
                f"The players of {kind.short_name} move at once, but Shimmy presents it in turns. "
                f'{_WHOLE_GAME} Or set env.metadata = {{**env.metadata, "is_parallelizable": True}}.'
            )
    return env.possible_agents[0], env.possible_agents[1]


class GameChecker:
    """Checks during play that the rewards have a constant sum and that no information is hidden."""

    def __init__(self, env: Any, horizon: int | None) -> None:
        self._players, self._horizon = _players_of(env), horizon
        self._views = [Codec(env.observation_space(player)) for player in self._players]
        trusted = is_tabular_env(env) or _FULLY_OBSERVED.fullmatch(env.metadata.get("name", ""))
        self.compares_views = not trusted
        self._other_view: dict[tuple[int, Key], Key] = {}
        self._sums: dict[str, float] = {}
        self._varying: set[str] = set()
        self._episode_sum = self._episode_scale = 0.0

    def check_rewards(self, first: float, second: float, steps: int, ended: bool) -> None:
        """Refuse rewards whose sum varies both by step and by episode. `steps` includes this step."""
        if steps == 1:
            self._episode_sum = self._episode_scale = 0.0
        scale = abs(first) + abs(second)
        self._episode_sum += first + second
        self._episode_scale += scale
        self._compare("step", first + second, scale)
        if ended or steps == self._horizon:
            self._compare("episode", self._episode_sum, self._episode_scale)

    def _compare(self, span: str, total: float, scale: float) -> None:
        usual = self._sums.setdefault(span, total)
        if abs(total - usual) > _SUM_TOLERANCE * (scale + abs(usual)) and math.isfinite(total):
            self._varying.add(span)
            if len(self._varying) == 2:
                raise UnsuitableGameError(
                    f"The game is not zero-sum: the players' rewards summed to {usual:g} in one "
                    f"{span} and {total:g} in another. SelfPlay needs a constant sum."
                )

    def compare_views(self, side: int, own: Any, other: Any) -> None:
        """Refuse the game if one player's observation does not determine the other's."""
        seen = self._views[1 - side].key(other)
        if self._other_view.setdefault((side, self._views[side].key(own)), seen) != seen:
            raise UnsuitableGameError(
                f"The game has hidden information: where {self._players[side]} observes {own!r:.200}, "
                f"{self._players[1 - side]} may observe different things. SelfPlay needs a state that "
                "both players see. If nothing is secret, make each observation the whole state."
            )


def _check_length(env: Any, steps: int, limit: int | None, truncated: bool) -> None:
    """Refuse a game whose end would go unplayed. Call it after a step that did not terminate."""
    if truncated and _open_spiel_type(env):
        raise UnsuitableGameError(
            f"Shimmy cut the game short after {steps} moves, since it also counts chance against the "
            f"game's length. {_WHOLE_GAME}"
        )
    if steps == limit and not truncated:
        raise UnsuitableGameError(
            f"The game went on after {steps} steps, which its max_cycles gives as the limit, so its "
            "end would be missed. Correct max_cycles, or set it to None and pass horizon."
        )
