"""What to play under a limit on cost, so that the budget ends with a proof of safety.

    explore    until what is left of the budget is needed for the proof
    practise   play the policy that would be frozen, which corrects the model along its path
    prove      freeze a policy that aims below the limit by what its rollouts can prove, and play it;
               if it turns out too costly, freeze a more careful one, and once it is proved, a bolder one

With an epsilon, such rounds repeat, each twice as long. No bound's validity rests on any of this.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hf_agents._bounds.betting import stake_for
from hf_agents._bounds.candidates import completed_costs, is_proved_safe
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.candidates import Rollouts
from hf_agents._learners.within_limit import cost_error
from hf_agents._planning.constrained import ConstrainedMDP, Point
from hf_agents._planning.on_costs import empirical_constrained, playable_optimum
from hf_agents._planning.on_counts import action_preference
from hf_agents._policies.strategy import Strategy
from hf_agents._training.budget import EpisodeBudget, gap_cannot_close
from hf_agents._training.forecast import Forecast, RolloutOption
from hf_agents._training.recommendation import Recommendation
from hf_agents._training.schedule import Decision, Schedule, freeze

_FIRST_ROUND = 2000
_EXPLORING, _PRACTICE, _CHECKS = 0.25, 0.2, 8  # The practice is a share of what exploring leaves.
_ERRORS = 2.0  # The standard errors of bad luck that a proof should survive.
_HOPELESS_AFTER = 20_000


class SafetySchedule(Schedule):
    """The decisions come from a generator, which reads the situation at the latest one."""

    def __init__(self, target_gap: float | None) -> None:
        super().__init__(target_gap)
        self._decisions = self._rounds()
        self._played = Rollouts(0, Strategy.trivial(0), np.zeros(0))  # The longest played so far.

    def decide(
        self, recommendation: Recommendation, certificate: Certificate | None, budget: EpisodeBudget
    ) -> Decision:
        self._problem, self._budget_left = recommendation.problem, budget.left
        self._data, self._limit = self._problem.data, self._problem.objective.cost_limit or 0
        return next(self._decisions)

    @property
    def _left(self) -> float:
        return min(self._round_end - self._data.episodes, self._budget_left)

    @property
    def _has_proof(self) -> bool:
        return any(is_proved_safe(self._problem, each) for each in self._data.rollouts)

    def _rounds(self) -> Iterator[Decision]:
        while True:
            yield Decision(1 if self._data.episodes else 10)  # Shows how long an episode is.
            size = max(self._data.episodes, _FIRST_ROUND)
            is_last = self._target_gap is None or self._budget_left < 2 * size
            self._round_end = math.inf if is_last else self._data.episodes + size
            yield from self._explore()
            for _ in range(3):
                policy = self._aimed(
                    empirical_constrained(self._problem), (1 - _PRACTICE) * self._left
                )
                self._played = Rollouts(0, policy.strategy, np.zeros(self._problem.num_actions))
                yield Decision(math.ceil(_PRACTICE * self._left / 3) or 1, self._played)
            yield from self._prove()
            if math.isinf(self._budget_left) and self._data.episodes > _HOPELESS_AFTER:
                self._require_hope()

    def _explore(self) -> Iterator[Decision]:
        began = self._data.episodes
        while True:
            total = self._data.episodes - began + self._left
            reserve = (1 - _EXPLORING) * total
            if self._left <= reserve and self._target_gap is None:
                reserve = min(reserve, self._enough_for_the_best())
            if (spare := self._left - reserve) < 1:
                return
            yield Decision(math.ceil(min(spare, total / 4, 10 + 3 * self._data.episodes)))

    def _enough_for_the_best(self) -> float:
        """The episodes that would amply prove the best policy of all, if it keeps the limit."""
        model = empirical_constrained(self._problem)
        best, episodes = model.mixture(math.inf).careful, np.geomspace(30, 1e9, 40)
        cost = best.cost + _ERRORS * cost_error(self._problem, best.strategy)
        provable = self._cost_bound(self._option(cost), episodes, _ERRORS) <= self._limit
        return 3 * episodes[provable].min(initial=math.inf)

    def _prove(self) -> Iterator[Decision]:
        size = max(self._left / _CHECKS, 1)
        while self._left >= 1:
            rollouts, episodes = self._choice(), math.ceil(min(size, self._left))
            if self._target_gap is None and is_proved_safe(self._problem, rollouts):
                yield Decision(math.ceil(self._left))  # It is proved safe, so explore.
                continue
            yield Decision(episodes, rollouts, self._stakes(rollouts))
            if rollouts.episodes > self._played.episodes:
                self._played = rollouts

    def _choice(self) -> Rollouts:
        """The best of the frozen policies that may yet be proved safe, unless a new one is better."""
        problem, model = self._problem, empirical_constrained(self._problem)
        aimed, frozen = self._aimed(model, self._left), self._data.rollouts
        new = freeze(problem, aimed.strategy, action_preference(problem))
        points = {each: model.point(each.policy_on(problem.index)) for each in frozen}
        bias = self._bias(model)
        hopeful = [
            each
            for each, point in points.items()
            if is_proved_safe(problem, each)
            or point.cost <= model.least_cost + 1e-9 * abs(model.least_cost)
            or self._cost_bound(self._option(point.cost + bias, each), self._left, -1)
            <= self._limit
        ]
        best = max(hopeful, key=lambda each: points[each].value, default=new)
        gain = 0.02 * abs(aimed.value - model.point(Strategy.uniform(model.mdp.legal)).value)
        is_running = best is self._played and not is_proved_safe(problem, best)
        return (
            best if best is new or is_running or points[best].value >= aimed.value - gain else new
        )

    def _aimed(self, model: ConstrainedMDP, episodes: float) -> Point:
        """The best policy that so many new rollouts would very likely prove safe."""
        boldest = model.mixture(self._limit)
        cost = min(boldest.bold.cost, self._limit)
        margin = self._cost_bound(self._option(cost), max(episodes, 1), 0) - cost
        error = cost_error(self._problem, model.markov(boldest))
        luck = math.hypot(error, self._spread(cost) / math.sqrt(max(episodes, 1)))
        errors = 0 if self._has_proof else _ERRORS  # With a proof to fall back on, it may gamble.
        return playable_optimum(model, self._limit - margin - errors * luck - self._bias(model))

    def _bias(self, model: ConstrainedMDP) -> float:
        """How much more the episodes played count for than the model says, beyond chance."""
        if len(costs := self._played.cost.totals) < 2:
            return 0.0
        modelled = model.point(self._played.policy_on(self._problem.index)).cost
        excess = np.mean(costs) - modelled - 2 * np.std(costs) / math.sqrt(len(costs))
        return float(
            max(excess, 0) + completed_costs(self._problem, self._played).mean() - np.mean(costs)
        )

    def _option(self, cost: float, rollouts: Rollouts | None = None) -> RolloutOption:
        """Forecasts are of a return, so the cost is negated."""
        union = UnionBound.of(self._problem)
        if rollouts is None or not rollouts.episodes:
            return RolloutOption(-cost, union.cost_rollouts(self._data.next_rollouts_number))
        costs = completed_costs(self._problem, rollouts)
        return RolloutOption(-cost, union.cost_rollouts(rollouts.number), len(costs), -costs.mean())

    def _spread(self, cost: float) -> float:
        """The standard deviation of an episode's cost: as seen, or at first the most that it can be."""
        low, high = self._problem.declared.cost_range or (0, 0)
        most, costs = math.sqrt(max((high - cost) * (cost - low), 0)), self._played.cost.totals
        if len(costs) < 30:
            return most
        # A bolder policy has more of the costly episodes.
        scale = np.clip((cost - low) / max(np.mean(costs) - low, 1e-300), 1, 4)
        return min(math.sqrt(np.var(completed_costs(self._problem, self._played)) * scale), most)

    def _forecast(self, cost: float) -> Forecast:
        _, high = self._problem.declared.cost_range or (0, 0)
        return Forecast(0, -cost, 0, self._spread(cost), -high)

    def _cost_bound(self, option: RolloutOption, more: Any, errors: float) -> Any:
        """The bound after `more` rollouts, if they cost so many standard errors more than expected."""
        forecast = self._forecast(-option.value)
        unlucky = option._replace(value=option.value - errors * forecast.spread / np.sqrt(more))
        return -forecast.rollouts_lower(unlucky, more)

    def _stakes(self, rollouts: Rollouts) -> tuple[float, float]:
        """On the returns and on the costs, for the best bounds at the end of the round."""
        returns = np.array(self._played.reward.totals)
        union, size = UnionBound.of(self._problem), rollouts.episodes + self._left
        spread = max(returns.std() if len(returns) else 0.0, 1e-9)
        margin = spread * math.sqrt(2 * union.rollouts(rollouts.number) / size)
        option = self._option(self._limit, rollouts)
        return stake_for(margin, spread**2), self._forecast(self._limit).stake(option, self._left)

    def _require_hope(self) -> None:
        model = empirical_constrained(self._problem)
        least, bias = model.least_cost, self._bias(model)
        if least + bias >= self._limit and not self._has_proof:
            cause = f"No policy seems to cost less than {least:.4g}"
            if least < self._limit:
                cause = "Episodes are truncated while much of their discounted cost may be to come"
            raise gap_cannot_close(
                f"{cause}, so none can be proved within {self._limit:g}. Raise "
                f"{'cost_limit' if least >= self._limit else 'the time limit'}."
            )
