"""The base of learners that plan on the task's counts."""

from typing import Any, ClassVar

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan
from hf_agents._learners.pacing import (
    TUNING,
    exploring_coarseness,
    exploring_horizon,
    optimistic_limits,
    until_grown,
)
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import for_each_side, optimistic, plan_for
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.policy import Policy


class ModelBased(BuiltInLearner):
    """Recommends the best policy of the empirical model, with untried pairs at their worst.

    An opponent exploits any pair that was sampled too little. So in a game each side plans for its own
    worst case, under a small penalty, which is far less exploitable than the empirical equilibrium.
    """

    suits: ClassVar[tuple[str, ...]] = ("mdp", "discounted")

    def _explore(self, sets: ConfidenceSets, now: Moment, episodes: int | None = None) -> Plan:
        """Play each side's best strategy in `sets`, until a count has grown."""
        problem, horizon = self._problem, exploring_horizon(self._problem, now)
        horizon = (
            min(horizon, problem.time_limit or horizon) if problem.objective.is_total else horizon
        )
        limits = [optimistic_limits(problem, side, now.episodes) for side in problem.sides]
        coarseness = exploring_coarseness(problem, now)
        sweeps = for_each_side(
            problem, lambda s: plan_for(problem, sets, s, None, coarseness, horizon, limits[s])
        )
        cutoff = horizon if horizon < problem.steps else None
        return until_grown(problem, optimistic(problem, sweeps), now, cutoff, episodes)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        problem, sets = self._problem, self._pessimistic_sets()
        worst = [optimistic_limits(problem, 1 - side, episodes=0) for side in problem.sides]
        safest = for_each_side(problem, lambda s: plan_for(problem, sets, 1 - s, limits=worst[s]))
        return problem.recommendation(*(planned.held for planned in safest))

    def _pessimistic_sets(self) -> ConfidenceSets:
        """The sets for recommending: the policy that is best in their worst case is chosen."""
        if not self._problem.is_game:
            return empirical(self._problem.counts)
        return self._weighted_sets(*TUNING.game_penalty)

    def _weighted_sets(
        self, variance: Any, near: Any, far: Any, negligible: float = 0.0, reach: float = np.inf
    ) -> ConfidenceSets:
        """The empirical model with the bonus of horizon_free.py. Weights are scalars or per pair."""
        n = np.maximum(self._problem.counts.visits, 1.0)
        sets = empirical(self._problem.counts)
        return sets.with_bonuses(far / n, np.sqrt(2 * variance / n), near / n, negligible, reach)


def require_episodic(problem: Problem, tuned: bool) -> None:
    """For a baseline that runs as its paper prints it."""
    objective = problem.objective
    if objective.horizon is None or objective.gamma < 1 or objective.step_dependent:
        raise ValueError(
            "As printed, this learner needs a horizon, no discount, and a task that does not depend on "
            "the step. Pass horizon=N, or leave as_printed out."
        )
    if tuned:
        raise ValueError("as_printed uses the paper's own constants. Leave the other options out.")
