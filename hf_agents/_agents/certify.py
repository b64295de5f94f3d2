"""Bounds from samples on the value of anyone's policy."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._agents.budget import Budget
from hf_agents._agents.collector import Collector
from hf_agents._agents.offline.certify import certify_on_log
from hf_agents._agents.opening import new_problem, objective_of, random_stream, require_horizon
from hf_agents._agents.playing.actors import Actor, unwrapped_policy
from hf_agents._agents.playing.episodes import play_episode, return_of
from hf_agents._agents.playing.given import Autopilot, GivenStrategies
from hf_agents._agents.training import next_check, train
from hf_agents._boundary.connect import make_env, open_port
from hf_agents._boundary.port import GymPort, Port
from hf_agents._certificates.certificate import Certificate, of_duality_gap, of_policy, of_returns
from hf_agents._certificates.checks import (
    check_returns,
    check_rewards,
    refutation,
    require_reward_range,
)
from hf_agents._certificates.returns import completed
from hf_agents._core.policy_table import require_covered
from hf_agents._core.problem import Problem
from hf_agents._core.task import Task
from hf_agents._core.terms import Declarations
from hf_agents._core.trial import Return
from hf_agents._learners.auditor import Auditor
from hf_agents._logs.log import as_log, is_log
from hf_agents._logs.policies import playable
from hf_agents._planning.exact import by_player
from hf_envs._inputs import Range, as_flag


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
        policy: A `Policy`, an agent, a table, a function of the observation, or an object with
            Stable-Baselines3's `predict`. For a game, a dict with one for each player.
        epsilon, episodes: Stop when the bounds are this near, or after this many episodes.
        return_range: A sure bound on an episode's total. With it only the returns are used, which
            takes far fewer episodes and needs no Markov assumption. Not for games or logs.
        fixed_in_advance: Whether the policy owes nothing to the log, which allows narrower bounds.

    The other arguments are those of `Agent`. In a game, and with `deterministic_steps` or
    `min_probability`, a function must answer the same each time.
    """
    if is_log(env):
        if epsilon is not None or episodes is not None:
            raise ValueError(
                "All of a log is used, so it takes no budget. Leave out epsilon and episodes."
            )
        declared = Declarations(
            reward_range, value_range, delta, return_range, deterministic_steps, min_probability
        )
        fixed = as_flag(fixed_in_advance, "fixed_in_advance")
        return certify_on_log(
            as_log(env), policy, (horizon, gamma, step_dependent), declared, fixed
        )
    if epsilon is None and episodes is None:
        raise ValueError("certify needs a budget. Give epsilon, episodes, or both.")
    budget, env = Budget.of(None, episodes, epsilon), make_env(env)
    if hasattr(env, "num_envs"):
        raise TypeError("certify plays one episode at a time. Give it a single environment.")
    port, rng = open_port(env), random_stream(seed, "certify")
    objective = objective_of(port, horizon, gamma, step_dependent)
    if not objective.infinite:
        require_horizon(objective.horizon)
    if not port.players and is_log(policy):
        policy = playable(policy, port.actions[0], rng)
    policy = unwrapped_policy(policy, port.actions[0].size)
    policies = by_player(policy, port.players) if port.players else [policy]
    actors = [Actor(*each) for each in zip(policies, port.actions, strict=True)]
    for actor in actors:
        if actor.table:
            require_covered(actor.table, objective.horizon)

    if return_range is not None:
        if port.players:
            raise ValueError("Returns cannot bound a duality gap. Declare reward_range instead.")
        # Other ranges are needed, and so trusted, only for the rest of an episode that was cut.
        ranges = (reward_range, value_range) if objective.infinite else (None, None)
        problem = new_problem(port, objective, Declarations(), split="returns")
        problem.declared = Declarations(*ranges, delta, return_range)
        return _from_returns(problem, port, actors[0], budget, rng)

    declared = Declarations(
        reward_range, value_range, delta, None, deterministic_steps, min_probability
    )
    split = "given strategies" if port.players else "given policy"
    problem = new_problem(port, objective, declared, split=split)
    if problem.declared.reward_range is None and not port.players:
        raise ValueError("certify needs bounds. Declare return_range, or else reward_range.")
    require_reward_range(problem)
    if isinstance(port, GymPort):
        actor = actors[0]
        if not actor.table and (deterministic_steps or min_probability):
            warnings.warn(
                "These declarations hold only if the policy answers the same each time, which can be "
                "spot-checked but not proved. If it is ever random, pass a table or leave them out.",
                stacklevel=2,
            )
            actor.queries *= 8
        elif not actor.table:  # It may be random, so nothing is then sure not to happen.
            port, actors = GymPort(Autopilot(env, actor, rng)), []
            declared = replace(problem.declared, deterministic_steps=False, min_probability=None)
            problem = new_problem(port, objective, declared, split=split)
        actor.select_masks(port.masks[0])
    given = GivenStrategies(problem, port, actors)
    collector = Collector(problem, Auditor(Task(problem), rng, given), rng)
    collector.connect(port)
    returns = collector.all_returns = []

    def certificate() -> Certificate:
        if port.players:
            return of_duality_gap(problem, given())
        return of_policy(problem, given()[0], returns)

    train(collector, budget, certificate)
    found = certificate()
    collector.recorder.audit()
    return replace(found, refuted=refutation(problem))


def _from_returns(
    problem: Problem, port: Port, actor: Actor, budget: Budget, rng: np.random.Generator
) -> Certificate:
    returns, cap = list[Return](), math.inf if budget.episodes is None else budget.episodes
    cut_by_limit = False
    while True:
        certificate = of_returns(problem, returns)
        if len(returns) >= cap or certificate.gap <= (budget.epsilon or -1):
            return certificate
        if budget.episodes is None and len(returns) >= 1000 and cut_by_limit:
            _require_closable(problem, returns, budget.epsilon or 0)
        due = min(cap, next_check(len(returns), certificate.gap, budget.epsilon))
        while len(returns) < due:
            problem.experience.episodes = len(returns)
            steps = problem.episode_steps or 0
            moves = list(filter(None, play_episode(port, [actor], steps, rng)))
            rewards = [move.reward for move in moves]
            check_rewards(problem, (min(rewards), max(rewards)))
            total, left = return_of(moves, problem.objective.gamma)
            cut_by_limit |= left > 0 and (len(moves) < steps or steps == problem.time_limit)
            returns.append((total, left * problem.objective.infinite))
            check_returns(problem.declared.return_range, None if returns[-1][1] else (total, total))


def _require_closable(problem: Problem, returns: list[Return], epsilon: float) -> None:
    unknown = np.mean(completed(problem, returns, 0) - completed(problem, returns, 1))
    if unknown > 0.9 * epsilon:
        raise ValueError(
            f"Episodes are cut while much of their discounted return is to come, so the gap cannot "
            f"fall below about {unknown:.3g}. Declare value_range for the rest, raise the time "
            "limit, or give a budget of episodes."
        )
