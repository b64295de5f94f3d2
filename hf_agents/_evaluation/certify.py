"""Bounds on the value of any policy, from fresh episodes or by off-policy evaluation on a log."""

from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._bounds.certificate import Certificate, with_estimate
from hf_agents._core.randomness import random_stream
from hf_agents._core.split import (
    CHOSEN_OFFLINE,
    FIXED_OFFLINE,
    TWO_FIXED_OFFLINE,
)
from hf_agents._core.terms import Declarations, Objective, with_cost_limit
from hf_agents._evaluation.actors import Actor, actors_for
from hf_agents._evaluation.by_counts import (
    CountedPlay,
    Subtraction,
    can_count,
    needs_counts,
    no_bounds,
)
from hf_agents._evaluation.by_returns import PlayedReturns
from hf_agents._evaluation.measuring import STEP_BUDGET, Measurer
from hf_agents._evaluation.off_policy import OffPolicyEvaluation, is_behaviour
from hf_agents._evaluation.question import Play, Question, answer
from hf_agents._evaluation.reader import opened
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.terms import (
    objective_of,
    with_model_defaults,
)
from hf_agents._sources.logs.log import as_log, is_log
from hf_agents._training.budget import Budget
from hf_envs._inputs import Range, as_flag, as_number
from hf_envs._reachability import pays_for_reaching


def certify(
    env: Any,
    policy: Any,
    *,
    against: Any = None,
    threshold: float | None = None,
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
    cost_limit: float | None = None,
    cost_range: Range | None = None,
    fixed_in_advance: bool = False,
    seed: int | None = None,
) -> Certificate:
    """Bound the value of `policy`, or in a game its duality gap, from fresh episodes or a `Log`.

    Args:
        policy: A `Policy`, an agent, or the path of a saved one; an array; a dict from states to
            actions; a table with the columns state and action; a function of the observation; or an
            object with Stable-Baselines3's `predict`. For a game, a dict with one for each player.
        against: Another policy. The bounds are then on the value of `policy` less that of `against`.
            In an environment both play from the same seeds, and `episodes` counts pairs.
        threshold: Stop as soon as both bounds are above this number, or both below it.
        epsilon, episodes: Stop when the bounds are this near, or after this many episodes.
        return_range: A sure bound on an episode's total. With it only the returns are used, which
            takes far fewer episodes and needs no Markov assumption. Not for games or logs. The
            spaces may then be continuous, and `env` a vector environment.
        cost_limit, cost_range: Also bound the expected cost of `policy`, and say whether it is `safe`.
        fixed_in_advance: Whether the policy, and `against` too, was chosen independently of the log.
            That allows narrower bounds.

    The other arguments are those of `Agent`. In a game, a function must answer the same each time.
    """
    declared = Declarations(
        reward_range,
        value_range,
        delta,
        return_range,
        deterministic_steps,
        min_probability,
        cost_range,
    )
    if cost_limit is not None and cost_range is None:
        raise ValueError("A proof of safety needs cost_range (--cost-range), such as (0, 1).")
    threshold = None if threshold is None else as_number(threshold, "threshold")
    if is_behaviour(against):
        raise ValueError(
            "certify compares two policies that it can ask. For a proof against a log's behaviour "
            "policy, see improvement_proved in Agent(log).report(); for an estimate, use estimate."
        )
    if is_log(env):
        if epsilon is not None or episodes is not None:
            raise ValueError(
                "All of a log is used, so it takes no budget. Leave out epsilon and episodes."
            )
        split = CHOSEN_OFFLINE
        if as_flag(fixed_in_advance, "fixed_in_advance"):
            split = FIXED_OFFLINE if against is None else TWO_FIXED_OFFLINE
        terms = horizon, gamma, step_dependent, declared, split, cost_limit
        return OffPolicyEvaluation(as_log(env), *terms).certify(policy, against)
    if epsilon is None and episodes is None:
        why = " The truth may equal the threshold." * (threshold is not None)
        raise ValueError(f"certify needs a budget. Give epsilon, episodes, or both.{why}")
    budget, adapter = Budget.of(None, episodes, epsilon), adapter_for(make_env(env))
    objective = objective_of(adapter, horizon, gamma, step_dependent)
    objective = with_cost_limit(objective, declared, cost_limit)
    question = Question(budget.epsilon, threshold)
    given, rng = (
        [opened(each) for each in (policy, against) if each is not None],
        random_stream(seed, "certify"),
    )
    teams = [actors_for(each, adapter, objective) for each in given]
    found = answer(
        question, _play_for(adapter, objective, declared, teams, question, rng), budget.episodes
    )
    if found.estimate is None:
        return found
    # The bounds are for `predict` with its state, so show what it earns without.
    adapter, declared = (
        adapter_for(adapter.env),
        with_model_defaults(declared, adapter.env, objective),
    )
    stateless = Measurer(adapter, objective, declared, rng, found.episodes, STEP_BUDGET).stateless(
        given, teams
    )
    return with_estimate(found, replace(found.estimate, stateless=stateless and stateless.reward))


def _play_for(
    adapter: Adapter,
    objective: Objective,
    declared: Declarations,
    teams: list[list[Actor]],
    question: Question,
    rng: np.random.Generator,
) -> Play:
    """Choose between the evidence of returns alone, and that of counts too."""
    if adapter.players:
        if declared.return_range:
            raise ValueError("Returns cannot bound a duality gap. Declare reward_range instead.")
        if teams[1:]:
            raise ValueError(
                "In a game certify bounds a duality gap, and takes no `against`. To compare two "
                "strategies, pass the environment FixedOpponent(game, opponent, player)."
            )
        return CountedPlay(adapter, objective, declared, teams[0], question, rng)
    has_few_outcomes = declared.deterministic_steps or declared.min_probability
    by_returns = declared.return_range or (pays_for_reaching(adapter.env) and not has_few_outcomes)
    if declared.return_range and not objective.infinite:
        # The other ranges serve only to bound a truncated episode's rest.
        declared = replace(declared, reward_range=None, value_range=None)
    elif objective.constrained:
        declared = with_model_defaults(declared, adapter.env, objective)
    elif not by_returns and not teams[1:] and can_count(adapter):
        return CountedPlay(adapter, objective, declared, teams[0], question, rng)
    elif not by_returns and needs_counts(adapter, objective):
        each = (
            replace(declared, delta=declared.delta / 2),
            Question(question.epsilon and question.epsilon / 2, None),
        )
        return Subtraction(
            *(
                CountedPlay(adapter_for(adapter.env), objective, each[0], team, each[1], rng)
                for team in teams
            )
        )
    elif not declared.return_range:
        declared = with_model_defaults(declared, adapter.env, objective)
    if not declared.can_certify:
        raise no_bounds()
    return PlayedReturns(adapter, objective, declared, teams, question, rng)
