"""The sets of models that a problem's counts allow, for each kind of bound."""

from functools import cached_property

from hf_agents._certificates.balls import balls
from hf_agents._certificates.closing import closed_sets, closure
from hf_agents._certificates.direction import narrowed
from hf_agents._certificates.portfolios import portfolio_balls, with_given_start
from hf_agents._certificates.shares import given_costs, optimum_costs
from hf_agents._core.problem import Problem
from hf_agents._planning.sets import Sets


class Evidence:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        whole, self._budgets = (portfolio_balls if problem.offline else balls)(problem)
        if problem.split != "balls":  # A file of format 1 keeps the very certificate that it had.
            whole = whole._replace(complete=problem.num_states == problem.index.declared_states)
        self.closure = closure(problem)
        # Their backups hold for any worths.
        self.whole = with_given_start(problem, closed_sets(problem, whole, self.closure))

    @cached_property
    def upper(self) -> Sets:
        """For the most that the maximiser can get. Only an MDP has a share for the narrower balls."""
        return narrowed(self._problem, self.whole, self._budgets, optimum_costs(self._problem))

    @cached_property
    def given(self) -> Sets:
        """For either side, against strategies that were fixed before the samples."""
        return narrowed(self._problem, self.whole, self._budgets, given_costs(self._problem))

    def given_on_log(self, played: int) -> Sets:
        """Likewise, for a strategy that plays only so many of the pairs that were tried."""
        costs = given_costs(self._problem, played)
        return narrowed(self._problem, self.whole, self._budgets, costs)

    def for_side(self, side: int) -> Sets:
        """For what `side` can get against a strategy that was chosen from the samples."""
        return self.upper if side == 0 else self.whole
