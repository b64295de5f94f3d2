"""Off-policy evaluation: the value of a given policy, from a log."""

import contextlib
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.certificate import Certificate, with_estimate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.costs import CostByCounts
from hf_agents._core.split import CHOSEN_OFFLINE, Split, with_cost
from hf_agents._core.terms import Declarations, with_cost_limit
from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import Estimate, NoEstimateError
from hf_agents._evaluation.log_estimates import LogEstimator, LoggedPolicy
from hf_agents._evaluation.on_labels import agree_elsewhere, stateless_on_labels, strategy_on_labels
from hf_agents._evaluation.reader import GivenPolicy, needs_numbers, opened, read_policy
from hf_agents._learners.task import Task
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._policies.policy_table import PolicyTable, require_covered
from hf_agents._sources.logs.fingerprints import overlaps
from hf_agents._sources.logs.intake import take_in
from hf_agents._sources.logs.log import Log, in_indices, log_content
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
        self._log, self._actions = log, Codec(self._rows.action_space, "action")
        self._recorder = Recorder(Task(self._problem))
        take_in(self._problem, log, self._recorder.record)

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
        (policy, given), certifier, rival = self._read(source), Certifier(self._problem), None
        if against is None:
            found = certifier.of_policy(policy.strategy)
        else:
            rival, other = self._read(against)
            alike = agree_elsewhere(given, other, self._problem, self._actions)
            found = certifier.of_difference(policy.strategy, rival.strategy, alike)
        if limit is not None:
            cost_upper = CostByCounts(self._problem).at_most(policy.strategy)
            found = replace(found, cost_limit=limit, cost_upper=cost_upper)
        found = self._recorder.checked(found)
        if self._problem.data.inferred_horizon and declared.reward_range and math.isinf(found.gap):
            warnings.warn(
                "Every episode terminated, so the value is the total until the end, and a bound on "
                "that is infinite. For finite bounds, pass horizon=N (--horizon N).",
                stacklevel=3,
            )
        with contextlib.suppress(NoEstimateError):
            found = with_estimate(found, self._estimator().value(policy, rival))
        return found

    def estimate(self, source: Any, against: Any) -> Estimate:
        policy, _ = self._read(source)
        if is_behaviour(against):
            return self._estimator().improvement(policy)
        return self._estimator().value(policy, None if against is None else self._read(against)[0])

    def _estimator(self) -> LogEstimator:
        return LogEstimator(self._problem, self._recorder.markov_violation())

    def _read(self, source: Any) -> tuple[LoggedPolicy, GivenPolicy]:
        """The policy on the log's states, and as it was read."""
        numbered = all(isinstance(as_label(state), int) for state in self._rows.state_labels)
        if isinstance(source, np.ndarray | list | tuple) and not numbered:
            raise needs_numbers()
        source = opened(source)
        given = read_policy(source, self._problem.index.codecs[0], self._actions)
        if isinstance(given, PolicyTable):
            require_covered(given, self._problem.horizon)
        learned = _has_learned_from(self._log, source)
        if learned and self._fixed:
            raise ValueError(
                "The agent has learned from this log, so its policy was not fixed in advance. Leave "
                "fixed_in_advance out, or pass a log of other episodes."
            )
        policy = LoggedPolicy(
            strategy_on_labels(given, self._problem, self._actions),
            stateless_on_labels(source, self._problem, self._actions),
            is_fitted=learned if learned or self._fixed else None,
        )
        return policy, given


def estimate_on_log(
    log: Log,
    source: Any,
    against: Any,
    horizon: Any,
    gamma: Any,
    step_dependent: Any,
    declared: Declarations,
) -> Estimate:
    """For an agent that learned from this log, what is not given is as the agent had it."""
    source, limit = opened(source), None
    if _has_learned_from(log, source) and (learned_for := policy_table(source).learned_for):
        own, own_declarations = learned_for
        if horizon is None and gamma is None:
            horizon, gamma = own.horizon or math.inf, own.gamma
            step_dependent = step_dependent or own.step_dependent
        declared = own_declarations if declared == Declarations() else declared
        limit = None if log_content(log)[0].costs is None else own.cost_limit
        declared = declared if limit is not None else replace(declared, cost_range=None)
    terms = horizon, gamma, step_dependent, declared
    return OffPolicyEvaluation(log, *terms, cost_limit=limit).estimate(source, against)


def _has_learned_from(log: Log, source: Any) -> bool:
    if not isinstance(source, Policy) or not (table := policy_table(source)).learned_from:
        return False
    with contextlib.suppress(ValueError):  # The log has labels that the policy's model lacks.
        log = in_indices(log, table.labels)
    return overlaps(log_content(log)[0], table)


def is_behaviour(against: Any) -> bool:
    return isinstance(against, str) and against.strip().lower() in ("behaviour", "behavior")
