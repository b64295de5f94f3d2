"""The contract that every learner meets, as a check that users can run on their own."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._agents.agents import Agent, SelfPlay
from hf_agents._agents.base import BaseAgent, agent_state
from hf_agents._learners.registry import learner_class
from hf_agents._sources.environments.connect import EnvRecipe
from hf_envs._catalogue.mdps import random_mdp
from hf_envs._environments import model_of, play
from hf_envs._models import with_horizon

_STEPS = 600  # For each call of `learn`.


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
    """Yield a description of each task of these kinds, and a function that makes it."""
    if "mdp" in kinds:
        yield "a task that terminates", EnvRecipe("hf/DeepSea-v0", {"size": 4}).make
        yield "a noisy task", EnvRecipe("hf/RandomMDP-v0", {"horizon": 8, "noise": "uniform"}).make
        yield "a task with masks", lambda: _Masked(gym.make("hf/RandomMDP-v0", horizon=6))
    if "mdp" in kinds and "discounted" in kinds:
        yield "a discounted task", lambda: play(with_horizon(random_mdp(), None, 0.7))
    if "mdp" in kinds and "total" in kinds:
        sea = model_of(EnvRecipe("hf/DeepSea-v0", {"size": 4}).make())
        yield "a task with no horizon", lambda: play(with_horizon(sea, None))  # type: ignore[type-var, arg-type]
    if "game" in kinds:
        yield "a game", EnvRecipe("hf/RandomGame-v0", {"horizon": 6}).make
    if "endless" in kinds:
        yield "an endless task", EnvRecipe("hf/Queue-v0").make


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
        equal_counts = np.array_equal(first.learner.task.visits, second.learner.task.visits)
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
        loaded = kind.load(path, make(), learner=cls)
    agent.set_env(make())  # As after loading: a new plan, in a new episode.
    _require(
        same(agent, loaded) and same(agent.learn(_STEPS), loaded.learn(_STEPS)),
        "It forgets when saved. Put all its state in state_dict().",
    )


def _recommended(agent: BaseAgent) -> np.ndarray:
    """Ask the learner anew for its policies, and return their probabilities in each state and step."""
    problem = agent_state(agent).problem
    steps, observations = range(agent.horizon or 1), problem.index.observations()
    uncached = agent_state(agent).new_recommendation()
    policies = uncached.stepwise_policies()
    table = np.array([p.probabilities(o, h) for p in policies for o in observations for h in steps])
    _require(np.allclose(table.sum(axis=1), 1), "Its probabilities do not sum to 1.")
    return table


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)
