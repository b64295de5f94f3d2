"""Scores a run from outside: exactly on a known model, and otherwise by playing its policy."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hf_agents import average_reward
from hf_agents._core.declarations import Declarations
from hf_agents._core.layout import ActionSets
from hf_agents._core.objectives import Objective
from hf_agents._core.randomness import fresh_seed
from hf_agents._data.counts import Batch
from hf_agents._data.states import StateIndex
from hf_agents._evaluation import gains
from hf_agents._evaluation.actors import Actor, BlackBox, TableActor
from hf_agents._evaluation.episodes import EpisodePlayer, Setup, paired_play, play_episode
from hf_agents._evaluation.exact import duality_gap, evaluate, solve
from hf_agents._evaluation.reader import as_actor, read_policies
from hf_agents._planning.exact.infinite_horizon import NotFiniteError
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._policies.interpolation import Interpolation
from hf_agents._policies.policy_table import Binding, PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for
from hf_envs._models import PLAYERS, TabularGame, TabularMDP, TabularModel

Checkpoint = tuple[int | None, int | None]  # The totals of steps and episodes at which to score.
# Takes a run's episodes, steps and reward so far, and a function that returns its present policies.
OnCheckpoint = Callable[[int, int, float, Callable[[], list[Any]]], None]

_NEGLIGIBLE = 1e-6  # A discounted rollout is cut where this weight is left.
_TOTAL_STEPS = 1000  # With no horizon and no discount, a rollout is cut here.
_AT_ONCE = 50  # The episodes that a network plays side by side.
_KEPT_EPISODES = 3  # Of the final policy, for a folder to replay.
_ENDLESS_STEPS = 100  # The length of each rollout of a task that never ends.

# Limits on a table of action gaps for every step: its size, and the multiplications that fill it.
_MOST_NUMBERS, _MOST_WORK = 2e7, 1e9
_WORK_PER_STEP = 10_000  # The overhead of one backup, in multiplications.


class ExactScorer:
    """A score is the policy's value or gain; in a game, minus its duality gap."""

    exact = True
    steps_played = 0

    def __init__(self, model: TabularMDP | TabularGame, precision: float, endless: bool) -> None:
        self.model, self._precision, self._endless = model, precision, endless
        if self._endless and isinstance(model, TabularMDP):
            self.optimum = average_reward.solve(model).gain
        else:
            self.optimum = solve(model, precision).value
        self.pseudo_regret = pseudo_regret_in(model, endless)
        self.best_score = 0.0 if isinstance(model, TabularGame) else self.optimum

    def score(self, policies: list[Any]) -> float:
        try:
            if isinstance(self.model, TabularGame):
                by_player = dict(zip(PLAYERS, policies, strict=True))
                return -duality_gap(self.model, by_player, self._precision)
            if self._endless:
                return average_reward.evaluate(self.model, policies[0])
            return evaluate(self.model, policies[0], self._precision)
        except NotFiniteError:  # The policy may never end.
            return -math.inf


class SampledScorer:
    """A score is a mean return; in a game, the sum of each side's return against uniform play.

    Every policy plays from the same seeds, whichever run it comes from.
    """

    exact = False
    pseudo_regret = None
    optimum = best_score = None

    def __init__(self, make_env: Callable[[], Any], objective: Objective, episodes: int) -> None:
        self._make_env, self._objective, self._episodes = make_env, objective, episodes
        self._adapter, self.steps_played = adapter_for(make_env()), 0
        self._latest: tuple[Any, np.ndarray] = None, np.zeros(0)  # A version, and its returns.
        self._horizon = _TOTAL_STEPS if objective.is_total else objective.horizon
        if objective.is_discounted:
            self._horizon = math.ceil(-math.log(_NEGLIGIBLE) / (1 - objective.gamma))

    def require_comparable_with_optimum(self, name: str) -> None:
        """Refuse where even an optimal policy's mean score need not be the optimum."""
        objective, limit = self._objective, self._adapter.time_limit
        if objective.is_game:
            raise ValueError(
                f"{name} is a game, and is scored against uniform play. Leave optimum out."
            )
        if not objective.is_episodic:
            raise ValueError(
                f"{name} never ends, and is scored on its first {_ENDLESS_STEPS} steps, which do not "
                "give its gain. Leave optimum out."
            )
        if objective.is_infinite and limit and objective.gamma**limit > _NEGLIGIBLE:
            raise ValueError(
                f"The time limit of {name} may hide part of a return, so scores may fall short of the "
                f"optimum. Pass horizon={limit}, raise the limit, or leave optimum out."
            )

    def returns(self, policies: list[Any]) -> np.ndarray:
        """Play the policies, and return a figure for each episode. The score is their mean."""
        actors = self._actors(policies)
        if self._adapter.players:
            random = [_uniform(actor) for actor in actors]
            return self._play([actors[0], random[1]]) - self._play([random[0], actors[1]])
        if (version := _version_of(actor := actors[0])) is None:
            return self._play(actors) / (1 if self._horizon else _ENDLESS_STEPS)
        if version != self._latest[0]:
            is_network = isinstance(actor, BlackBox)
            self._latest = (
                version,
                self._play_in_batches(actor) if is_network else self._play(actors),
            )
        return self._latest[1]

    def first_episodes(self, policies: list[Any]) -> list[tuple[int, list[Any]]]:
        """The seed and the actions of a few episodes, as JSON data."""
        (seeds, choices), actors, episodes = _generators(), self._actors(policies), []
        for _ in range(min(self._episodes, _KEPT_EPISODES)):
            steps, seed = self._horizon or _ENDLESS_STEPS, fresh_seed(seeds)
            moves = play_episode(self._adapter, actors, steps, choices, seed)
            episodes.append((seed, [np.asarray(move.rank).tolist() for move in moves if move]))
        return episodes

    def _actors(self, policies: list[Any]) -> list[Actor]:
        adapter = self._adapter
        policy = (
            dict(zip(adapter.players, policies, strict=True)) if adapter.players else policies[0]
        )
        read = read_policies(policy, adapter.observations, adapter.actions, adapter.players)
        return list(map(as_actor, read, adapter.actions))

    def _play(self, actors: list[Actor]) -> np.ndarray:
        seeds, choices = _generators()
        steps = self._horizon or _ENDLESS_STEPS
        player = EpisodePlayer(
            Setup(self._adapter, self._objective, Declarations(), choices), actors, steps
        )
        played = paired_play(self._adapter, [player], self._episodes, seeds)
        return np.array([each.total for (each,) in played])

    @cached_property
    def _copies(self) -> list[Adapter]:
        return [adapter_for(self._make_env()) for _ in range(min(self._episodes, _AT_ONCE))]

    def _play_in_batches(self, network: Actor) -> np.ndarray:
        """Play the same episodes as `_play`, but ask the network once for many of them."""
        seeds, choices = _generators()
        totals, codec = np.zeros(self._episodes), self._adapter.observations[0]
        for first in range(0, self._episodes, _AT_ONCE):
            copies = self._copies[: self._episodes - first]
            for copy in copies:
                network.select_masks(copy)
                copy.seed = fresh_seed(seeds)
            seen, running = [copy.reset() for copy in copies], dict(enumerate(copies))
            for step in range(self._horizon or 0):
                if not running:
                    break
                observations, legal = [each[0] for each in seen], [each[2][0] for each in seen]
                actions = network.act_in_batch(observations, codec, step, choices.random, legal)
                self.steps_played += len(running)
                for number, copy in list(running.items()):
                    observed, reward, truncated = copy.step(actions[number])
                    totals[first + number] += reward
                    if observed is None or truncated:
                        del running[number]
                    else:
                        seen[number] = observed
        return totals


def _version_of(actor: Any) -> Any:
    """What changes whenever a network or a continuous policy does, which is seldom. None for a table."""
    if isinstance(actor, BlackBox):
        return actor.source._n_updates  # noqa: SLF001
    return actor.table.fallback if isinstance(actor.table.fallback, Interpolation) else None


def _generators() -> list[np.random.Generator]:
    """One for the episodes' seeds, and one for the actors, whose draws would shift those."""
    return np.random.default_rng([0, 1]).spawn(2)


def _uniform(actor: Actor) -> Actor:
    """A uniformly random actor in the same spaces, made from a table with no states."""
    assert isinstance(actor, TableActor)
    observations, _, actions = actor.table.spaces
    blank = Strategy.trivial(0), ActionSets.full(0, actions.size), actions.size
    return TableActor(PolicyTable(*blank, binding=Binding(observations, {}, actions)), actions)


class PseudoRegret:
    """Sums γ^t·(V*(s) - Q*(s, a)) over the steps that are played in a known MDP.

    The sum has the same mean as the regret, but never falls, and the luck of rewards and transitions
    is gone. `gaps` holds the action gaps V* - Q*, of shape (S, A), or (H, S, A) under a horizon.
    """

    def __init__(self, gaps: np.ndarray, gamma: float) -> None:
        self._gaps, self._gamma, self.total = gaps, gamma, 0.0
        self._observations = np.zeros(0, np.int64)
        if gaps.ndim == 3:  # Sums up to each step, for runs of self-loops.
            discounted = gaps * gamma ** np.arange(len(gaps))[:, None, None]
            self._gaps = np.append(0 * gaps[:1], discounted.cumsum(axis=0), axis=0)

    def add(self, states: Any, actions: Any, steps: Any, counts: Any, shares: Any = 1) -> None:
        """Add actions that each took a share of a run of `counts` steps, which began at `steps`."""
        gaps, gamma = self._gaps, self._gamma
        if gaps.ndim == 3:
            first, last = np.minimum([steps, steps + counts], len(gaps) - 1)
            self.total += float(
                np.sum(shares * (gaps[last, states, actions] - gaps[first, states, actions]))
            )
        else:
            weights = counts if gamma == 1 else gamma**steps * (1 - gamma**counts) / (1 - gamma)
            self.total += float(np.sum(shares * weights * gaps[states, actions]))

    def add_batch(self, index: StateIndex, batch: Batch) -> None:
        if len(self._observations) < index.layout.num_states:
            self._observations = np.array(index.observations(), np.int64)
        # A run of self-loops under a random policy has a row for each action, all at its first step.
        states, steps = batch.states, batch.steps
        begins = (
            (np.diff(steps, prepend=-1) != 0) | (np.diff(states, prepend=-1) != 0) | (steps == 0)
        )
        runs = begins.cumsum() - 1
        lengths = np.bincount(runs, batch.counts).astype(np.int64)[runs]
        self.add(self._observations[states], batch.actions, steps, lengths, batch.counts / lengths)


def pseudo_regret_in(model: TabularModel, endless: bool) -> PseudoRegret | None:
    """Return None for a game, or if a table for every step would be too large."""
    if not isinstance(model, TabularMDP):
        return None
    known = KnownModel(model)
    mdp, horizon, shape = known.mdp, model.horizon, (model.num_states, model.num_actions)

    def laid_out(gaps: np.ndarray) -> np.ndarray:
        table = np.zeros((mdp.legal.num_states, model.num_actions))
        table[mdp.legal.owners(), mdp.legal.actions] = np.fmax(gaps, 0)
        return table

    if endless:
        best = gains.solve(model)
        advantages = mdp._replace(gamma=1.0).advantages(best.bias)[0]
        return PseudoRegret(laid_out(best.gains[mdp.legal.owners()] - advantages), 1.0)
    if horizon is None or model.step_dependent:
        values = np.concatenate(list(map(solve(model).values, range(horizon or 1))))
        gaps = laid_out(-mdp.advantages(values)[0])
        return PseudoRegret(gaps.reshape(horizon, *shape) if horizon else gaps, model.gamma)
    if (
        horizon * np.prod(shape) > _MOST_NUMBERS
        or horizon * (mdp.moves.nnz + _WORK_PER_STEP) > _MOST_WORK
    ):
        return None
    gaps, values = np.zeros((horizon, *shape)), np.zeros(model.num_states + 1)
    for step in reversed(range(horizon)):
        q = mdp.rewards + mdp.gamma * (mdp.moves @ values)
        values[:-1] = np.maximum.reduceat(q, mdp.legal.first[:-1])
        gaps[step] = laid_out(values[mdp.legal.owners()] - q)
    return PseudoRegret(gaps, model.gamma)
