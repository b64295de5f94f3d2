"""Bounds from a log on the value of anyone's policy."""

import contextlib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._agents.base import BaseAgent, agent_state
from hf_agents._agents.offline.opening import lack_of_start, log_problem, record_offline
from hf_agents._agents.opening import MAX_STATES
from hf_agents._agents.playing.actors import unwrapped_policy
from hf_agents._agents.recorder import Recorder
from hf_agents._certificates.certificate import Certificate, of_logged_policy
from hf_agents._certificates.checks import refutation
from hf_agents._core.policy import Policy, policy_table
from hf_agents._core.policy_table import PolicyTable, require_covered
from hf_agents._core.problem import Problem
from hf_agents._core.relabelling import element_of
from hf_agents._core.strategy import UNSEEN, Strategy
from hf_agents._core.task import Task
from hf_agents._core.terms import Declarations
from hf_agents._learners.cautious import Cautious
from hf_agents._logs.fingerprints import new_episodes, prints_of
from hf_agents._logs.log import Log, is_log, log_content
from hf_agents._logs.policies import Chances, read_choices
from hf_agents._logs.rows import Rows
from hf_envs._labels import as_label

_QUERIES = 32

Ask = Callable[
    [Any, int], Chances | None
]  # From a state's label and the step. None if it has no answer.


def certify_on_log(
    log: Log, policy: Any, terms: tuple[Any, Any, Any], declared: Declarations, fixed: bool
) -> Certificate:
    """One more action, which is never tried, stands for all that the log does not name."""
    if declared.reward_range is None:
        raise ValueError(
            "A certificate from a log needs a bound on one reward. Declare reward_range=(low, high), "
            "or --reward-range LOW HIGH; also declare value_range if you can, for tighter bounds."
        )
    rows, _ = log_content(log)
    if fixed and isinstance(policy, BaseAgent):
        _require_independent(agent_state(policy).collector.problem, rows)
    problem = log_problem(
        log, terms, declared, "fixed on log" if fixed else "chosen on log", MAX_STATES, [None]
    )
    ask, starts = _asking(policy, rows, problem)
    recorder = Recorder(problem, Cautious(Task(problem), np.random.default_rng(0)))
    record_offline(recorder, log)
    if lack := lack_of_start(problem):
        raise ValueError(lack)
    found = of_logged_policy(problem, _strategy(problem, ask, starts))
    recorder.audit()
    return replace(found, refuted=refutation(problem))


def _require_independent(learned: Problem, rows: Rows) -> None:
    with contextlib.suppress(ValueError):  # It overlaps in some other way.
        if new_episodes(prints_of(rows), learned.experience.logged.prints).all():
            return
    raise ValueError(
        "The agent has learned from this log, so its policy was not fixed in advance. Leave "
        "fixed_in_advance out, or pass a log of other episodes."
    )


def _asking(policy: Any, rows: Rows, problem: Problem) -> tuple[Ask, np.ndarray]:
    """A way to ask the policy, and the steps at which its answers change."""
    numbered = all(isinstance(label, int) and label >= 0 for label in rows.action_labels)
    if is_log(policy):
        choices = read_choices(policy, rows.space.names)
        return lambda state, _: choices.get(state), np.zeros(1, np.int64)
    if isinstance(policy, np.ndarray | list | tuple):
        if not (numbered and all(isinstance(label, int) for label in rows.state_labels)):
            raise ValueError(
                "An array has a row for each of the states 0, 1, 2, …, but the log has labels. Pass a "
                "dict from states to actions, a table of them, or a function."
            )
        policy = np.asarray(policy)
        most = policy.max(initial=0) if policy.ndim == 1 else policy.shape[-1] - 1
        policy = unwrapped_policy(policy, int(most) + 1)
    if isinstance(policy := unwrapped_policy(policy), Policy):
        table = policy_table(policy)
        require_covered(table, problem.horizon)
        return lambda state, step: _ask_table(table, rows, state, step), table.strategy.starts
    if isinstance(policy, Mapping) or not (callable(policy) or hasattr(policy, "predict")):
        raise TypeError(
            "A policy is a Policy, an Agent, a table, a dict from states to actions, a function of the "
            f"state, or an object with predict(), not {policy!r:.200}."
        )
    return lambda state, _: _ask_black_box(policy, rows, state, numbered), np.zeros(1, np.int64)


def _ask_table(table: PolicyTable, rows: Rows, label: Any, step: int) -> Chances | None:
    observations, _, actions = table.spaces
    observation = element_of(observations, label, rows.space.names)
    try:
        masked = (
            table.state(observation) == UNSEEN and (table.legal.widths < table.num_actions).any()
        )
        chances = table.probabilities(observation, step)
    except ValueError:  # Its row is blank.
        return None
    if masked:  # What it plays depends on a mask that the log does not have.
        return None
    return {as_label(actions.unrank(int(rank))): chances[rank] for rank in chances.nonzero()[0]}


def _ask_black_box(policy: Any, rows: Rows, state: Any, numbered: bool) -> Chances:
    def answer() -> Chances:
        if hasattr(policy, "predict"):
            given, memory = policy.predict(
                state, state=None, episode_start=np.ones(1, bool), deterministic=True
            )
            if memory is not None:
                raise ValueError(
                    "A log cannot bound a policy that has a state. Pass a table or a function."
                )
        elif isinstance(given := policy(state), Mapping):
            return read_choices({0: given}, [])[0]
        if np.size(given) == 1 or isinstance(rows.action_labels[0], tuple):
            return {as_label(given): 1.0}
        labels = rows.action_labels if len(given) == len(rows.action_labels) else range(len(given))
        if not (numbered or labels is rows.action_labels) or not all(map(np.isscalar, given)):
            raise ValueError(
                f"The policy returned {given!r}. Return an action, or a dict of their chances, or one "
                f"chance for each of {rows.action_labels!r:.200}."
            )
        return read_choices({0: dict(zip(labels, given, strict=True))}, [])[0]

    first = answer()
    if any(answer() != first for _ in range(_QUERIES - 1)):
        raise ValueError(
            "On a log, a policy must be known in full, and this one is random. Pass a table, or a "
            "function that returns the probability of each action."
        )
    return first


def _strategy(problem: Problem, ask: Ask, starts: np.ndarray) -> Strategy:
    states, ranks = problem.index.observations(), problem.index.actions[0].space.ranks  # type: ignore[attr-defined]
    timed = problem.objective.step_dependent
    starts = starts[:1] if timed else starts[starts < problem.steps] if problem.horizon else starts
    weights = np.zeros((len(starts), len(states), problem.num_actions))
    visits = np.bincount(problem.index.layout.owners(), problem.counts.visits)
    unanswered, strange = dict[Any, None](), dict[Any, None]()
    for run, state in np.ndindex(*weights.shape[:2]):
        step = problem.index.layers()[state] if timed else starts[run]
        chances = ask(states[state], int(step)) if visits[state] else {None: 1.0}
        if chances is None:
            unanswered[states[state]] = None
        for action, chance in (chances or {None: 1.0}).items():
            weights[run, state, ranks.get(action, -1)] += chance
            if action not in ranks:
                strange[action] = None
    for labels, lack in (
        (unanswered, "has no action in the states"),
        (strange, "plays the unlogged actions"),
    ):
        if labels:
            warnings.warn(
                f"The policy {lack} {list(labels)!r:.200}, so each bound expects the worst there. Is "
                "it written with the log's labels?",
                stacklevel=4,
            )
    mixed = Strategy.mixed(weights.reshape(len(starts), -1), problem.arena[0])
    return mixed._replace(starts=starts[mixed.starts])
