"""The two ways to play between checks of the gap: exploring, and evaluating a frozen policy."""

from functools import partial

import numpy as np

from hf_agents._bounds.candidates import merit
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Plan
from hf_agents._policies.policy import Policy
from hf_agents._sources.drivers.assignment import UNLIMITED, Assignment
from hf_agents._training.collector import Collector


class Exploring:
    """Follows the learner's plans for a given number of episodes."""

    def __init__(self, collector: Collector, episodes: int) -> None:
        self._collector, self._last_episode = collector, collector.data.episodes + episodes

    @property
    def finished(self) -> bool:
        return self._collector.data.episodes >= self._last_episode

    def play(self, steps: int, episodes: int) -> bool:
        """Play one batch within these limits. Returns False if the learner has finished."""
        left = self._last_episode - self._collector.data.episodes
        return self._collector.explore(steps, min(episodes, left))

    def reclaim_env(self) -> None:
        self._collector.reclaim_env()


class Evaluating:
    """Monte Carlo evaluation: plays a frozen policy for a given number of episodes.

    Each episode is assigned to the rollouts before it begins. While it runs they count it as
    unfinished, and so at the worst return. Their bound then holds whenever play stops, and for
    whatever reason.
    """

    def __init__(
        self,
        collector: Collector,
        rollouts: Rollouts,
        episodes: int,
        stake: float,
        cost_stake: float = 0.0,
    ) -> None:
        self._collector, self._rollouts, problem = collector, rollouts, collector.problem
        if rollouts.number and rollouts not in problem.data.candidates:
            add_rollouts(problem, rollouts)
        collector.abandon_episodes()
        plan = Plan(Policy(rollouts.table(problem.layout)))
        self._assignment = collector.assignment = Assignment(plan, problem, frozen=True)
        self._left = collector.driver.returns_wanted = episodes
        self._running, self._stake, self._cost_stake = 0, stake, cost_stake
        rollouts.highest_cost_stake = max(rollouts.highest_cost_stake, cost_stake)
        rollouts.highest_stake = max(rollouts.highest_stake, stake)

    @property
    def finished(self) -> bool:
        return self._collector.assignment is not self._assignment

    def play(self, steps: int, episodes: int) -> bool:
        self._collector.play(steps, min(episodes, self._left), self._count)
        if self._left == 0:
            self._collector.assignment, self._collector.driver.returns_wanted = None, UNLIMITED
        return True

    def reclaim_env(self) -> None:
        """Start new episodes after outside use. Those that were running stay unfinished for good."""
        self._collector.reclaim_env()
        if not self.finished:
            self._collector.driver.returns_wanted, self._running = self._left, 0

    def _count(self, returns: np.ndarray) -> None:
        """Add returns to the rollouts, and update how many episodes are unfinished.

        A vector environment's driver holds a return back until all earlier episodes have ended.
        """
        usable, self._left = returns[np.isfinite(returns[:, 0])], self._left - len(returns)
        running = max(min(1, self._left), self._left - self._collector.driver.returns_wanted)
        self._rollouts.returns += map(tuple, usable[:, :2].tolist())
        if self._collector.problem.objective.constrained:
            self._rollouts.costs += usable[:, 2].tolist()
            self._rollouts.cost_stakes += [self._cost_stake] * len(usable)
        if self._rollouts.stakes is not None:
            self._rollouts.stakes += [self._stake] * len(usable)
        self._rollouts.unfinished += running - self._running + len(returns) - len(usable)
        self._running = running


def add_rollouts(problem: Problem, rollouts: Rollouts) -> None:
    """Add a candidate policy. Of the earlier ones, keep only the best."""
    kept = sorted(problem.data.candidates, key=partial(merit, problem))[-1:]
    problem.data.candidates = [*kept, rollouts]


Phase = Exploring | Evaluating
