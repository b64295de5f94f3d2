"""An agent's state as the content of a saved file, and back."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from hf_agents._agents.collector import Collector
from hf_agents._agents.registry import LEARNERS, build_learner
from hf_agents._agents.saving.absent_learner import AbsentLearner
from hf_agents._agents.saving.migrations import first_steps_and_later
from hf_agents._agents.state import AgentState
from hf_agents._certificates.checks import check_steps
from hf_agents._certificates.shares import split_for
from hf_agents._core.experience import Experience
from hf_agents._core.learner import Learner
from hf_agents._core.policy import Policy
from hf_agents._core.policy_table import PolicyTable
from hf_agents._core.problem import Problem
from hf_agents._core.states import StateIndex
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._core.terms import Declarations, Objective
from hf_agents._learners.cautious import Cautious
from hf_envs._inputs import as_choice, as_count, as_discount, as_flag, as_horizon, as_positive
from hf_envs._labels import Labels
from hf_envs._spaces import Codec, build_space


def pack(state: AgentState) -> dict[str, Any]:
    problem, learner = state.collector.problem, state.collector.learner
    streams = {"learner": learner.rng, "play": state.collector.rng, "predict": state.rng}
    sides = zip(state.recommendation.strategies, state.recommendation.stationary_rows, strict=False)
    return {
        "environment": state.environment,
        "task": {
            **asdict(problem.objective),
            **asdict(problem.declared),
            "split": problem.split,
            "lanes": problem.lanes,
            "generative": problem.generative,
            "max_states": problem.index.max_states,
            "omitted": problem.omitted,
        },
        **problem.experience.state_dict(),
        "refuted": {"not_markov": problem.not_markov, "overshoot": problem.overshoot},
        "epsilon": state.collector.epsilon,
        "uncounted_steps": state.uncounted_steps,
        "learner": {
            "name": state.learner_name,
            "options": state.options,
            "state": learner.state_dict(),
        },
        "random": {name: stream.bit_generator.state for name, stream in streams.items()},
        "policies": [{**strategy._asdict(), "timeless": row} for strategy, row in sides],
    }


def unpack(content: dict[str, Any], cls: type[Learner] | None) -> AgentState:
    problem, saved = _unpack_problem(content), content["learner"]
    streams = {name: np.random.default_rng() for name in ("learner", "play", "predict")}
    tables = [_unpack_table(problem, side, p) for side, p in enumerate(content["policies"])]

    cls = Cautious if problem.offline else cls or LEARNERS.get(saved["name"])
    learner: Learner
    if cls is None:
        learner = AbsentLearner(Task(problem), streams["learner"])
        learner.name, learner.state = saved["name"], saved["state"]
        learner.recommended = tuple(map(Policy, tables))
    else:
        learner = build_learner(cls, Task(problem), streams["learner"], saved["options"])
        learner.load_state_dict(saved["state"])
    for name, stream in streams.items():  # Last, since building a learner may draw numbers.
        stream.bit_generator.state = content["random"][name]

    collector = Collector(problem, learner, streams["play"])
    collector.epsilon = content["epsilon"] and as_positive(content["epsilon"], "epsilon")
    parts = saved["name"], saved["options"], content["environment"], streams["predict"]
    state = AgentState(collector, *parts, int(content["uncounted_steps"]))
    state.recommendation.restore(tables)
    return state


def _unpack_problem(content: dict[str, Any]) -> Problem:
    saved, environment = content["task"], content["environment"]
    codecs = [Codec(build_space(space)) for space in environment["observation_spaces"]]
    actions = [Codec(build_space(space), "action") for space in environment["action_spaces"]]
    horizon = None if saved["horizon"] is None else as_horizon(saved["horizon"])
    timed = as_flag(saved["step_dependent"], "step_dependent")
    objective = Objective(saved["kind"], horizon, as_discount(saved["gamma"]), timed)
    max_states = as_count(saved["max_states"], "max_states")
    experience = Experience(
        StateIndex(codecs, actions, max_states, horizon if timed else None), horizon
    )
    experience.load_state_dict(content)
    splits = ["log"] if isinstance(actions[0].space, Labels) else ["balls", split_for(objective)]
    problem = Problem(
        objective,
        Declarations(*(saved[field.name] for field in fields(Declarations))),
        experience,
        as_choice(saved["split"], "split", splits),
        bool(saved["generative"]),
        lanes=as_count(saved["lanes"], "lanes"),
        omitted=saved["omitted"],
    )
    problem.not_markov, problem.overshoot = (
        content["refuted"][name] and str(content["refuted"][name])
        for name in ("not_markov", "overshoot")
    )
    if "openings" in content["counts"]:
        check_steps(problem, first_steps_and_later(content["counts"]))
    return problem


def _unpack_table(problem: Problem, side: int, saved: dict[str, np.ndarray]) -> PolicyTable:
    table = problem.table(Strategy(saved["starts"], saved["choices"], saved["mixtures"]), side)
    return replace(table, legal=problem.arena[side], stationary=saved["timeless"]).checked()
