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

from typing import Any

import numpy as np

from hf_agents._certificates.evidence import Evidence
from hf_agents._certificates.induction import coarseness_for
from hf_agents._core.counts import START
from hf_agents._core.learner import Moment, Plan
from hf_agents._core.problem import Problem
from hf_agents._core.task import Task
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.pacing import exploring_horizon, until_grown, usual_wait
from hf_agents._learners.tuning import TUNING
from hf_agents._planning.estimates import optimistic, plan_for
from hf_agents._planning.sets import Sets, empirical
from hf_envs._inputs import as_positive


class HorizonFree(ModelBased):
    """Option: `radius`. Without an epsilon, a pair with n samples starts with a ball of radius/n."""

    suits = ("mdp", "game", "discounted")
    closes_gap = True

    def __init__(self, task: Task, rng: np.random.Generator, radius: float = 0.6) -> None:
        super().__init__(task, rng)
        self._radius = as_positive(radius, "radius")
        self._value_size = 0.0

    def plan(self, now: Moment) -> Plan:
        if now.epsilon is not None and self._problem.declared.reward_range is not None:
            return self._plan_to_prove(now, now.epsilon)
        return self._explore(self._hopeful_sets(now), now)

    def _hopeful_sets(self, now: Moment) -> Sets:
        problem, n = self._problem, np.maximum(self._problem.counts.visits, 1.0)
        rate, randomness = self._radius / n, _randomness(problem)
        due = TUNING.audit_rate * now.episodes / problem.num_pairs * usual_wait(problem)
        neglect = np.log(np.maximum(due / n, 1))
        variance = TUNING.game_variance if problem.kind == "game" else TUNING.variance
        return empirical(problem.counts).with_bonuses(
            rate * (TUNING.far * randomness + TUNING.audit * neglect),
            np.sqrt(2 * variance * rate),
            rate * (TUNING.near * randomness),
            TUNING.negligible / exploring_horizon(problem, now),
        )

    def _plan_to_prove(self, now: Moment, epsilon: float) -> Plan:
        """Play that is optimistic in the certificate's own sets meets whatever holds its gap open."""
        problem, evidence = self._problem, Evidence(self._problem)
        coarseness = TUNING.coarser * coarseness_for(2 * epsilon, self._value_size)
        sweeps = [
            plan_for(problem, evidence.for_side(s), s, None, coarseness) for s in problem.sides
        ]
        self._value_size = max(abs(planned.value) for planned in sweeps)
        return until_grown(problem, optimistic(problem, sweeps), now)

    def state_dict(self) -> dict[str, Any]:
        return {"value_size": self._value_size}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._value_size = float(state["value_size"])


def _randomness(problem: Problem) -> float:
    """1, or less while few of the pairs that were tried again did anything new."""
    outcomes = np.bincount(problem.counts.entries["pair"] - START)[1:]
    retried = np.count_nonzero(problem.counts.visits > 1) + 1
    return min(TUNING.surprise_weight * (1 + np.count_nonzero(outcomes > 1)) / retried, 1.0)
