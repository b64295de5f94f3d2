"""Learn-the-Diameter (Zhang & Ji, 2019, Algorithm 3), for one pair of states."""

import math

import numpy as np

from hf_agents._core.layout import START
from hf_agents._data.counts import Batch
from hf_agents._learners.endless.ucrl2 import l1_radius
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._planning.robust.extended import Region, extended_value_iteration
from hf_agents._policies.policy import Policy


class RoundTrips(BuiltInLearner):
    """Two UCRL2 learners, one heading for each of `ends`, take over from each other on arrival.

    It runs on an environment whose observation is heading × S + state, so the two have separate
    counts, and one policy holds both of theirs. In each learner's model only its target state has a
    reward, and that state leads straight to the other end.

    Departures: the radius has 14·S for the paper's 14·S·A, and only completed trips are averaged.
    """

    suits = ("endless",)

    def __init__(
        self, task: Task, rng: np.random.Generator, ends: tuple[int, int], steps: int
    ) -> None:
        super().__init__(task, rng)
        self._ends, self._steps, self._size = ends, steps, self._problem.index.declared_states // 2
        self._arrived_at: int | None = None
        self._trips, self._lengths = np.zeros(2), np.zeros(2)

    def _observations(self) -> np.ndarray:
        return np.array(list(self._problem.index.tables[0]))

    def plan(self, now: Moment) -> Plan:
        S, A, legal = self._size, self._problem.num_actions, self._problem.arena.joint
        observations, seen = self._observations(), self._problem.counts.entries
        seen = seen[seen["pair"] != START]
        counts = np.zeros((2 * S, A, S))
        counts[observations, :, observations % S] = 1e18  # A masked action goes nowhere.
        counts[observations[legal.owners()], legal.actions] = 0
        sources = observations[legal.owners()[seen["pair"]]], legal.actions[seen["pair"]]
        np.add.at(counts, (*sources, observations[seen["successor"]] % S), seen["count"])

        actions = []
        for heading, own in enumerate(counts.reshape(2, S, A, S)):
            target, n = self._ends[heading], np.maximum(own.sum(axis=2), 1)
            p, radii = (
                own / n[..., None],
                l1_radius(S, A, self._steps, self._problem.declared.delta, n),
            )
            p[target], radii[target] = np.eye(S)[self._ends[1 - heading]], 0
            rewards = np.repeat(np.arange(S) == target, A) * 1.0
            region = Region.ball(np.arange(S + 1) * A, rewards, p.reshape(-1, S), radii.ravel())
            actions.append(extended_value_iteration(region, 1 / math.sqrt(self._steps))[0])
        table = np.eye(A)[np.concatenate(actions)[observations]]
        return Plan(Policy(table), np.maximum(self._problem.counts.visits, 1), ordered=True)

    def observe(self, batch: Batch) -> None:
        headings = self._observations() // self._size
        arrivals = headings[batch.states] != headings[batch.next_states]
        times, ended = batch.steps[arrivals], headings[batch.states[arrivals]]
        if len(times):
            lengths = np.diff(times, prepend=self._arrived_at or 0)
            # Skip the first, partial trip.
            whole = slice(1 if self._arrived_at is None else 0, None)
            np.add.at(self._trips, ended[whole], 1)
            np.add.at(self._lengths, ended[whole], lengths[whole])
            self._arrived_at = int(times[-1])

    def longer_trip(self) -> float:
        """The greater of the two mean lengths; infinite if either has no completed trip."""
        return float((self._lengths / self._trips).max()) if self._trips.all() else math.inf

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        return self.plan(Moment(0, 0, 0, 0, None)).policy
