"""A finite MDP on points that a fitted model can reach, and the policies that are best in it.

A regular grid would fail in a few dimensions, since the states lie on a thin surface. So the points are
samples, and where the model leads from them. Each action is held for a few steps, so that it leaves
its point, and its successor is then spread over the nearest points (Gordon, 1995).
"""

import numpy as np
from scipy import sparse

from hf_agents._core.layout import ActionSets
from hf_agents._learners.fitted.dynamics import Dynamics, Step
from hf_agents._planning.exact.policy_iteration import modified_policy_iteration
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.interpolation import Interpolation, nearest, tree_of

_MOST_POINTS, _MOST_PAIRS, _POINTS_PER_SAMPLE = 4000, 40_000, 30
_SPREAD_OVER, _DRAWS = 6, 2  # The points that share a successor, and the successors of each pair.
_DRAWS_IF_JUMPING = 12  # Neighbours do not then share their noise, so each pair needs more.
_SHARE_ON_POLICY, _DETOURS = 0.35, 0.25  # The points where the policy goes, and its random play.
_GENERATIONS, _OUTWARD = 6, 0.4  # Rounds of new points, and the share that grow from far-off ones.
_STRIDE, _FRONTIER = 0.8, 1.5  # In spreads: the length of such a growth, and how far off it ends.
_LEAST_LOOKAHEAD, _DECISIONS_AHEAD = 100, 25  # Planning looks this many steps, or holds, ahead.
_SMOOTHINGS = 8, 24  # The neighbours that a recommended policy may average.
_ROUNDS, _PRECISION = 25, 1e-3


def q_values_of(mdp: SparseMDP, guess: np.ndarray) -> np.ndarray:
    """Roughly the optimal Q-value of each pair."""
    values = modified_policy_iteration(mdp, _PRECISION, np.inf)(guess.copy(), _ROUNDS)[0]
    return mdp.rewards + mdp.gamma * (mdp.moves @ np.append(values, 0))


def actions_at(
    policy: Interpolation, model: Dynamics, points: np.ndarray, base: np.ndarray
) -> np.ndarray:
    """What a policy plays at the model's points. The observation `base` has the other coordinates."""
    observations = np.tile(base, (len(points), 1))
    observations[:, model.scaling.coordinates] = model.scaling.unscaled(points)
    return policy.preferences(observations).argmax(axis=1)


def reachable_points(
    model: Dynamics,
    starts: np.ndarray,
    policy: Interpolation | None,
    horizon: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Take a third from the samples, a third from where `policy` goes, and grow the rest from those."""
    wanted = min(
        _MOST_POINTS, _MOST_PAIRS // model.num_actions, _POINTS_PER_SAMPLE * len(model.points)
    )
    points = rng.permutation(np.r_[model.points, model.scaling.scaled(starts)])[: wanted // 3]
    if policy is not None:
        count = int(wanted * _SHARE_ON_POLICY)
        points = np.r_[points, _visited(model, starts, policy, count, min(horizon, 100), rng)]
    count = (wanted - len(points)) // _GENERATIONS + 1
    for _ in range(_GENERATIONS):
        points = np.r_[points, _grown(model, points, count, rng)]
    return points[np.unique(np.round(200 * points), axis=0, return_index=True)[1]]


def _visited(
    model: Dynamics,
    starts: np.ndarray,
    policy: Interpolation,
    count: int,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    points = model.scaling.scaled(rng.choice(starts, 3 * count // steps + 1))
    points, visited = points + 0.05 * rng.standard_normal(points.shape), []
    for _ in range(steps):
        detours = rng.integers(model.num_actions, size=len(points))
        actions = actions_at(policy, model, points, starts[0])
        actions = np.where(rng.random(len(points)) < _DETOURS, detours, actions)
        step = model.step(points, actions, rng)
        visited.append(points := step.successors[_goes_on(step, 2 * model.reach)])
        if not len(points):
            break
    return rng.permutation(np.concatenate(visited))[:count]


def _grown(model: Dynamics, points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Where random actions lead from some of the points. Far-off points are tried more, to explore."""
    weights = (model.distances(points) + 1e-9) ** 2
    points = rng.choice(
        points, count, p=_OUTWARD * weights / weights.sum() + (1 - _OUTWARD) / len(points)
    )
    actions, kept = rng.integers(model.num_actions, size=count), np.ones(count, bool)
    for _ in range(int(np.clip(_STRIDE / model.speed, 2, 10))):
        step = model.step(points, actions, rng)
        points, kept = step.successors, kept & _goes_on(step, max(2 * model.reach, _FRONTIER))
    return points[kept]


def _goes_on(step: Step, farthest: float) -> np.ndarray:
    return (step.end_chances < 0.5) & (step.distances < farthest)


class FiniteModel:
    """Every action at every point, with the successors that the model draws for it."""

    def __init__(
        self,
        model: Dynamics,
        points: np.ndarray,
        horizon: int,
        gamma: float,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._points, tree = model, points, tree_of(points)
        spacing = np.median(nearest(tree, points[::10], _SPREAD_OVER)[0][:, -1])
        held = int(np.clip(np.ceil(spacing / model.speed), 2, 10))
        held = 1 if model.jumps else max(min(held, horizon // 10), 1)
        self._lookahead = min(horizon, max(_LEAST_LOOKAHEAD, _DECISIONS_AHEAD * held))
        gamma = min(gamma, 1 - 1 / self._lookahead)

        self._draws = draws = _DRAWS_IF_JUMPING if model.jumps else _DRAWS
        successors = points.repeat(model.num_actions * draws, axis=0)
        actions = np.arange(len(successors)) // draws % model.num_actions
        self._going_on, self._rewards = np.ones(len(actions)), np.zeros(len(actions))
        for steps in range(held):
            # All the actions at a point meet the same noise, or that would decide between them.
            noise = model.noise(points.repeat(draws, axis=0), rng).reshape(
                len(points), 1, draws, -1
            )
            shared = noise.repeat(model.num_actions, axis=1).reshape(successors.shape)
            successors, rewards, end_chances, _ = model.step(successors, actions, shared)
            self._rewards += self._going_on * gamma**steps * rewards
            self._going_on *= 1 - end_chances
        distances, self._successors = nearest(tree, successors, _SPREAD_OVER)
        weights = 1 / (distances + 1e-6) ** 2
        self._weights = weights / weights.sum(axis=1, keepdims=True)
        self._gamma, self._distances = gamma**held, model.distances(successors)
        self._ends = successors
        self._values = self._solved(np.zeros(len(actions)), 0, np.zeros(len(points))).max(axis=1)

    def cautious_policies(self) -> list[Interpolation]:
        """The best policy if what lies beyond the samples is as bad as any point, at each smoothing."""
        doubts = 1 - np.exp(-((self._distances / self._model.reach) ** 4) / 4)
        q_values = self._solved(doubts, self._values.min(), self._values)
        return [self._policy(q_values, neighbours) for neighbours in _SMOOTHINGS]

    def exploring_policy(self, visited: np.ndarray | None = None) -> Interpolation:
        """The best policy if the farthest points from the samples are far better than any other.

        Observations that were `visited` since the fit count as samples, so that it moves on from them.
        """
        distances, values = self._distances, self._values
        if visited is not None:
            tree = tree_of(self._model.scaling.scaled(visited))
            distances = np.minimum(distances, nearest(tree, self._ends, 1)[0][:, 0])
        frontier = max(np.quantile(distances, 0.98), self._model.reach / 2)
        doubts = np.minimum(distances / frontier, 1) ** 4
        scale = max(np.ptp(self._model.reward_range) * self._lookahead, np.abs(values).max()) or 1
        return self._policy(self._solved(doubts, values.max() + scale / 2, values), _SPREAD_OVER)

    def _policy(self, q_values: np.ndarray, neighbours: int) -> Interpolation:
        return Interpolation(self._model.scaling, self._points, q_values, neighbours)

    def _solved(self, doubts: np.ndarray, value: float, guess: np.ndarray) -> np.ndarray:
        """The Q-values, if with the probability of its doubt each draw ends with this value."""
        size, pairs = len(self._points), len(doubts) // self._draws
        chances = (self._weights * (self._going_on * (1 - doubts) / self._draws)[:, None]).reshape(
            pairs, -1
        )
        chances = np.c_[chances, (1 - chances.sum(axis=1)).clip(0)]
        columns = np.c_[self._successors.reshape(pairs, -1), np.full(pairs, size)].astype(np.int32)
        offsets = np.arange(pairs + 1, dtype=np.int32) * chances.shape[1]
        moves = sparse.csr_array((chances.ravel(), columns.ravel(), offsets), (pairs, size + 1))
        rewards = self._rewards + self._gamma * value * self._going_on * doubts
        legal = ActionSets.full(size, self._model.num_actions)
        mdp = SparseMDP(legal, moves, rewards.reshape(pairs, -1).mean(axis=1), self._gamma)
        return q_values_of(mdp, guess).reshape(size, -1)
