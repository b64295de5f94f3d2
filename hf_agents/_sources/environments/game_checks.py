"""Checks that `SelfPlay` can certify a game: two players, a constant sum, no hidden information."""

import math
import re
from typing import Any

from hf_envs._environments import plays_own_model
from hf_envs._spaces import Codec, Key

_HIDDEN_INFORMATION = ("leduc", "holdem", "hanabi", "gin_rummy", "kuhn")
# In rock, paper, scissors each player sees only the other's last move, but no past move matters.
_FULLY_OBSERVED = re.compile(r"(rps|tictactoe|connect_four|chess|go)_v\d+")
_WHOLE_GAME = "Use hf_envs.TabularGame.from_open_spiel(game), which has the whole game."


class UnsuitableGameError(ValueError):
    """Play has shown that the game breaks an assumption, so that no certificate of it applies."""


def refuse_hidden_information(name: str, declared: bool = False) -> None:
    if declared or any(known in name.lower() for known in _HIDDEN_INFORMATION):
        raise ValueError(
            f"{name} is a game of hidden information, where a certificate would be false. "
            "SelfPlay needs a game whose state both players see."
        )


def _open_spiel_type(env: Any) -> Any:
    """OpenSpiel's description of the game, if `env` is Shimmy's view of one."""
    kind = getattr(env.unwrapped, "game_type", None)
    return kind if hasattr(kind, "dynamics") else None


def players_of(env: Any) -> tuple[str, str]:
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
        self._players, self._horizon = players_of(env), horizon
        self._views = [Codec(env.observation_space(player)) for player in self._players]
        trusted = plays_own_model(env) or _FULLY_OBSERVED.fullmatch(env.metadata.get("name", ""))
        self.compares_views = not trusted
        self._other_view: dict[tuple[int, Key], Key] = {}
        self._sums: dict[str, float] = {}
        self._varying: set[str] = set()
        self._episode_sum = self._episode_scale = 0.0

    def check_rewards(self, first: float, second: float, steps: int, ended: bool) -> None:
        """The two rewards must have a constant sum, per step or per episode.

        `steps` counts the episode's steps, including this one.
        """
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
        if abs(total - usual) > 1e-6 * (scale + abs(usual)) and math.isfinite(total):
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


def check_length(env: Any, steps: int, limit: int | None, truncated: bool) -> None:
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
