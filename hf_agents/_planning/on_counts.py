"""Planning on a problem's own counts, shared by the model-based learners and the recommendation.

In a `Sweep`, `free` is the strategy of the side that was planned for, and `held` is its opponent's.
"""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np

from hf_agents._core.layout import START
from hf_agents._data.counts import Counts
from hf_agents._data.problem import Problem
from hf_agents._data.signals import lagrangian
from hf_agents._planning.empirical import EmpiricalModel, empirical
from hf_agents._planning.exact.total_reward import TotalOptimum
from hf_agents._planning.graph import Graph
from hf_agents._planning.on_costs import price_of
from hf_agents._planning.robust.limits import Limits, Timing, timing_of, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import COARSENESS, STEPWISE, Sweep, in_threads, sweep
from hf_agents._policies.strategy import Strategy, product

_FEWEST_ROWS, _MOST_ROWS = 3, 48  # How many rows `stationary_row` compares.
_STATIONARY_WORK = 3e7  # In backups of one outcome. A large table tries fewer rows.

_LOOKAHEAD = 20  # Steps.
_OFTEN_LEGAL = 0.25  # A share of the states that offer the commonest action.


def plan_for(
    problem: Problem,
    sets: ConfidenceSets,
    side: int,
    against: Strategy | None = None,
    coarseness: float = COARSENESS,
    horizon: int | None = None,
    limits: Limits | None = None,
) -> Sweep:
    """`sweep`, by default with the task's own horizon and limits.

    Under a discount, a given `horizon` lowers the discount until it looks at most ten times as far.
    For a total the strategies are stationary, except from a rough plan for a given `horizon`. Its slack
    makes free loops look best until late, so it must be followed to its last step.
    """
    limits = limits or working_limits(problem, side)
    timing = timing_of(problem)
    if horizon is not None and timing.infinite:
        timing = Timing.forever(min(timing.discount, 1 - 0.1 / horizon))
    elif horizon is not None and timing.layers is None:
        timing = timing._replace(steps=horizon)
    swept = sweep(sets, problem.arena, timing, limits, side, against, coarseness)
    if not problem.objective.is_total or (horizon is not None and coarseness != STEPWISE):
        return swept
    free, held = (each.holding(each.choices[0]) for each in (swept.free, swept.held))
    if problem.objective.kind == "mdp" and side == 1 and against is None:
        held = made_proper(problem.counts, held)
    return swept._replace(free=free, held=held)


def worst_case_value(problem: Problem, sets: ConfidenceSets, strategy: Strategy) -> float:
    """The least that a policy of an MDP earns from the start, in any model of `sets`."""
    return -plan_for(problem, sets, 1, strategy).value


def for_each_side(problem: Problem, plan: Callable[[int], Sweep]) -> list[Sweep]:
    problem.layout.owners()  # Fills the layout's caches, which threads must only read.
    return in_threads(plan, problem.sides, len(problem.counts.entries))


def optimistic(problem: Problem, sweeps: list[Sweep]) -> Strategy:
    """The joint strategy in which each side maximises its own upper bound."""
    if len(sweeps) == 1:
        return sweeps[0].free
    return product(problem.arena, sweeps[0].free, sweeps[1].free)


def with_reply(
    problem: Problem,
    sets: ConfidenceSets,
    strategies: Sequence[Strategy],
    side: int,
    limits: Limits | None = None,
) -> Strategy:
    """The joint strategy in which `side` plays a best response to the other's strategy."""
    sides = list(strategies)
    sides[side] = plan_for(problem, sets, side, sides[1 - side], limits=limits).free
    return product(problem.arena, *sides)


def robust_optimum(
    problem: Problem, sets: ConfidenceSets, coarseness: float = COARSENESS
) -> list[Sweep]:
    """For each side with a choice, a sweep whose `held` strategy is best in its worst case."""
    return for_each_side(problem, lambda side: plan_for(problem, sets, 1 - side, None, coarseness))


def stationary_row(problem: Problem, strategy: Strategy, side: int) -> np.ndarray:
    """The row of `strategy` that does best in the empirical model when played at every step.

    The row of step 0 often does badly, since it counts on having the whole horizon left. It is still
    kept in start states: a first call to `predict` does not know the step, and its action must be
    the one that the certificate covers.
    """
    if len(strategy.starts) == 1:
        return strategy.choices[0]
    entries, sets = problem.counts.entries, empirical(problem.counts)
    starts = entries["successor"][entries["pair"] == START]
    affordable, horizon = _STATIONARY_WORK / (len(entries) + problem.num_states), problem.steps
    count = int(affordable / min(horizon, 2000))
    if count < _FEWEST_ROWS:  # Use a shorter horizon, of which row 0 still fills half.
        varying = horizon - int(strategy.starts[1])
        horizon = min(horizon, max(int(affordable / _FEWEST_ROWS), 2 * varying))
    count = min(max(count, _FEWEST_ROWS), _MOST_ROWS)
    rows = strategy.choices[np.unique(np.arange(count) * len(strategy.starts) // count)]
    rows[:, starts] = strategy.choices[0, starts]
    conceded = [
        plan_for(problem, sets, 1 - side, strategy.holding(row), horizon=horizon).value
        for row in rows
    ]
    return rows[np.argmin(conceded)]


def with_stationary_opening(problem: Problem, strategy: Strategy) -> Strategy:
    """`strategy`, with its stationary row at step 0. That changes only states never seen as starts."""
    if len(strategy.starts) == 1:
        return strategy
    starts = np.union1d(strategy.starts, [1])
    choices = strategy.choices[strategy.starts.searchsorted(starts, "right") - 1]
    choices[0] = stationary_row(problem, strategy, 0)
    return strategy._replace(starts=starts, choices=choices)


def estimated_values(problem: Problem, seen: ConfidenceSets, strategy: Strategy) -> np.ndarray:
    """Each state's value under `strategy` in the model `seen`, with untried pairs at their worst."""
    return -plan_for(problem, seen, 1, strategy).values


def made_proper(counts: Counts, strategy: Strategy) -> Strategy:
    """The first row of a deterministic strategy, changed in the states from which it may loop for ever.

    A plan for a long horizon may put off the end, since at its first step there is no hurry. In
    those states the exact optimum takes over, if it ends or is better. Between two ways to rest, the
    plan's is kept, since the other may only seem free for lack of samples.
    """
    model = EmpiricalModel.of(counts)
    mdp, first = model.with_untried_staying(-1).mdp(), counts.layout.arena().joint.first[:-1]
    pairs, size = first + strategy.choices[0], len(first)
    everything = np.ones(size, bool)

    def may_end(played: np.ndarray) -> np.ndarray:
        """Nothing is known of what follows an untried pair, so it counts as a way out."""
        ways_out = np.append(np.flatnonzero(counts.visits[played] == 0), size)
        return Graph(mdp.playing(played)).reaching(ways_out, everything)

    if len(stuck := np.flatnonzero(~may_end(pairs))):
        with contextlib.suppress(ArithmeticError):  # Rounding hides the optimum.
            # An untried pair ends the episode, with a loss beyond any that has been seen.
            loss = 10.0 * size * -min((counts.reward_span or (0,))[0], 0) + 1e-6
            whole = model.with_untried_ending(-loss).mdp()
            best, own = TotalOptimum(whole), TotalOptimum(whole.playing(pairs))
            better = may_end(best.pairs)[:-1] | ~np.isclose(best.values, own.values, 1e-9, 0)
            at_risk = Graph(mdp.playing(pairs)).reaching(stuck, everything)[:-1]
            pairs = np.where(at_risk & better & np.isfinite(best.values), best.pairs, pairs)
    return Strategy.pure(pairs - first)


def action_preference(problem: Problem) -> np.ndarray:
    """A rank for each action, higher for a better one, by its mean advantage where it was tried.

    An advantage is a Q-value less its state's mean. That mean counts the mean over all pairs as one
    more action, so a state in which only one action was tried still tells something of it. An
    action that is seldom legal ranks below the others, since `predict` may not be shown a mask.
    """
    visits, owners = problem.counts.visits, problem.layout.owners()
    if not (tried := np.flatnonzero(visits)).size:
        return np.zeros(problem.num_actions)
    if problem.objective.has_cost_limit:
        problem = lagrangian(problem, price_of(problem))
    mdp, owners = EmpiricalModel.of(problem.counts).mdp(), owners[tried]
    moves, rewards = mdp.moves[tried][:, :-1], mdp.rewards[tried]
    states, firsts = np.unique(owners, return_index=True)
    values = np.zeros(problem.num_states)
    for _ in range(min(problem.horizon or _LOOKAHEAD, _LOOKAHEAD)):
        q = rewards + problem.objective.gamma * (moves @ values)
        best = np.maximum.reduceat(q, firsts)
        values[:], values[states] = best.mean(), best
    means = (np.bincount(owners, q) + q.mean()) / (np.bincount(owners) + 1)
    actions = problem.arena.joint.actions[tried]
    sizes = np.bincount(actions, minlength=problem.num_actions)
    advantages = np.bincount(actions, q - means[owners], len(sizes)) / np.maximum(sizes, 1)
    offered = np.bincount(problem.arena.joint.actions, minlength=len(sizes))
    merits = np.c_[sizes > 0, offered >= _OFTEN_LEGAL * offered.max(), advantages]
    return np.unique(merits, axis=0, return_inverse=True)[1].astype(float)
