"""Scores a learner's policy from outside: exactly on a known model, and otherwise by sampling."""

import math
from typing import Any

import numpy as np

from hf_agents import average_reward
from hf_agents._core.declarations import Declarations
from hf_agents._core.layout import ActionSets
from hf_agents._core.objectives import Objective
from hf_agents._evaluation.actors import Actor, TableActor
from hf_agents._evaluation.exact import duality_gap, evaluate, solve
from hf_agents._evaluation.reader import as_actor, read_policies
from hf_agents._evaluation.rollouts import RolloutPlayer, Setup, paired_play
from hf_agents._experiments.pseudo_regret import pseudo_regret_in
from hf_agents._planning.exact.infinite import NotFiniteError
from hf_agents._policies.policy_table import Binding, PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.connect import adapter_for
from hf_envs._models import PLAYERS, TabularGame, TabularMDP

_NEGLIGIBLE = 1e-6  # A discounted rollout is cut where this weight is left.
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
    """A score is a mean return; in a game, the sum of each side's return against uniform play.

    Every policy plays from the same seeds, whichever run it comes from.
    """

    exact = False
    pseudo_regret = None
    optimum = best_score = None

    def __init__(self, env: Any, objective: Objective, episodes: int) -> None:
        self._adapter, self._objective, self._episodes = adapter_for(env), objective, episodes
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
        if not objective.has_values:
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
        """Each episode's part in the score, which is their mean."""
        adapter = self._adapter
        given = (
            dict(zip(adapter.players, policies, strict=True)) if adapter.players else policies[0]
        )
        read = read_policies(given, adapter.observations, adapter.actions, adapter.players)
        actors = list(map(as_actor, read, adapter.actions))
        if len(actors) == 1:
            return self._play(actors) / (1 if self._horizon else _ENDLESS_STEPS)
        random = [_uniform(actor) for actor in actors]
        return self._play([actors[0], random[1]]) - self._play([random[0], actors[1]])

    def _play(self, actors: list[Actor]) -> np.ndarray:
        # The actors have their own generator, or their draws would shift the episodes' seeds.
        seeds, choices = np.random.default_rng([0, 1]).spawn(2)
        steps = self._horizon or _ENDLESS_STEPS
        player = RolloutPlayer(
            Setup(self._adapter, self._objective, Declarations(), choices), actors, steps
        )
        played = paired_play(self._adapter, [player], self._episodes, seeds)
        return np.array([each.total for (each,) in played])


def _uniform(actor: Actor) -> Actor:
    """A uniformly random actor in the same spaces, made from a table with no states."""
    assert isinstance(actor, TableActor)
    observations, _, actions = actor.table.spaces
    blank = Strategy.trivial(0), ActionSets.full(0, actions.size), actions.size
    return TableActor(PolicyTable(*blank, binding=Binding(observations, {}, actions)), actions)


Scorer = ExactScorer | SampledScorer
