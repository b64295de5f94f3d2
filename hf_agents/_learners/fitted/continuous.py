"""The default learner for continuous observations.

    repeat:
        fit a model of the dynamics to the raw transitions
        build a finite MDP on points that the model can reach, and solve it
        recommend the best of the new policies and the old one, by their returns in the model
        play until the samples have grown by a third: some episodes to explore, and the rest greedily

This is fitted R-max (Jong & Stone, 2007) in outline. It departs from that by a locally linear model, by
points that the model chooses, and by optimism that grows with the distance from the samples.
"""

from typing import Any

import numpy as np

from hf_agents._core.layout import END, ActionSets
from hf_agents._data.counts import Batch
from hf_agents._learners.fitted.dynamics import Dynamics, Transitions
from hf_agents._learners.fitted.finite_model import FiniteModel, actions_at, reachable_points
from hf_agents._learners.learner import BuiltInLearner, Moment, Plan, Task
from hf_agents._policies.interpolation import Interpolation
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy
from hf_envs._continuous_spaces import ActionGrid

_FIRST_FIT, _GROWTH, _MOST_NEW = 60, 1.35, 10_000  # A refit is due once the samples have grown so.
_STALE = 1.15  # A recommendation is fitted anew once they have grown so.
_MOST_KEPT, _MOST_STARTS, _MOST_ACTIONS = 12_000, 200, 50
# At most this share of the steps explore, and in the long run at most this many times their root.
_EXPLORING_SHARE, _EXPLORING_PER_ROOT = 0.6, 40
_KEEP_EXPLORING, _RANDOM_ACTIONS = 0.7, 0.05  # Chances: for the next episode, and for each step.
# The explorer is planned anew after this share of the steps so far, but no sooner than so many steps.
_REFRESH, _SOONEST_REFRESH = 0.025, 25
_FIRST_HOLDS = 2.5  # Before the first fit, a random action is held for about this many steps.
_SIMULATED_EPISODES, _SIMULATED_STEPS = 32, 500


class Continuous(BuiltInLearner):
    suits = ("mdp", "discounted", "total")

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        super().__init__(task, rng)
        require_few_actions(task.num_actions)
        self._parts: list[Transitions] = []
        self._starts: list[np.ndarray] = []
        self._policy: Interpolation | None = None
        self._explorer: Interpolation | None = None
        self._recommended: tuple[int, Interpolation | None] = 0, None  # With its steps.
        self._finite: FiniteModel | None = None  # It is not saved, and the next fit replaces it.
        self._steps = self._exploring_steps = self._episodes = self._fitted = self._refresh_due = 0
        self._fit_due, self._is_exploring, self._is_random = _FIRST_FIT, True, False

    def plan(self, now: Moment) -> Plan:
        if self._steps >= self._fit_due:
            self._refit()
        if now.episodes > self._episodes:
            self._episodes, self._is_exploring = now.episodes, self._should_explore()
        if self._finite and self._is_exploring and self._steps >= self._refresh_due:
            visited = np.concatenate([part.successors for part in self._parts])[self._fitted :]
            self._explorer = self._finite.exploring_policy(visited)
            self._refresh_due = self._next_refresh()
        if self._explorer is None:
            return self._random_plan(self.rng.geometric(1 / _FIRST_HOLDS))
        self._is_random = not self._is_random
        if self._is_random:  # Even greedy play tries other actions, or they could not be ranked.
            return self._random_plan(1)
        steps = min(self._fit_due - self._steps, self.rng.geometric(_RANDOM_ACTIONS))
        policy = self._explorer if self._is_exploring else self._policy
        return Plan(self._playing(policy), steps=steps, episodes=1)

    def _should_explore(self) -> bool:
        allowed = min(_EXPLORING_SHARE * self._steps, _EXPLORING_PER_ROOT * self._steps**0.5)
        wants_to = not self._is_exploring or self.rng.random() < _KEEP_EXPLORING
        return self._exploring_steps < allowed and wants_to

    def _random_plan(self, steps: int) -> Plan:
        return Plan(self._playing(self.rng.random(self.task.num_actions)), steps=steps)

    def _playing(self, fallback: Interpolation | np.ndarray | None) -> Policy:
        """A policy with no states of its own. Without a fallback it plays the first action."""
        size = self.task.num_actions
        fallback = np.zeros(size) if fallback is None else fallback
        return Policy(
            PolicyTable(Strategy.trivial(0), ActionSets.full(0, size), size, None, fallback)
        )

    def observe(self, batch: Batch) -> None:
        if batch.observations is None or batch.next_observations is None:
            return
        columns = batch.observations, batch.actions, batch.rewards, batch.next_observations
        self._parts.append(Transitions(*columns, batch.next_states == END))
        self._starts = [*self._starts, *batch.observations[batch.steps == 0]][-_MOST_STARTS:]
        self._steps += len(batch.actions)
        self._exploring_steps += len(batch.actions) if self._is_exploring else 0

    def recommend(self) -> Policy:
        """If many samples have come since the last fit, one more is made, which changes no run."""
        if self._policy and self._steps > _STALE * self._recommended[0]:
            self._recommended = self._steps, self._fit(np.random.default_rng(self._steps))[0]
        return self._playing(self._recommended[1])

    def _samples(self) -> Transitions:
        self._parts = [Transitions(*map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def _fit(self, rng: np.random.Generator) -> tuple[Interpolation, FiniteModel]:
        """The best policy of a model of all the samples, and that model's finite MDP."""
        samples, objective = self._samples(), self._problem.objective
        starts = np.array(self._starts or samples.observations)
        index: Any = self._problem.index
        model = Dynamics(samples, _features_of(index.actions[0]), index.codecs[0].bounds)
        horizon = 10 * objective.steps if objective.is_discounted else objective.steps
        points = reachable_points(model, starts, self._policy, horizon, rng)
        finite = FiniteModel(model, points, horizon, objective.gamma, rng)
        policies = finite.cautious_policies() + ([self._policy] if self._policy else [])
        steps = min(horizon, _SIMULATED_STEPS, self._steps // 2)  # An early model merits less time.
        returns = _simulated_returns(model, policies, starts, steps, objective.gamma, rng)
        return policies[returns.argmax()], finite

    def _refit(self) -> None:
        self._policy, self._finite = self._fit(self.rng)
        self._explorer = self._finite.exploring_policy()
        self._recommended = self._steps, self._policy
        if len(self._samples().actions) > _MOST_KEPT:
            self._parts = [
                self._samples().thinned(self._policy.scaling, _MOST_KEPT, _MOST_KEPT // 2)
            ]
        self._fitted, self._refresh_due = len(self._samples().actions), self._next_refresh()
        self._fit_due = self._steps + int(np.clip((_GROWTH - 1) * self._steps, 40, _MOST_NEW))

    def _next_refresh(self) -> int:
        return self._steps + max(int(_REFRESH * self._steps), _SOONEST_REFRESH)

    def state_dict(self) -> dict[str, Any]:
        policies = [each and each.state_dict() for each in (self._policy, self._explorer)]
        return {
            "samples": self._samples()._asdict() if self._parts else None,
            "starts": np.array(self._starts),
            "policies": policies,
            "counters": [self._steps, self._exploring_steps, self._episodes, self._fit_due],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._parts = [Transitions(**state["samples"])] if state["samples"] else []
        self._starts = list(state["starts"])
        self._policy, self._explorer = (
            each and Interpolation.from_state_dict(each) for each in state["policies"]
        )
        self._steps, self._exploring_steps, self._episodes, self._fit_due = state["counters"]
        self._recommended = 0, self._policy


def require_few_actions(count: int) -> None:
    if count > _MOST_ACTIONS:
        raise ValueError(
            f"With continuous observations there may be {_MOST_ACTIONS} actions, not {count:,}. Offer "
            "fewer, or a Box of them."
        )


def _features_of(actions: Any) -> np.ndarray:
    """The levels of a `Box` with their squares, or else a column for each action."""
    if isinstance(actions, ActionGrid):
        return np.c_[actions.levels, actions.levels**2 - 0.5]
    return np.eye(actions.size) - 1 / actions.size


def _simulated_returns(
    model: Dynamics,
    policies: list[Interpolation],
    starts: np.ndarray,
    steps: int,
    gamma: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each policy's mean return in the model, from the same starts."""
    points = model.scaling.scaled(rng.choice(starts, _SIMULATED_EPISODES))
    points = np.tile(points + 0.1 * rng.standard_normal(points.shape), (len(policies), 1))
    owners = np.arange(len(points)) // _SIMULATED_EPISODES
    weights, returns = np.ones(len(points)), np.zeros(len(policies))
    for _ in range(steps):
        actions = np.zeros(len(points), np.int64)
        for owner in np.unique(owners):
            own = owners == owner
            actions[own] = actions_at(policies[owner], model, points[own], starts[0])
        step = model.step(points, actions, rng)
        returns += np.bincount(owners, weights * step.rewards, len(returns))
        weights = weights * gamma * (1 - step.end_chances)
        going = weights > 0.01
        points, owners, weights = step.successors[going], owners[going], weights[going]
        if not going.any():
            break
    return returns / _SIMULATED_EPISODES
