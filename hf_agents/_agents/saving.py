"""An agent's state as the content of a saved file, and back. See docs/saving.md."""

from typing import Any

import numpy as np

from hf_agents._agents.registry import LEARNERS, build_learner
from hf_agents._agents.session import Session
from hf_agents._core.counts import Counts
from hf_agents._core.learner import Learner, Moment, Plan
from hf_agents._core.policy import Policy
from hf_agents._core.states import StateIndex
from hf_agents._core.strategy import Strategy, check_strategy
from hf_agents._core.task import Task
from hf_envs._inputs import as_count, as_fraction, as_horizon, as_range
from hf_envs._spaces import Codec, build_space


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


def pack(
    session: Session,
    learner_name: str,
    options: dict[str, Any],
    environment: dict[str, Any],
    rng: np.random.Generator,
    policies: list[Policy],
) -> dict[str, Any]:
    task = session.task
    streams = {"learner": session.learner.rng, "play": session.rng, "predict": rng}
    return {
        "environment": environment,
        "task": {
            "kind": task.kind,
            "horizon": task.horizon,
            "reward_range": task.reward_range,
            "value_range": task.value_range,
            "delta": task.delta,
            "generative": task.generative,
            "max_states": task._index.max_states,
            "omitted": task._omitted,
        },
        "states": task._index.state_dict(),
        "counts": task._counts.state_dict(),
        "progress": {
            "episodes": session.episodes,
            "timesteps": session.timesteps,
            "total_reward": session.total_reward,
        },
        "learner": {
            "name": learner_name,
            "options": options,
            "state": session.learner.state_dict(),
        },
        "random": {name: stream.bit_generator.state for name, stream in streams.items()},
        "policies": [{**p._strategy._asdict(), "timeless": p._timeless} for p in policies],
    }


def unpack(content: dict[str, Any], cls: type[Learner] | None) -> tuple[Any, ...]:
    """The arguments of `BaseAgent._setup`, and then the recommended policies."""
    environment, saved = content["environment"], content["learner"]
    task = _unpack_task(content)
    streams = {name: np.random.default_rng() for name in ("learner", "play", "predict")}
    policies = [_unpack_policy(task, side, p) for side, p in enumerate(content["policies"])]

    cls = cls or LEARNERS.get(saved["name"])
    learner: Learner
    if cls is None:
        learner = AbsentLearner(task, streams["learner"])
        learner.name, learner.state = saved["name"], saved["state"]
        learner.recommended = tuple(policies)
    else:
        learner = build_learner(cls, task, streams["learner"], saved["options"])
        learner.load_state_dict(saved["state"])
    for name, stream in streams.items():  # Last, since building a learner may draw numbers.
        stream.bit_generator.state = content["random"][name]

    session, progress = Session(task, learner, streams["play"]), content["progress"]
    session.episodes, session.timesteps = int(progress["episodes"]), int(progress["timesteps"])
    session.total_reward = float(progress["total_reward"])
    return session, saved["name"], saved["options"], environment, streams["predict"], policies


def _unpack_task(content: dict[str, Any]) -> Task:
    saved, environment = content["task"], content["environment"]
    codecs = [Codec(build_space(space)) for space in environment["observation_spaces"]]
    actions = [Codec(build_space(space), "action") for space in environment["action_spaces"]]
    index = StateIndex(codecs, actions, as_count(saved["max_states"], "max_states"))
    index.load_state_dict(content["states"])
    counts = Counts(index.layout)
    counts.load_state_dict(content["counts"])
    return Task(
        saved["kind"],
        None if saved["horizon"] is None else as_horizon(saved["horizon"]),
        as_range(saved["reward_range"], "reward_range"),
        as_range(saved["value_range"], "value_range"),
        as_fraction(saved["delta"], "delta"),
        bool(saved["generative"]),
        index,
        counts,
        saved["omitted"],
    )


def _unpack_policy(task: Task, side: int, saved: dict[str, np.ndarray]) -> Policy:
    strategy = Strategy(saved["starts"], saved["choices"], saved["mixtures"])
    check_strategy(strategy, task._menus[side])
    check_strategy(strategy.holding(saved["timeless"]), task._menus[side])
    policy = task._policy(strategy, side)
    policy._timeless = saved["timeless"]
    return policy
