"""Plays many copies of an environment at once."""

import random
import time
from collections import deque
from dataclasses import dataclass

from hf_agents._core.layout import END
from hf_agents._core.terms import Objective
from hf_agents._data.candidates import Return
from hf_agents._data.counts import packed_row
from hf_agents._sources.drivers.assignment import NO_PAIR, Assignment
from hf_agents._sources.drivers.choosing import chooser
from hf_agents._sources.drivers.driver import BATCH_SECONDS, BATCH_STEPS, Driver
from hf_agents._sources.environments.adapter import Transition
from hf_agents._sources.environments.locator import Scene
from hf_agents._sources.environments.vector_adapters import VectorAdapter


@dataclass(eq=False)
class _Episode:
    state: int
    step: int = 0
    total: float = 0.0
    over: bool = False


class VectorDriver(Driver):
    """All lanes step together, so a plan's limits can be overshot by one step of each.

    Where lanes cannot be reset singly, cutting one episode abandons the others. Their transitions
    are as good as any, but their totals are not, so only episodes that no cut can reach are scored.
    """

    def __init__(self, adapter: VectorAdapter, objective: Objective, seed: int) -> None:
        super().__init__(adapter.index, objective)
        self.adapter, self.num_envs = adapter, adapter.num_envs
        self.ended = [False] * self.num_envs  # At the latest step.
        self._uniform = random.Random(seed).random
        self._running: list[_Episode | None] = [None] * self.num_envs
        self._scored: deque[_Episode] = deque()  # In the order in which they began.
        self._time_limit = adapter.time_limit

    def position(self) -> tuple[int, int]:
        self.index.require_room(3 * self.num_envs)
        idle = [lane for lane, episode in enumerate(self._running) if episode is None]
        if len(idle) == self.num_envs or (idle and self.adapter.resets_singly):
            for lane, scene in zip(idle, self.adapter.reset_sub_envs(idle), strict=True):
                self._begin(lane, scene)
        first = next(filter(None, self._running))
        return first.state, first.step

    def _begin(self, lane: int, scene: Scene) -> None:
        self._running[lane] = episode = _Episode(self.adapter.locator.state(scene, 0))
        self._starts.append(episode.state)

    def forget_episodes(self) -> int:
        begun = self._begun()
        self.returns += [self._return_of(episode) for episode in self._scored if episode.over]
        self._scored.clear()
        self._running = [None] * self.num_envs
        return begun

    def _return_of(self, episode: _Episode) -> Return:
        return self._return(episode.total, episode.step, episode.state == END)

    def _begun(self) -> int:
        return sum(episode.step > 0 for episode in filter(None, self._running))

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        choose = chooser(assignment, self.index, self._uniform, must_play=True)
        steps, deadline = min(steps, BATCH_STEPS), time.monotonic() + BATCH_SECONDS
        while steps > 0 and episodes > 0 and not (assignment.finished or self.interrupted):
            before = self._episodes
            self._enlist(assignment.last_step)
            pairs = [
                choose(episode.state, episode.step, assignment.played) if episode else NO_PAIR
                for episode in self._running
            ]
            try:
                self._step(pairs, assignment.last_step)
            except BaseException:
                self.forget_episodes()  # Nobody knows where the lanes stand.
                raise
            played, ended = self.num_envs - pairs.count(NO_PAIR), self._episodes - before
            assignment.advance(played, ended)
            steps, episodes = steps - played, episodes - ended
            if time.monotonic() > deadline:
                break

    def _enlist(self, last_step: int) -> None:
        """Start episodes, and choose those to score before anything is known of how they go."""
        safe = self.adapter.resets_singly or last_step == self._time_limit
        if self.to_score and not (safe or self._scored) and self._begun():
            self.restart()
        self.position()
        if self.to_score and (safe or not self._begun()):
            fresh = [episode for episode in filter(None, self._running) if episode.step == 0]
            self._scored += fresh[: self.to_score]
            self.to_score = max(self.to_score - len(fresh), 0)

    def _step(self, pairs: list[int], last_step: int) -> None:
        actions = self.index.layout.joint_actions
        results = self.adapter.step_sub_envs(
            [0 if pair == NO_PAIR else actions[pair] for pair in pairs]
        )
        self.ended, cut = [False] * self.num_envs, False
        for lane, (transition, start) in enumerate(results):
            if (episode := self._running[lane]) and transition:
                self._follow(episode, pairs[lane], transition, last_step)
                if episode.over:
                    self._running[lane], self.ended[lane] = None, True
                    cut |= transition[0] is not None and not transition[2]
            if start:
                self._begin(lane, start)
        while self._scored and self._scored[0].over:
            self.returns.append(self._return_of(self._scored.popleft()))
        if cut and not self.adapter.resets_singly:
            self.ended = [
                ended or bool(episode and episode.step)
                for ended, episode in zip(self.ended, self._running, strict=True)
            ]
            self.restart()

    def _follow(self, episode: _Episode, pair: int, transition: Transition, last_step: int) -> None:
        scene, reward, truncated = transition
        step = episode.step + 1
        last = truncated or step >= last_step
        state = END if scene is None else self.adapter.locator.state(scene, step, last)
        self._rows += packed_row(pair, reward, state, 1, episode.step)
        episode.total += reward * self.objective.gamma**episode.step
        episode.state, episode.step = state, step
        if state == END or last:
            self._end_episode(step, state == END, truncated)
            episode.over = True
