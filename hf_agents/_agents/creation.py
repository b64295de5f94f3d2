"""Builds an agent's state from an environment or a log, and connects it to an environment."""

import math
from dataclasses import dataclass
from typing import Any

from hf_agents._agents.exploration import Exploration, origin_of, with_exploration
from hf_agents._bounds.checks.declarations import check_declarations
from hf_agents._core.declarations import Declarations, with_cost_limit
from hf_agents._core.notices import explained
from hf_agents._core.randomness import random_stream
from hf_agents._core.split import split_for_log
from hf_agents._data.problem import Problem
from hf_agents._learners.cautious import Cautious
from hf_agents._learners.learner import Learner, Task
from hf_agents._learners.registry import build_learner, name_of
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for, is_game, make_env
from hf_agents._sources.environments.defaults import objective_of, problem_on, require_ends
from hf_agents._sources.environments.identity import (
    Identity,
    identify,
    identify_spaces,
    require_alike,
    require_same,
)
from hf_agents._sources.environments.observations import finite_actions, require_tabular
from hf_agents._sources.logs.defaults import dataset_for, objective_for
from hf_agents._sources.logs.intake import take_in
from hf_agents._sources.logs.log import as_log, in_indices
from hf_agents._sources.logs.numbering import legality_in
from hf_agents._training.recognition import require_unchanged
from hf_agents._training.saving.agent_file import require_learner
from hf_agents._training.state import AgentState
from hf_envs._continuous_spaces import Vectors


@dataclass(frozen=True)
class Settings:
    """The arguments of `Agent` and `SelfPlay` that a new state depends on, as the user gave them."""

    learner: type[Learner]
    options: dict[str, Any]
    horizon: Any
    gamma: Any
    step_dependent: Any
    cost_limit: Any
    declared: Declarations
    max_states: Any
    seed: Any
    exploration: Exploration | None


def state_from_log(source: Any, settings: Settings) -> AgentState:
    has_own_learner = name_of(settings.learner) != "horizon-free" or settings.options
    if has_own_learner or settings.exploration is not None:
        raise needs_environment("a learner, its options or an exploration")
    log, declared = as_log(source), settings.declared
    objective = objective_for(log, settings.horizon, settings.gamma, settings.step_dependent)
    objective = with_cost_limit(objective, declared, settings.cost_limit)
    data = dataset_for(log, objective, settings.horizon, settings.max_states)
    problem = Problem(data, objective, declared, split_for_log(objective))
    state = _new_state(problem, Cautious, "cautious", settings, identify_spaces(data.index))
    take_in(problem, log, state.record)
    return state


def state_in_env(source: Any, settings: Settings, is_for_game: bool) -> AgentState:
    env, declared, learner = make_env(source), settings.declared, settings.learner
    adapter = _checked_adapter(env, is_for_game)
    _choose_codecs(adapter, is_continuous=not is_for_game and adapter.shows_fractions())
    objective = objective_of(
        adapter,
        settings.horizon,
        settings.gamma,
        settings.step_dependent,
        "endless" in learner.suits,
    )
    objective = with_cost_limit(objective, declared, settings.cost_limit)
    require_ends(env, objective)
    problem = problem_on(adapter, objective, declared, max_states=settings.max_states)
    identity = identify(adapter, source)
    require_alike(adapter, declared.delta)
    is_known = identity.is_known_model
    if settings.exploration is not None:
        problem = with_exploration(settings.exploration, problem, identity)
        is_known &= origin_of(settings.exploration).is_known_model
    state = _new_state(problem, learner, name_of(learner), settings, identity)
    _connect(state, env, adapter, is_known)
    return state


def change_env(state: AgentState, source: Any, check_env: bool) -> None:
    """Go on in another copy of the environment, after checking that it is one."""
    if state.is_offline:
        raise needs_environment("an environment")
    try:
        _connect_if_same(state, source, check_env)
    except ValueError as error:
        if source is state.env:  # It stays connected, though its samples are of what it was before.
            state.monitor.samples_refuted = str(error)
        raise


def _connect_if_same(state: AgentState, source: Any, check_env: bool) -> None:
    env, objective = make_env(source), state.problem.objective
    adapter = _checked_adapter(env, objective.is_game)
    _choose_codecs(adapter, state.problem.index.is_continuous)
    identity = identify(adapter, source)
    require_same(state.env_identity, identity)
    horizon = math.inf if objective.is_total else objective.horizon
    if (
        objective_of(adapter, horizon, objective.gamma).step_dependent
        and not objective.step_dependent
    ):
        raise ValueError(
            "That model depends on the step, and this agent's did not. Start a new agent."
        )
    if check_env:
        require_alike(adapter, state.problem.declared.delta)
    is_known = state.env_identity.is_known_model and identity.is_known_model
    _connect(state, env, adapter, is_known, check_env)


def add_log(state: AgentState, source: Any) -> None:
    """Learn from a log, which for an agent with an environment is a head start."""
    legality = None
    if not state.is_offline:
        require_ready_to_learn(state)
        if not state.problem.index.is_tabular:
            raise ValueError("A log needs discrete observations and actions. Leave it out.")
        if state.problem.objective.kind != "mdp" or state.learner.staged:
            raise ValueError(
                "A log can give a head start only to an Agent with a horizon or a discount, "
                "whose learner has no stages. Leave the log out, or use horizon-free."
            )
        legality = legality_in(state.collector.adapter)
    with explained("Counting the log's transitions."):
        log = in_indices(as_log(source), next(iter(state.labels), None))
        take_in(state.problem, log, state.record, legality)
    state.drop_plan()
    state.monitor.check_markov()
    check_declarations(state.problem)


def require_env(state: AgentState) -> None:
    if state.is_offline:
        raise needs_environment("play")
    if state.env is None:
        raise ValueError("The agent has no environment. Pass it to load() or set_env().")


def require_ready_to_learn(state: AgentState) -> None:
    require_env(state)
    require_learner(state.learner)


def needs_environment(what: str) -> ValueError:
    return ValueError(
        f"An agent that was made from a log has no use for {what}. To go on learning in an "
        "environment, use Agent(env).learn(log=...), or hf-agents learn ENV --log FILE."
    )


def _new_state(
    problem: Problem, cls: type[Learner], name: str, settings: Settings, identity: Identity
) -> AgentState:
    learning, playing, predicting = random_stream(settings.seed, "agent").spawn(3)
    learner = build_learner(cls, Task(problem), learning, settings.options)
    return AgentState(learner, playing, predicting, name, settings.options, identity)


def _checked_adapter(env: Any, is_for_game: bool) -> Adapter:
    adapter = adapter_for(env)
    if is_for_game and not is_game(env):
        raise TypeError(
            "SelfPlay was given a Gymnasium environment. For that, use Agent, or hf-agents learn."
        )
    if is_game(env) and not is_for_game:
        raise TypeError(
            "Agent was given a PettingZoo game. For that, use SelfPlay, or hf-agents self-play."
        )
    return adapter


def _choose_codecs(adapter: Adapter, is_continuous: bool) -> None:
    if not adapter.players:
        observations = (
            Vectors(adapter.observations[0].space) if is_continuous else adapter.observations[0]
        )
        adapter.use(observations, finite_actions(adapter.actions[0]))
    require_tabular(*adapter.observations, *adapter.actions)


def _connect(
    state: AgentState, env: Any, adapter: Adapter, is_known: bool, check_env: bool = True
) -> None:
    """Unless the environment `is_known` to be that of any earlier samples, that is tested."""
    if not is_known and state.problem.index.is_tabular:  # Otherwise there is no proof to protect.
        if check_env:
            require_unchanged(state, adapter)
        state.monitor.watch_for_change()
    state.connect(adapter)
    state.env = env
    state.recommendation.measurements.clear()  # They are of another environment.
    if labels := tuple(each for each in adapter.facts.labels if each.states or each.actions):
        state.labels = labels
