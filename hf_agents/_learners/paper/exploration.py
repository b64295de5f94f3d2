"""Li & Yang's Algorithms 4 to 6: reward-free exploration that keeps the key states.

Every pair starts in the *omitted* set, and leaves it once it has been sampled enough.
"""

import math
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._data.counts import Batch, Counts
from hf_agents._data.problem import Problem
from hf_agents._learners.learner import Moment, Plan, Task, problem_of
from hf_agents._learners.paper.boxes import Boxes, iota_for
from hf_agents._learners.paper.constants import Constants
from hf_agents._planning.robust.limits import Limits
from hf_agents._planning.robust.sets import successor_counts
from hf_agents._planning.robust.sweep import sweep
from hf_agents._policies.strategy import Strategy

_UNLIMITED = 2**60  # Visits.

_ROUNDING = 1e-10  # A smaller relative improvement ends policy iteration.


class KeyStateSearch:
    """Each episode seeks an omitted pair for d steps, and spends the other d' on it.

    1. seek: follow the policy most likely to meet a state with an omitted pair (s1, a1).
    2. If some pair (s, a) is easy to reach and revisit but little known (Algorithm 5), approach s
       for d1 steps and then revisit (s, a) for d2.
    3. Otherwise collect samples of (s1, a1) for d' steps (Algorithm 6). After enough collections,
       the pair is no longer omitted.
    4. wander: act uniformly until the episode ends.

    With `generative`, every pair is sampled H times instead, and none is omitted.
    """

    def __init__(self, task: Task, counts: Counts, generative: bool) -> None:
        self._task, self.counts, self.generative = task, counts, generative
        self.episodes = 0
        self._collections = np.zeros(0, np.int64)
        self._removed = np.zeros(0, bool)
        self._begin_episode()

    @property
    def _problem(self) -> Problem:
        return problem_of(self._task)

    def _begin_episode(self) -> None:
        self._phase, self._deadline = "seek", 0
        self._seeking: Strategy | None = None
        self._route = self._loop = np.zeros(0, np.int64)
        self._known = np.zeros((0, 0), bool)
        self._target = 0

    @property
    def omitted(self) -> np.ndarray:
        return ~padded(self._removed, self._problem.num_pairs)

    def plan(self, now: Moment, constants: Constants, epsilon: float, delta: float) -> Plan | None:
        problem, legal = self._problem, self._problem.arena.joint
        if self.generative:
            self._removed = np.ones(len(legal.actions), bool)
            sampling = Plan(problem.policy(Strategy.uniform(legal)), samples=problem.steps)
            return None if self.episodes else sampling
        if now.step == 0:
            # By then, a start state that is likelier than epsilon has probably been seen.
            thorough = self.episodes >= math.log(1 / delta) / epsilon and not self.omitted.any()
            spent = self.episodes >= constants.exploration_episodes
            if spent or (constants.stop_early and thorough):
                return None
            self._begin_episode()

        if self._phase == "seek":
            here = np.arange(legal.first[now.state], legal.first[now.state + 1])
            if len(candidates := here[self.omitted[here]]):
                self._collections = padded(self._collections, len(legal.actions))
                self._examine(candidates[self._collections[candidates].argmin()], now, constants)
            elif now.step < constants.seek_steps and self.omitted.any():
                return self._seek(now, constants, delta)
        if self._phase == "approach" and now.state == self._target:
            self._phase, self._deadline = "revisit", now.step + constants.revisit_steps

        if self._phase == "seek" or now.step >= self._deadline:
            self._phase = "wander"
            return Plan(problem.policy(Strategy.uniform(legal)), episodes=1)
        if self._phase == "approach":
            return self._approach(now)
        loop = problem.policy(Strategy.pure(padded(self._loop, problem.num_states)))
        return Plan(loop, steps=self._deadline - now.step, episodes=1)

    def _seek(self, now: Moment, constants: Constants, delta: float) -> Plan:
        problem, legal = self._problem, self._problem.arena.joint
        if self._seeking is None:
            iota = iota_for(problem, constants.exploration_episodes, delta)
            boxes = Boxes(problem, self.counts, self.omitted, iota, constants.exploration_width)
            steps, limits = constants.seek_steps + 1, Limits(1.0, 1.0)
            arena = problem.arena.controlled_by(0)
            self._seeking = sweep(boxes.for_reaching(), arena, steps, limits, 0).free
        stops = np.logical_or.reduceat(self.omitted, legal.first[:-1])[legal.owners()]
        visits, steps = np.where(stops, 0, _UNLIMITED), constants.seek_steps - now.step
        return Plan(problem.policy(self._seeking), visits, steps, episodes=1)

    def _examine(self, pair: int, now: Moment, constants: Constants) -> None:
        """Choose between Algorithms 5 and 6 for the omitted pair that was found."""
        d2, remaining = constants.revisit_steps, self._problem.steps - constants.seek_steps
        model = ReferenceModel(self.counts, constants.known_count, 1 - 1 / d2)
        trigger = constants.trigger_factor * constants.known_count
        unsure = model.known[:, :-1].sum(axis=1) < self._problem.index.declared_states
        first = self._problem.arena.joint.first
        for state in range(self._problem.num_states) if d2 > 1 else [now.state]:
            route, u = model.reaching(state, pair)
            if u < constants.reach_threshold:
                continue
            for other in range(first[state], first[state + 1]):
                if unsure[other] and model.known_totals[other] <= trigger * u * d2:  # v ≤ d2
                    loop, v = model.revisiting(other)
                    if model.known_totals[other] <= trigger * u * v:
                        self._phase, self._deadline = "approach", now.step + remaining - d2
                        self._route, self._loop, self._target = route, loop, state
                        self._known = model.known
                        return
        self._phase, self._deadline = "collect", now.step + max(remaining, 1)
        self._loop, _ = model.revisiting(pair)
        self._collections[pair] += 1
        self._removed = self._collections >= constants.removal_count

    def _approach(self, now: Moment) -> Plan:
        """Head for the target until the state changes, so an unknown (s, a, s') is noticed at once."""
        pair = self._problem.arena.joint.first[now.state] + self._route[now.state]
        visits = np.zeros(self._problem.num_pairs, np.int64)
        visits[pair] = _UNLIMITED if self._known[pair, now.state] else 1
        route = self._problem.policy(Strategy.pure(padded(self._route, self._problem.num_states)))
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


class ReferenceModel:
    """The empirical model of the *known* triples (s, a, s'): those seen at least `known_count` times.

    Other transitions are dropped, and a pair with no known triple ends the episode. Algorithms 5 and 6
    solve two discounted problems on it.
    """

    def __init__(self, counts: Counts, known_count: int, discount: float) -> None:
        triples = successor_counts(counts)[:-1]
        self.known = triples >= known_count
        self.known_totals = np.maximum((triples * self.known).sum(axis=1), 1)
        self._onward = discount * (triples * self.known / self.known_totals[:, None])[:, :-1]
        self._legal = counts.layout.arena().joint
        self.owners = self._legal.owners()

    def reaching(self, target: int, forced_pair: int) -> tuple[np.ndarray, float]:
        """The policy for reaching `target` that plays `forced_pair`, and its value there."""
        source = self.owners[forced_pair]
        allowed = (self.owners != source) | (np.arange(len(self.owners)) == forced_pair)
        arrived = self.owners == target
        positions, values = self._solve(
            self._onward * ~arrived[:, None], arrived.astype(float), allowed
        )
        return positions, values[source]

    def revisiting(self, pair: int) -> tuple[np.ndarray, float]:
        """The policy for playing `pair` most often, and its value in the pair's state."""
        rewards = np.eye(1, len(self.owners), pair)[0]
        positions, values = self._solve(self._onward, rewards, np.ones(len(rewards), bool))
        return positions, values[self.owners[pair]]

    def _solve(
        self, onward: np.ndarray, rewards: np.ndarray, allowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best policy over the `allowed` pairs and its values, by policy iteration."""
        pairs = self._legal.best(np.where(allowed, rewards, -np.inf))
        while True:
            values = np.linalg.solve(np.eye(len(pairs)) - onward[pairs], rewards[pairs])
            q = np.where(allowed, rewards + onward @ values, -np.inf)
            best = self._legal.best(q)
            better = q[best] > q[pairs] + _ROUNDING * values.max()
            if not better.any():
                return pairs - self._legal.first[:-1], values
            pairs = np.where(better, best, pairs)
