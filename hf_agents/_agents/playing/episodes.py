"""Plays finished policies in an environment or a game, one step at a time."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from hf_agents._agents.playing.actors import Actor
from hf_envs._spaces import action_mask


class Move(NamedTuple):
    action: Any
    reward: float  # In a game, the first player's.


def play_episode(
    env: Any, actors: Sequence[Actor], horizon: int, rng: np.random.Generator
) -> Iterator[Move | None]:
    """Yield None after the reset, and then each move. There is one actor for each player."""
    first = env.reset(seed=int(rng.integers(2**62)))
    yield None
    if isinstance(env, AECEnv):
        moves = _turns(env, actors, rng)
    elif isinstance(env, ParallelEnv):
        moves = _rounds(env, actors, rng, *first)
    else:
        moves = _steps(env, actors[0], rng, *first)
    yield from itertools.islice(moves, horizon)


def episode_return(
    env: Any, actors: Sequence[Actor], horizon: int, rng: np.random.Generator
) -> float:
    return sum(move.reward for move in play_episode(env, actors, horizon, rng) if move)


def _steps(
    env: Any, actor: Actor, rng: np.random.Generator, observation: Any, info: dict[str, Any]
) -> Iterator[Move]:
    masked = actor.heeds_info_masks
    for step in itertools.count():
        action = actor.act(
            observation, step, rng.random, info.get("action_mask") if masked else None
        )
        observation, reward, terminated, truncated, info = env.step(action)
        yield Move(action, float(reward))
        if terminated or truncated:
            return


def _rounds(
    env: ParallelEnv, actors: Sequence[Actor], rng: np.random.Generator, views: Any, infos: Any
) -> Iterator[Move]:
    for step in itertools.count():
        actions = {
            player: actor.act(
                views, step, rng.random, action_mask(views[player], infos.get(player, {}))
            )
            for player, actor in zip(env.possible_agents, actors, strict=True)
        }
        views, rewards, terminations, truncations, infos = env.step(actions)
        yield Move(actions, float(rewards[env.possible_agents[0]]))
        if any(terminations.values()) or any(truncations.values()):
            return


def _turns(env: AECEnv, actors: Sequence[Actor], rng: np.random.Generator) -> Iterator[Move]:
    for step in itertools.count():
        player = env.agent_selection
        view, actor = env.observe(player), actors[env.possible_agents.index(player)]
        action = actor.act(view, step, rng.random, action_mask(view, env.infos[player]))
        env.step(action)
        yield Move({player: action}, float(env.rewards[env.possible_agents[0]]))
        if any(env.terminations.values()) or any(env.truncations.values()):
            return
