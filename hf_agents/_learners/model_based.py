"""The base of learners that plan on the task's counts."""

import numpy as np

from hf_agents._core.learner import Learner, Moment, Plan
from hf_agents._core.policy import Policy
from hf_agents._estimation.sets import Sets, empirical
from hf_agents._learners.pacing import exploring_horizon, hopeful_limits, until_grown
from hf_agents._planning.estimates import choosing_sides, hopeful, plan_for
from hf_agents._planning.sweep import COARSENESS

EXPLORING = 3  # A policy to explore with may be planned in blocks this many times coarser.
_GAME_CAUTION = 0.4


class ModelBased(Learner):
    """Recommends the best policy of the empirical model, with untried pairs at their worst.

    An opponent seeks out whatever was sampled too little. So in a game each side plans for its own
    worst case, within small KL balls, which is far less exploitable than the empirical equilibrium.
    """

    def _explore(self, sets: Sets, now: Moment, episodes: int | None = None) -> Plan:
        """Play each side's best strategy in `sets`, until a count has grown."""
        task, horizon = self.task, exploring_horizon(self.task, now)
        limits = [hopeful_limits(task, side, now.episodes) for side in choosing_sides(task)]
        sweeps = [
            plan_for(task, sets, side, None, EXPLORING * COARSENESS, horizon, hope)
            for side, hope in enumerate(limits)
        ]
        return until_grown(task, hopeful(task, sweeps), now, horizon, episodes)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        task, sets = self.task, empirical(self.task._counts)
        if task.kind != "game":
            return task._recommendation(plan_for(task, sets, 1).held)
        sets = sets.with_balls(_GAME_CAUTION / np.maximum(task.visits, 1))
        fears = [hopeful_limits(task, 1 - side, episodes=0) for side in (0, 1)]
        return task._recommendation(
            *(plan_for(task, sets, 1 - s, limits=fears[s]).held for s in (0, 1))
        )
