"""An agent is either learning or proving. Its mode decides what it plays, and what it recommends."""

import math
from dataclasses import dataclass

from hf_agents._bounds.candidates import merit
from hf_agents._bounds.induction import coarseness_for
from hf_agents._data.candidates import HeldOut
from hf_agents._data.problem import Problem
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.policy_evaluation import rough_evaluation
from hf_agents._learners.learner import Learner, problem_of
from hf_agents._learners.model_based import ModelBased
from hf_agents._planning.on_counts import robust_optimum
from hf_agents._policies.strategy import Strategy
from hf_agents._training.recommendation import Recommendation
from hf_agents._training.safety_schedule import SafetySchedule
from hf_agents._training.schedule import GapSchedule, Schedule

_NEAR_PROOF = 1.5  # A proof is near once the gap is within this many times its target.
# A policy with held-out samples may seem to lose this share of the improvement on the behaviour policy,
# if its bound gains this many times as much.
_MOST_LOST, _GAIN_OVER_LOSS = 0.06, 10


@dataclass(frozen=True)
class Learning:
    """Only explore, and recommend the learner's policy."""

    def schedule(self, problem: Problem, target_gap: float | None) -> Schedule:
        return Schedule(target_gap)

    def choose_by_counts(self, recommendation: Recommendation) -> list[Strategy]:
        """The strategies to recommend if no policy had samples of its own."""
        return recommendation.from_learner

    def choose(self, recommendation: Recommendation) -> list[Strategy]:
        """A policy with held-out samples of a log takes over if it is as good and better proved."""
        problem, learned = recommendation.problem, recommendation.from_learner
        has_held_out = any(isinstance(each, HeldOut) for each in problem.data.candidates)
        if not has_held_out or (better := recommendation.better_proved_candidate()) is None:
            return learned
        (policy, gain), model = better, ImputedModel(problem)
        policies = policy, learned[0], model.behaviour_policy()
        value, most, behaviour = (rough_evaluation(model, each).value for each in policies)
        loss = most - value  # A negative one is luck, which the learner's policy passed over.
        if loss <= _MOST_LOST * (most - behaviour) and _GAIN_OVER_LOSS * abs(loss) <= gain:
            return [policy, learned[1]]
        return learned


@dataclass(frozen=True)
class Proving:
    """Also play rollouts of frozen policies, and recommend the policy of which most is proved.

    The aim is a gap of `target_gap`, or under a limit on cost a proof of safety, or both.
    """

    target_gap: float | None

    def schedule(self, problem: Problem, target_gap: float | None) -> Schedule:
        return (SafetySchedule if problem.objective.has_cost_limit else GapSchedule)(target_gap)

    def choose_by_counts(self, recommendation: Recommendation) -> list[Strategy]:
        """Once a proof is near, the strategies with the best bounds replace the learner's."""
        problem, target = recommendation.problem, self.target_gap
        if target is None or (evidence := recommendation.certifier.evidence) is None:
            return recommendation.from_learner
        ends = problem.declared.value_range or problem.data.return_span or ()
        size = max((abs(end) for end in ends if math.isfinite(end)), default=0)
        safest = robust_optimum(problem, evidence.for_any_policy, coarseness_for(2 * target, size))
        if problem.is_game:
            strategies, upper = [planned.held for planned in safest], safest[1].value
        else:
            strategies = [safest[0].held, Strategy.trivial(problem.num_states)]
            upper = recommendation.certifier.quick_upper_bound(strategies[1])
        lower = -safest[0].value
        is_near = upper - lower <= _NEAR_PROOF * target
        return strategies if is_near else recommendation.from_learner

    def choose(self, recommendation: Recommendation) -> list[Strategy]:
        if recommendation.problem.objective.has_cost_limit:
            return _best_proved_safe(recommendation)
        try:
            first, second = recommendation.strategies_by_counts
        except ValueError:  # A declaration is missing or contradicted, as the certificate will say.
            return recommendation.from_learner
        better = recommendation.better_proved_candidate()
        return [better[0] if better else first, second]


Mode = Learning | Proving


def _best_proved_safe(recommendation: Recommendation) -> list[Strategy]:
    """The best frozen policy that is proved safe, or else the learner's."""
    problem = recommendation.problem
    merits = {each: merit(problem, each) for each in problem.data.rollouts}
    if max(merits.values(), default=-math.inf) == -math.inf:
        return recommendation.from_learner
    best = max(merits, key=merits.__getitem__)
    return [best.policy_on(problem.index), Strategy.trivial(problem.num_states)]


def mode_for(learner: Learner, epsilon: float | None) -> Mode:
    """The mode of a call to `learn`. Only a model-based learner without stages can aim for a proof."""
    problem = problem_of(learner.task)
    if problem.objective.has_cost_limit:
        return Proving(epsilon) if problem.declared.cost_range else Learning()
    can_prove = isinstance(learner, ModelBased) and not learner.staged
    return Proving(epsilon) if epsilon is not None and can_prove else Learning()
