"""Bounds from samples on the value of anyone's policy."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from hf_agents._agents.actors import Actor, unwrapped_policy
from hf_agents._agents.episodes import episode_return
from hf_agents._agents.findings import warn_unless_markov
from hf_agents._agents.session import Session, horizon_of, new_task, random_stream, require_horizon
from hf_agents._agents.training import Budget, next_check, train
from hf_agents._core.policy import Policy
from hf_agents._core.strategy import Strategy
from hf_agents._core.task import Task
from hf_agents._drivers.connect import make_env, open_port
from hf_agents._drivers.port import GymPort, Port
from hf_agents._estimation.returns import mean_bounds
from hf_agents._learners.auditor import Auditor
from hf_agents._planning.certificate import Certificate, require_reward_range
from hf_agents._planning.exact import by_player, require_covered
from hf_envs._environments import plays_own_model
from hf_envs._inputs import Range, as_fraction, as_range
from hf_envs._spaces import action_mask


def certify(
    env: Any,
    policy: Any,
    *,
    epsilon: float | None = None,
    episodes: int | None = None,
    delta: float = 0.05,
    horizon: int | None = None,
    reward_range: Range | None = None,
    value_range: Range | None = None,
    return_range: Range | None = None,
    seed: int | None = None,
) -> Certificate:
    """Bound the value of `policy`, or in a game its duality gap, from fresh episodes.

    Args:
        policy: A `Policy`, an agent, a table, a function of the observation, or an object with
            Stable-Baselines3's `predict`. For a game, a dict with one for each player.
        epsilon, episodes: Stop when the bounds are this near, or after this many episodes.
        return_range: A sure bound on an episode's total. With it only the returns are used, which
            takes far fewer episodes and needs no Markov assumption. Not for games.

    The other arguments are those of `Agent`.
    """
    if epsilon is None and episodes is None:
        raise ValueError("certify needs a budget. Give epsilon, episodes, or both.")
    budget, env = Budget.of(None, episodes, epsilon), make_env(env)
    if hasattr(env, "num_envs"):
        raise TypeError("certify plays one episode at a time. Give it a single environment.")
    port, rng = open_port(env), random_stream(seed, "certify")
    steps = horizon_of(port, horizon)
    require_horizon(steps)
    assert steps is not None
    policy = unwrapped_policy(policy)
    policies = by_player(policy, port.players) if port.players else [policy]
    actors = [Actor(*each) for each in zip(policies, port.actions, strict=True)]
    for actor in actors:
        if isinstance(actor.policy, Policy):
            require_covered(actor.policy, steps)

    if (sure := as_range(return_range, "return_range")) is not None:
        if port.players:
            raise ValueError("Returns cannot bound a duality gap. Declare reward_range instead.")
        return _from_returns(env, actors[0], steps, sure, as_fraction(delta, "delta"), budget, rng)

    task = new_task(port, steps, reward_range, value_range, delta)
    if task.reward_range is None and not port.players:
        raise ValueError("certify needs bounds. Declare return_range, or else reward_range.")
    require_reward_range(task)
    if isinstance(port, GymPort) and isinstance(policy, Policy):
        if not actors[0].heeds_info_masks:
            port.find_mask = lambda observation, _: action_mask(observation, {})
    elif isinstance(port, GymPort):
        port, actors = GymPort(_Autopilot(env, actors[0], rng)), []
        port.find_mask = lambda *_: None
        task = new_task(port, steps, task.reward_range, task.value_range, delta)
    auditor = Auditor(task, rng, _Tables(task, port, actors))
    session = Session(task, auditor, rng)
    session.connect(port)

    def certificate() -> Certificate:
        return Certificate(*auditor.bounds(), task.delta, session.episodes)

    train(session, budget, certificate)
    warn_unless_markov(task)
    return certificate()


def _from_returns(
    env: gym.Env,
    actor: Actor,
    horizon: int,
    return_range: Range,
    delta: float,
    budget: Budget,
    rng: np.random.Generator,
) -> Certificate:
    (low, high), returns = return_range, list[float]()
    cap, rounding = math.inf if budget.episodes is None else budget.episodes, 1e-9 * (high - low)
    while True:
        lower, upper = mean_bounds(np.array(returns), return_range, delta)
        if len(returns) >= cap or upper - lower <= (budget.epsilon or -1):
            return Certificate(lower, upper, delta, len(returns))
        due = min(cap, next_check(len(returns), upper - lower, budget.epsilon))
        while len(returns) < due:
            returns.append(episode_return(env, [actor], horizon, rng))
            if not low - rounding <= returns[-1] <= high + rounding:
                raise ValueError(
                    f"An episode returned {returns[-1]:g}, outside return_range={return_range}. "
                    "Widen it, or declare reward_range and value_range instead."
                )


class _Autopilot(gym.Wrapper):
    """A black box folded into its environment, which leaves a Markov chain even if it is random."""

    def __init__(self, env: gym.Env, actor: Actor, rng: np.random.Generator) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(1)
        self._actor, self._rng = actor, rng

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**options)
        return self._observation, info

    def step(self, action: Any) -> Any:
        result = self.env.step(self._actor.act(self._observation, 0, self._rng.random))
        if self._actor.memory is not None:
            raise ValueError(
                "This policy has a state, so only its returns count. Declare return_range."
            )
        self._observation = result[0]
        return result


class _Tables:
    """Each side's given policy on the states discovered so far."""

    def __init__(self, task: Task, port: Port, actors: list[Actor]) -> None:
        self._task, self._port, self._actors = task, port, actors
        self._rows: list[list[Any]] = [[] for _ in actors]
        self._observations: list[Any] = []

    def __call__(self) -> list[Strategy]:
        if len(self._observations) < self._task.num_states:
            self._observations = self._task._index.observations()
        trivial = Strategy.pure(np.zeros(self._task.num_states))
        return [*map(self._strategy, range(len(self._actors))), trivial, trivial][:2]

    def _strategy(self, side: int) -> Strategy:
        actor, rows, menu = self._actors[side], self._rows[side], self._task._menus[side]
        tables = self._task._index.tables
        moving = set(tables[side % len(tables)].values())
        for state in range(len(rows), menu.num_states):
            rows.append(self._row(actor, self._observations[state]) if state in moving else None)
        if isinstance(actor.policy, Policy):
            return actor.policy._on(
                menu, np.array([-1 if r is None else r for r in rows], np.int64)
            )
        size = self._task.action_shape[side]
        table = [np.ones(size) / size if row is None else row for row in rows]
        return Policy(table or [[1]])._on(menu)

    def _row(self, actor: Actor, observation: Any) -> Any:
        """Our policy's number for the observation, or a black box's probabilities there."""
        if isinstance(actor.policy, Policy):
            codec, states, _ = actor.policy._spaces
            observation = actor.policy._shared(observation)
            codec.check(observation)
            return states.get(codec.key(observation))
        if self._port.players and plays_own_model(self._port.env):
            observation = dict.fromkeys(self._port.players, observation)
        return actor.table_row(observation)
