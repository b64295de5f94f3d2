"""From any learner's recommendation to policies that users can play, and their certificate."""

import warnings

import numpy as np

from hf_agents._core.learner import Learner
from hf_agents._core.policy import Policy
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._estimation.markov import step_dependent_pair
from hf_agents._planning.certificate import (
    Certificate,
    checked_sets,
    guarantees,
)
from hf_agents._planning.estimates import choosing_sides


class NotMarkovWarning(UserWarning):
    """The data show that the observations are not Markov, so the certificate does not apply."""


def recommended_strategies(task: Task, learner: Learner) -> list[Strategy]:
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


def certificate_of(task: Task, strategies: list[Strategy], episodes: int) -> Certificate:
    if task.horizon is None:
        raise ValueError(
            "A task that never ends has no certificate. For one, use an episodic learner, such as "
            "horizon-free, with a horizon; for a known model, see average_reward.solve."
        )
    return Certificate(*guarantees(task, checked_sets(task), *strategies), task.delta, episodes)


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
