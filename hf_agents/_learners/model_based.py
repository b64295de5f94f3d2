"""The base of learners that plan on the task's counts."""

from hf_agents._core.learner import Learner
from hf_agents._core.policy import Policy
from hf_agents._estimation.sets import empirical
from hf_agents._planning.estimates import cautious


class ModelBased(Learner):
    """Recommends the best policy of the empirical model, with untried pairs at their worst.

    In a game each side assumes its own worst, which is far less exploitable than one equilibrium.
    """

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        sweeps = cautious(self.task, empirical(self.task._counts))
        return self.task._recommendation(*(planned.held for planned in sweeps))
