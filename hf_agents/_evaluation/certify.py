"""Bounds on the value of any policy, from fresh episodes or by off-policy evaluation on a log."""

from dataclasses import replace
from typing import Any

from hf_agents._bounds.certificate import Certificate, with_estimate
from hf_agents._core.declarations import Declarations, with_cost_limit
from hf_agents._core.randomness import random_stream
from hf_agents._core.split import (
    CHOSEN_OFFLINE,
    FIXED_OFFLINE,
    TWO_FIXED_OFFLINE,
)
from hf_agents._evaluation.actors import Actor, TableActor
from hf_agents._evaluation.by_counts import (
    CertificationByCounts,
    CertificationOfDifference,
    can_count,
    needs_counts,
)
from hf_agents._evaluation.by_returns import CertificationByReturns
from hf_agents._evaluation.certification import Certification, StoppingRule, play_until
from hf_agents._evaluation.episodes import Setup
from hf_agents._evaluation.estimate import STEP_BUDGET, Measurer
from hf_agents._evaluation.off_policy import OffPolicyEvaluation, is_behaviour
from hf_agents._evaluation.reader import actors_for, resolve_policy
from hf_agents._policies.fallback import generalises
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.defaults import objective_of, with_model_defaults
from hf_agents._sources.logs.defaults import objective_for
from hf_agents._sources.logs.log import as_log, is_log
from hf_agents._training.budget import Budget
from hf_envs._continuous_spaces import Vectors
from hf_envs._inputs import Range, as_flag, as_number
from hf_envs._signal_wrappers import pays_for_reaching

_MANY_STATES = 2000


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
        return_range: A sure bound on an episode's total. If you pass it, only the returns are
            used, which takes far fewer episodes and needs no Markov assumption. Not for games or
            logs. The spaces may then be continuous, and `env` a vector environment.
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
        log = as_log(env)
        objective = objective_for(log, horizon, gamma, step_dependent)
        objective = with_cost_limit(objective, declared, cost_limit)
        return OffPolicyEvaluation(log, objective, horizon, declared, split).certify(
            policy, against
        )

    if epsilon is None and episodes is None:
        why = "" if threshold is None else " The truth may equal the threshold."
        raise ValueError(f"certify needs a budget. Give epsilon, episodes, or both.{why}")
    budget, adapter = Budget.of(None, episodes, epsilon), adapter_for(make_env(env))
    objective = objective_of(adapter, horizon, gamma, step_dependent)
    objective = with_cost_limit(objective, declared, cost_limit)
    setup = Setup(adapter, objective, declared, random_stream(seed, "certify"))
    sources = list(map(resolve_policy, [policy] if against is None else [policy, against]))
    teams = [actors_for(each, adapter, objective) for each in sources]
    rule = StoppingRule(budget.epsilon, threshold)
    found = play_until(rule, _certification_for(setup, teams, rule), budget.episodes)
    if found.estimate is None:
        return found

    # The bounds are for `predict` with its state, so show what it earns without.
    setup = _with_defaults(setup._replace(adapter=adapter_for(adapter.env)))
    stateless = Measurer(setup, found.episodes, STEP_BUDGET).stateless(sources, teams)
    return with_estimate(found, replace(found.estimate, stateless=stateless and stateless.reward))


def _certification_for(setup: Setup, teams: list[list[Actor]], rule: StoppingRule) -> Certification:
    """Choose the evidence: counts with returns by default, or else returns alone."""
    adapter, objective, declared, _ = setup
    if objective.is_game and declared.return_range:
        raise ValueError("Returns cannot bound a duality gap. Declare reward_range instead.")
    if objective.is_game and teams[1:]:
        raise ValueError(
            "In a game certify bounds a duality gap, and takes no `against`. To compare two "
            "strategies, pass the environment FixedOpponent(game, opponent, player)."
        )
    if not _uses_counts(setup, teams):
        if declared.return_range and not objective.is_infinite:
            # The other ranges serve only to bound a truncated episode's rest.
            setup = setup._replace(declared=replace(declared, reward_range=None, value_range=None))
        elif objective.has_cost_limit or not declared.return_range:
            setup = _with_defaults(setup)
        return CertificationByReturns(setup, teams, rule)
    if len(teams) == 1:
        return CertificationByCounts(setup, teams[0], rule)
    setup = setup._replace(declared=replace(declared, delta=declared.delta / 2))
    half = StoppingRule(rule.epsilon and rule.epsilon / 2)
    setups = (setup._replace(adapter=adapter_for(adapter.env)) for _ in teams)
    return CertificationOfDifference(*map(CertificationByCounts, setups, teams, (half, half)))


def _uses_counts(setup: Setup, teams: list[list[Actor]]) -> bool:
    adapter, objective, declared, _ = setup
    if objective.is_game:
        return True
    is_chance_of_event = pays_for_reaching(adapter.env) and not declared.has_few_outcomes
    if declared.return_range or objective.has_cost_limit or is_chance_of_event:
        return False
    if teams[1:] or _roams(teams[0][0]):  # Two policies' returns are paired, which gains more.
        return needs_counts(adapter, objective)
    return can_count(adapter) and not adapter.shows_fractions()


def _roams(actor: Actor) -> bool:
    """Whether a policy generalises over so many states that it seldom comes back to one."""
    if not isinstance(actor, TableActor):
        return False
    observations, fallback = actor.table.spaces.observations, actor.table.fallback
    has_many_states = generalises(fallback) and observations.size > _MANY_STATES
    return has_many_states or isinstance(observations, Vectors)


def _with_defaults(setup: Setup) -> Setup:
    adapter, objective, declared, _ = setup
    return setup._replace(declared=with_model_defaults(declared, adapter.env, objective))
