"""Plays one environment through its own `step`."""

import random
import time

from hf_agents._core.layout import END, START
from hf_agents._core.objectives import Objective
from hf_agents._data.counts import packed_row
from hf_agents._sources.drivers.assignment import NO_PAIR, Assignment, chooser
from hf_agents._sources.drivers.driver import BATCH_SECONDS, BATCH_STEPS, NO_EPISODE, Driver
from hf_agents._sources.environments.adapter import Adapter


class SteppingDriver(Driver):
    def __init__(self, adapter: Adapter, objective: Objective, seed: int) -> None:
        super().__init__(adapter.index, objective)
        self.adapter = adapter
        self._uniform = random.Random(seed).random  # For single draws, it is quicker than NumPy.
        self._state, self._step, self._totals = NO_EPISODE, 0, (0.0, 0.0)
        self._previous, self._first = START, NO_EPISODE  # The running episode's `HISTORY`.
        self.episode_reward = 0.0  # The latest episode's sum, with no discount.

    def position(self) -> tuple[int, int]:
        if self._state == NO_EPISODE:
            self.index.require_room()
            seed = self.adapter.seed
            self._state, self._step = self.adapter.locator.state(self.adapter.reset(), 0), 0
            self._starts.append(self._state)
            self._previous, self._first, self.episode_reward = START, self._state, 0.0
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
        step_env, record, recording = self.adapter.step, self._rows.extend, self.recording
        joint_actions, last_step = self.index.layout.joint_actions, assignment.last_step
        played, ended, gamma = assignment.played, 0, self.objective.gamma
        enough = played + min(steps, assignment.steps_left, BATCH_STEPS)
        episodes = min(episodes, assignment.episodes_left)
        deadline = time.monotonic() + BATCH_SECONDS
        self.index.require_room()
        state, step = self.position()
        total, spent = self._totals if step else (0.0, 0.0)
        cost, constrained = 0.0, self.objective.has_cost_limit
        self._state = NO_EPISODE  # After an error, the environment's state is unknown.

        while played < enough and ended < episodes and not self.interrupted:
            if state == NO_EPISODE:
                (state, step), self._state = self.position(), NO_EPISODE
            if (pair := choose(state, step, played)) == NO_PAIR:
                break
            observed, reward, truncated = step_env(joint_actions[pair])
            if constrained:
                cost = self.adapter.last_cost()
                spent += cost * gamma**step
            last = truncated or step + 1 >= last_step
            state = END if observed is None else locate(observed, step + 1, last)
            record(packed_row(pair, reward, state, 1, step, cost, self._previous, self._first, 0))
            self._previous = pair
            if recording.has_room:
                recording.add_step(pair, state, reward, cost)
            if reward:
                total += reward * gamma**step
                self.episode_reward += reward
            step += 1
            played += 1
            if state == END or last:
                ended += 1
                self._end_episode(step, state == END, truncated)
                if self.returns_wanted:
                    self.returns.append(self._return(total, spent, step, state == END))
                    self.returns_wanted -= 1
                state, total, spent = NO_EPISODE, 0.0, 0.0
            if played % 16 == 0 and time.monotonic() > deadline:
                break

        self._state, self._step, self._totals = state, step, (total, spent)
        assignment.advance(played - assignment.played, ended)
