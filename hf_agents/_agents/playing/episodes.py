"""Plays finished policies in an environment or a game, one step at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_agents._agents.playing.actors import Actor
from hf_agents._boundary.game_ports import TurnPort
from hf_agents._boundary.port import Port
from hf_agents._boundary.vector_ports import VectorPort
from hf_agents._core.trial import Return


class Move(NamedTuple):
    action: Any
    reward: float  # In a game, the first player's.
    terminated: bool


def play_episode(
    port: Port, actors: Sequence[Actor], horizon: int, rng: np.random.Generator
) -> Iterator[Move | None]:
    """Yield None after the reset, and then each move. There is one actor for each player."""
    if isinstance(port, VectorPort):
        raise TypeError(
            "Episodes are played one at a time. Pass a single environment to set_env()."
        )
    if not port.players:
        actors[0].select_masks(port.masks[0])
    port.seed = int(rng.integers(2**62))
    scene: Any = port.reset()
    yield None
    for step in range(horizon):
        observation, view, legal = scene
        joint = 0
        for actor, codec, ranks in zip(actors, port.actions, legal, strict=False):
            rank = actor.act(port.shown(observation), step, rng.random, ranks) if ranks else 0
            joint = joint * codec.size + rank
        scene, reward, truncated = port.step(joint)
        action = port.last[0]
        yield Move(
            {port.players[view]: action} if isinstance(port, TurnPort) else action,
            reward,
            scene is None,
        )
        if scene is None or truncated:
            return


def return_of(moves: Sequence[Move], gamma: float) -> Return:
    total = sum(move.reward * gamma**step for step, move in enumerate(moves))
    return total, 0.0 if moves[-1].terminated else gamma ** len(moves)
