"""Calls Stable-Baselines3's callbacks as it would, without importing it."""

import time
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._agents.state import AgentState
from hf_agents._agents.training import Budget, Watcher
from hf_agents._boundary.vector_ports import VectorPort
from hf_envs._wrapping import wrappers


class Callbacks(Watcher):
    """Calls `BaseCallback`s and plain functions of (locals, globals), in Stable-Baselines3's order."""

    every_step = True

    def __init__(self, callback: Any, agent: Any, state: AgentState) -> None:
        collector, self._state = state.collector, state
        self._all = list(callback) if isinstance(callback, list | tuple) else [callback]
        self._objects = [each for each in self._all if hasattr(each, "on_step")]
        for each in self._all:
            if each not in self._objects and not callable(each):
                raise TypeError(
                    f"callback must be a BaseCallback, a function of (locals, globals), or a list "
                    f"of those, not {each!r}."
                )
        self._agent, self._collector, seen = agent, collector, collector.experience
        self._locals: dict[str, Any] = {"self": agent, "callback": callback}
        self._timesteps, self._episodes = seen.timesteps, seen.episodes
        self._totals_at_reset = seen.total_reward, seen.timesteps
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
        collector, seen = self._collector, self._collector.experience
        ended, self._episodes = seen.episodes > self._episodes, seen.episodes
        if seen.timesteps == self._timesteps:
            return True
        self._timesteps = seen.timesteps
        names = "actions", "new_obs", "rewards", "dones", "infos"
        self._locals.update(zip(names, self._last_step(ended), strict=True))
        episodes: deque = self._agent.ep_info_buffer
        episodes.extend(info["episode"] for info in self._locals["infos"] if "episode" in info)

        (clocks, streams), predictions = self._traces(), self._state.predictions
        carry_on = True
        for each in self._all:
            if each in self._objects:
                each.update_locals(self._locals)
                carry_on &= bool(each.on_step())
            else:
                carry_on &= bool(each(self._locals, {}))
        evaluated = self._state.predictions > predictions + 1
        if self._traces() != (clocks, streams) or (evaluated and not any(clocks)):
            collector.reclaim_env()  # The callback has, or may have, played in it.
            self._totals_at_reset = seen.total_reward, seen.timesteps
        return carry_on

    def finished(self) -> None:
        for each in self._objects:
            if hasattr(each, "model"):
                each.on_rollout_end()
                each.on_training_end()

    def _last_step(self, ended: bool) -> tuple[Any, ...]:
        seen, port = self._collector.experience, self._collector.port
        if isinstance(port, VectorPort):
            return port.last
        action, (observation, reward, _, _, info) = port.last
        if ended:
            total, steps = self._totals_at_reset
            seconds = time.monotonic() - self._began
            summary = {
                "r": seen.total_reward - total,
                "l": seen.timesteps - steps,
                "t": seconds,
            }
            info = {"episode": summary, **info}
            self._totals_at_reset = seen.total_reward, seen.timesteps
        if port.players:
            actions, observations = [action], [observation]
        else:
            actions = port.actions[0].batch([action])
            observations = port.observations[0].batch([observation])
        return actions, observations, np.array([reward], float), np.array([ended]), [info]

    def _traces(self) -> tuple[list[int], list[Any]]:
        """The step counters and the random states that show in this process."""
        env = self._agent.env
        lanes = getattr(env.unwrapped, "envs", [env] if isinstance(env, gym.Env) else [])
        clocks = [vars(layer).get("_elapsed_steps") for lane in lanes for layer in wrappers(lane)]
        clocks += [getattr(vars(lane.unwrapped).get("_episode"), "steps", None) for lane in lanes]
        streams = [repr(lane.np_random.bit_generator.state) for lane in lanes]
        return [clock for clock in clocks if clock is not None], streams
