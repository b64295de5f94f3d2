"""Scores a learner's policy from outside: exactly on a known model, and otherwise by sampling."""

import math
from typing import Any

import numpy as np

from hf_agents import average_reward
from hf_agents._core.layout import ActionSets
from hf_agents._core.terms import Declarations, Objective
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.exact import duality_gap, evaluate, solve
from hf_agents._evaluation.monte_carlo import Player, paired_play
from hf_agents._evaluation.reader import read_policies
from hf_agents._experiments.pseudo_regret import pseudo_regret_in
from hf_agents._planning.exact.infinite import NotFiniteError
from hf_agents._policies.policy_table import Binding, PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.connect import adapter_for
from hf_envs._models import PLAYERS, TabularGame, TabularMDP

SAMPLED_EPISODES = 100
_TOTAL_STEPS = 1000  # With no horizon and no discount, a rollout is cut here.
_ENDLESS_STEPS = 100  # The length of each rollout of a task that never ends.


class ExactScorer:
    """A score is the policy's value or gain; in a game, minus its duality gap."""

    exact = True

    def __init__(
        self, model: TabularMDP | TabularGame, precision: float, endless: bool = False
    ) -> None:
        self._model, self._precision, self._endless = model, precision, endless
        if self._endless and isinstance(model, TabularMDP):
            self.optimum = average_reward.solve(model).gain
        else:
            self.optimum = solve(model, precision).value
        self.pseudo_regret = pseudo_regret_in(model, endless)
        self.best_score = 0.0 if isinstance(model, TabularGame) else self.optimum

    def score(self, policies: list[Any]) -> float:
        try:
            return self._score(policies)
        except NotFiniteError:  # The policy may never end.
            return -math.inf

    def _score(self, policies: list[Any]) -> float:
        if isinstance(self._model, TabularGame):
            return -duality_gap(
                self._model, dict(zip(PLAYERS, policies, strict=True)), self._precision
            )
        if self._endless:
            return average_reward.evaluate(self._model, policies[0])
        return evaluate(self._model, policies[0], self._precision)


class SampledScorer:
    """A score is a mean return; in a game, the sum of each side's return against uniform play."""

    exact = False
    pseudo_regret = None
    optimum = best_score = None

    def __init__(self, env: Any, objective: Objective, seed: int) -> None:
        self._adapter, self._objective, self._seed = adapter_for(env), objective, seed
        self._horizon = _TOTAL_STEPS if objective.total else objective.horizon
        if objective.infinite and not objective.total:
            self._horizon = math.ceil(7 / (1 - objective.gamma))

    def score(self, policies: list[Any]) -> float:
        adapter = self._adapter
        given = (
            dict(zip(adapter.players, policies, strict=True)) if adapter.players else policies[0]
        )
        read = read_policies(given, adapter.observations, adapter.actions, adapter.players)
        actors = list(map(Actor, read, adapter.actions))
        if len(actors) == 1:
            return self._mean_return(actors) / (1 if self._horizon else _ENDLESS_STEPS)
        random = [_uniform(actor) for actor in actors]
        return self._mean_return([actors[0], random[1]]) - self._mean_return([random[0], actors[1]])

    def _mean_return(self, actors: list[Actor]) -> float:
        rng, steps = np.random.default_rng([self._seed, 1]), self._horizon or _ENDLESS_STEPS
        player = Player(self._adapter, self._objective, actors, Declarations(), rng, steps)
        returns = [
            each.total for (each,) in paired_play(self._adapter, [player], SAMPLED_EPISODES, rng)
        ]
        return float(np.mean(returns))


def _uniform(actor: Actor) -> Actor:
    """A uniformly random actor in the same spaces, made from a table with no states."""
    assert actor.table
    observations, _, actions = actor.table.spaces
    blank = Strategy.trivial(0), ActionSets.full(0, actions.size), actions.size
    return Actor(PolicyTable(*blank, binding=Binding(observations, {}, actions)), actions)


Scorer = ExactScorer | SampledScorer
