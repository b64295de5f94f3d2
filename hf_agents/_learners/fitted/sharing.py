"""Shares samples between the states of a task with components, for the default learner.

    explore as the table does, but let a fitted network choose which untried action to try first
    recommend the best policy of that network, mixed with each pair's own counts

The table's optimism is kept whole, since a network that has predicted everything so far may still miss
a prize in a corner. So no task takes much more exploring than it would without the network, and in a
space too large to revisit, every step follows the network's plan. If the counts show no structure, or
once they are ample, the table does everything alone.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._learners.fitted.imagined import Effort, plan_on
from hf_agents._learners.fitted.trust import Fitted, fit
from hf_agents._learners.learner import Moment, Plan
from hf_agents._policies.components import Components, FactoredQ, components_of
from hf_agents._policies.policy import Policy, policy_table

MOST_ACTIONS = 1024
_FIRST_FIT = 80  # In steps.
_GROWTH, _LATE_GROWTH, _LATE = 1.6, 4, 3000  # Of the steps between fits, before and after so many.
_UNGUIDED = 0.25  # After each fit, this share of the steps until the next tries actions at random.
_TESTS = 8  # A trusted guide's own choice is played until it has this many samples.
_AMPLE = 200  # The mean visits of a pair from which the counts need no help.
_EXPLORING, _RECOMMENDING = Effort(100_000, 4_000_000, 200), Effort(1_000_000, 12_000_000, 1000)


def shared_components(problem: Problem) -> Components | None:
    """The components between which this problem may share samples, if any."""
    objective, index = problem.objective, problem.index
    if objective.is_game or objective.has_cost_limit or objective.step_dependent:
        return None
    if index.is_continuous or not problem.data.declared_space:
        return None
    return components_of(index.codecs[0]) if problem.num_actions <= MOST_ACTIONS else None


def latest_fit(problem: Problem, components: Components) -> Fitted | None:
    """The network of all the counts. It depends on them alone, so asking for it changes no run."""
    return fit(problem, components, np.random.default_rng(problem.data.timesteps))


def _is_ample(problem: Problem) -> bool:
    return problem.data.timesteps >= _AMPLE * problem.num_pairs


class Sharing:
    def __init__(self, components: Components, rng: np.random.Generator) -> None:
        self.components, self._rng = components, rng
        self._guide: FactoredQ | None = None
        self._guide_due = self._fit_due = _FIRST_FIT
        self._tests = 0

    @property
    def has_begun(self) -> bool:
        return self._fit_due > _FIRST_FIT

    def guided(self, problem: Problem, plan: Plan, now: Moment) -> Plan:
        """The table's plan, changed where it plays an untried action or the guide's needs testing."""
        if now.timesteps >= self._fit_due:
            self._refit(problem, now.timesteps)
        is_guided = self._guide is not None and now.timesteps >= self._guide_due
        until = self._fit_due if is_guided or self._guide is None else self._guide_due
        plan = replace(plan, steps=until - now.timesteps)
        if self._guide is None or not is_guided:
            return plan
        table, legal = policy_table(plan.policy), problem.arena.joint
        is_untried, first = problem.counts.visits == 0, legal.first[:-1]
        q_values = self._guide.preferences(problem.index.vectors())[legal.owners(), legal.actions]
        best, best_untried = (
            legal.best(q_values),
            legal.best(np.where(is_untried, q_values, -np.inf)),
        )
        choices = table.strategy.choices
        choices = np.where(is_untried[first + choices], best_untried - first, choices)
        is_untested = problem.counts.visits[best] < self._tests
        choices = np.where(is_untested, best - first, choices).astype(np.int32)
        strategy = table.strategy._replace(choices=choices)
        return replace(plan, policy=Policy(replace(table, strategy=strategy, fallback=self._guide)))

    def _refit(self, problem: Problem, steps: int) -> None:
        fitted = None
        # With no reward yet, a guide only distracts.
        if any(problem.counts.reward_span or ()) and not _is_ample(problem):
            fitted = fit(problem, self.components, self._rng)
        arguments = problem, self.components, _EXPLORING, self._rng
        self._guide = fitted and plan_on(fitted, *arguments).elsewhere
        self._tests = int(min(fitted.weight, _TESTS)) if fitted else 0
        self._fit_due = int(steps * (_GROWTH if steps < _LATE else _LATE_GROWTH))
        self._guide_due = steps + int(_UNGUIDED * (self._fit_due - steps))

    def recommend(self, problem: Problem, by_table: Callable[[], Any]) -> Policy:
        if _is_ample(problem) or (fitted := latest_fit(problem, self.components)) is None:
            return by_table()
        rng = np.random.default_rng(problem.data.timesteps)
        strategy, elsewhere, weight = plan_on(fitted, problem, self.components, _RECOMMENDING, rng)
        if weight is not None and (visits := problem.counts.visits).max() > weight:
            own = policy_table(by_table()).strategy
            is_better_known = visits[problem.arena.joint.first[:-1] + own.choices] > weight
            strategy = own._replace(
                choices=np.where(is_better_known, own.choices, strategy.choices)
            )
        return Policy(replace(problem.table(strategy, 0), fallback=elsewhere))

    def state_dict(self) -> dict[str, Any]:
        return {
            "guide": self._guide and self._guide.state_dict(),
            "counters": [self._guide_due, self._fit_due, self._tests],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._guide = state["guide"] and FactoredQ.from_state_dict(state["guide"])
        self._guide_due, self._fit_due, self._tests = state["counters"]
