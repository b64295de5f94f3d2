"""What Stable-Baselines3's tools and callbacks expect of a model. It is imported only if needed."""

import copy
import sys
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._agents.learning_curves import LearningCurves
from hf_agents._files.paths import PathLike
from hf_agents._sources.drivers.vector import VectorDriver
from hf_agents._training.budget import Budget
from hf_agents._training.state import AgentState
from hf_agents._training.watchers import Watcher
from hf_envs._masks import BY_METHOD
from hf_envs._sub_envs import is_a
from hf_envs._wrapping import time_limit, wrappers


class SB3Model(ABC):
    device = "cpu"
    verbose: int
    tensorboard_log: PathLike | None
    _curves: LearningCurves
    _sb3_env: Any

    @property
    @abstractmethod
    def env(self) -> Any: ...

    @property
    @abstractmethod
    def horizon(self) -> int | None: ...

    def get_env(self) -> Any:
        """The environment. A program that has imported Stable-Baselines3 gets it as a `VecEnv`."""
        if self.env is not None and self._sb3_env in (None, self.env):
            self._sb3_env = _as_sb3_would(self.env, self.horizon)
        return None if self.env is None else self._sb3_env

    @property
    def ep_info_buffer(self) -> deque[dict[str, Any]]:
        """The return `r` and the length `l` of each of the last 100 episodes."""
        return self._curves.episodes

    @property
    def logger(self) -> Any:
        """The Stable-Baselines3 logger that `verbose`, `tensorboard_log` or `set_logger` chose."""
        return self._curves.logger

    def set_logger(self, logger: Any) -> None:
        """Use this Stable-Baselines3 logger, in place of what `verbose` and `tensorboard_log` say."""
        self._curves.use(logger)

    def dump_logs(self) -> None:
        """Write the progress to the logger."""
        self._curves.dump()

    def get_vec_normalize_env(self) -> Any:
        """The `VecNormalize` among the environment's wrappers, or None."""
        return next((each for each in wrappers(self.env) if is_a(each, "VecNormalize")), None)


def _as_sb3_would(env: Any, horizon: int | None) -> Any:
    """`env` as a monitored `VecEnv`, if the program uses Stable-Baselines3."""
    if "stable_baselines3" not in sys.modules or not isinstance(env, gym.Env):
        return env
    from stable_baselines3.common.env_util import is_wrapped
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv

    if horizon is not None and horizon != time_limit(env):
        env = gym.wrappers.TimeLimit(env, horizon)
    return DummyVecEnv([lambda: env if is_wrapped(env, Monitor) else Monitor(env)])


class Callbacks(Watcher):
    """Calls `BaseCallback`s and plain functions of (locals, globals), in Stable-Baselines3's order."""

    every_step = True

    def __init__(self, callback: Any, agent: Any, state: AgentState) -> None:
        self._all = list(callback) if isinstance(callback, list | tuple) else [callback]
        self._objects = [each for each in self._all if hasattr(each, "on_step")]
        for each in self._all:
            if each not in self._objects and not callable(each):
                raise TypeError(
                    f"callback must be a BaseCallback, a function of (locals, globals), or a list "
                    f"of those, not {each!r}."
                )
        self._agent, self._state, data = agent, state, state.data
        self._locals: dict[str, Any] = {"self": agent, "callback": callback}
        self._timesteps, self._episodes = data.timesteps, data.episodes
        self._stepped = False

    def started(self, budget: Budget) -> None:
        steps = None if budget.steps is None else self._agent.num_timesteps + budget.steps
        self._locals["total_timesteps"] = steps
        for each in self._objects:
            each.init_callback(self._agent)
            each.on_training_start(self._locals, {})
        for each in self._objects:
            each.on_rollout_start()

    def after_batch(self) -> bool:
        if not self._stepped:
            return True
        carry_on = True
        for each in self._all:
            if each in self._objects:
                each.update_locals(self._locals)
                carry_on &= bool(each.on_step())
            else:
                carry_on &= bool(each(self._locals, {}))
        return carry_on

    def finished(self) -> None:
        for each in self._objects:
            if hasattr(each, "model"):
                each.on_rollout_end()
                each.on_training_end()

    def read_batch(self) -> None:
        """Fill in the callbacks' locals. As in a `VecEnv`, an episode's end is followed by a reset."""
        data, collector = self._state.data, self._state.collector
        adapter, driver = collector.adapter, collector.driver
        ended, self._episodes = data.episodes > self._episodes, data.episodes
        self._stepped, self._timesteps = data.timesteps > self._timesteps, data.timesteps
        if not self._stepped:
            return
        if isinstance(driver, VectorDriver):
            (actions, results), dones = adapter.last_result, driver.ended
            infos = [_info(result, done) for result, done in zip(results, dones, strict=True)]
            self._state.start_or_resume()
            observations = driver.adapter.current_observations
        else:
            actions, results, dones = [adapter.last_result[0]], [adapter.last_result[1]], [ended]
            actions = actions if adapter.players else adapter.actions[0].batch(actions)
            infos = [_info(results[0], ended)]
            if ended and self._agent.ep_info_buffer:
                infos[0].setdefault("episode", self._agent.ep_info_buffer[-1])
            self._state.start_or_resume()
            observations = [adapter.first_observation if ended else results[0][0]]
        self._locals.update(
            actions=actions,
            new_obs=observations
            if adapter.players
            else adapter.observations[0].batch(observations),
            rewards=np.array([result[1] for result in results], float),
            dones=np.array(dones),
            infos=infos,
        )


def _info(result: tuple[Any, ...], done: bool) -> dict[str, Any]:
    """A step's `info` as a `VecEnv` gives it. An episode that the agent cuts short is truncated."""
    observation, _, terminated, _, info = result
    info = {**info, "TimeLimit.truncated": done and not terminated}
    info.pop(BY_METHOD, None)
    return {**info, "terminal_observation": copy.deepcopy(observation)} if done else info
