"""Plays all the sub-environments of a vector environment at once."""

import random
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from hf_agents._core.layout import END, START
from hf_agents._core.objectives import Objective
from hf_agents._data.counts import packed_row
from hf_agents._sources.drivers.assignment import NO_PAIR, Assignment, chooser
from hf_agents._sources.drivers.driver import BATCH_SECONDS, BATCH_STEPS, Driver, ReturnRow
from hf_agents._sources.environments.adapter import Transition
from hf_agents._sources.environments.observations import MaskedObservation
from hf_agents._sources.environments.vector_adapters import VectorAdapter
from hf_envs._wrapping import is_unaltered

_STOCK_VECTORS = "SyncVectorEnv", "AsyncVectorEnv", "DummyVecEnv", "SubprocVecEnv"


@dataclass(eq=False)
class _Episode:
    state: int
    first: int
    sub_env: int
    previous: int = START
    step: int = 0
    reward: float = 0.0  # With no discount.
    total: float = 0.0
    cost: float = 0.0
    over: bool = False


class VectorDriver(Driver):
    """All sub-environments step together, so each can overshoot a plan's limits by one step.

    Where they cannot be reset singly, cutting one episode short abandons the others. The
    transitions of an abandoned episode are valid, but keeping only the returns of those that ended
    first would be biased. So a return is recorded only for an episode that no other's cut can
    interrupt.
    """

    def __init__(self, adapter: VectorAdapter, objective: Objective, seed: int) -> None:
        super().__init__(adapter.index, objective)
        self.adapter, self.num_envs = adapter, adapter.num_envs
        self.ended = [False] * self.num_envs  # Whether each episode ended at the latest step.
        self._uniform = random.Random(seed).random
        self._running: list[_Episode | None] = [None] * self.num_envs
        # The episodes whose returns will be recorded, in the order in which they began.
        self._recorded: deque[_Episode] = deque()
        self._time_limit = adapter.time_limit
        # The first sub-environment gets the seed itself, so it can be replayed alone.
        is_stock = type(adapter.env.unwrapped).__name__ in _STOCK_VECTORS
        self._recorded_env = 0 if is_stock and is_unaltered(adapter.env) else None

    def start_or_resume(self) -> tuple[int, int]:
        self.index.require_room(3 * self.num_envs)
        waiting = [i for i, episode in enumerate(self._running) if episode is None]
        if len(waiting) == self.num_envs or (waiting and self.adapter.resets_singly):
            seed = self.adapter.seed
            for i, observed in zip(waiting, self.adapter.reset_sub_envs(waiting), strict=True):
                self._begin(i, observed, seed)
        first = next(filter(None, self._running))
        return first.state, first.step

    def _begin(self, i: int, observed: MaskedObservation, seed: int | None = None) -> None:
        if self._trace:
            self._trace.start(i, observed[0])
        state = self.adapter.locator.state(observed, 0)
        self._running[i] = episode = _Episode(state, state, i)
        self._starts.append(episode.state)
        if i == self._recorded_env:
            self.recording.add_reset(seed, episode.state)

    def forget_episodes(self) -> int:
        begun = self.begun()
        self.returns += [self._return_of(episode) for episode in self._recorded if episode.over]
        self._recorded.clear()
        self._running = [None] * self.num_envs
        return begun

    def _return_of(self, episode: _Episode) -> ReturnRow:
        return self._return(episode.total, episode.cost, episode.step, episode.state == END)

    def begun(self) -> int:
        return sum(episode.step > 0 for episode in filter(None, self._running))

    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        choose = self._chooser(assignment)
        steps, deadline = min(steps, BATCH_STEPS), time.monotonic() + BATCH_SECONDS
        while steps > 0 and episodes > 0 and not (assignment.finished or self.interrupted):
            before = self._episodes
            self._start_episodes(assignment.last_step)
            pairs = [choose(episode) if episode else NO_PAIR for episode in self._running]
            try:
                self._step(pairs, assignment.last_step)
            except BaseException:
                self.forget_episodes()  # The sub-environments' states are unknown.
                raise
            played, ended = self.num_envs - pairs.count(NO_PAIR), self._episodes - before
            assignment.advance(played, ended)
            steps, episodes = steps - played, episodes - ended
            if time.monotonic() > deadline:
                break

    def _chooser(self, assignment: Assignment) -> Callable[[_Episode], int]:
        if trace := self._trace:
            return lambda episode: trace.choose(assignment.fallback, episode.sub_env)
        choose = chooser(assignment, self.index, self._uniform, must_play=True)
        return lambda episode: choose(episode.state, episode.step, assignment.played)

    def _start_episodes(self, last_step: int) -> None:
        """Start episodes, and choose whose returns to record before anything is known of them."""
        safe = self.adapter.resets_singly or last_step == self._time_limit
        if self.returns_wanted and not (safe or self._recorded) and self.begun():
            self.restart()
        self.start_or_resume()
        if self.returns_wanted and (safe or not self.begun()):
            fresh = [episode for episode in filter(None, self._running) if episode.step == 0]
            self._recorded += fresh[: self.returns_wanted]
            self.returns_wanted = max(self.returns_wanted - len(fresh), 0)

    def _step(self, pairs: list[int], last_step: int) -> None:
        actions = self.index.layout.joint_actions
        results = self.adapter.step_sub_envs(
            [0 if pair == NO_PAIR else actions[pair] for pair in pairs]
        )
        self.ended, cut = [False] * self.num_envs, False
        for i, (transition, start) in enumerate(results):
            if (episode := self._running[i]) and transition:
                cost = self.adapter.last_cost(i) if self.objective.has_cost_limit else 0.0
                self._add_transition(episode, pairs[i], transition, cost, last_step)
                if i == self._recorded_env:
                    self.recording.add_step(pairs[i], episode.state, transition[1], cost)
                if episode.over:
                    self._running[i], self.ended[i] = None, True
                    cut |= transition[0] is not None and not transition[2]
            if start:
                self._begin(i, start)
        while self._recorded and self._recorded[0].over:
            self.returns.append(self._return_of(self._recorded.popleft()))
        if cut and not self.adapter.resets_singly:
            self.ended = [
                ended or bool(episode and episode.step)
                for ended, episode in zip(self.ended, self._running, strict=True)
            ]
            self.restart()

    def _add_transition(
        self, episode: _Episode, pair: int, transition: Transition, cost: float, last_step: int
    ) -> None:
        observed, reward, truncated = transition
        step = episode.step + 1
        last = truncated or step >= last_step
        state = END if observed is None else self.adapter.locator.state(observed, step, last)
        if self._trace:
            shown = self.adapter.last_result[1][episode.sub_env][0]
            self._trace.step(episode.sub_env, shown, observed is None)
        history = episode.previous, episode.first, episode.sub_env
        self._rows += packed_row(pair, reward, state, 1, episode.step, cost, *history)
        episode.reward += reward
        episode.total += reward * self.objective.gamma**episode.step
        episode.cost += cost * self.objective.gamma**episode.step
        episode.state, episode.step, episode.previous = state, step, pair
        if state == END or last:
            info = self.adapter.last_result[1][episode.sub_env][4]
            self._summarise(episode.reward, step, state == END or truncated, info)
            self._end_episode(step, state == END, truncated)
            episode.over = True
