"""The offline RL learner, for an agent that has a log and no environment.

Shrinkage is wrong where a rare action is worth far more than the rest, since it takes that for luck.
So plain planning replaces it wherever cross-validation clearly favours that.
"""

from functools import cached_property

from hf_agents._core.waits import explained
from hf_agents._data.problem import Problem
from hf_agents._estimates.folds import CrossValidation, Fold, Optimism, folds_of
from hf_agents._estimates.policy_evaluation import roughly
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._learners.learner import BuiltInLearner, Moment
from hf_agents._learners.shrinkage import CAUTIOUS, PLAIN, Caution, Shrinkage
from hf_agents._policies.policy import Policy

_MARGIN = 2  # The standard errors by which plain planning must win.
_NEGLIGIBLE = 0.02  # A share of the way from the behaviour policy's value to the empirical optimum.


class Selection:
    """The policy for a log's present counts."""

    def __init__(self, problem: Problem) -> None:
        self._model, shrinkage = SampleModel(problem), Shrinkage(problem)
        self._validations: dict[Caution, CrossValidation] = {}
        self._strategies = {caution: shrinkage.strategy(caution) for caution in (CAUTIOUS, PLAIN)}
        self.caution = PLAIN if self._plain_is_better() else CAUTIOUS
        self.strategy = self._strategies[self.caution]

    def _plain_is_better(self) -> bool:
        policies = *self._strategies.values(), self._model.behaviour_policy()
        cautious, plain, behaviour = (roughly(self._model, each).value for each in policies)
        if plain - cautious <= _NEGLIGIBLE * (plain - behaviour):
            return False
        cautious_folds, plain_folds = map(self._validation, self._strategies)
        gain = plain_folds.value - cautious_folds.value
        return gain > 0 and gain > _MARGIN * plain_folds.standard_error(cautious_folds)

    def _validation(self, caution: Caution) -> CrossValidation:
        if caution not in self._validations:
            chosen = [Shrinkage(fold.training).strategy(caution) for fold in self._folds]
            self._validations[caution] = CrossValidation(self._folds, chosen)
        return self._validations[caution]

    @cached_property
    def _folds(self) -> list[Fold]:
        return folds_of(self._model)

    @cached_property
    def optimism(self) -> Optimism:
        return self._validation(self.caution).optimism(roughly(self._model, self.strategy).value)


class Cautious(BuiltInLearner):
    """Never plays, and recommends the policy of `Selection`."""

    suits = ("mdp", "discounted", "total")
    _latest: tuple[int, Selection] | None = None

    @property
    def selection(self) -> Selection:
        if self._latest is None or self._latest[0] != self._problem.data.batches:
            with explained("Choosing a policy from the log, by cross-validation."):
                self._latest = self._problem.data.batches, Selection(self._problem)
        return self._latest[1]

    def plan(self, now: Moment) -> None:
        return None

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self._problem.recommendation(self.selection.strategy)
