"""An agent's state as the content of a saved file, and back.

    environment   the players, the spaces, any known model's fingerprint, and the id with its options
    task          the objective, the declarations, the split of delta, and the most lanes run at once
    learner       its name, its options and its `state_dict()`, with any raw samples or fitted guide
    policies      each side's `Strategy`, the `timeless` row for an unknown step, and the `fallback`
    labels        a model's labels of its states and actions
    estimate      the policy's estimate, if one was made
    refuted       any refutation that the samples have shown
    target_gap    the gap that a proof was aiming for
    random        the states of the random streams

A fallback is an order of the actions, or the fields of an `Interpolation` or a `FactoredQ`. The other
keys hold the samples, and dataset_file.py describes them.
"""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from hf_agents._core.declarations import Declarations
from hf_agents._core.objectives import objective_with
from hf_agents._core.split import Split
from hf_agents._data.problem import Problem
from hf_agents._estimates.result import Estimate, Measurement
from hf_agents._files import archive
from hf_agents._learners.cautious import Cautious
from hf_agents._learners.learner import Learner, Moment, Plan, Task
from hf_agents._learners.registry import LEARNERS, build_learner, name_of
from hf_agents._policies.fallback import pack_fallback, unpack_fallback
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.environments.identity import Identity, identify_spaces
from hf_agents._training.modes import mode_for
from hf_agents._training.saving.dataset_file import pack_dataset, unpack_dataset
from hf_agents._training.saving.migrations import finish_migration, up_to_date
from hf_agents._training.state import AgentState
from hf_envs._model_labels import PlayerLabels

_OBJECTIVE = "horizon", "gamma", "step_dependent", "cost_limit", "kind"


def pack(state: AgentState) -> dict[str, Any]:
    problem, learner, recommendation = state.problem, state.learner, state.recommendation
    objective, monitor = problem.objective, state.monitor
    streams = {"learner": learner.rng, "play": state.rng, "predict": state.predict_rng}
    sides = zip(recommendation.strategies, recommendation.stationary_rows, strict=False)
    # A log's spaces have learned the spellings of any later logs.
    environment = identify_spaces(problem.index) if state.is_offline else state.env_identity
    return {
        "environment": asdict(environment),
        "task": {
            **{name: getattr(objective, name) for name in _OBJECTIVE},
            **asdict(problem.declared),
            "split": problem.split._asdict(),
            "lanes": problem.data.concurrent,
            "generative": problem.generative,
            "max_states": problem.index.max_states,
            "omitted": problem.omitted,
        },
        **pack_dataset(problem.data),
        "refuted": {
            "not_markov": monitor.samples_refuted,
            "overshoot": monitor.declarations_broken,
        },
        "target_gap": state.target_gap,
        "uncounted_steps": state.uncounted_steps,
        "learner": {
            "name": state.learner_name,
            "options": state.learner_kwargs,
            "state": learner.state_dict(),
        },
        "random": {name: stream.bit_generator.state for name, stream in streams.items()},
        "labels": [each.state_dict() for each in state.labels],
        "estimate": _pack_measurement(state),
        "policies": [
            {
                **strategy._asdict(),
                "timeless": row,
                "fallback": pack_fallback(recommendation.fallback),
            }
            for strategy, row in sides
        ],
    }


def _pack_measurement(state: AgentState) -> dict[str, Any] | None:
    """The estimate from the most episodes. One that took no play can be worked out again."""
    kept = state.recommendation.measurements
    if not kept or state.is_offline or state.problem.is_game:
        return None
    best = state.recommendation.best_measurement
    asked = next(episodes for episodes, each in kept.items() if each is best)
    return {"asked": asked, "reward": asdict(best.reward), "cost": best.cost and asdict(best.cost)}


def _unpack_estimate(saved: dict[str, Any] | None) -> Any:
    return saved and Estimate(**{**saved, "stateless": _unpack_estimate(saved["stateless"])})


def load_state(path: archive.File, *kinds: str, learner: type[Learner] | None = None) -> AgentState:
    saved = archive.read(path, *kinds)
    with archive.refusing_damage(path):
        content = up_to_date(saved.content, saved.version)
        name = content["learner"]["name"]
    if learner is not None and name_of(learner) != name:
        raise ValueError(f"{path} was learned by {name}, not {name_of(learner)}. Pass that class.")
    with archive.refusing_damage(path):
        state = _unpack(content, learner)
        finish_migration(state, saved.content, saved.version)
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

    state = AgentState(
        learner,
        streams["play"],
        streams["predict"],
        saved["name"],
        saved["options"],
        Identity(**content["environment"]),
        mode_for(learner, content["target_gap"]),
        uncounted_steps=int(content["uncounted_steps"]),
    )
    state.monitor.samples_refuted = content["refuted"]["not_markov"]
    state.monitor.declarations_broken = content["refuted"]["overshoot"]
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
    objective = objective_with(*(saved[name] for name in _OBJECTIVE))
    data, split = unpack_dataset(content, objective), Split(**saved["split"])
    declared = Declarations(*(saved[field.name] for field in fields(Declarations)))
    return Problem(
        data, objective, declared, split, bool(saved["generative"]), None, saved["omitted"]
    )


def _unpack_table(problem: Problem, side: int, saved: dict[str, np.ndarray]) -> PolicyTable:
    table = problem.table(Strategy(saved["starts"], saved["choices"], saved["mixtures"]), side)
    table = replace(
        table,
        stationary=saved["timeless"],
        fallback=unpack_fallback(saved["fallback"], table.num_actions),
    )
    return replace(table, legal=problem.arena[side]).checked()


class AbsentLearner(Learner):
    """Stands in for a user's class that `load` was not given, and keeps its state for saving."""

    name: str
    state: dict[str, Any]
    recommended: tuple[Policy, ...]

    def plan(self, now: Moment) -> Plan | None:
        return None

    def recommend(self) -> Any:
        return self.recommended

    def state_dict(self) -> dict[str, Any]:
        return self.state


def require_learner(learner: Learner) -> None:
    if isinstance(learner, AbsentLearner):
        raise ValueError(
            f"This agent was learned by the class {learner.name}, which a file cannot import. To "
            f"go on learning, load it with learner={learner.name} (--learner module:{learner.name})."
        )
