"""Off-policy evaluation: the value of a given policy, from a log."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.costs import CostByCounts
from hf_agents._core.split import CHOSEN_OFFLINE, Split, with_cost
from hf_agents._core.terms import Declarations, with_cost_limit
from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import Estimate
from hf_agents._estimates.from_counts import CountsEstimator
from hf_agents._estimates.policy_evaluation import PolicyEvaluation, roughly
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._evaluation.on_labels import agree_elsewhere, strategy_on_labels
from hf_agents._evaluation.reader import GivenPolicy, needs_numbers, read_policy
from hf_agents._learners.cautious import Selection
from hf_agents._learners.task import Task
from hf_agents._policies.policy_table import PolicyTable, require_covered
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.logs.fingerprints import overlaps
from hf_agents._sources.logs.intake import take_in
from hf_agents._sources.logs.log import Log, log_content
from hf_agents._sources.logs.terms import dataset_for, missing_start, objective_for
from hf_agents._training.recorder import Recorder
from hf_envs._labels import as_label
from hf_envs._spaces import Codec


class OffPolicyEvaluation:
    """A `split` with a share for `given` says that the policies were chosen independently of the log."""

    def __init__(
        self,
        log: Log,
        horizon: Any,
        gamma: Any,
        step_dependent: Any,
        declared: Declarations,
        split: Split = CHOSEN_OFFLINE,
        cost_limit: Any = None,
    ) -> None:
        objective = objective_for(log, horizon, gamma, step_dependent)
        objective = with_cost_limit(objective, declared, cost_limit)
        split = with_cost(split) if objective.constrained else split
        data = dataset_for(log, objective, horizon, more_actions=[None])
        self._problem = Problem(data, objective, declared, split)
        self._fixed, self._rows = split.given > 0, log_content(log)[0]
        self._actions = Codec(self._rows.action_space, "action")
        self._recorder = Recorder(Task(self._problem))
        take_in(self._problem, log, self._recorder.record)
        self._model = SampleModel(self._problem)

    def certify(self, source: Any, against: Any) -> Certificate:
        limit, declared = self._problem.objective.cost_limit, self._problem.declared
        if declared.reward_range is None and limit is None:
            raise ValueError(
                "A certificate from a log needs a bound on one reward. Declare reward_range=(low, "
                "high), or --reward-range LOW HIGH; also declare value_range if you can, for tighter "
                "bounds. An estimate needs neither."
            )
        if reason := missing_start(self._problem.data):
            raise ValueError(reason)
        (strategy, learned, policy), certifier = self._read(source), Certifier(self._problem)
        estimator = CountsEstimator(PolicyEvaluation(self._model, strategy))
        if against is None:
            found, estimate = certifier.of_policy(strategy), estimator.value()
        else:
            other, _, rival = self._read(against)
            alike = agree_elsewhere(policy, rival, self._problem, self._actions)
            found, estimate = (
                certifier.of_difference(strategy, other, alike),
                estimator.against(other),
            )
        if limit is not None:
            cost_upper = CostByCounts(self._problem).at_most(strategy)
            found = replace(found, cost_limit=limit, cost_upper=cost_upper)
        found = self._recorder.checked(found)
        return replace(
            found, estimate=estimate if self._fixed else _with_caution(estimate, learned)
        )

    def estimate(self, source: Any, against: Any) -> Estimate:
        strategy, learned, _ = self._read(source)
        if learned or self._seems_fitted(strategy):
            warnings.warn(
                f"The policy {'was' if learned else 'seems to have been'} chosen from this log, so "
                "its estimate is too high. Pass a log of other episodes, or use agent.estimate(), "
                "which allows for that.",
                stacklevel=3,
            )
        estimator = CountsEstimator(PolicyEvaluation(self._model, strategy))
        if against is None:
            return _with_caution(estimator.value(), learned)
        if is_behaviour(against):
            return _with_caution(estimator.against_behaviour(), learned)
        return _with_caution(estimator.against(self._read(against)[0]), learned)

    def _read(self, source: Any) -> tuple[Strategy, bool, GivenPolicy]:
        """The policy on the log's states, whether it is known to have learned there, and as read."""
        numbered = all(isinstance(as_label(state), int) for state in self._rows.state_labels)
        if isinstance(source, np.ndarray | list | tuple) and not numbered:
            raise needs_numbers()
        policy, learned = read_policy(source, self._problem.index.codecs[0], self._actions), False
        if isinstance(policy, PolicyTable):
            require_covered(policy, self._problem.horizon)
            learned = overlaps(self._rows, policy)
        if learned and self._fixed:
            raise ValueError(
                "The agent has learned from this log, so its policy was not fixed in advance. Leave "
                "fixed_in_advance out, or pass a log of other episodes."
            )
        return strategy_on_labels(policy, self._problem, self._actions), learned, policy

    def _seems_fitted(self, strategy: Strategy) -> bool:
        """Whether it does as well here as a policy that was chosen here, where luck counts for much."""
        selection = Selection(self._problem)
        given, chosen = (roughly(self._model, each) for each in (strategy, selection.strategy))
        error = np.linalg.norm(chosen.errors)
        if given.value < chosen.value - error:  # Spares the cross-validation.
            return False
        bias = selection.optimism.bias
        return bool(bias > error and given.value >= chosen.value - bias / 10)


def _with_caution(estimate: Estimate, learned: bool) -> Estimate:
    caution = f"It is too high {'since' if learned else 'if'} the policy was chosen from this log."
    return replace(estimate, note=f"{estimate.note} {caution}".strip())


def is_behaviour(against: Any) -> bool:
    return isinstance(against, str) and against.strip().lower() in ("behaviour", "behavior")
