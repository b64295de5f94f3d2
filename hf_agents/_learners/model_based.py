"""The base of learners that plan on the task's counts."""

import numpy as np

from hf_agents._core.learner import Learner
from hf_agents._core.policy import Policy
from hf_agents._estimation.sets import empirical
from hf_agents._learners.pacing import hopeful_limits
from hf_agents._planning.estimates import plan_for

_GAME_CAUTION = 0.4


class ModelBased(Learner):
    """Recommends the best policy of the empirical model, with untried pairs at their worst.

    An opponent seeks out whatever was sampled too little. So in a game each side plans for its own
    worst case, within small KL balls, which is far less exploitable than the empirical equilibrium.
    """

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        task, sets = self.task, empirical(self.task._counts)
        if task.kind != "game":
            return task._recommendation(plan_for(task, sets, 1).held)
        sets = sets.with_balls(_GAME_CAUTION / np.maximum(task.visits, 1))
        fears = [hopeful_limits(task, 1 - side, episodes=0) for side in (0, 1)]
        return task._recommendation(
            *(plan_for(task, sets, 1 - s, limits=fears[s]).held for s in (0, 1))
        )
