"""Plays many copies of an environment at once."""

import math
import random
import time

from hf_agents._boundary.vector_ports import LaneStep, Seen, VectorPort
from hf_agents._core.counts import packed_row
from hf_agents._core.layout import END
from hf_agents._drivers.assignment import NO_PAIR, UNLIMITED, Assignment, draw, substitute
from hf_agents._drivers.driver import BATCH_SECONDS, BATCH_STEPS, NO_EPISODE, Driver


class VectorDriver(Driver):
    """All lanes step together, so a plan's limits can be overshot by one step of each."""

    def __init__(self, port: VectorPort, seed: int) -> None:
        super().__init__(port.index, port.horizon)
        self.port = port
        self.lanes = port.env.num_envs
        self._uniform = random.Random(seed).random
        self._states, self._steps = [NO_EPISODE] * self.lanes, [0] * self.lanes
        self._totals = [math.nan] * self.lanes  # NaN where the episode is not scored.

    def position(self) -> tuple[int, int]:
        self.index.require_room(3 * self.lanes)
        if idle := [lane for lane, state in enumerate(self._states) if state == NO_EPISODE]:
            for lane, seen in zip(idle, self.port.reset_lanes(idle), strict=True):
                self._begin(lane, seen)
        return self._states[0], self._steps[0]

    def _begin(self, lane: int, seen: Seen) -> None:
        self._states[lane], self._steps[lane] = self.port.opening(self.port.state_of(*seen)), 0
        self._starts.append(self._states[lane])

    def forget_episodes(self) -> int:
        lanes = zip(self._states, self._steps, strict=True)
        begun = sum(state != NO_EPISODE and step > 0 for state, step in lanes)
        self._states = [NO_EPISODE] * self.lanes
        return begun

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        layout, unrank = self.index.layout, self.port.actions[0].unrank
        steps, deadline = min(steps, BATCH_STEPS), time.monotonic() + BATCH_SECONDS
        while steps > 0 and episodes > 0 and not (assignment.finished or self.interrupted):
            self.position()
            assignment.cover(layout.num_pairs)
            pairs = [self._pick(assignment, lane) for lane in range(self.lanes)]
            self._states = [NO_EPISODE] * self.lanes  # Until the step is known to have worked.
            outcomes = self.port.step_lanes([unrank(layout.joint_actions[pair]) for pair in pairs])
            ended = sum(
                self._follow(lane, pairs[lane], outcome, assignment.last_step)
                for lane, outcome in enumerate(outcomes)
            )
            assignment.advance(self.lanes, ended)
            steps, episodes = steps - self.lanes, episodes - ended
            if time.monotonic() > deadline:
                break

    def _pick(self, assignment: Assignment, lane: int) -> int:
        state, strategy, tried = self._states[lane], assignment.strategy, assignment.tried
        first = self.index.layout.first_pair[state]
        width = self.index.layout.first_pair[state + 1] - first
        pair = first
        if state < assignment.planned_states:
            choice = strategy.choices[strategy.run_at(self._steps[lane]), state]
            pair += draw(int(choice), strategy.mixtures, width, self._uniform())
        if tried[pair] >= assignment.limits[pair]:
            options = tried, first, width
            other = substitute(*options, assignment.patience, assignment.played, self._uniform())
            assignment.spent |= other == NO_PAIR
            if other != NO_PAIR:
                pair = other
            elif state >= assignment.planned_states:
                pair = substitute(*options, UNLIMITED, 0, self._uniform())
        tried[pair] += 1
        return pair

    def _follow(self, lane: int, pair: int, outcome: LaneStep, last_step: int) -> bool:
        """Record one lane's step, and return whether its episode ended."""
        state = END if outcome.terminated else self.port.state_of(*outcome.reached)
        self._rows += packed_row(pair, float(outcome.reward), state, 1, self._steps[lane])
        if self._steps[lane] == 0:
            self._totals[lane] = 0.0 if self.to_score > 0 else math.nan
            self.to_score = max(self.to_score - 1, 0)
        self._totals[lane] += float(outcome.reward)
        self._steps[lane] += 1
        over = state == END or outcome.truncated
        if not over and self._steps[lane] < last_step:
            self._states[lane] = state
            return False
        self._episodes += 1
        if over and (error := self._early_ending(self._steps[lane], state == END)):
            raise error
        if not math.isnan(self._totals[lane]):
            self.returns.append(self._totals[lane])
        if outcome.restarted is not None:
            self._begin(lane, outcome.restarted)
        return True
