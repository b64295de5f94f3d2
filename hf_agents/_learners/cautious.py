"""The offline RL learner, for an agent that has a log and no environment."""

from hf_agents._learners.learner import BuiltInLearner, Moment
from hf_agents._learners.shrinkage import cautious_strategy
from hf_agents._policies.policy import Policy


class Cautious(BuiltInLearner):
    """Never plays, and recommends the pessimistic policy of shrinkage.py."""

    suits = ("mdp", "discounted")

    def plan(self, now: Moment) -> None:
        return None

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(cautious_strategy(self._problem))
