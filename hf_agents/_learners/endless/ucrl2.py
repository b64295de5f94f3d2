"""UCRL2, and the estimate of the diameter that is built on it."""

import math

import numpy as np

from hf_agents._core.layout import START
from hf_agents._data.counts import Batch
from hf_agents._learners.endless.epochs import EpochLearner, Estimates, reward_scale
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._learners.model_based import ModelBased
from hf_agents._planning.robust.extended import Region, extended_induction, extended_value_iteration
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy

_MAX_HORIZON = 10_000

_CERTAIN = 1e18  # A count that leaves no uncertainty.


def l1_radius(states: float, actions: int, t: int, delta: float, n: np.ndarray) -> np.ndarray:
    return np.sqrt(14 * states * math.log(2 * actions * t / delta) / n)


class UCRL2(EpochLearner, ModelBased):
    """UCRL2 (Jaksch, Ortner & Auer, 2010), with the paper's constants.

        ‖p - p̂‖₁ ≤ sqrt(14·S·ln(2·A·t/δ)/N),     |r - r̂| ≤ sqrt(7·ln(2·S·A·t/δ)/(2N))

    Under a horizon it plans each episode by backward induction over the same sets, as Osband, Russo &
    Van Roy (2013) run it.
    """

    suits = ("endless", "mdp")

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        super().__init__(task, rng)
        if (task.horizon or 0) > _MAX_HORIZON:
            raise ValueError(
                f"ucrl2 plans each episode step by step, up to a horizon of {_MAX_HORIZON:,}. For a "
                "longer one, use horizon-free."
            )

    def plan(self, now: Moment) -> Plan:
        if not (problem := self._problem).objective.is_episodic:
            return super().plan(now)
        region = self._region(Estimates.of(problem, with_end=True), now.timesteps + 1)
        # The end is a state that surely keeps itself, and whose reward of 0 is scaled like the others.
        low, width = reward_scale(problem)
        region.l1[-1], region.rewards[-1] = 0, -low / width
        choices = extended_induction(region, problem.steps)[:, : problem.num_states].copy()
        strategy = Strategy(np.arange(problem.steps), choices, np.zeros(0))
        return Plan(problem.policy(strategy), episodes=1)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        if not self._problem.objective.is_episodic:
            return super().recommend()
        return ModelBased.recommend(self)

    def optimistic_positions(self, estimates: Estimates, t: int) -> np.ndarray:
        return extended_value_iteration(self._region(estimates, t), 1 / math.sqrt(t))[0]

    def _region(self, estimates: Estimates, t: int) -> Region:
        S, A, delta, n = estimates.states, self._problem.num_actions, self.task.delta, estimates.n
        rewards = estimates.upper_rewards(np.sqrt(7 * math.log(2 * S * A * t / delta) / (2 * n)))
        return Region.ball(estimates.first, rewards, estimates.p, l1_radius(S, A, t, delta, n))


class RoundTrips(BuiltInLearner):
    """Learn-the-Diameter (Zhang & Ji, 2019, Algorithm 3), for one pair of states.

    Two UCRL2 learners, one heading for each of `targets`, take over from each other on arrival. The
    environment's observation must be heading × S + state, so that the two have separate counts, and
    one policy holds both of theirs. In each learner's model only its target has a reward, and that
    state leads straight to the other target.

    Departures: the radius has 14·S for the paper's 14·S·A, and only completed trips are averaged.
    """

    suits = ("endless",)

    def __init__(
        self, task: Task, rng: np.random.Generator, targets: tuple[int, int], steps: int
    ) -> None:
        super().__init__(task, rng)
        self._targets, self._steps = targets, steps
        self._size = self._problem.index.declared_states // 2
        self._arrived_at: int | None = None
        self._trips, self._lengths = np.zeros(2), np.zeros(2)

    def _observations(self) -> np.ndarray:
        return np.array(list(self._problem.index.tables[0]))

    def plan(self, now: Moment) -> Plan:
        S, A, legal = self._size, self._problem.num_actions, self._problem.arena.joint
        observations, seen = self._observations(), self._problem.counts.entries
        seen = seen[seen["pair"] != START]
        counts = np.zeros((2 * S, A, S))
        counts[observations, :, observations % S] = _CERTAIN  # A masked action goes nowhere.
        counts[observations[legal.owners()], legal.actions] = 0
        sources = observations[legal.owners()[seen["pair"]]], legal.actions[seen["pair"]]
        np.add.at(counts, (*sources, observations[seen["successor"]] % S), seen["count"])

        actions = []
        for heading, own in enumerate(counts.reshape(2, S, A, S)):
            target, n = self._targets[heading], np.maximum(own.sum(axis=2), 1)
            p, radii = own / n[..., None], l1_radius(S, A, self._steps, self.task.delta, n)
            p[target], radii[target] = np.eye(S)[self._targets[1 - heading]], 0
            rewards = np.repeat(np.eye(S)[target], A)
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
