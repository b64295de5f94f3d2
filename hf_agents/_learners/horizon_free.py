"""The default learner: the practical core of Li & Yang (2023), Algorithms 2 and 3.

    repeat:
        Q_h(s, a) = the most that (s, a) may be worth, given V_{h+1}         for h = H, ..., 1
        V_h(s)    = max_a Q_h(s, a), or in a game the value of the matrix Q_h(s, ·, ·)
        play greedily on Q until the pair about to be played has doubled its count

With an epsilon, "may be worth" ranges over the certificate's own KL balls. Without one, a pair
with n samples gets its mean plus a bonus, whose weights are in tuning.py. With c = radius/n, it is

    sqrt(2·variance·c·Var(r + V'))                                   for the outcomes that it has shown
    + (near·ρ + audit_near·L)·c × the way to its state's best outcome    for those that its rivals have
    + (far·ρ + audit_far·L)·c × the way to the best possible outcome                     for all others

ρ is the chance that the pair is random at all. L = ln⁺(due/n), where `due` is a pair's share of the
episodes so far. So one that was given up after bad luck is tried again, and those in use pay nothing
for that. Hopes that are tiny beside a pair's worth are dropped, or play would dawdle in free loops.

Departures from the paper:

- KL balls or the bonus take the place of the printed boxes, which need far more episodes.
- There is no reward-free stage and no omitted set: nothing here grows with H without them.
- In a game each side plays for its own upper bound, in place of the joint equilibrium.
- The result is the best policy of the data less a small bonus, and not the policy of a random episode.
"""

import math
from typing import Any

import numpy as np

from hf_agents._bounds.induction import coarseness_for
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._core.layout import START
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Moment, Plan
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.pacing import exploring_horizon, optimistic_limits, until_grown, usual_wait
from hf_agents._learners.task import Task
from hf_agents._learners.tuning import TUNING
from hf_agents._planning.robust.on_counts import optimistic, plan_for
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_envs._inputs import as_positive


class HorizonFree(ModelBased):
    """Option: `radius`. Without an epsilon, it scales how boldly the learner explores."""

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

    def _hopeful_sets(self, now: Moment) -> ConfidenceSets:
        problem, radius = self._problem, self._radius
        randomness = _randomness(problem, assumed=1)
        variance, near, far = TUNING.game_hope if problem.kind == "game" else TUNING.hope
        neglect = np.log(np.maximum(_due(problem, now) / np.maximum(problem.counts.visits, 1), 1))
        return self._weighted_sets(
            radius * variance,
            radius * (near * randomness + TUNING.audit_near * neglect),
            radius * (far * randomness + TUNING.audit_far * neglect),
            TUNING.negligible / exploring_horizon(problem, now),
        )

    def _doubted_sets(self) -> ConfidenceSets:
        if self._problem.kind == "game":
            return super()._doubted_sets()
        variance, near, far = TUNING.caution
        return self._weighted_sets(variance, near * _randomness(self._problem, assumed=0), far)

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


def _due(problem: Problem, now: Moment) -> float:
    """The samples that each pair is due. Fewer where hope spans many rewards and so outbids any cost."""
    limits, wait = optimistic_limits(problem, 0, now.episodes), usual_wait(problem)
    rewards = limits.unseen / limits.reward if limits.reward > 0 else math.inf
    reach = max(min(rewards, problem.steps / wait), 1)
    return TUNING.audit_rate * now.episodes / problem.num_pairs * wait / math.sqrt(reach)


def _randomness(problem: Problem, assumed: int) -> np.ndarray | float:
    """The chance that each pair is random, by Bayes' rule from the share of those that have proved so.

    `assumed` is added to their number. A random pair repeats itself n times about once in n.
    """
    visits = problem.counts.visits
    varied = np.bincount(problem.counts.entries["pair"] - START, minlength=len(visits) + 1)[1:] > 1
    retried = np.count_nonzero(visits > 1) + 1
    prior = min(TUNING.surprise_weight * (assumed + np.count_nonzero(varied)) / retried, 1.0)
    if problem.kind == "game":
        return prior  # An opponent would find the one pair that only seemed sure.
    return np.where(varied, 1.0, prior / (prior + (1 - prior) * np.maximum(visits, 1)))
