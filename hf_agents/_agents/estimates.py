"""An agent's estimates: from fresh episodes, from its log, or for a game from its counts."""

import math
from dataclasses import replace
from typing import Any

from hf_agents._bounds.certificate import Certificate, stateless_note
from hf_agents._core.declarations import Declarations
from hf_agents._core.randomness import detached_stream
from hf_agents._estimates.from_counts import game_value
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.result import Estimate, Measurement, NoEstimateError
from hf_agents._evaluation.episodes import Setup
from hf_agents._evaluation.estimate import STEP_BUDGET, Learned, Measurer
from hf_agents._evaluation.off_policy import LogEstimator, LoggedPolicy, is_behaviour
from hf_agents._evaluation.reader import read_policy, resolve_policy
from hf_agents._evaluation.tabulation import stateless_on_log, strategy_on_log
from hf_agents._learners.cautious import Cautious
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import worst_case_value
from hf_agents._policies.fallback import generalises
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.defaults import objective_of, with_model_defaults
from hf_agents._training.state import AgentState
from hf_envs import AddCost, model_of
from hf_envs._inputs import as_count
from hf_envs._wrapping import wrappers

_FEWEST_EPISODES = 100


def estimate_of(state: AgentState, against: Any, episodes: Any, env: Any) -> Estimate:
    """Answer `agent.estimate`."""
    if state.problem.is_game and any(x is not None for x in (against, episodes, env)):
        raise ValueError(
            "The value of a game is estimated from its counts, and takes no arguments. To play two "
            "policies, use hf_agents.estimate(env, policy, against=other)."
        )
    episodes = None if episodes is None else as_count(episodes, "episodes", 2)
    is_elsewhere = env is not None and env is not state.env
    if is_behaviour(against) and (is_elsewhere or not state.is_offline):
        raise ValueError("Only a log has a behaviour policy. Pass the policy to compare with.")
    if state.is_offline and env is None and episodes is not None:
        raise ValueError(
            "An agent that was made from a log has nowhere to play episodes. Pass env=."
        )
    if against is None and not is_elsewhere:
        return own_measurement(state, episodes).reward
    _require_samples(state)
    if is_elsewhere:
        return _elsewhere(state, make_env(env), episodes).measure(state.policy, against).reward
    if not state.is_offline:
        return _in_own_env(state, episodes).measure(state.policy, against).reward
    if is_behaviour(against):
        return _log_estimator(state).improvement(_own_on_log(state))
    return _log_estimator(state).value(_own_on_log(state), _other_on_log(state, against))


def own_measurement(state: AgentState, episodes: int | None = None) -> Measurement:
    """The estimates of the agent's own policy. They are kept for as long as that policy is."""
    _require_samples(state)
    problem, kept = state.problem, state.recommendation.measurements
    plays = not state.is_offline and not problem.is_game
    if (key := (episodes or 0) if plays else 0) in kept:
        return kept[key]
    if problem.is_game:
        kept[key] = Measurement(game_value(ImputedModel(problem), state.recommendation.strategies))
    elif state.is_offline:
        kept[key] = _log_estimator(state).measure(_own_on_log(state))
    elif state.env is None and episodes is None and kept:
        return state.recommendation.best_measurement
    else:
        kept[key] = _in_own_env(state, episodes).measure(state.policy)
    return kept[key]


def with_stateless_note(state: AgentState, certificate: Certificate) -> Certificate:
    """Add both figures to a certificate, if `predict` earns clearly less without its state.

    A certificate plays nothing. So without an estimate, the figures are the empirical model's, and
    they show only if the plain call falls below the proved bound there. That model cannot value a
    policy that generalises.
    """
    recommendation, problem = state.recommendation, state.problem
    if recommendation.measurements:
        return replace(certificate, note=stateless_note(recommendation.best_measurement.reward))
    if problem.objective.kind != "mdp" or problem.objective.is_infinite or certificate.vacuous:
        return certificate
    if generalises(recommendation.fallback) or (stateless := recommendation.stateless) is None:
        return certificate
    seen = empirical(problem.counts)
    if (plain := worst_case_value(problem, seen, stateless)) >= certificate.lower:
        return certificate
    own = worst_case_value(problem, seen, recommendation.strategies[0])
    note = (
        f"This covers the loop `action, state = agent.predict(observation, state)`, which earns about "
        f"{own:.4g} in the empirical model. The plain call `action, _ = agent.predict(observation)` "
        f"earns about {plain:.4g} there."
    )
    return replace(certificate, note=note)


def _require_samples(state: AgentState) -> None:
    problem = state.problem
    if not problem.objective.is_episodic:
        raise ValueError(
            "A task that never ends has no value to estimate. For one, use a learner such as "
            "horizon-free, with a horizon or with gamma below 1."
        )
    if not problem.counts.visits.any():
        raise ValueError("There are no samples to estimate from. Call learn first.")


def _in_own_env(state: AgentState, episodes: int | None) -> Measurer:
    if (env := state.env) is None:
        raise NoEstimateError(
            "An estimate plays fresh episodes, and this agent has no environment. Pass env= to "
            "estimate or to load, or run hf-agents estimate FILE ENV."
        )
    return _measurer(state, _second_copy(env) if state.is_learning else env, episodes)


def _second_copy(env: Any) -> Any:
    """An environment in which to play while `learn` is in the middle of an episode in this one."""
    has_own_costs = any(isinstance(each, AddCost) for each in wrappers(env))
    if (model := model_of(env)) is None or has_own_costs:
        raise NoEstimateError(
            "An estimate plays fresh episodes, and learn is using this agent's environment. Pass a "
            "second one, as estimate(env=...)."
        )
    return make_env(model)


def _measurer(state: AgentState, env: Any, episodes: int | None) -> Measurer:
    problem = state.problem
    setup = Setup(adapter_for(env), problem.objective, problem.declared, detached_stream(state.rng))
    steps = None if episodes else STEP_BUDGET
    episodes = episodes or max(problem.data.episodes, _FEWEST_EPISODES)
    return Measurer(setup, episodes, steps, Learned(problem, state.recommendation.strategies[0]))


def _elsewhere(state: AgentState, env: Any, episodes: int | None) -> Measurer:
    """The environment may differ from the agent's own, so only the horizon and discount carry over."""
    measurer = _measurer(state, env, episodes)
    own, adapter = measurer.setup.objective, measurer.setup.adapter
    objective = objective_of(adapter, own.horizon or math.inf, own.gamma)
    declared = with_model_defaults(Declarations(), env, objective)
    return replace(
        measurer,
        learned=None,
        setup=measurer.setup._replace(objective=objective, declared=declared),
    )


def _log_estimator(state: AgentState) -> LogEstimator:
    problem, learner = state.problem, state.learner
    selection = learner.selection if isinstance(learner, Cautious) else None
    return LogEstimator(problem, state.monitor.markov_violation(), selection)


def _own_on_log(state: AgentState) -> LoggedPolicy:
    return LoggedPolicy(state.recommendation.strategies[0], state.recommendation.stateless, True)


def _other_on_log(state: AgentState, source: Any) -> LoggedPolicy:
    if (source := resolve_policy(source)) is state.policy:
        return _own_on_log(state)
    problem = state.problem
    actions = problem.index.actions[0]
    policy = read_policy(source, problem.index.codecs[0], actions)
    return LoggedPolicy(
        strategy_on_log(policy, problem, actions), stateless_on_log(source, problem, actions)
    )
