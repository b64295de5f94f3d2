"""Bounds on the value of any policy, from fresh episodes or by off-policy evaluation on a log."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier, of_returns
from hf_agents._bounds.checks.declarations import (
    check_returns,
    check_rewards,
    require_reward_range,
)
from hf_agents._bounds.returns.betting import completed
from hf_agents._core.randomness import random_stream
from hf_agents._core.split import (
    CHOSEN_OFFLINE,
    FIXED_OFFLINE,
    GIVEN_POLICY,
    GIVEN_STRATEGIES,
    RETURNS_ALONE,
)
from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.candidates import Return
from hf_agents._data.problem import Problem
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.black_boxes import Lookup
from hf_agents._evaluation.episodes import play_episode, return_of
from hf_agents._evaluation.given import GivenStrategies, WithPolicy
from hf_agents._evaluation.on_labels import strategy_on_labels
from hf_agents._evaluation.reader import needs_numbers, read_policies, read_policy
from hf_agents._learners.given_policy import GivenPolicyLearner
from hf_agents._learners.task import Task
from hf_agents._policies.policy_table import PolicyTable, require_covered
from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.terms import objective_of, problem_on, require_horizon
from hf_agents._sources.logs.fingerprints import overlaps
from hf_agents._sources.logs.intake import take_in
from hf_agents._sources.logs.log import Log, as_log, is_log, log_content
from hf_agents._sources.logs.terms import dataset_for, missing_start, objective_for
from hf_agents._training.budget import Budget
from hf_agents._training.collector import Collector
from hf_agents._training.loop import train
from hf_agents._training.recorder import Recorder
from hf_agents._training.schedule import until_next_check
from hf_envs._inputs import Range, as_flag
from hf_envs._labels import as_label
from hf_envs._spaces import Codec


def certify(
    env: Any,
    policy: Any,
    *,
    epsilon: float | None = None,
    episodes: int | None = None,
    delta: float = 0.05,
    horizon: int | None = None,
    gamma: float | None = None,
    step_dependent: bool = False,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    return_range: Range | None = None,
    deterministic_steps: bool = False,
    min_probability: float | None = None,
    fixed_in_advance: bool = False,
    seed: int | None = None,
) -> Certificate:
    """Bound the value of `policy`, or in a game its duality gap, from fresh episodes or a `Log`.

    Args:
        policy: A `Policy`, an agent, or the path of a saved one; an array; a dict from states to
            actions; a table with the columns state and action; a function of the observation; or an
            object with Stable-Baselines3's `predict`. For a game, a dict with one for each player.
        epsilon, episodes: Stop when the bounds are this near, or after this many episodes.
        return_range: A sure bound on an episode's total. With it only the returns are used, which
            takes far fewer episodes and needs no Markov assumption. Not for games or logs.
        fixed_in_advance: Whether the policy was chosen independently of the log, which allows
            narrower bounds.

    The other arguments are those of `Agent`. In a game, and with `deterministic_steps` or
    `min_probability`, a function must answer the same each time.
    """
    declared = Declarations(
        reward_range, value_range, delta, return_range, deterministic_steps, min_probability
    )
    if is_log(env):
        if epsilon is not None or episodes is not None:
            raise ValueError(
                "All of a log is used, so it takes no budget. Leave out epsilon and episodes."
            )
        log, fixed = as_log(env), as_flag(fixed_in_advance, "fixed_in_advance")
        objective = objective_for(log, horizon, gamma, step_dependent)
        data = dataset_for(log, objective, horizon, more_actions=[None])
        split = FIXED_OFFLINE if fixed else CHOSEN_OFFLINE
        return _from_log(Problem(data, objective, declared, split), log, policy)

    if epsilon is None and episodes is None:
        raise ValueError("certify needs a budget. Give epsilon, episodes, or both.")
    budget, env = Budget.of(None, episodes, epsilon), make_env(env)
    if hasattr(env, "num_envs"):
        raise TypeError("certify plays one episode at a time. Give it a single environment.")
    adapter, rng = adapter_for(env), random_stream(seed, "certify")
    objective = objective_of(adapter, horizon, gamma, step_dependent)
    if not objective.infinite:
        require_horizon(objective.horizon)
    policies = read_policies(policy, adapter.observations, adapter.actions, adapter.players)
    actors = list(map(Actor, policies, adapter.actions))
    for actor in actors:
        if actor.table:
            require_covered(actor.table, objective.horizon)
    if return_range is None:
        return _from_counts(adapter, objective, declared, actors, budget, rng)
    if adapter.players:
        raise ValueError("Returns cannot bound a duality gap. Declare reward_range instead.")
    if not objective.infinite:  # The other ranges serve only to bound a truncated episode's rest.
        declared = replace(declared, reward_range=None, value_range=None)
    problem = replace(problem_on(adapter, objective, declared, RETURNS_ALONE), declared=declared)
    return _from_returns(problem, adapter, actors[0], budget, rng)


def _from_log(problem: Problem, log: Log, source: Any) -> Certificate:
    if problem.declared.reward_range is None:
        raise ValueError(
            "A certificate from a log needs a bound on one reward. Declare reward_range=(low, high), "
            "or --reward-range LOW HIGH; also declare value_range if you can, for tighter bounds."
        )
    rows, _ = log_content(log)
    actions = Codec(rows.action_space, "action")
    if isinstance(source, np.ndarray | list | tuple) and not all(
        isinstance(as_label(s), int) for s in rows.state_labels
    ):
        raise needs_numbers()
    policy = read_policy(source, problem.index.codecs[0], actions)
    if isinstance(policy, PolicyTable):
        require_covered(policy, problem.horizon)
        if problem.split.given and overlaps(rows, policy):
            raise ValueError(
                "The agent has learned from this log, so its policy was not fixed in advance. Leave "
                "fixed_in_advance out, or pass a log of other episodes."
            )
    recorder = Recorder(Task(problem))
    take_in(problem, log, recorder.record)
    if reason := missing_start(problem.data):
        raise ValueError(reason)
    strategy = strategy_on_labels(policy, problem, actions)
    return recorder.checked(Certifier(problem).of_policy(strategy))


def _from_counts(
    adapter: Adapter,
    objective: Objective,
    declared: Declarations,
    actors: list[Actor],
    budget: Budget,
    rng: np.random.Generator,
) -> Certificate:
    split = GIVEN_STRATEGIES if adapter.players else GIVEN_POLICY
    problem = problem_on(adapter, objective, declared, split)
    if problem.declared.reward_range is None and not adapter.players:
        raise ValueError("certify needs bounds. Declare return_range, or else reward_range.")
    require_reward_range(problem)
    if not adapter.players:
        actor = actors[0]
        if actor.black_box and not (declared.deterministic_steps or declared.min_probability):
            # The policy may be random, so a known model can no longer rule out any outcome.
            adapter, actors = GymAdapter(WithPolicy(adapter.env, actor, rng)), []
            declared = replace(problem.declared, deterministic_steps=False, min_probability=None)
            problem = problem_on(adapter, objective, declared, split)
        elif actor.black_box and not isinstance(actor.black_box, Lookup):
            warnings.warn(
                "These declarations hold only if the policy answers the same each time, which can be "
                "spot-checked but not proved. If it is ever random, pass a table or leave them out.",
                stacklevel=3,
            )
        actor.select_masks(adapter.masks[0])

    task, given, returns = Task(problem), GivenStrategies(problem, adapter, actors), list[Return]()
    collector = Collector(task, GivenPolicyLearner(task, rng, given), rng)
    collector.connect(adapter)
    collector.on_returns = lambda ended: returns.extend(ended[np.isfinite(ended[:, 0])].tolist())

    def certificate() -> Certificate:
        strategies, certifier = given(), Certifier(collector.problem)
        if adapter.players:
            return certifier.of_duality_gap(strategies)
        return certifier.of_policy(strategies[0], returns)

    train(collector, budget, certificate)
    return collector.recorder.checked(certificate())


def _from_returns(
    problem: Problem, adapter: Adapter, actor: Actor, budget: Budget, rng: np.random.Generator
) -> Certificate:
    returns, cap = list[Return](), math.inf if budget.episodes is None else budget.episodes
    truncated_early = False
    while True:
        certificate = of_returns(problem, returns)
        if len(returns) >= cap or certificate.gap <= (budget.epsilon or -1):
            return certificate
        if budget.episodes is None and len(returns) >= 1000 and truncated_early:
            _require_closable(problem, returns, budget.epsilon or 0)
        due = min(
            cap, len(returns) + until_next_check(len(returns), certificate.gap, budget.epsilon)
        )
        while len(returns) < due:
            problem.data.episodes = len(returns)
            steps = problem.episode_steps or 0
            moves = list(filter(None, play_episode(adapter, [actor], steps, rng)))
            rewards = [move.reward for move in moves]
            check_rewards(problem.declared.reward_range, (min(rewards), max(rewards)))
            total, tail_discount = return_of(moves, problem.objective.gamma)
            truncated_early |= tail_discount > 0 and (
                len(moves) < steps or steps == problem.time_limit
            )
            returns.append((total, tail_discount * problem.objective.infinite))
            check_returns(problem.declared.return_range, None if returns[-1][1] else (total, total))


def _require_closable(problem: Problem, returns: list[Return], epsilon: float) -> None:
    """Raise if truncation leaves too much of each return unknown for the gap to reach epsilon."""
    most, least = (completed(returns, side, problem.objective, problem.declared) for side in (0, 1))
    unknown = np.mean(most - least)
    if unknown > 0.9 * epsilon:
        raise ValueError(
            "Episodes are truncated while much of their discounted return is to come, so the gap "
            f"cannot fall below about {unknown:.3g}. Declare value_range for the rest, raise the "
            "time limit, or give a budget of episodes."
        )
