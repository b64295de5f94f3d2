"""The contract that every learner meets, as a check that users can run on their own."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._agents.agents import Agent, SelfPlay
from hf_agents._agents.base import BaseAgent
from hf_agents._agents.registry import learner_class
from hf_agents._drivers.connect import make_env

_STEPS = 600


class _Masked(gym.Wrapper):
    """Forbids one action in each state."""

    def _masked(self, observation: Any) -> dict[str, Any]:
        return {"action_mask": (np.arange(3) != observation % 3).astype(np.int8)}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, _ = self.env.reset(**options)
        return observation, self._masked(observation)

    def step(self, action: Any) -> Any:
        observation, *rest, _ = self.env.step(action)
        return observation, *rest, self._masked(observation)


def _tasks(kinds: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if "mdp" in kinds:
        yield "a task that terminates", lambda: make_env("hf/DeepSea-v0", {"size": 4})
        yield (
            "a noisy task",
            lambda: make_env("hf/RandomMDP-v0", {"horizon": 8, "noise": "uniform"}),
        )
        yield "a task with masks", lambda: _Masked(make_env("hf/RandomMDP-v0", {"horizon": 6}))
    if "game" in kinds:
        yield "a game", lambda: make_env("hf/RandomGame-v0", {"horizon": 6})
    if "endless" in kinds:
        yield "an endless task", lambda: make_env("hf/Queue-v0")


def check_learner(cls: Any, **options: Any) -> None:
    """Run a learner on small tasks of each kind that it suits, and raise if it breaks the contract.

    It must recommend valid policies, draw its randomness from `rng` alone, not be changed by being
    asked to recommend, and survive saving and loading. How well it learns is for `compare` to say.
    """
    cls = learner_class(cls)
    tasks = list(_tasks(cls.suits))
    _require(bool(tasks), 'Set `suits` to a tuple of "mdp", "game" or "endless".')
    for description, make in tasks:
        try:
            _check(cls, options, make, SelfPlay if description == "a game" else Agent)
        except Exception as error:
            raise AssertionError(f"{cls.__name__} fails on {description}: {error}") from error


def _check(cls: Any, options: dict[str, Any], make: Any, kind: type[BaseAgent]) -> None:
    def new() -> BaseAgent:
        return kind(make(), cls, seed=0, learner_kwargs=options)

    def same(first: BaseAgent, second: BaseAgent) -> bool:
        equal_counts = np.array_equal(first._task.visits, second._task.visits)
        return equal_counts and np.array_equal(_recommended(first), _recommended(second))

    agent = new().learn(_STEPS)
    _require(agent.num_timesteps > 0, "It never plays. plan() must return a Plan.")
    _require(same(agent, new().learn(_STEPS)), "Equal seeds differ. Draw only from self.rng.")

    asked, unasked = new().learn(_STEPS), new().learn(_STEPS)
    _recommended(asked)
    _require(
        same(asked.learn(_STEPS), unasked.learn(_STEPS)),
        "recommend() changes what happens next. It must not alter the learner or use self.rng.",
    )

    with tempfile.TemporaryDirectory() as folder:
        agent.save(path := Path(folder) / "agent.zip")
        loaded, again = (kind.load(path, make(), learner=cls) for _ in range(2))
    _require(same(agent, loaded), "It forgets when saved. Put all its state in state_dict().")
    _require(
        same(loaded.learn(_STEPS), again.learn(_STEPS)), "Two loaded copies learn differently."
    )


def _recommended(agent: BaseAgent) -> np.ndarray:
    agent._session.revision += 1  # Ask the learner itself, and not a cache.
    steps, observations = range(agent.horizon or 1), agent._task._index.observations()
    policies = agent._findings.stepwise_policies()
    table = np.array([p.probabilities(o, h) for p in policies for o in observations for h in steps])
    _require(np.allclose(table.sum(axis=1), 1), "Its probabilities do not sum to 1.")
    return table


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)
