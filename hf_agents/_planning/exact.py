"""Exact answers about known models. Learners never come here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_agents._core.compiled import ULP
from hf_agents._core.counts import START
from hf_agents._core.layout import END, Arena
from hf_agents._core.policy import Policy, policy_table
from hf_agents._core.policy_table import PolicyTable
from hf_agents._core.strategy import UNSEEN, Strategy, product
from hf_agents._planning.limits import Limits
from hf_agents._planning.sets import Sets
from hf_agents._planning.sweep import COARSENESS, STEPWISE, Sweep, sweep, uses_blocks
from hf_envs._inputs import as_choice, as_positive
from hf_envs._models import PLAYERS, TabularGame, TabularModel, model_table

# In backups of one outcome, each of which takes a few nanoseconds.
_CHEAP_WORK, _AFFORDABLE_WORK = 3e7, 4e9
_STEP_OVERHEAD = 100
_FINEST = 2e-5

Bracket = tuple[float, float]


@dataclass(frozen=True)
class Solution:
    """An optimal value, and a policy that attains it; for a game, {player: Policy}."""

    value: float
    policy: Any


class KnownModel:
    """A model in the planner's terms."""

    def __init__(self, model: TabularModel) -> None:
        if not isinstance(model, TabularModel):
            raise TypeError(
                f"Expected a TabularMDP or a TabularGame, not {model!r}. For an environment, "
                "pass hf_envs.model_of(env), which is None if its model is unknown."
            )
        self.model, self.action_shape = model, model_table(model).action_shape
        self.is_game = isinstance(model, TabularGame)
        self.arena = Arena.full(model.num_states, self.action_shape)
        outcomes, starts = model_table(model).outcomes, np.flatnonzero(model.initial)
        self.sets = Sets.of(
            np.append(outcomes.pairs, np.full(len(starts), START)),
            np.append(np.where(outcomes.terminated, END, outcomes.successors), starts),
            np.append(outcomes.probabilities, model.initial[starts]),
            np.append(outcomes.rewards, np.zeros(len(starts))),
            (model.num_states, len(self.arena.joint.actions)),
        )

    @property
    def horizon(self) -> int:
        if self.model.horizon is None:
            raise ValueError(
                "The model has no horizon. Give it one, as in TabularMDP.from_gymnasium(env, "
                "horizon=100), or use hf_agents.average_reward.solve for a task that never ends."
            )
        return self.model.horizon

    def sweep(
        self, side: int, against: Strategy | None, coarseness: float, arena: Arena | None = None
    ) -> Sweep:
        limits = Limits.of(self.model.reward_range, None, side)
        return sweep(
            self.sets, arena or self.arena, self.horizon, limits, side, against, coarseness
        )

    def strategy(self, policy: Any, side: int) -> Strategy:
        """One side's policy, or table, on this model's states."""
        table = policy_table(policy if isinstance(policy, Policy) else Policy(policy))
        observations, states, _ = table.spaces
        expected = self.model.num_states, self.action_shape[side]
        if not observations.is_scalar or (observations.size, table.num_actions) != expected:
            raise ValueError(
                f"The policy is for {observations.space} and {table.num_actions} actions, but "
                f"the model has {expected[0]} states and {expected[1]} actions."
            )
        require_covered(table, self.model.horizon)
        rows = np.full(self.model.num_states, UNSEEN)
        rows[np.array(list(states), np.int64)] = list(states.values())
        return table.on(self.arena[side], rows)

    def strategies(self, policy: Any) -> tuple[Strategy, Strategy]:
        if not self.is_game:
            return self.strategy(policy, 0), Strategy.trivial(self.model.num_states)
        first, second = by_player(policy, PLAYERS)
        return self.strategy(first, 0), self.strategy(second, 1)

    def policy(self, strategy: Strategy, side: int) -> Policy:
        return Policy(
            PolicyTable(strategy, self.arena[side], self.action_shape[side], self.horizon)
        )

    def prove(self, bracket: Callable[[float], Bracket], tolerance: float) -> float:
        """Call `bracket` with ever finer blocks until its ends lie within `tolerance`."""
        tolerance = as_positive(tolerance, "tolerance")
        step_work = len(self.sets.rewards) + _STEP_OVERHEAD
        coarseness, width = COARSENESS, math.inf
        while uses_blocks(self.horizon) and self.horizon * step_work > _CHEAP_WORK:
            low, high = bracket(coarseness)
            if high - low <= tolerance:
                return (low + high) / 2
            rounding = 2 * ULP * self.horizon * max(abs(low), abs(high))
            stalled, width = (
                high - low > 0.7 * width or rounding > tolerance,
                min(width, high - low),
            )
            coarseness *= max(0.05, min(0.5, 0.5 * tolerance / width))
            if stalled or coarseness < _FINEST or 100 * step_work / coarseness > _AFFORDABLE_WORK:
                if self.horizon * step_work <= _AFFORDABLE_WORK:
                    break
                raise ArithmeticError(
                    f"At a horizon of {self.horizon:,} the answer could be proven only within "
                    f"{width:.3g}: it lies between {low:.10g} and {high:.10g}. Pass a tolerance "
                    "at least that large."
                )
        return sum(bracket(STEPWISE)) / 2

    def value_bracket(self, joint: Strategy, coarseness: float) -> Bracket:
        """The value of a strategy over pairs."""
        high = self.sweep(0, joint, coarseness, self.arena.controlled_by(1))
        if coarseness == STEPWISE:
            return high.value, high.value
        return -self.sweep(1, joint, coarseness, self.arena.controlled_by(0)).bound, high.bound

    def reply_bracket(self, side: int, against: Strategy, coarseness: float) -> Bracket:
        """What the best reply of `side` gets, in its own sign."""
        best = self.sweep(side, against, coarseness)
        if coarseness == STEPWISE:
            return best.value, best.value
        sides = (best.free, against) if side == 0 else (against, best.free)
        joint = product(self.arena, *sides)
        worst = self.sweep(1 - side, joint, coarseness, self.arena.controlled_by(side))
        return -worst.bound, best.bound


def require_covered(table: PolicyTable, horizon: int | None) -> None:
    if len(table.strategy.starts) > 1 and (horizon or math.inf) > (table.horizon or math.inf):
        raise ValueError(
            f"The policy covers {table.horizon} steps, but the horizon is {horizon}. Give a "
            "table for every step, or one table of shape (states, actions) for all."
        )


def by_player(policy: Any, players: tuple[str, ...]) -> list[Any]:
    if not isinstance(policy, Mapping) or set(policy) != set(players):
        raise ValueError(f"A game's policy is a dict with one policy for each of {list(players)}.")
    return [policy[player] for player in players]


def solve(model: TabularModel, tolerance: float = 1e-3) -> Solution:
    """The optimal value and policy of an MDP, or the value and an equilibrium of a game.

    Like `evaluate` and `duality_gap`, it is exact where stepping through the horizon is cheap.
    Otherwise it is proven within `tolerance`, or raises an `ArithmeticError` that says how near.
    """
    known = KnownModel(model)
    strategies: list[Strategy] = []

    def bracket(coarseness: float) -> Bracket:
        high = known.sweep(0, None, coarseness)
        if coarseness == STEPWISE:
            strategies[:] = high.free, high.held
            return high.value, high.value
        low = known.sweep(1, None, coarseness)
        strategies[:] = low.held, high.held
        return -low.bound, high.bound

    value = known.prove(bracket, tolerance)
    policies = [known.policy(strategy, side) for side, strategy in enumerate(strategies)]
    return Solution(
        value, dict(zip(PLAYERS, policies, strict=True)) if known.is_game else policies[0]
    )


def evaluate(model: TabularModel, policy: Any, tolerance: float = 1e-3) -> float:
    """The expected return of a `Policy` or a table; in a game, of {player: policy} to `player_0`."""
    known = KnownModel(model)
    joint = product(known.arena, *known.strategies(policy))
    return known.prove(lambda coarseness: known.value_bracket(joint, coarseness), tolerance)


def duality_gap(game: TabularGame, policy: Any, tolerance: float = 1e-3) -> float:
    """What the two players of {player: policy} could gain, in sum, by replying at their best."""
    known = _known_game(game)
    first, second = known.strategies(policy)

    def bracket(coarseness: float) -> Bracket:
        ends = known.reply_bracket(0, second, coarseness), known.reply_bracket(1, first, coarseness)
        return ends[0][0] + ends[1][0], ends[0][1] + ends[1][1]

    return max(0.0, known.prove(bracket, tolerance))


def best_response(game: TabularGame, policy: Any, player: str, tolerance: float = 1e-3) -> Solution:
    """The best reply to `player`'s policy, and its value to the player who replies."""
    known = _known_game(game)
    player = as_choice(player, "player", PLAYERS)
    side = 1 - PLAYERS.index(player)
    fixed = known.strategy(policy[player] if isinstance(policy, Mapping) else policy, 1 - side)
    tried = []

    def bracket(coarseness: float) -> Bracket:
        tried.append(coarseness)
        return known.reply_bracket(side, fixed, coarseness)

    value = known.prove(bracket, tolerance)
    return Solution(value, known.policy(known.sweep(side, fixed, tried[-1]).free, side))


def _known_game(game: TabularGame) -> KnownModel:
    known = KnownModel(game)
    if not known.is_game:
        raise TypeError("This needs a TabularGame. For an MDP, compare evaluate() with solve().")
    return known
