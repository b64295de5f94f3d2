"""Plays finished policies in an environment or a game, one step at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_agents._data.candidates import Return
from hf_agents._evaluation.actors import Actor
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.game_adapters import TurnAdapter
from hf_agents._sources.environments.vector_adapters import VectorAdapter


class Move(NamedTuple):
    action: Any
    reward: float  # In a game, the first player's.
    terminated: bool


def fresh_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**62))


def play_episode(
    adapter: Adapter, actors: Sequence[Actor], horizon: int, rng: np.random.Generator, seed: int
) -> Iterator[Move | None]:
    """Yield None after the reset, and then each move. There is one actor for each player.

    `seed` is the environment's, and the actors draw from `rng`.
    """
    if isinstance(adapter, VectorAdapter):
        raise TypeError(
            "Episodes are played one at a time. Pass a single environment to set_env()."
        )
    if not adapter.players:
        actors[0].select_masks(adapter.masks[0])
    adapter.seed = seed
    observed: Any = adapter.reset()
    yield None
    for step in range(horizon):
        observation, view, legal = observed
        joint = 0
        for actor, codec, ranks in zip(actors, adapter.actions, legal, strict=False):
            rank = (
                actor.act(adapter.for_policy(observation), step, rng.random, ranks) if ranks else 0
            )
            joint = joint * codec.size + rank
        observed, reward, truncated = adapter.step(joint)
        action = adapter.last_result[0]
        yield Move(
            {adapter.players[view]: action} if isinstance(adapter, TurnAdapter) else action,
            reward,
            observed is None,
        )
        if observed is None or truncated:
            return


def return_of(moves: Sequence[Move], gamma: float) -> Return:
    total = sum(move.reward * gamma**step for step, move in enumerate(moves))
    return total, 0.0 if moves[-1].terminated else gamma ** len(moves)
