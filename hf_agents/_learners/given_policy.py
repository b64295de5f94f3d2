"""Gathers the samples for evaluating a given policy, in the manner of Li & Yang's Algorithms 7 and 9."""

from collections.abc import Callable

import numpy as np

from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan
from hf_agents._learners.pacing import until_grown
from hf_agents._learners.task import Task
from hf_agents._planning.robust.on_counts import with_reply
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy


class GivenPolicyLearner(BuiltInLearner):
    """In an MDP it plays the policy. In a game the sides take turns to learn a best response to it.

    Samples are counted by joint action. Folding the fixed side into the environment would pool
    steps at which it plays differently.
    """

    suits = ("mdp", "game", "discounted", "total")

    def __init__(
        self, task: Task, rng: np.random.Generator, given: Callable[[], list[Strategy]]
    ) -> None:
        super().__init__(task, rng)
        self._given, self._replying = given, 0

    def plan(self, now: Moment) -> Plan:
        problem = self._problem
        if problem.kind != "game":
            return Plan(problem.policy(self._given()[0]))
        self._replying = 1 - self._replying
        joint = with_reply(problem, Evidence(problem).given(), self._given(), self._replying)
        return until_grown(problem, joint, now, episodes=1 + now.episodes // 10)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(*self._given())
