"""Plays whole episodes of given policies, alone or in a vector environment, and keeps their returns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hf_agents._bounds.checks.declarations import check_costs, check_returns, check_rewards
from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.episode_lengths import restart_after
from hf_agents._estimates.from_returns import Returns
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.episodes import Move, fresh_seed, play_episode, play_together
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.identity import require_alike
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import time_limit

UNENDING = 100_000  # After this many steps, an episode or a policy is taken never to end.


@dataclass
class Episode:
    """The running totals of one episode. `tail` is the discount on what is missing: 0 if nothing is."""

    total: float = 0.0
    cost: float = 0.0
    tail: float = 1.0
    steps: int = 0
    last_paid: int = 0  # The number of steps at the latest reward.
    truncated: bool = False  # By the environment.


class Player:
    """Plays one policy, or in a game one for each player.

    Args:
        steps: Where to cut every episode. By default, at the horizon or as `restart_after` says.
        patient: For a total, whether an episode goes on for as long as rewards keep coming.
    """

    def __init__(
        self,
        adapter: Adapter,
        objective: Objective,
        actors: list[Actor],
        declared: Declarations,
        rng: np.random.Generator,
        steps: int | None = None,
        patient: bool = False,
    ) -> None:
        self._adapter, self._objective, self._actors = adapter, objective, actors
        self._declared, self._rng, self._steps, self._patient = declared, rng, steps, patient
        self._played = self._timesteps = self._longest = 0

    def play(self, seed: int) -> list[Episode]:
        """One episode of each sub-environment, or of the environment."""
        waited = self._timesteps * (self._timesteps < UNENDING)
        limit = self._steps or restart_after(self._objective, self._played, waited, self._longest)
        moves: Iterator[Sequence[Move | None]]
        if isinstance(self._adapter, VectorAdapter):
            moves = play_together(self._adapter, self._actors[0], self._rng, seed)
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
        if self._objective.constrained:
            cost = self._adapter.last_cost(sub_env)
            check_costs(self._declared.cost_range, (cost, cost), None)
            episode.cost += cost * self._objective.gamma**episode.steps
        episode.total += move.reward * self._objective.gamma**episode.steps
        episode.steps, episode.truncated = episode.steps + 1, move.truncated
        episode.last_paid = episode.steps if move.reward else episode.last_paid
        episode.tail *= not move.terminated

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
        is_cut = self._objective.infinite or (episode.steps < horizon and not episode.truncated)
        episode.tail *= self._objective.gamma**episode.steps if is_cut else 0
        if not episode.tail or self._objective.total:
            check_returns(self._declared.return_range, (episode.total, episode.total))
        if (limits := self._declared.cost_range) and (
            not episode.tail or 0 <= limits[0] < episode.cost
        ):
            check_costs(limits, None, (episode.cost, episode.cost))


def num_envs(adapter: Adapter) -> int:
    return adapter.num_envs if isinstance(adapter, VectorAdapter) else 1


def paired_play(
    adapter: Adapter, players: Sequence[Player], episodes: int, rng: np.random.Generator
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


def prepared(adapter: Adapter) -> Adapter:
    """The adapter, ready to play whole episodes in."""
    if isinstance(adapter, VectorAdapter):
        require_alike(adapter)
        adapter.guard()
    return adapter
