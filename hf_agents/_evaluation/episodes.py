"""Plays whole episodes of any policy in any environment, and keeps their returns."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hf_agents._bounds.checks.declarations import check_costs, check_returns, check_rewards
from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import Objective
from hf_agents._core.randomness import fresh_seed
from hf_agents._data.candidates import Returns
from hf_agents._evaluation.actors import Actor
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.game_adapters import TurnAdapter
from hf_agents._sources.environments.identity import require_alike
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import time_limit

UNENDING = 100_000  # After this many steps, an episode or a policy is taken never to end.


class Setup(NamedTuple):
    """Where policies are played, what their returns are, and the random numbers to use."""

    adapter: Adapter
    objective: Objective
    declared: Declarations
    rng: np.random.Generator


class Move(NamedTuple):
    action: Any
    reward: float  # In a game, the first player's.
    terminated: bool
    truncated: bool
    rank: Any = None  # The action as `Adapter.step` takes it.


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
            joint,
        )
        if observed is None or truncated:
            return


def _play_together(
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


@dataclass
class Episode:
    """The running totals of one episode. `tail` is the discount on what is missing: 0 if nothing is."""

    total: float = 0.0
    cost: float = 0.0
    tail: float = 1.0
    steps: int = 0
    last_paid: int = 0  # The number of steps at the latest reward.
    truncated: bool = False  # By the environment.


class EpisodePlayer:
    """Plays one policy, or in a game one for each player.

    Args:
        steps: Where to cut every episode. By default, at the horizon or as the objective says.
        patient: For a total, whether an episode goes on for as long as rewards keep coming.
    """

    def __init__(
        self, setup: Setup, actors: list[Actor], steps: int | None = None, patient: bool = False
    ) -> None:
        self._adapter, self._objective, self._declared, self._rng = setup
        self._actors, self._steps, self._patient = actors, steps, patient
        self._played = self._timesteps = self._longest = 0

    def play(self, seed: int) -> list[Episode]:
        """One episode of each sub-environment, or of the environment."""
        waited = self._timesteps if self._timesteps < UNENDING else 0
        limit = self._steps or self._objective.episode_limit(self._played, waited, self._longest)
        moves: Iterator[Sequence[Move | None]]
        if isinstance(self._adapter, VectorAdapter):
            moves = _play_together(self._adapter, self._actors[0], self._rng, seed)
        else:
            moves = zip(
                filter(None, play_episode(self._adapter, self._actors, UNLIMITED, self._rng, seed))
            )
        episodes = [Episode() for _ in range(num_envs(self._adapter))]
        for step, latest in enumerate(moves, 1):
            for sub_env, (episode, move) in enumerate(zip(episodes, latest, strict=True)):
                if move:
                    self._add(episode, move, sub_env)
            going = [
                each for each in episodes if each.tail and not each.truncated and each.steps == step
            ]
            if not going or (step >= limit and not self._goes_on(going, limit)):
                break
        for episode in episodes:
            self._finish(episode)
        return episodes

    def _add(self, episode: Episode, move: Move, sub_env: int) -> None:
        if not math.isfinite(move.reward):
            raise ValueError(
                f"The environment paid a reward of {move.reward}. Make every reward finite."
            )
        check_rewards(self._declared.reward_range, (move.reward, move.reward))
        if self._objective.has_cost_limit:
            cost = self._adapter.last_cost(sub_env)
            check_costs(self._declared.cost_range, (cost, cost), None)
            episode.cost += cost * self._objective.gamma**episode.steps
        episode.total += move.reward * self._objective.gamma**episode.steps
        episode.steps, episode.truncated = episode.steps + 1, move.truncated
        episode.last_paid = episode.steps if move.reward else episode.last_paid
        episode.tail = 0.0 if move.terminated else episode.tail

    def _goes_on(self, going: list[Episode], limit: int) -> bool:
        steps = going[0].steps
        paying = any(steps - each.last_paid < limit / 2 for each in going)
        return self._patient and paying and steps < UNENDING + 4 * self._longest

    def _finish(self, episode: Episode) -> None:
        self._played, self._timesteps = self._played + 1, self._timesteps + episode.steps
        self._longest = max(self._longest, 0 if episode.tail else episode.steps)
        horizon, declared = self._objective.horizon or 0, self._declared
        needs_every_step = declared.reward_range or (
            declared.cost_range and not declared.return_range
        )
        if episode.tail and episode.steps < horizon and needs_every_step:
            raise ValueError(
                f"The environment truncated an episode after {episode.steps} steps, before the horizon "
                f"of {horizon}. Pass horizon={episode.steps}, or declare return_range to take a "
                "truncation as the episode's end."
            )
        is_cut = self._objective.is_infinite or (episode.steps < horizon and not episode.truncated)
        episode.tail *= self._objective.gamma**episode.steps if is_cut else 0
        if not episode.tail or self._objective.is_total:
            check_returns(self._declared.return_range, (episode.total, episode.total))
        if (limits := self._declared.cost_range) and (
            not episode.tail or 0 <= limits[0] < episode.cost
        ):
            check_costs(limits, None, (episode.cost, episode.cost))


def num_envs(adapter: Adapter) -> int:
    return adapter.num_envs if isinstance(adapter, VectorAdapter) else 1


def paired_play(
    adapter: Adapter, players: Sequence[EpisodePlayer], episodes: int, rng: np.random.Generator
) -> Iterator[tuple[Episode, ...]]:
    """This many episodes of each player, from the same fresh seeds.

    A natively vectorised environment has one generator for all its sub-environments. There a shared
    seed could tie different pairs together, so each player gets its own.
    """
    native = isinstance(adapter, VectorAdapter) and not ask_sub_envs(adapter.env, time_limit)
    for left in range(episodes, 0, -num_envs(adapter)):
        seed = fresh_seed(rng)
        played = [player.play(fresh_seed(rng) if native else seed)[:left] for player in players]
        yield from zip(*played, strict=True)


def returns_of(episodes: Iterable[Episode]) -> Returns:
    return Returns(*np.reshape([(each.total, each.tail) for each in episodes], (-1, 2)).T)


def costs_of(episodes: Iterable[Episode]) -> Returns:
    return Returns(*np.reshape([(each.cost, each.tail) for each in episodes], (-1, 2)).T)


def ready_for_episodes(adapter: Adapter) -> Adapter:
    """The adapter, ready to play whole episodes in."""
    if isinstance(adapter, VectorAdapter):
        require_alike(adapter)
        adapter.guard()
    return adapter
