"""Checks that `SelfPlay` can certify a game: two players, a constant sum, no hidden information."""

import math
import warnings
from typing import Any

from hf_envs._environments import plays_own_model
from hf_envs._spaces import Codec, Key

_HIDDEN_INFORMATION = ("leduc", "holdem", "hanabi", "gin_rummy", "kuhn")
_FULLY_OBSERVED = ("rps_", "tictactoe_", "connect_four_", "chess_", "go_")
WHOLE_GAME = "Use hf_envs.TabularGame.from_open_spiel(game), which has the whole game."
_VIEWS_COMPARED = 5000  # Hidden information shows early, and looking for it takes time.


def refuse_hidden_information(name: str, declared: bool = False) -> None:
    if declared or any(known in name.lower() for known in _HIDDEN_INFORMATION):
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
    if (kind := getattr(env.unwrapped, "game_type", None)) and hasattr(kind, "dynamics"):
        # OpenSpiel's, through Shimmy, which hides the first of two simultaneous moves as a turn.
        refuse_hidden_information(kind.short_name, kind.information.name.startswith("IMPERFECT"))
        if kind.dynamics.name == "SIMULTANEOUS" and not env.metadata.get("is_parallelizable"):
            raise ValueError(
                f"The players of {kind.short_name} move at once, but Shimmy presents it in turns. "
                f'{WHOLE_GAME} Or set env.metadata = {{**env.metadata, "is_parallelizable": True}}.'
            )
    return env.possible_agents[0], env.possible_agents[1]


class GameChecker:
    """Checks during play that the rewards have a constant sum and that no information is hidden."""

    def __init__(self, env: Any, horizon: int | None) -> None:
        self._players, self._horizon = players_of(env), horizon
        self._views = [Codec(env.observation_space(player)) for player in self._players]
        trusted = plays_own_model(env) or env.metadata.get("name", "").startswith(_FULLY_OBSERVED)
        self.comparisons_left = 0 if trusted else _VIEWS_COMPARED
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
                raise ValueError(
                    f"The game is not zero-sum: the players' rewards summed to {usual:g} in one "
                    f"{span} and {total:g} in another. SelfPlay needs a constant sum."
                )

    def compare_views(self, side: int, own: Any, other: Any) -> None:
        """Warn if one player's observation does not determine the other's."""
        self.comparisons_left -= 1
        seen = self._views[1 - side].key(other)
        if self._other_view.setdefault((side, self._views[side].key(own)), seen) != seen:
            self.comparisons_left = 0
            warnings.warn(
                f"What {self._players[side]} observes does not determine what its opponent does. "
                "If the game has hidden information, the certificate does not apply to it.",
                stacklevel=2,
            )


def cut_short_by_shimmy(env: Any) -> str | None:
    """Shimmy counts chance and each simultaneous move as steps, against a limit that does not."""
    kind: Any = getattr(env.unwrapped, "game_type", None)
    if not hasattr(kind, "dynamics") or (kind.dynamics.name, kind.chance_mode.name) == (
        "SEQUENTIAL",
        "DETERMINISTIC",
    ):
        return None
    return (
        f"Shimmy may truncate a game with chance or simultaneous moves before its end. {WHOLE_GAME}"
    )
