"""Writes learning curves through Stable-Baselines3's logger, under that library's own keys."""

import importlib.util
import os
import sys
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.checks.declarations import check_declarations
from hf_agents._files.paths import PathLike, expanded
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._sources.drivers.driver import RECENT_EPISODES
from hf_agents._training.budget import Budget
from hf_agents._training.state import AgentState
from hf_agents._training.watchers import Watcher

_NOT_CURVES = "time/episodes", "time/time_elapsed", "time/total_timesteps"


class LearningCurves(Watcher):
    """Keeps the latest episodes' statistics, and dumps their means every few episodes."""

    def __init__(self, state: AgentState) -> None:
        self._state = state
        self.episodes: deque[dict[str, Any]] = deque(maxlen=RECENT_EPISODES)
        self._are_cut: deque[bool] = deque(maxlen=RECENT_EPISODES)
        self._successes: deque[Any] = deque(maxlen=RECENT_EPISODES)
        self._outputs: tuple[bool, PathLike | None, str] = False, None, ""
        self._has_given_logger, self._interval, self._due, self._uncounted = False, 0, 0, 0
        self._began, self._first_step = time.perf_counter(), state.data.timesteps
        self._certificate: Certificate | None = None  # Until it is dumped.

    @cached_property
    def logger(self) -> Any:
        from stable_baselines3.common.logger import HumanOutputFormat, Logger

        return Logger(None, [HumanOutputFormat(sys.stdout)] if self._outputs[0] else [])

    def use(self, logger: Any) -> None:
        self.logger, self._has_given_logger = logger, True

    def prepare(
        self, verbose: int, folder: PathLike | None, name: str, interval: int, reset: bool | None
    ) -> None:
        """Choose the outputs of one call to `learn`. With an `interval` of 0, nothing is dumped.

        Args:
            reset: `reset_num_timesteps`. Only False lets another agent's latest folder go on.
        """
        outputs = verbose > 0, folder, name
        if reset:
            self._uncounted = self._state.data.episodes
            for recent in (self.episodes, self._are_cut, self._successes):
                recent.clear()
        if not self._has_given_logger and (reset or outputs != self._outputs):
            if earlier := vars(self).pop("logger", None):
                earlier.close()
            if folder is not None:
                self.logger = _tensorboard_logger(verbose, folder, name, reset is not False)
            self._outputs = outputs
        has_output = self._has_given_logger or verbose > 0 or folder is not None
        self._interval = interval if has_output else 0
        self.wants_bounds = self._interval > 0

    def started(self, budget: Budget) -> None:
        self._began, self._first_step = time.perf_counter(), self._state.data.timesteps
        self._due = self._next_due()

    def _next_due(self) -> int:
        episodes, interval = self._state.data.episodes, self._interval
        return (
            episodes + interval - (episodes - self._uncounted) % interval if interval else UNLIMITED
        )

    def episodes_allowed(self) -> int:
        return max(self._due - self._state.data.episodes, 1)

    def read_batch(self) -> None:
        """A `Monitor`'s figures come first, since it may be inside a wrapper that changes rewards."""
        summaries, seconds = self._state.collector.driver.summaries, self._seconds()
        for reward, length, has_ended, monitored, is_success in summaries:
            is_monitored = isinstance(monitored, Mapping) and {"r", "l"} <= monitored.keys()
            own = {"r": reward, "l": length, "t": seconds}
            self.episodes.append(monitored if is_monitored and has_ended else own)
            self._are_cut.append(not has_ended and length != self._state.problem.horizon)
            if is_success is not None:
                self._successes.append(is_success)
        summaries.clear()

    def after_batch(self) -> bool:
        if self._state.data.episodes >= self._due:
            self._due = self._next_due()
            self.dump()
        return True

    def certified(self, certificate: Certificate) -> None:
        self._certificate = None
        if self._interval and not certificate.refuted:
            with suppress(ValueError):  # The data contradict a declaration, as `learn` will say.
                check_declarations(self._state.problem)
                self._certificate = certificate

    def dump_last_bounds(self) -> None:
        if self._interval and self._state.can_certify:
            self.certified(self._state.certificate())
            self.dump()

    def dump(self) -> None:
        figures, self._certificate = self._figures(), None
        if not _is_installed("stable_baselines3"):  # `verbose` needs no extra.
            print(", ".join(f"{key} {value:,.6g}" for key, value in figures.items()))
            return
        for key, value in figures.items():
            self.logger.record(key, value, exclude="tensorboard" if key in _NOT_CURVES else None)
        self.logger.dump(figures["time/total_timesteps"])

    def _figures(self) -> dict[str, Any]:
        data, seconds = self._state.data, self._seconds()
        figures: dict[str, Any] = {
            "time/episodes": data.episodes - self._uncounted,
            "time/total_timesteps": data.timesteps - self._state.uncounted_steps,
            "time/time_elapsed": int(seconds),
            "time/fps": int((data.timesteps - self._first_step) / seconds),
        }
        if self.episodes:
            # An episode that the agent has cut short must not pass for one of another library's.
            prefix = "rollout/cut_ep" if any(self._are_cut) else "rollout/ep"
            figures[f"{prefix}_rew_mean"] = np.mean([each["r"] for each in self.episodes])
            figures[f"{prefix}_len_mean"] = np.mean([each["l"] for each in self.episodes])
        if self._successes:
            figures["rollout/success_rate"] = np.mean(self._successes)
        for name in ("lower", "upper", "gap") if self._certificate else ():
            if np.isfinite(bound := getattr(self._certificate, name)):
                figures[f"certificate/{name}"] = bound
        return figures

    def _seconds(self) -> float:
        return max(time.perf_counter() - self._began, sys.float_info.epsilon)


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _tensorboard_logger(verbose: int, folder: PathLike, name: str, is_new_run: bool) -> Any:
    """A new run gets the next folder, such as `run_2`. Any other goes on in the latest."""
    if not (_is_installed("stable_baselines3") and _is_installed("tensorboard")):
        raise ValueError(
            "tensorboard_log needs Stable-Baselines3 and TensorBoard. Install hf-agents with its "
            "[sb3] extra."
        )
    from stable_baselines3.common.utils import configure_logger

    return configure_logger(verbose, os.fspath(expanded(folder)), name, is_new_run)
