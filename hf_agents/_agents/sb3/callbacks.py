"""Calls Stable-Baselines3's callbacks as it would, without importing it."""

import copy
import time
from typing import Any

import numpy as np

from hf_agents._sources.drivers.stepping import SteppingDriver
from hf_agents._sources.drivers.vector import VectorDriver
from hf_agents._training.budget import Budget
from hf_agents._training.collector import Collector
from hf_agents._training.progress import Watcher
from hf_envs._masks import BY_METHOD


class Callbacks(Watcher):
    """Calls `BaseCallback`s and plain functions of (locals, globals), in Stable-Baselines3's order."""

    every_step = True

    def __init__(self, callback: Any, agent: Any, collector: Collector) -> None:
        self._all = list(callback) if isinstance(callback, list | tuple) else [callback]
        self._objects = [each for each in self._all if hasattr(each, "on_step")]
        for each in self._all:
            if each not in self._objects and not callable(each):
                raise TypeError(
                    f"callback must be a BaseCallback, a function of (locals, globals), or a list "
                    f"of those, not {each!r}."
                )
        self._agent, self._collector, data = agent, collector, collector.data
        self._locals: dict[str, Any] = {"self": agent, "callback": callback}
        self._timesteps, self._episodes = data.timesteps, data.episodes
        self._stepped = False
        self._began = time.monotonic()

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
        data, adapter, driver = (
            self._collector.data,
            self._collector.adapter,
            self._collector.driver,
        )
        ended, self._episodes = data.episodes > self._episodes, data.episodes
        self._stepped, self._timesteps = data.timesteps > self._timesteps, data.timesteps
        if not self._stepped:
            return
        if isinstance(driver, VectorDriver):
            (actions, results), dones = adapter.last_result, driver.ended
            infos = [_info(result, done) for result, done in zip(results, dones, strict=True)]
            self._collector.position()
            observations = driver.adapter.current_observations
        else:
            actions, results, dones = [adapter.last_result[0]], [adapter.last_result[1]], [ended]
            actions = actions if adapter.players else adapter.actions[0].batch(actions)
            infos = [_info(results[0], ended)]
            if ended:
                infos[0].setdefault("episode", self._statistics())
            self._collector.position()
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
        self._agent.ep_info_buffer.extend(info["episode"] for info in infos if "episode" in info)

    def _statistics(self) -> dict[str, Any]:
        """Those of the episode that has just ended, as a `Monitor` would give them."""
        driver, seconds = self._collector.driver, time.monotonic() - self._began
        assert isinstance(driver, SteppingDriver)
        return {"r": driver.episode_reward, "l": driver.adapter.steps, "t": seconds}


def _info(result: tuple[Any, ...], done: bool) -> dict[str, Any]:
    """A step's `info` as a `VecEnv` gives it. An episode that the agent cuts short is truncated."""
    observation, _, terminated, _, info = result
    info = {**info, "TimeLimit.truncated": done and not terminated}
    info.pop(BY_METHOD, None)
    return {**info, "terminal_observation": copy.deepcopy(observation)} if done else info
