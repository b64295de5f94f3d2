"""The random baseline: it plays and recommends uniformly random actions."""

from hf_agents._learners.learner import BuiltInLearner, Moment, Plan
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy


class Uniform(BuiltInLearner):
    suits = ("mdp", "game", "discounted", "total")

    def plan(self, now: Moment) -> Plan:
        # With patience, a new state gets an untried action and does not force a new plan.
        return Plan(self._problem.policy(Strategy.uniform(self._problem.arena.joint)), patience=0)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(*map(Strategy.uniform, self._problem.arena[:2]))
