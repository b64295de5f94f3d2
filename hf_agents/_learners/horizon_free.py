"""The default learner: the practical core of Li & Yang (2023), Algorithms 2 and 3.

    repeat:
        Q_h(s, a) = max over q in the set of (s, a) of  q·(r + V_{h+1})      for h = H, ..., 1
        V_h(s)    = max_a Q_h(s, a), or in a game the value of the matrix Q_h(s, ·, ·)
        play greedily on Q until the pair about to be played has doubled its count

Departures from the paper:

- The sets are KL balls, which need 50 times fewer episodes than the printed boxes.
- There is no reward-free stage and no omitted set: nothing here grows with H without them.
- Without an epsilon, the balls are much smaller than a proof needs. The certificate is computed
  apart from the learner, so it stays rigorous.
- In a game each side plays for its own upper bound, in place of the joint equilibrium.
- The result is the best policy of the data, and not the policy of a random episode.
"""

import math
from typing import Any

import numpy as np

from hf_agents._core.counts import START
from hf_agents._core.learner import Moment, Plan
from hf_agents._core.policy import Policy
from hf_agents._core.task import Task
from hf_agents._estimation.confidence import confidence_sets
from hf_agents._estimation.sets import empirical
from hf_agents._learners.model_based import EXPLORING, ModelBased
from hf_agents._learners.pacing import until_grown
from hf_agents._planning.certificate import coarseness_for
from hf_agents._planning.estimates import cautious, choosing_sides, hopeful, plan_for
from hf_envs._inputs import as_positive


class HorizonFree(ModelBased):
    """Option: `radius`. Without an epsilon, a pair with n samples starts with a ball of radius/n."""

    suits = ("mdp", "game")
    closes_gap = True

    def __init__(self, task: Task, rng: np.random.Generator, radius: float = 0.6) -> None:
        super().__init__(task, rng)
        self._radius = as_positive(radius, "radius")
        self._epsilon: float | None = None
        self._value_size = 0.0

    def plan(self, now: Moment) -> Plan:
        if now.epsilon is not None:
            self._epsilon = now.epsilon
            return self._plan_to_prove(now)
        task = self.task
        # A pair can be ruled out wrongly with a chance of about exp(-radius), so the radius grows:
        # gently until each pair has had a couple of episodes, and faster from then on.
        age = now.episodes / max(100, len(task.visits))
        growth = math.log1p(age) + 3 * math.log(max(age / 2, 1))
        radius = self._radius * (_randomness(task) + growth)
        sets = empirical(task._counts).with_balls(radius / np.maximum(task.visits, 1))
        return self._explore(sets, now)

    def _plan_to_prove(self, now: Moment) -> Plan:
        """Only play that is optimistic in the certificate's own sets brings its upper bound down."""
        task, sets = self.task, confidence_sets(self.task)
        coarseness = EXPLORING * self._coarseness
        sweeps = [plan_for(task, sets, side, None, coarseness) for side in choosing_sides(task)]
        self._value_size = max(abs(planned.value) for planned in sweeps)
        return until_grown(task, hopeful(task, sweeps), now)

    @property
    def _coarseness(self) -> float:
        return coarseness_for(2 * (self._epsilon or math.inf), self._value_size)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        """Once a proof is near, the policy with the best lower bound; until then, the likely best."""
        task = self.task
        if self._epsilon is not None and task.reward_range is not None:
            sets = confidence_sets(task)
            safest = cautious(task, sets, self._coarseness)
            upper = (
                safest[1]
                if task.kind == "game"
                else plan_for(task, sets, 0, None, self._coarseness)
            )
            if upper.value + safest[0].value <= 1.5 * self._epsilon:
                return task._recommendation(*(planned.held for planned in safest))
        return super().recommend()

    def state_dict(self) -> dict[str, Any]:
        return {"epsilon": self._epsilon, "value_size": self._value_size}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epsilon, self._value_size = state["epsilon"], state["value_size"]


def _randomness(task: Task) -> float:
    """1, or as little as 1/4 while hardly any pair that was tried again did anything new."""
    outcomes = np.count_nonzero(task._counts.entries["pair"] != START)
    surprises = outcomes - np.count_nonzero(task.visits)
    return min(max((10 + 30 * surprises) / (np.count_nonzero(task.visits > 1) + 1), 0.25), 1.0)
