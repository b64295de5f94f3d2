"""An agent's state as the content of a saved file, and back."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from hf_agents._bounds.checks.markov import markov_refutation
from hf_agents._core.split import (
    CONSTRAINED,
    CONSTRAINED_OFFLINE,
    FORMAT_1,
    GAME,
    LONG_MDP,
    MDP,
    OFFLINE,
    OFFLINE_FORMAT_2,
    split_for,
    split_for_log,
)
from hf_agents._core.terms import Declarations, Objective
from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import Estimate, Measurement
from hf_agents._files import archive
from hf_agents._files.paths import PathLike
from hf_agents._learners.cautious import Cautious
from hf_agents._learners.learner import Learner
from hf_agents._learners.registry import LEARNERS, build_learner, name_of
from hf_agents._learners.task import Task
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.identity import Identity, identify_spaces
from hf_agents._training.collector import Collector
from hf_agents._training.recorder import Recorder
from hf_agents._training.saving.absent_learner import AbsentLearner
from hf_agents._training.saving.dataset_file import pack_dataset, unpack_dataset
from hf_agents._training.saving.migrations import first_steps_and_later, up_to_date
from hf_agents._training.state import AgentState
from hf_envs._inputs import as_discount, as_flag, as_horizon, as_positive
from hf_envs._model_labels import PlayerLabels

_SPLITS = {
    "balls": FORMAT_1,
    "mdp": MDP,
    "long mdp": LONG_MDP,
    "game": GAME,
    "constrained": CONSTRAINED,
    "constrained log": CONSTRAINED_OFFLINE,
    "log": OFFLINE_FORMAT_2,
    "log with frequencies": OFFLINE,
}


def pack(state: AgentState) -> dict[str, Any]:
    problem, learner = state.collector.problem, state.collector.learner
    recorder = state.collector.recorder
    streams = {"learner": learner.rng, "play": state.collector.rng, "predict": state.rng}
    sides = zip(state.recommendation.strategies, state.recommendation.stationary_rows, strict=False)
    return {
        # A log's spaces have learned the spellings of any later logs.
        "environment": asdict(
            identify_spaces(problem.index) if state.offline else state.environment
        ),
        "task": {
            **asdict(problem.objective),
            **asdict(problem.declared),
            "split": next(name for name, split in _SPLITS.items() if split == problem.split),
            "lanes": problem.data.concurrent,
            "generative": problem.generative,
            "max_states": problem.index.max_states,
            "omitted": problem.omitted,
        },
        **pack_dataset(problem.data),
        "refuted": {"not_markov": recorder.not_markov, "overshoot": recorder.declarations_broken},
        "epsilon": state.collector.epsilon,
        "uncounted_steps": state.uncounted_steps,
        "learner": {
            "name": state.learner_name,
            "options": state.options,
            "state": learner.state_dict(),
        },
        "random": {name: stream.bit_generator.state for name, stream in streams.items()},
        "labels": [each.state_dict() for each in state.labels],
        "estimate": _pack_measurement(state),
        "policies": [
            {**strategy._asdict(), "timeless": row, "preference": state.recommendation.preference}
            for strategy, row in sides
        ],
    }


def _pack_measurement(state: AgentState) -> dict[str, Any] | None:
    """The estimate from the most episodes. One that took no play can be worked out again."""
    kept = state.recommendation.measurements
    if not kept or state.offline or state.collector.problem.kind == "game":
        return None
    best = state.recommendation.best_measurement
    asked = next(episodes for episodes, each in kept.items() if each is best)
    return {"asked": asked, "reward": asdict(best.reward), "cost": best.cost and asdict(best.cost)}


def _unpack_estimate(saved: dict[str, Any] | None) -> Any:
    return saved and Estimate(**{**saved, "stateless": _unpack_estimate(saved["stateless"])})


def load_state(path: PathLike, *kinds: str, learner: type[Learner] | None = None) -> AgentState:
    saved = archive.read(path, *kinds)
    with archive.refusing_damage(path):
        content = up_to_date(saved.content, saved.version)
        name = content["learner"]["name"]
    if learner is not None and name_of(learner) != name:
        raise ValueError(f"{path} was learned by {name}, not {name_of(learner)}. Pass that class.")
    with archive.refusing_damage(path):
        state = _unpack(content, learner)
        saved.require_unedited()
    return state


def _unpack(content: dict[str, Any], cls: type[Learner] | None) -> AgentState:
    problem, saved = _unpack_problem(content), content["learner"]
    streams = {name: np.random.default_rng() for name in ("learner", "play", "predict")}
    tables = [_unpack_table(problem, side, p) for side, p in enumerate(content["policies"])]

    cls = (cls or LEARNERS.get(saved["name"])) if problem.data.declared_space else Cautious
    task = Task(problem)
    learner: Learner
    if cls is None:
        learner = AbsentLearner(task, streams["learner"])
        learner.name, learner.state = saved["name"], saved["state"]
        learner.recommended = tuple(map(Policy, tables))
    else:
        learner = build_learner(cls, task, streams["learner"], saved["options"])
        learner.load_state_dict(saved["state"])
    for name, stream in streams.items():  # Last, since building a learner may draw numbers.
        stream.bit_generator.state = content["random"][name]

    collector = Collector(task, learner, streams["play"])
    _restore_refutations(collector.recorder, problem, content)
    collector.epsilon = content["epsilon"] and as_positive(content["epsilon"], "epsilon")
    parts = saved["name"], saved["options"], Identity(**content["environment"]), streams["predict"]
    state = AgentState(collector, *parts, int(content["uncounted_steps"]))
    if all(content["labels"]):
        state.labels = tuple(filter(None, map(PlayerLabels.from_state_dict, content["labels"])))
    state.recommendation.restore(tables)
    if estimate := content["estimate"]:
        measurement = Measurement(
            *(_unpack_estimate(estimate[name]) for name in Measurement._fields)
        )
        state.recommendation.measurements[int(estimate["asked"])] = measurement
    return state


def _unpack_problem(content: dict[str, Any]) -> Problem:
    saved = content["task"]
    horizon = None if saved["horizon"] is None else as_horizon(saved["horizon"])
    by_step = as_flag(saved["step_dependent"], "step_dependent")
    objective = Objective(
        saved["kind"], horizon, as_discount(saved["gamma"]), by_step, saved["cost_limit"]
    )
    data, split = unpack_dataset(content, objective), _SPLITS[saved["split"]]
    present, earlier = (
        (split_for, FORMAT_1) if data.declared_space else (split_for_log, OFFLINE_FORMAT_2)
    )
    if split != present(objective) and (split != earlier or objective.constrained):
        raise ValueError("its split of delta is for another kind of agent")
    declared = Declarations(*(saved[field.name] for field in fields(Declarations)))
    return Problem(
        data, objective, declared, split, bool(saved["generative"]), None, saved["omitted"]
    )


def _restore_refutations(recorder: Recorder, problem: Problem, content: dict[str, Any]) -> None:
    recorder.not_markov, recorder.declarations_broken = (
        content["refuted"][name] and str(content["refuted"][name])
        for name in ("not_markov", "overshoot")
    )
    if "openings" in content["counts"]:
        recorder.not_markov = markov_refutation(problem, first_steps_and_later(content["counts"]))


def _unpack_table(problem: Problem, side: int, saved: dict[str, np.ndarray]) -> PolicyTable:
    table = problem.table(Strategy(saved["starts"], saved["choices"], saved["mixtures"]), side)
    table = replace(table, stationary=saved["timeless"], preference=saved["preference"])
    return replace(table, legal=problem.arena[side]).checked()
