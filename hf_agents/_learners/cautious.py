"""The offline RL learner, for an agent that has a log and no environment.

Shrinkage is wrong where a rare action is worth far more than the rest, since it takes that for luck.
So plain planning replaces it wherever cross-validation clearly favours that.
"""

from functools import cached_property

import numpy as np

from hf_agents._core.notices import explained
from hf_agents._data.problem import Problem
from hf_agents._estimates.folds import CrossValidation, Fold, Refit, folds_of
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.policy_evaluation import rough_evaluation
from hf_agents._learners.learner import BuiltInLearner, Moment
from hf_agents._learners.shrinkage import CAUTIOUS, PLAIN, Caution, Shrinkage
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy

_MARGIN = 2  # The standard errors by which plain planning must win.
_NEGLIGIBLE = 0.02  # A share of the way from the behaviour policy's value to the empirical optimum.
_NEAR_THE_TOP = 0.1  # A share of the luck in a chosen policy's value.


class Selection:
    """The policy for a log's present counts."""

    def __init__(self, problem: Problem) -> None:
        self.model, shrinkage = ImputedModel(problem), Shrinkage(problem)
        self._strategies = {caution: shrinkage.strategy(caution) for caution in (CAUTIOUS, PLAIN)}
        self._values = {
            key: rough_evaluation(self.model, own).value for key, own in self._strategies.items()
        }
        self._by_fold: dict[Caution, list[Strategy]] = {}

    @cached_property
    def caution(self) -> Caution:
        cautious, plain = self._values[CAUTIOUS], self._values[PLAIN]
        behaviour = rough_evaluation(self.model, self.model.behaviour_policy()).value
        if plain - cautious <= _NEGLIGIBLE * (plain - behaviour):
            return CAUTIOUS
        cautious_folds, plain_folds = (
            CrossValidation(self.held_out, self._chosen_by_fold(each)) for each in (CAUTIOUS, PLAIN)
        )
        gain = plain_folds.value - cautious_folds.value
        return PLAIN if gain > _MARGIN * plain_folds.standard_error(cautious_folds) else CAUTIOUS

    @property
    def strategy(self) -> Strategy:
        return self._strategies[self.caution]

    def refit(self, strategy: Strategy) -> Refit:
        """Repeat on each fold the way of choosing that comes nearest to this policy's value."""
        value = rough_evaluation(self.model, strategy).value
        caution = min(self._values, key=lambda each: abs(self._values[each] - value))
        return Refit(self._strategies[caution], self._chosen_by_fold(caution))

    def is_matched_by(self, strategy: Strategy) -> bool:
        """Whether a policy does about as well in these samples as one that is chosen from them."""
        own, chosen = rough_evaluation(self.model, strategy), self._values[CAUTIOUS]
        if own.value < chosen - np.linalg.norm(own.errors):  # This spares the cross-validation.
            return False
        luck = chosen - CrossValidation(self.held_out, self._chosen_by_fold(CAUTIOUS)).value
        return own.value >= chosen - _NEAR_THE_TOP * abs(luck)

    @property
    def held_out(self) -> list[ImputedModel]:
        return [fold.held_out for fold in self._folds]

    def _chosen_by_fold(self, caution: Caution) -> list[Strategy]:
        if caution not in self._by_fold:
            self._by_fold[caution] = [Shrinkage(f.training).strategy(caution) for f in self._folds]
        return self._by_fold[caution]

    @cached_property
    def _folds(self) -> list[Fold]:
        return folds_of(self.model)


class Cautious(BuiltInLearner):
    """Never plays, and recommends the policy of `Selection`."""

    suits = ("mdp", "discounted", "total")
    _latest: tuple[int, Selection] | None = None

    @property
    def selection(self) -> Selection:
        if self._latest is None or self._latest[0] != self._problem.data.batches:
            self._latest = self._problem.data.batches, Selection(self._problem)
        return self._latest[1]

    def plan(self, now: Moment) -> None:
        return None

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        with explained("Choosing a policy from the log, by cross-validation."):
            return self._problem.recommendation(self.selection.strategy)
