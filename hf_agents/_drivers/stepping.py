"""Plays one environment through its own `step`."""

import random
import time

from hf_agents._boundary.port import Port
from hf_agents._core.counts import packed_row
from hf_agents._core.layout import END
from hf_agents._drivers.assignment import NO_PAIR, UNLIMITED, Assignment, draw, substitute
from hf_agents._drivers.driver import BATCH_SECONDS, BATCH_STEPS, NO_EPISODE, Driver


class SteppingDriver(Driver):
    def __init__(self, port: Port, seed: int) -> None:
        super().__init__(port.index, port.horizon)
        self.port = port
        self._uniform = random.Random(seed).random  # One by one, it is quicker than NumPy's.
        self._state, self._step, self._total = NO_EPISODE, 0, 0.0

    def position(self) -> tuple[int, int]:
        if self._state == NO_EPISODE:
            self.index.require_room()
            self._state, self._step = self.port.reset(), 0
            self._starts.append(self._state)
        return self._state, self._step

    def forget_episodes(self) -> int:
        begun = self._state != NO_EPISODE and self._step > 0
        self._state = NO_EPISODE
        return int(begun)

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        # This loop is all that learning adds to `env.step`, hence the locals and the memoryviews.
        layout, step_port, record = self.index.layout, self.port.step, self._rows.extend
        first_pair, joint_actions = layout.first_pair, layout.joint_actions
        run_ends = [*assignment.strategy.starts[1:].tolist(), UNLIMITED]
        choices = assignment.strategy.choices.ravel().data
        mixtures, row_length = assignment.strategy.mixtures.data, assignment.planned_states
        tried, limits = assignment.tried.data, assignment.limits.data
        planned, last_step = assignment.planned_states, assignment.last_step
        steps = min(steps, assignment.steps_left, BATCH_STEPS)
        episodes = min(episodes, assignment.episodes_left)
        played = ended = run = 0
        deadline = time.monotonic() + BATCH_SECONDS
        self.index.require_room()
        state, step = self.position()
        total = self._total if step else 0.0
        self._state = NO_EPISODE  # After an error, nobody knows where the environment stands.

        while played < steps and ended < episodes and not self.interrupted:
            if state == NO_EPISODE:
                (state, step), self._state, run = self.position(), NO_EPISODE, 0
            while step >= run_ends[run]:
                run += 1
            pair = first = first_pair[state]
            if state < planned:
                choice = choices[run * row_length + state]
                if choice < 0:
                    choice = draw(choice, mixtures, first_pair[state + 1] - first, self._uniform())
                pair += choice
            else:
                self.index.require_room()
                assignment.cover(layout.num_pairs)
                tried, limits = assignment.tried.data, assignment.limits.data
            if tried[pair] >= limits[pair]:
                width, so_far = first_pair[state + 1] - first, assignment.played + played
                pair = substitute(tried, first, width, assignment.patience, so_far, self._uniform())
                if pair == NO_PAIR:
                    assignment.spent = True
                    break

            state, reward, truncated = step_port(joint_actions[pair])
            record(packed_row(pair, reward := float(reward), state, 1, step))
            total += reward
            tried[pair] += 1
            step += 1
            played += 1
            if state == END or truncated or step >= last_step:
                self._episodes += 1
                ended += 1
                if (state == END or truncated) and (
                    error := self._early_ending(step, state == END)
                ):
                    raise error
                if self.to_score:
                    self._score([total])
                state, total = NO_EPISODE, 0.0
            if played % 16 == 0 and time.monotonic() > deadline:
                break

        self._state, self._step, self._total = state, step, total
        assignment.advance(played, ended)
