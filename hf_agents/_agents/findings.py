"""From any learner's recommendation to policies that users can play, and their certificate."""

import warnings
from functools import cached_property

import numpy as np

from hf_agents._agents.session import Session
from hf_agents._core.learner import Learner
from hf_agents._core.policy import Binding, Policy
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._estimation.markov import step_dependent_pair
from hf_agents._planning.certificate import Certificate, checked_sets, guarantees
from hf_agents._planning.estimates import choosing_sides, timeless_row


class NotMarkovWarning(UserWarning):
    """The data show that the observations are not Markov, so the certificate does not apply."""


class Findings:
    """What follows from a session at one revision. Each part is worked out when first needed."""

    def __init__(self, session: Session, rng: np.random.Generator) -> None:
        self.revision = session.revision
        self._session, self._task, self._rng = session, session.task, rng

    @cached_property
    def strategies(self) -> list[Strategy]:
        return _recommended_strategies(self._task, self._session.learner)

    @cached_property
    def certificate(self) -> Certificate:
        task = self._task
        if task.horizon is None:
            raise ValueError(
                "A task that never ends has no certificate. For one, use an episodic learner, such "
                "as horizon-free, with a horizon; for a known model, see average_reward.solve."
            )
        strategies = self.strategies
        bounds = guarantees(task, checked_sets(task), *strategies)
        return Certificate(*bounds, task.delta, self._session.episodes)

    def stepwise_policies(self) -> list[Policy]:
        """Enough for scoring, and cheaper than `policies`."""
        index, policies = self._task._index, []
        for side in choosing_sides(self._task):
            view = side if len(index.codecs) > 1 else 0
            binding = Binding(index.codecs[view], index.tables[view], index.actions[side])
            policy = self._task._policy(self.strategies[side], side)
            policies.append(policy._bound(binding, self._rng))
        return policies

    @cached_property
    def policies(self) -> list[Policy]:
        policies = self.stepwise_policies()
        for side, policy in enumerate(policies):
            policy._timeless = timeless_row(self._task, policy._strategy, side)
        return policies

    def restore(self, saved: list[Policy]) -> None:
        """Keep what was recommended: planning again could break ties differently."""
        trivial = [Strategy.pure(np.zeros(self._task.num_states))] * (2 - len(saved))
        self.strategies = [policy._strategy for policy in saved] + trivial
        self.policies = self.stepwise_policies()
        for bound, policy in zip(self.policies, saved, strict=True):
            bound._timeless = policy._timeless


def _recommended_strategies(task: Task, learner: Learner) -> list[Strategy]:
    """One for each side, on the current menus. In an MDP the second is trivial."""
    strategies = [Strategy.pure(np.zeros(task.num_states))] * 2
    if task.num_states == 0:
        return strategies
    given = learner.recommend()
    policies = list(given) if isinstance(given, tuple | list) else [given]
    sizes = [task.action_shape[side] for side in choosing_sides(task)]
    if [getattr(policy, "_num_actions", None) for policy in policies] != sizes:
        raise TypeError(
            f"{type(learner).__name__}.recommend() must return a Policy for each side with a "
            f"choice, of {' and '.join(map(str, sizes))} actions, not {given!r}."
        )
    for side, policy in enumerate(policies):
        assert isinstance(policy, Policy)
        strategies[side] = policy._on(task._menus[side])
    return strategies


def warn_unless_markov(task: Task) -> bool:
    """Return whether it warned."""
    span = task.reward_range or task._counts.reward_span
    suspect = step_dependent_pair(task, span) if span and task.horizon else None
    if suspect is None:
        return False
    state = int(task._menus.joint.owners()[suspect])
    observation = task._index.observations()[state]
    warnings.warn(
        f"The environment is not Markov: after the observation {observation!r}, outcomes differ "
        "between the first step of an episode and later steps. Learning may still work, but a "
        "certificate can be wrong. Add what is missing, such as the step, to the observation.",
        NotMarkovWarning,
        stacklevel=4,
    )
    return True
