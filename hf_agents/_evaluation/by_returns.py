"""Monte Carlo evaluation of a given policy, which needs no Markov assumption."""

import math
from dataclasses import replace

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import of_returns
from hf_agents._bounds.checks.declarations import check_returns, check_rewards
from hf_agents._bounds.returns.betting import completed
from hf_agents._data.candidates import Return
from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import mean_return
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.episodes import fresh_seed, play_episode, return_of
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._training.budget import Budget
from hf_agents._training.schedule import until_next_check


def certify_by_returns(
    problem: Problem, adapter: Adapter, actor: Actor, budget: Budget, rng: np.random.Generator
) -> Certificate:
    returns, cap = list[Return](), math.inf if budget.episodes is None else budget.episodes
    truncated_early = False
    while True:
        certificate = of_returns(problem, returns)
        if len(returns) >= cap or certificate.gap <= (budget.epsilon or -1):
            estimate = mean_return(np.array(returns)) if returns else None
            return replace(certificate, estimate=estimate)
        if budget.episodes is None and len(returns) >= 1000 and truncated_early:
            _require_closable(problem, returns, budget.epsilon or 0)
        due = min(
            cap, len(returns) + until_next_check(len(returns), certificate.gap, budget.epsilon)
        )
        while len(returns) < due:
            problem.data.episodes = len(returns)
            steps = problem.episode_steps or 0
            moves = list(filter(None, play_episode(adapter, [actor], steps, rng, fresh_seed(rng))))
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
