"""Gathers the samples that bound a given policy, in the manner of Li & Yang's Algorithms 7 and 9."""

from collections.abc import Callable

import numpy as np

from hf_agents._core.counts import Batch
from hf_agents._core.layout import END
from hf_agents._core.learner import Learner, Moment, Plan
from hf_agents._core.policy import Policy
from hf_agents._core.strategy import Strategy, product
from hf_agents._core.task import Task
from hf_agents._estimation.confidence import confidence_sets
from hf_agents._estimation.returns import mean_bounds
from hf_agents._estimation.sets import Sets, empirical
from hf_agents._learners.pacing import until_grown
from hf_agents._planning.certificate import checked_sets, guarantees, value_bounds
from hf_agents._planning.estimates import plan_for
from hf_agents._planning.limits import Limits, value_cap, working_limits
from hf_agents._planning.sweep import uses_blocks
from hf_envs._inputs import Range


class Auditor(Learner):
    """In an MDP it plays the policy. In a game the sides take turns to seek a best reply to it.

    Samples are counted by joint action. Folding the fixed side into the environment would pool
    steps at which it plays differently.
    """

    suits = ("mdp", "game")

    def __init__(
        self, task: Task, rng: np.random.Generator, given: Callable[[], list[Strategy]]
    ) -> None:
        super().__init__(task, rng)
        self._given = given
        self._replying = 0
        self._counts_returns = task.kind == "mdp" and not uses_blocks(task._steps)
        self._returns: list[np.ndarray] = [np.zeros(0)]
        self._unfinished = 0.0

    def plan(self, now: Moment) -> Plan:
        task = self.task
        if task.kind != "game":
            return Plan(task._policy(self._given()[0]), ordered=self._counts_returns)
        self._replying = 1 - self._replying
        joint = self._with_reply(confidence_sets(task), self._replying)
        return until_grown(task, joint, now, episodes=1 + now.episodes // 10)

    def _with_reply(self, sets: Sets, side: int) -> Strategy:
        sides = self._given()
        sides[side] = plan_for(self.task, sets, side, sides[1 - side]).free
        return product(self.task._menus, *sides)

    def observe(self, batch: Batch) -> None:
        if self._counts_returns and len(batch.pairs):
            ends = (batch.next_states == END) | (batch.steps + batch.counts == self.task.horizon)
            episodes = np.cumsum(ends) - ends
            totals = np.bincount(episodes, batch.rewards * batch.counts, ends.sum() + 1)
            totals[0] += self._unfinished
            self._returns.append(totals[:-1])
            self._unfinished = totals[-1]

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self.task._recommendation(*self._given())

    def bounds(self) -> Range:
        """On the policy's value, or in a game on its duality gap."""
        task = self.task
        if self._counts_returns:
            # Returns do better at short horizons and counts at long ones, so each gets half of delta.
            by_counts = value_bounds(task, checked_sets(task, task.delta / 2), self._given()[0])
            low, high = (
                value_cap(Limits(working_limits(task, s).reward), task._steps) for s in (1, 0)
            )
            by_returns = mean_bounds(np.concatenate(self._returns), (-low, high), task.delta / 2)
            return max(by_counts[0], by_returns[0]), min(by_counts[1], by_returns[1])
        sets = checked_sets(task)
        if task.kind != "game":
            return value_bounds(task, sets, self._given()[0])
        secured, conceded = guarantees(task, sets, *self._given())
        replies = [self._with_reply(empirical(task._counts), side) for side in (0, 1)]
        proven = value_bounds(task, sets, replies[0])[0] - value_bounds(task, sets, replies[1])[1]
        return max(proven, 0.0), conceded - secured
