"""Algorithms 4 to 6: reward-free exploration that keeps the key states."""

import math
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.counts import Batch, Counts
from hf_agents._core.learner import Moment, Plan
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._learners.paper.boxes import Boxes, iota_for
from hf_agents._learners.paper.constants import Constants
from hf_agents._learners.paper.reference_model import ReferenceModel
from hf_agents._planning.limits import Limits
from hf_agents._planning.sweep import sweep

_ANY = 2**60


class Exploration:
    """Each episode seeks an omitted pair for d steps, and spends the other d' on it.

    1. seek: follow the plan most likely to meet a state with an omitted pair (s1, a1).
    2. If some pair (s, a) is easy to reach and revisit but little known (Algorithm 5), approach s
       for d1 steps and then revisit (s, a) for d2.
    3. Otherwise collect samples of (s1, a1) for d' steps (Algorithm 6). After enough collections,
       the pair is no longer omitted.
    4. wander: act uniformly until the episode ends.

    With `generative`, every pair is sampled H times instead, and none is omitted.
    """

    def __init__(self, task: Task, counts: Counts, generative: bool) -> None:
        self.task, self.counts, self.generative = task, counts, generative
        self.episodes = 0
        self._collections = np.zeros(0, np.int64)
        self._removed = np.zeros(0, bool)
        self._begin_episode()

    def _begin_episode(self) -> None:
        self._phase, self._deadline = "seek", 0
        self._seeking: Strategy | None = None
        self._route = self._loop = np.zeros(0, np.int64)
        self._known = np.zeros((0, 0), bool)
        self._target = 0

    @property
    def omitted(self) -> np.ndarray:
        return ~padded(self._removed, self.task._index.layout.num_pairs)

    def plan(self, now: Moment, constants: Constants, epsilon: float, delta: float) -> Plan | None:
        task, menu = self.task, self.task._menus.joint
        if self.generative:
            self._removed = np.ones(len(menu.actions), bool)
            sampling = Plan(task._policy(Strategy.uniform(menu)), samples=task._steps)
            return None if self.episodes else sampling
        if now.step == 0:
            # By then, a start state that is likelier than epsilon has probably been seen.
            thorough = self.episodes >= math.log(1 / delta) / epsilon and not self.omitted.any()
            if self.episodes >= constants.exploration_episodes or (
                constants.stop_early and thorough
            ):
                return None
            self._begin_episode()

        if self._phase == "seek":
            here = np.arange(menu.first[now.state], menu.first[now.state + 1])
            if len(candidates := here[self.omitted[here]]):
                self._collections = padded(self._collections, len(menu.actions))
                self._examine(candidates[self._collections[candidates].argmin()], now, constants)
            elif now.step < constants.seek_steps and self.omitted.any():
                return self._seek(now, constants, delta)
        if self._phase == "approach" and now.state == self._target:
            self._phase, self._deadline = "revisit", now.step + constants.revisit_steps

        if self._phase == "seek" or now.step >= self._deadline:
            self._phase = "wander"
            return Plan(task._policy(Strategy.uniform(menu)), episodes=1)
        if self._phase == "approach":
            return self._approach(now)
        loop = task._policy(Strategy.pure(padded(self._loop, task.num_states)))
        return Plan(loop, steps=self._deadline - now.step, episodes=1)

    def _seek(self, now: Moment, constants: Constants, delta: float) -> Plan:
        task, menu = self.task, self.task._menus.joint
        if self._seeking is None:
            iota = iota_for(task, constants.exploration_episodes, delta)
            boxes = Boxes(task, self.counts, self.omitted, iota, constants.exploration_width)
            steps, limits = constants.seek_steps + 1, Limits(1.0, 1.0)
            menus = task._menus.controlled_by(0)
            self._seeking = sweep(boxes.for_reaching(), menus, steps, limits, 0).free
        stops = np.logical_or.reduceat(self.omitted, menu.first[:-1])[menu.owners()]
        visits, steps = np.where(stops, 0, _ANY), constants.seek_steps - now.step
        return Plan(task._policy(self._seeking), visits, steps, episodes=1)

    def _examine(self, pair: int, now: Moment, constants: Constants) -> None:
        """Choose between Algorithms 5 and 6 for the omitted pair that was found."""
        d2, remaining = constants.revisit_steps, self.task._steps - constants.seek_steps
        model = ReferenceModel(self.counts, constants.known_count, 1 - 1 / d2)
        level = constants.trigger_factor * constants.known_count
        unsure = model.known[:, :-1].sum(axis=1) < self.task._index.declared_states
        first = self.task._menus.joint.first
        for state in range(self.task.num_states) if d2 > 1 else [now.state]:
            route, u = model.reaching(state, pair)
            for other in (
                range(first[state], first[state + 1]) if u >= constants.reach_threshold else ()
            ):
                if unsure[other] and model.known_totals[other] <= level * u * d2:  # v ≤ d2
                    loop, v = model.revisiting(other)
                    if model.known_totals[other] <= level * u * v:
                        self._phase, self._deadline = "approach", now.step + remaining - d2
                        self._route, self._loop, self._target = route, loop, state
                        self._known = model.known
                        return
        self._phase, self._deadline = "collect", now.step + max(remaining, 1)
        self._loop, _ = model.revisiting(pair)
        self._collections[pair] += 1
        self._removed = self._collections >= constants.removal_count

    def _approach(self, now: Moment) -> Plan:
        """Up to the next change of state, so that an unknown triple is noticed at once."""
        pair = self.task._menus.joint.first[now.state] + self._route[now.state]
        visits = np.zeros(self.task._index.layout.num_pairs, np.int64)
        visits[pair] = _ANY if self._known[pair, now.state] else 1
        route = self.task._policy(Strategy.pure(padded(self._route, self.task.num_states)))
        return Plan(route, visits, self._deadline - now.step, episodes=1)

    def observe(self, batch: Batch) -> None:
        self.episodes += batch.episodes
        if self._phase == "approach":
            pairs, successors = self._known.shape
            familiar = (batch.next_states < successors - 1).all() and (batch.pairs < pairs).all()
            if not (familiar and self._known[batch.pairs, batch.next_states].all()):
                self._deadline, self._phase = 0, "wander"

    def state_dict(self) -> dict[str, Any]:
        """A loaded agent begins a new episode, so the phase need not be kept."""
        return {
            "episodes": self.episodes,
            "collections": self._collections,
            "removed": self._removed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episodes = int(state["episodes"])
        self._collections, self._removed = state["collections"], state["removed"]
