"""Plays finished policies in an environment or a game, one step at a time."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_agents._evaluation.actors import Actor
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.game_adapters import TurnAdapter
from hf_agents._sources.environments.vector_adapters import VectorAdapter


class Move(NamedTuple):
    action: Any
    reward: float  # In a game, the first player's.
    terminated: bool
    truncated: bool


def fresh_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))  # Some environments seed a generator that takes only 32 bits.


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
        actors[0].select_masks(adapter)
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
            joint = joint * codec.size + rank if adapter.players else rank
        observed, reward, truncated = adapter.step(joint)
        action = adapter.last_result[0]
        yield Move(
            {adapter.players[view]: action} if isinstance(adapter, TurnAdapter) else action,
            reward,
            observed is None,
            truncated,
        )
        if observed is None or truncated:
            return


def play_together(
    adapter: VectorAdapter, actor: Actor, rng: np.random.Generator, seed: int
) -> Iterator[list[Move | None]]:
    """Reset every sub-environment, and yield the moves of their first episodes, step by step.

    One whose episode is over gets None. It plays on, since all step together, but keeping its later
    episodes would favour short ones.
    """
    actor.select_masks(adapter)
    adapter.seed, everyone = seed, range(adapter.num_envs)
    seen: list[Any] = list(adapter.reset_sub_envs([*everyone]))
    running = [True] * adapter.num_envs
    for step in itertools.takewhile(lambda _: any(running), itertools.count()):
        legal = [each[2][0] if each else adapter.masks[0].everything for each in seen]
        # One that is about to reset ignores its action, and shows an end that the policy may not know.
        current, playing = adapter.current_observations, running.index(True)
        observations = [current[i if seen[i] else playing] for i in everyone]
        ranks = actor.act_in_batch(observations, adapter.observations[0], step, rng.random, legal)
        moves: list[Move | None] = [None] * adapter.num_envs
        for i, (transition, start) in enumerate(adapter.step_sub_envs(ranks)):
            observed, reward, truncated = transition or (None, 0.0, False)
            if running[i]:
                moves[i] = Move(ranks[i], reward, observed is None, truncated)
            running[i] &= observed is not None and not truncated
            seen[i] = start or (None if truncated else observed)
        yield moves
        if adapter.resets_singly and (waiting := [i for i in everyone if seen[i] is None]):
            for i, start in zip(waiting, adapter.reset_sub_envs(waiting), strict=True):
                seen[i] = start
