"""Exact values and optimal policies of known models. No learner uses this module."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from hf_agents._core.notices import explained
from hf_agents._core.objectives import objective_with
from hf_agents._display.table import Table
from hf_agents._evaluation.model_states import ModelStates
from hf_agents._evaluation.tabulation import tables_on
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.exact.result import SolverResult
from hf_agents._policies.policy import Policy, policy_table
from hf_envs._inputs import as_choice, as_count, as_flag, as_positive
from hf_envs._models import PLAYERS, TabularGame, TabularModel


class _ValueTables:
    """The values and Q-values of an optimum, or of the side `replying`'s best response, on request.

    A best response's values are that side's own returns, and its Q-values cover its own actions alone.
    """

    def __init__(
        self, known: KnownModel, answer: SolverResult, replying: int | None = None, sign: int = 1
    ) -> None:
        self._solver, self._arena, self._answer = known.solver, known.arena, answer
        self._horizon, self._size = known.model.horizon, known.model.num_states
        self._unrolled, self._actions = known.model.step_dependent, known.table.actions
        self._replying, self._sign = replying, sign
        self.states = ModelStates(known.model)
        self._latest: dict[int, np.ndarray] = {}

    def values(self, step: int) -> np.ndarray:
        step = self._checked(step, 0)
        if step == self._horizon:
            return np.zeros(self._size)
        return self._of_step(self._all_values(step), step)

    def q_values(self, step: int) -> np.ndarray:
        step, side, arena = self._checked(step, 1), self._replying, self._arena
        mdp, actions = self._solver.mdp, self._actions
        if side is not None:
            fixed = self._answer.strategies[1 - side].weights(arena[1 - side], step)
            mdp, actions = mdp.against(arena, side, fixed), (actions[side],)
        q = mdp.rewards + mdp.gamma * (mdp.moves @ np.append(self._all_values(step + 1), 0))
        table = np.full((mdp.legal.num_states, np.prod(actions)), np.nan)
        table[mdp.legal.owners(), mdp.legal.actions] = q
        return self._of_step(table, step).reshape(self._size, *actions)

    def _all_values(self, step: int) -> np.ndarray:
        step = 0 if self._unrolled else step  # An unrolled state has its step in it.
        if step not in self._latest:
            self._latest = {step: self._answer.values(step)}
        return self._latest[step]

    def _of_step(self, table: np.ndarray, step: int) -> np.ndarray:
        first = step * self._size if self._unrolled else 0
        return self._sign * table[first : first + self._size] + 0.0  # Adding 0 turns -0 into 0.

    def _checked(self, step: int, steps_needed: int) -> int:
        step = as_count(step, "step", 0)
        if self._horizon is not None and step + steps_needed > self._horizon:
            raise ValueError(
                f"The steps run from 0 to {self._horizon - 1}, so there is no step {step}."
            )
        return step


@dataclass(frozen=True)
class Solution:
    """An optimal value, and a policy that attains it; for a game, {player: Policy}.

    Under a `cost_limit`, `cost` is the policy's expected cost, and the tables are of its own values.
    """

    value: float
    policy: Any
    _tables: _ValueTables = field(repr=False, compare=False)
    cost: float | None = field(default=None, kw_only=True)

    def values(self, step: int = 0) -> np.ndarray:
        """The value of each state at `step`, of shape (S,)."""
        return self._tables.values(step)

    def q_values(self, step: int = 0) -> np.ndarray:
        """The Q-values at `step`, of shape (S, A), or (S, A, B) in a game. NaN if illegal."""
        return self._tables.q_values(step)

    def action(self, state: Any, step: int | None = None) -> Any:
        """The label of the action to play in the state with this label, or None at an end.

        A random policy is sampled. In a game it is a pair, with an action for each player. The step is
        0 unless it is given.
        """
        if step is None and policy_table(self._policies[0]).needs_step:
            raise ValueError(
                "This policy keeps its cost limit only if it knows the step. Pass step=."
            )
        return self._tables.states.action(self._policies, state, as_count(step or 0, "step", 0))

    def table(self, step: int = 0) -> Table:
        """A dict of columns, with the label, the likeliest action and the value of each state."""
        step = as_count(step, "step", 0)
        return self._tables.states.table(self._policies, step, value=self.values(step))

    @property
    def _policies(self) -> list[Policy]:
        return list(self.policy.values()) if isinstance(self.policy, dict) else [self.policy]


@explained("Solving the model.")
def solve(
    model: TabularModel,
    tolerance: float = 1e-3,
    *,
    minimize: bool = False,
    cost_limit: float | None = None,
) -> Solution:
    """The optimal value and policy of an MDP, or the value and an equilibrium of a game.

    With no horizon, the objective is the discounted return, or the total reward if `gamma` is 1.

    Like `evaluate` and `duality_gap`, it is exact under a horizon that is cheap to step through.
    Otherwise it is proved within `tolerance`, or raises an `ArithmeticError` that says how near.

    Args:
        minimize: Seek the least value, or in a game let `player_0` do so. Results keep the model's sign.
        cost_limit: The most that the expected total of the model's `costs` may be. The policy may
            then be random, and under a horizon it needs the step.
    """
    sign = -1 if as_flag(minimize, "minimize") else 1
    tolerance = as_positive(tolerance, "tolerance")
    known = KnownModel(model, negate=sign < 0)
    if cost_limit is None:
        answer, cost = known.solver.optimum(tolerance), None
    else:
        answer, cost = _optimum_within(known, cost_limit, tolerance)
    policy: Any = known.policy(answer.strategies[0], 0, needs_step=cost is not None)
    if known.is_game:
        policy = dict(zip(PLAYERS, (policy, known.policy(answer.strategies[1], 1)), strict=True))
    return Solution(
        sign * answer.value + 0.0, policy, _ValueTables(known, answer, sign=sign), cost=cost
    )


def _optimum_within(
    known: KnownModel, cost_limit: Any, tolerance: float
) -> tuple[SolverResult, float]:
    model, kind = known.model, "game" if known.is_game else "mdp"
    limit = (
        objective_with(model.horizon, model.gamma, cost_limit=cost_limit, kind=kind).cost_limit or 0
    )
    constrained = known.constrained()
    least = constrained.least_cost
    if least > limit + constrained.rounding:
        raise ValueError(
            f"No policy keeps cost_limit={limit:g}. The least expected cost is {least:.15g}, so raise "
            "the limit to at least that."
        )
    best, value, cost = constrained.optimum(limit)
    own = cache(lambda: known.solver.best_response(1, best, tolerance))
    return SolverResult(value, [best], lambda step: -own().values(step)), cost


def evaluate(model: TabularModel, policy: Any, tolerance: float = 1e-3) -> float:
    """The exact expected return of a policy, in any form that `certify` takes.

    In a game, pass {player: policy}, and the return is `player_0`'s. A function must answer the same
    each time, so a stochastic policy should return its probabilities.
    """
    known = KnownModel(model)
    first, second = known.strategies(tables_on(known, policy))
    with explained("Evaluating the policy on the model."):
        return known.solver.value_of(first, second, as_positive(tolerance, "tolerance"))


def duality_gap(game: TabularGame, policy: Any, tolerance: float = 1e-3) -> float:
    """The sum of what the two players of {player: policy} could gain by a best response."""
    known, each = _known_game(game), as_positive(tolerance, "tolerance")
    first, second = known.strategies(tables_on(known, policy), replying=True)
    # Each value is the middle of an interval as wide as the tolerance, so their sum is within the
    # tolerance.
    with explained("Finding best responses."):
        replies = (
            known.solver.best_response(0, second, each),
            known.solver.best_response(1, first, each),
        )
    return max(0.0, replies[0].value + replies[1].value)


def best_response(game: TabularGame, policy: Any, player: str, tolerance: float = 1e-3) -> Solution:
    """The best response to `player`'s policy, with values for the player who responds."""
    known = _known_game(game)
    player = as_choice(player, "player", PLAYERS)
    side = 1 - PLAYERS.index(player)
    fixed = known.strategies(tables_on(known, policy, 1 - side), replying=True)[1 - side]
    with explained("Finding best responses."):
        answer = known.solver.best_response(side, fixed, as_positive(tolerance, "tolerance"))
    reply = known.policy(answer.strategies[side], side)
    return Solution(answer.value, reply, _ValueTables(known, answer, side))


def _known_game(game: TabularGame) -> KnownModel:
    known = KnownModel(game)
    if not known.is_game:
        raise TypeError("This needs a TabularGame. For an MDP, compare evaluate() with solve().")
    return known
