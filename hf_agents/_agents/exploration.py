"""Reward-free exploration on its own, and its result."""

from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._agents import identity
from hf_agents._agents.session import Session, horizon_of, new_task, random_stream, require_horizon
from hf_agents._agents.training import Budget, require_reachable, train
from hf_agents._core.task import Task
from hf_agents._drivers.connect import make_env, open_port
from hf_agents._learners.paper.staged import RewardFree
from hf_envs._inputs import as_positive


class Exploration:
    """What `explore` found. Start an agent from it with `exploration=`.

    A pair is (observation, action), where a game's action is one for each player. Only discovered
    observations are listed; the paper's learners treat any other as omitted.
    """

    episodes: int

    def __init__(self, session: Session, omitted: np.ndarray, environment: dict[str, Any]) -> None:
        self._task, self._omitted, self._environment = session.task, omitted, environment
        self.episodes = session.episodes

    @cached_property
    def omitted(self) -> frozenset[tuple[Any, Any]]:
        """The pairs that were too hard to reach to be sampled well."""
        names = self._task._pair_names()
        return frozenset(names[pair] for pair in np.flatnonzero(self._omitted))

    @cached_property
    def counts(self) -> dict[tuple[Any, Any], int]:
        """The samples of each pair."""
        return dict(zip(self._task._pair_names(), self._task.visits.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"<Exploration: {self.episodes} episodes, {self._omitted.sum()} pairs omitted>"


def hand_over(exploration: Exploration, task: Task, environment: dict[str, Any]) -> None:
    """Copy an exploration's states and counts into a new task."""
    if not isinstance(exploration, Exploration):
        raise TypeError(f"exploration must be a result of explore(), not {exploration!r}.")
    identity.require_same(exploration._environment, environment)
    task._index.load_state_dict(exploration._task._index.state_dict())
    task._counts.load_state_dict(exploration._task._counts.state_dict())
    task._omitted = exploration._omitted


def explore(
    env: Any,
    *,
    epsilon: float,
    generative: bool = False,
    seed: int | None = None,
    horizon: int | None = None,
    delta: float = 0.05,
    episodes: int | None = None,
    preset: str = "practical",
    **constants: Any,
) -> Exploration:
    """Sample an environment or a game without regard to rewards: Li & Yang's Algorithms 4 to 6.

    The aim is that no policy meets an omitted pair with probability above `epsilon`.

    Args:
        generative: Sample each pair directly, which a `TabularEnv` allows.
        episodes: A cap on the episodes.
        preset: "practical" or "paper". Further keywords override its constants.
    """
    port = open_port(make_env(env))
    horizon = horizon_of(port, horizon)
    require_horizon(horizon)
    task = new_task(port, horizon, delta=delta)
    learning, playing = random_stream(seed, "explore").spawn(2)
    learner = RewardFree(task, learning, preset, generative, **constants)
    budget = Budget.of(None, episodes, as_positive(epsilon, "epsilon"))
    require_reachable(learner, "explore", budget)
    session = Session(task, learner, playing)
    session.connect(port)
    train(session, budget)
    return Exploration(session, learner.omitted, identity.identify(port, None))
