"""A driver plays plans in an environment and gathers the samples. The plainest steps one environment."""

import random
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import END, START
from hf_agents._core.objectives import Objective
from hf_agents._data.counts import ROW, Batch, Samples, batch_of, packed_row
from hf_agents._data.dataset import Recording
from hf_agents._data.states import StateIndex
from hf_agents._policies.fallback import Fallback
from hf_agents._sources.drivers.assignment import NO_PAIR, Assignment, chooser
from hf_agents._sources.environments.adapter import Adapter
from hf_envs._spaces import Codec

NO_EPISODE = -1
# An episode's total reward, its tail as in `Returns`, and its cost.
ReturnRow = tuple[float, float, float]
TOTAL, TAIL, COST = range(3)  # Its columns.
BATCH_STEPS = 8192
RECENT_EPISODES = 100  # A learning curve is a mean over this many.
BATCH_SECONDS = 1  # Checkpoints and progress wait for the end of a batch, however slow a step is.


class Summary(NamedTuple):
    """An episode, as a learning curve needs it."""

    reward: float  # With no discount.
    length: int
    has_ended: bool  # Whether the environment ended it.
    monitored: Any = None  # What its last `info` had under "episode" and "is_success".
    is_success: Any = None


class Trace:
    """Keeps continuous observations, which state numbers do not tell apart."""

    def __init__(self, codec: Codec) -> None:
        self._vector = codec.vector
        self._present: dict[int, np.ndarray] = {}  # By sub-environment.
        self._rows: list[tuple[np.ndarray, np.ndarray]] = []

    def start(self, sub_env: int, observation: Any) -> None:
        self._present[sub_env] = self._vector(observation)

    def step(self, sub_env: int, observation: Any, terminated: bool) -> None:
        """A terminal observation that is None, or not finite, is taken to be the one before."""
        before = self._present[sub_env]
        with suppress(ValueError) if terminated else nullcontext():
            self._present[sub_env] = self._vector(observation)
        self._rows.append((before, self._present[sub_env]))

    def choose(self, fallback: Fallback, sub_env: int = 0) -> int:
        """The action that a plan prefers. With one state, that is also its pair."""
        if isinstance(fallback, np.ndarray):
            return int(fallback.argmax())
        return int(fallback.preferences(self._present[sub_env][None]).argmax())

    def added_to(self, batch: Batch) -> Batch:
        rows, self._rows = np.array(self._rows), []
        return (
            batch._replace(observations=rows[:, 0], next_observations=rows[:, 1])
            if len(rows)
            else batch
        )


class Driver(ABC):
    """Plays assignments, and buffers the transitions until `take` is called, even after an error."""

    num_envs = 1  # How many episodes run at once.
    keeps_histories = True
    keeps_steps = False  # Whether only a run of consecutive steps may be merged into one row.

    def __init__(self, index: StateIndex, objective: Objective) -> None:
        self.index = index
        self.objective = objective
        self.interrupted = False  # Set from a signal handler, to end `play` soon.
        self.returns_wanted = 0  # How many of the next episodes are to be added to `returns`.
        self.returns: Any = []  # A list of `ReturnRow`, or in the simulator an array of them.
        self.summaries: deque[Summary] = deque(maxlen=RECENT_EPISODES)
        self.recording = Recording()  # Of one environment. The collector hands over the dataset's.
        self._rows: Any = bytearray()  # Any buffer of type `ROW`.
        self._starts: Any = []
        self._episodes = 0
        self._trace = Trace(index.codecs[0]) if index.is_continuous else None

    @abstractmethod
    def start_or_resume(self) -> tuple[int, int]:
        """The current state and step, after starting an episode if none is running."""

    @abstractmethod
    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        """Play until the assignment ends, or for at most `steps` and `episodes`. It may stop sooner."""

    @abstractmethod
    def begun(self) -> int:
        """How many running episodes have taken a step."""

    @abstractmethod
    def forget_episodes(self) -> int:
        """Drop the running episodes, and return how many of them had taken a step."""

    def restart(self) -> None:
        """Abandon the running episodes, which count as finished."""
        self._episodes += self.forget_episodes()

    def take(self) -> Samples:
        """Hand over what has been played since the last call."""
        rows, starts = np.frombuffer(self._rows, ROW), np.array(self._starts, np.int64)
        batch = batch_of(rows, starts, self._episodes, self.index.layout)
        self._rows, self._starts, self._episodes = bytearray(), [], 0
        costs = rows["cost"].copy() if self.objective.has_cost_limit else None
        if self._trace:
            return Samples(self._trace.added_to(batch))
        return Samples(batch, costs, rows["history"] if self.keeps_histories else None)

    def _return(self, total: float, cost: float, steps: int, terminated: bool) -> ReturnRow:
        return total, 0.0 if terminated else self.objective.tail_after(steps), cost

    def _summarise(self, reward: float, length: int, has_ended: bool, info: Any) -> None:
        shown = info.get("episode"), info.get("is_success")
        self.summaries.append(Summary(reward, length, has_ended, *shown))

    def _end_episode(self, steps: int, terminated: bool, truncated: bool) -> None:
        """Count an episode. If it neither terminated nor was truncated, the plan cut it short."""
        self._episodes += 1
        if (terminated or truncated) and (error := self._early_ending(steps, terminated)):
            raise error

    def _early_ending(self, step: int, terminated: bool) -> ValueError | None:
        """The error to raise if the environment may not end an episode after `step` steps."""
        horizon = self.objective.horizon
        if not self.objective.is_episodic:
            return ValueError(
                "The environment ended an episode, but this learner is for tasks that never end. "
                "Use an episodic learner, such as horizon-free, and give a horizon."
            )
        if terminated or horizon is None or step >= horizon:
            return None
        return ValueError(
            f"The environment truncated an episode after {step} steps, before the horizon of "
            f"{horizon}. Pass horizon={step}, or raise the environment's time limit."
        )


class SteppingDriver(Driver):
    def __init__(self, adapter: Adapter, objective: Objective, seed: int) -> None:
        super().__init__(adapter.index, objective)
        self.adapter = adapter
        self._uniform = random.Random(seed).random  # For single draws, it is quicker than NumPy.
        self._state, self._step, self._totals = NO_EPISODE, 0, (0.0, 0.0)
        self._previous, self._first = START, NO_EPISODE  # The running episode's `HISTORY`.
        self._reward = 0.0  # The running episode's sum, with no discount.

    def start_or_resume(self) -> tuple[int, int]:
        if self._state == NO_EPISODE:
            self.index.require_room()
            seed = self.adapter.seed
            observed = self.adapter.reset()
            if self._trace:
                self._trace.start(0, observed[0])
            self._state, self._step = self.adapter.locator.state(observed, 0), 0
            self._starts.append(self._state)
            self._previous, self._first, self._reward = START, self._state, 0.0
            self.recording.add_reset(seed, self._state)
        return self._state, self._step

    def begun(self) -> int:
        return int(self._state != NO_EPISODE and self._step > 0)

    def forget_episodes(self) -> int:
        begun, self._state = self.begun(), NO_EPISODE
        return begun

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        # This loop is all that learning adds to `env.step`, hence the locals.
        choose, locate = chooser(assignment, self.index, self._uniform), self.adapter.locator.state
        if trace := self._trace:
            choose = lambda *_: trace.choose(assignment.fallback)  # noqa: E731
        step_env, record, recording = self.adapter.step, self._rows.extend, self.recording
        joint_actions, last_step = self.index.layout.joint_actions, assignment.last_step
        played, ended, gamma = assignment.played, 0, self.objective.gamma
        enough = played + min(steps, assignment.steps_left, BATCH_STEPS)
        episodes = min(episodes, assignment.episodes_left)
        deadline = time.monotonic() + BATCH_SECONDS
        self.index.require_room()
        state, step = self.start_or_resume()
        total, spent = self._totals if step else (0.0, 0.0)
        cost, constrained = 0.0, self.objective.has_cost_limit
        self._state = NO_EPISODE  # After an error, the environment's state is unknown.

        while played < enough and ended < episodes and not self.interrupted:
            if state == NO_EPISODE:
                (state, step), self._state = self.start_or_resume(), NO_EPISODE
            if (pair := choose(state, step, played)) == NO_PAIR:
                break
            observed, reward, truncated = step_env(joint_actions[pair])
            if constrained:
                cost = self.adapter.last_cost()
                spent += cost * gamma**step
            last = truncated or step + 1 >= last_step
            state = END if observed is None else locate(observed, step + 1, last)
            if trace:
                trace.step(0, self.adapter.last_result[1][0], observed is None)
            record(packed_row(pair, reward, state, 1, step, cost, self._previous, self._first, 0))
            self._previous = pair
            if recording.has_room:
                recording.add_step(pair, state, reward, cost)
            if reward:
                total += reward * gamma**step
                self._reward += reward
            step += 1
            played += 1
            if state == END or last:
                ended += 1
                info = self.adapter.last_result[1][4]
                self._summarise(self._reward, step, state == END or truncated, info)
                self._end_episode(step, state == END, truncated)
                if self.returns_wanted:
                    self.returns.append(self._return(total, spent, step, state == END))
                    self.returns_wanted -= 1
                state, total, spent = NO_EPISODE, 0.0, 0.0
            if played % 16 == 0 and time.monotonic() > deadline:
                break

        self._state, self._step, self._totals = state, step, (total, spent)
        assignment.advance(played - assignment.played, ended)
