"""Upper bounds on the total reward until the end: section 14 of docs/proof.md.

    collapse each free loop, whose states are worth max(0, the best exit)
    if values have a finite cap:    U = cap, and repeat U = min(cap, T·U)
    otherwise:                      repeat U = T·U + η, until T·U < U

T is the robust Bellman operator. A *free loop* is an end component whose pairs have known support and
pay nothing. In the first case every iterate is a bound. In the second only the last one is, and a state
that can reach a pair of unknown support has none. `sweep` alone would give no useful bound, since a
free loop keeps any value that it is given.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import ULP
from hf_agents._core.layout import END, Arena
from hf_agents._planning.graph import Graph, fewest_steps
from hf_agents._planning.robust.limits import Limits, Timing, value_cap
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import STEPWISE, Sweep, sweep
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy

_FIRST_STEPS = 32  # Of the first round.
_FEW_STEPS = 20_000  # A round of about this many steps or fewer uses no general blocks.
_MOST_WORK, _STEP_OVERHEAD = 3e8, 50  # In backups of one outcome, where no blocks can be used.


def total_sweep(
    sets: ConfidenceSets,
    arena: Arena,
    limits: Limits,
    side: int,
    against: Strategy,
    coarseness: float,
    longest: int,
) -> Sweep:
    """Bound what `side` can total against a stationary strategy, in any model of these KL balls.

    The `longest` episode seen limits the effort, since a value of -inf is approached for ever.
    """
    weights = against.weights(arena[1 - side])
    held = weights[arena.places()[1 - side]]  # For each pair, the chance of its opponent's part.
    sets = sets._replace(known_support=sets.known_support | (sets.radii == 0))
    faced = _support_mdp(sets, arena).against(arena, side, weights)
    sets = _without_self_loops(sets, arena, np.append(held == 1, False))
    only_self_loops = np.flatnonzero((sets.known_support & (np.diff(sets.offsets) == 0))[:-1])
    sets = _redirected(
        sets, only_self_loops, arena.joint.owners()[only_self_loops], arena.joint.num_states
    )
    sets, entrances = _collapsed(sets, arena, side, faced, held > 0)

    def run(own: ConfidenceSets, values: np.ndarray, steps: int, rough: float) -> Sweep:
        return sweep(
            own, arena, Timing(steps, 1.0, True, final=values), limits, side, against, rough
        )

    if math.isfinite(cap := value_cap(limits, 0)):
        swept = _descend_from_cap(partial(run, sets), len(entrances), cap, coarseness, 32 * longest)
    else:
        swept = _guess_and_verify(run, sets, arena, side, Graph(faced), held > 0)
    return swept._replace(values=swept.values[entrances])


def _descend_from_cap(
    run: Callable[..., Sweep], size: int, cap: float, coarseness: float, most_steps: int
) -> Sweep:
    """Iterate down from the cap, in rounds that double in length, until the start's bound settles."""
    values, value, steps, tolerance = np.full(size, cap), cap, _FIRST_STEPS, coarseness**2
    few = 4 * size + _FEW_STEPS
    while True:
        swept = run(values, steps, coarseness if steps > few else STEPWISE)
        lowered, bound = np.fmin(swept.values + swept.rounding, values), min(value, swept.bound)
        fall, scale = (values - lowered).max(initial=0), min(abs(bound), cap - bound)
        settled = steps > size and bound < cap and value - bound <= tolerance * scale
        values, value, steps = lowered, bound, 2 * steps
        if settled or fall <= swept.rounding or steps > max(few, most_steps):
            return swept._replace(value=value, values=values, rounding=0.0)


def _guess_and_verify(
    run: Callable[..., Sweep],
    sets: ConfidenceSets,
    arena: Arena,
    side: int,
    graph: Graph,
    played: np.ndarray,
) -> Sweep:
    """Guess values with a small reward η added at each step, and check that T·U < U without it."""
    size, owners, everything = arena.joint.num_states, arena.joint.owners(), graph.owners >= 0

    def spoiled_by(states: np.ndarray) -> np.ndarray:
        return graph.reaching(states, everything)[:-1] if len(states) else np.zeros(size, bool)

    unbounded = spoiled_by(np.unique(owners[played & ~sets.known_support[:-1]]))
    pairs = np.flatnonzero(unbounded[owners] | ~played)
    sets = _redirected(sets, pairs, np.full(len(pairs), END), size)  # Keeps infinities out.
    starts = sets.successors[sets.offsets[-2] :]
    values, steps, residual = np.zeros(size), _FIRST_STEPS, math.inf
    relevant = np.isfinite(fewest_steps(graph.edges(), starts[starts < size])) & ~unbounded
    margin = 1e-11 * (np.abs(sets.rewards).max(initial=0) or 1)
    while True:
        raised = sets._replace(rewards=sets.rewards + (1 - 2 * side) * margin * steps)
        values = run(raised, values, steps, STEPWISE).values
        swept = run(sets, values, 1, STEPWISE)
        noise = 16 * ULP * np.abs(values)
        failed = spoiled_by(np.flatnonzero(~(swept.values + noise < values) & ~unbounded))
        # In a loop that never ends, the residual stays as it is.
        before = residual
        residual = (swept.values - values)[relevant].max(initial=0) + margin * steps
        stalled, steps = steps > 2 * size and residual > 0.999 * before, 2 * steps
        if (
            not failed[starts].any()
            or stalled
            or steps * (len(sets.rewards) + _STEP_OVERHEAD) > _MOST_WORK
        ):
            break
    unbounded |= failed
    known = sets.known_support[-1] and not unbounded[starts].any()
    return swept._replace(
        value=swept.value if known else math.inf, values=np.where(unbounded, np.inf, values)
    )


def _support_mdp(sets: ConfidenceSets, arena: Arena) -> SparseMDP:
    """The listed transitions. A pair's "reward" is 0 if it may be part of a free loop, and else 1."""
    size, owners, rows = arena.joint.num_states, arena.joint.owners(), sets.owners()
    listed = rows < len(owners)
    silent = np.flatnonzero(np.diff(sets.offsets[:-1]) == 0)  # Untried, or only self-loops so far.
    edges = np.append(rows[listed], silent), np.append(sets.successors[listed], owners[silent])
    moves = sparse.csr_array(
        (np.ones(len(edges[0])), tuple(each.astype(np.int32) for each in edges)),
        (len(owners), size + 1),
    )
    pays = np.bincount(rows, sets.rewards != 0, len(owners) + 1) > 0
    return SparseMDP(arena.joint, moves, (pays | ~sets.known_support)[:-1].astype(float), 1.0)


def _without_self_loops(sets: ConfidenceSets, arena: Arena, pure: np.ndarray) -> ConfidenceSets:
    """Drop the self-loops, which change no total, of the pairs that are not mixed with others.

    By the chain rule, the ball on the other outcomes has the radius divided by their probability.
    """
    rows, size = sets.owners(), len(sets.radii)
    owners = np.append(arena.joint.owners(), arena.joint.num_states)
    self_loops = pure[rows] & (sets.successors == owners[rows]) & (sets.rewards == 0)
    moving = np.bincount(rows, np.where(self_loops, 0, sets.probabilities), size)
    moving[np.bincount(rows, self_loops, size) == 0] = 1
    rates: Any = {
        name: np.where(pure, 1.0, getattr(sets, name))
        for name in ("least_rates", "most_rates")
        if len(sets.most_rates)
    }
    return sets._replace(
        offsets=np.append(0, np.bincount(rows, ~self_loops, size).cumsum()).astype(np.uint32),
        successors=sets.successors[~self_loops],
        probabilities=sets.probabilities[~self_loops] / moving[rows[~self_loops]],
        rewards=sets.rewards[~self_loops],
        radii=sets.radii / np.where(moving > 0, moving, 1),
        **rates,
    )


def _collapsed(
    sets: ConfidenceSets, arena: Arena, side: int, faced: SparseMDP, played: np.ndarray
) -> tuple[ConfidenceSets, np.ndarray]:
    """The sets without free loops, and for each state the one that has its value.

    A loop becomes a corridor through its states that ends the episode, and is entered only at its
    first state. From there every exit can be taken, or none.
    """
    size = arena.joint.num_states
    entrances = np.arange(size)
    if (faced.rewards != 0).all():
        return sets, entrances
    inside, labels = Graph(faced).end_components(faced.rewards == 0)
    states = np.unique(faced.legal.owners()[inside])
    states = states[np.argsort(labels[states], kind="stable")]
    first = np.diff(labels[states], prepend=-1) != 0
    entrances[states] = states[first][first.cumsum() - 1]
    onward = np.full(size, END)
    onward[states[:-1]] = np.where(first[1:], END, states[1:])
    entering = np.append(entrances, size).astype(np.uint32)[sets.successors]
    pairs = np.flatnonzero(inside[arena.places()[side]] & played)
    successors = onward[arena.joint.owners()[pairs]]
    return _redirected(sets._replace(successors=entering), pairs, successors, size), entrances


def _redirected(
    sets: ConfidenceSets, pairs: np.ndarray, successors: np.ndarray, num_states: int
) -> ConfidenceSets:
    """`sets`, in which these pairs surely lead to these successors, and pay nothing."""
    num_pairs, ones = len(sets.radii) - 1, np.ones(len(pairs))
    sure = ConfidenceSets.of(pairs, successors, ones, 0 * ones, (num_states, num_pairs))
    chosen = np.bincount(pairs, minlength=num_pairs + 1) > 0
    return sets.replaced(
        chosen, sure.with_balls(np.zeros(num_pairs))._replace(known_support=chosen)
    )
