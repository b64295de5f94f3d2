"""The optimal expected total reward, with no horizon and no discount, and a bound on its error.

A policy must either terminate with probability 1, or *rest*: stay for ever in an end component whose
rewards are all 0. A state with no such policy has the value -inf. A state that can reach an end
component with a positive average reward has the value +inf.

The graph alone settles those values, and the ones that are 0 or as high as any can be. The others are
found by policy iteration over *proper* policies, which end with probability 1. With no discount, any
other policy has singular equations, so the discounted solver cannot be used.

    repeat:
        evaluate the policy exactly
        improve it by a few Gauss-Seidel sweeps of each strongly connected component, in order
"""

from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.compiled import ULP, inlined_kernel, kernel
from hf_agents._planning.chains import ROUNDING, evaluate_chain, gain_and_bias, hidden_by_rounding
from hf_agents._planning.exact.policy_iteration import STALLED_ROUNDS
from hf_agents._planning.graph import UNREACHED, Components, Graph
from hf_agents._planning.sparse_mdp import Rows, SparseMDP

_RELATIVE_TOLERANCE = 1e-8  # Eight right digits are enough, whatever the tolerance.
_TIED = 1000  # A loop whose advantages are within this many errors of 0 is taken to gain nothing.

STOP = -1  # In place of a pair: end the episode, with no reward.
_SWEEPS = 12  # Of one component, in one improvement.
_NOISE = ROUNDING / 10  # A smaller advantage, relative to the magnitudes, changes no choice.


class TotalOptimum:
    """The optimal `values` and `pairs`. The policy terminates wherever that is as good as resting.

    Args:
        allowed: The pairs that may be played. By default, all.
        guess: Pairs to start from.
        endless: What play that never ends is worth: 0 if it rests, or else +inf or -inf whatever it
            does.
    """

    def __init__(
        self,
        mdp: SparseMDP,
        allowed: np.ndarray | None = None,
        guess: np.ndarray | None = None,
        endless: float = 0.0,
        graph: Graph | None = None,
    ) -> None:
        self._mdp, self._graph = mdp, (graph := graph or Graph(mdp))
        allowed = np.ones(len(mdp.rewards), bool) if allowed is None else allowed
        self._components = graph.components(allowed)
        inner = allowed & ~graph.leaving(allowed, self._components.labels)
        self._looping = looping = graph.end_components(inner)[0]
        resting, loops = graph.end_components(looping & (mdp.rewards == 0) & (endless == 0))

        gaining = (
            graph.states_of(looping) if endless > 0 else self._states_of_gaining_loops(allowed)
        )
        unbounded = graph.reaching(gaining, allowed) if gaining.any() else gaining
        usable, may_stop = allowed & ~unbounded[graph.owners], graph.states_of(resting) & ~unbounded
        if looping.any():
            usable = graph.almost_sure(may_stop, usable)
        pairs = self._optimise(usable, may_stop, guess)
        self.values = np.where(pairs == UNREACHED, -np.inf, self._totals[:-1, 0])

        # The states of a free loop share one value, so if one rests, all can.
        staying = resting & np.isin(loops, loops[pairs == STOP])[graph.owners]
        if unbounded.any():
            self.values[unbounded[:-1]] = np.inf
            pairs = np.where(unbounded[:-1], graph.towards(gaining, allowed), pairs)
            staying |= looping & gaining[graph.owners]
        pairs[graph.owners[staying]] = np.flatnonzero(staying)
        self.pairs = np.where(pairs < 0, mdp.legal.first[:-1], pairs)

    def _optimise(
        self, usable: np.ndarray, may_stop: np.ndarray, guess: np.ndarray | None
    ) -> np.ndarray:
        """The best proper policy that plays only `usable` pairs. Its values go in `_totals`."""
        graph, pairs = self._graph, self._proper_policy(usable, may_stop, guess)
        self._totals = np.zeros((graph.size + 1, 2))
        unsettled = self._settle_by_graph(usable, may_stop, pairs)
        choices = usable & unsettled[graph.owners], may_stop & unsettled
        self._task = RestrictedMDP(self._mdp, graph, self._components, *choices)
        self._pairs = improve_policy(
            self._task, np.where(unsettled[:-1], pairs, STOP), self._totals
        )
        return np.where(unsettled[:-1], self._pairs, pairs)

    def _states_of_gaining_loops(self, allowed: np.ndarray) -> np.ndarray:
        """Flags enough states of loops that gain for all the others to reach them."""
        graph, gaining = self._graph, np.zeros(self._graph.size + 1, bool)
        looping = self._looping
        while (self._mdp.rewards[looping] > 0).any():
            task = RestrictedMDP(
                self._mdp, graph, self._components, looping, graph.states_of(looping)
            )
            try:
                improve_policy(task, np.full(graph.size, STOP), np.zeros((graph.size + 1, 2)))
                break
            except Unbounded as loop:
                gaining[loop.args[0]] = True
                looping = looping & ~graph.reaching(gaining, allowed)[graph.owners]
        return gaining

    def _proper_policy(
        self, usable: np.ndarray, may_stop: np.ndarray, guess: np.ndarray | None
    ) -> np.ndarray:
        """A proper policy, which stops only where it cannot terminate with probability 1."""
        graph, reached = self._graph, np.arange(self._graph.size + 1) == self._graph.size
        ending = graph.almost_sure(reached, usable) if may_stop.any() else usable
        pairs = np.full(graph.size, UNREACHED)
        for stage in (ending, usable) if may_stop.any() else (ending,):
            if stage is not ending:
                pairs[(pairs == UNREACHED) & may_stop[:-1]] = STOP
            for each in [stage] if guess is None else [stage & mask_of(guess, stage), stage]:
                if (pairs == UNREACHED).any():
                    reached[:-1] = pairs != UNREACHED
                    pairs = np.where(reached[:-1], pairs, graph.towards(reached, each))
        return pairs

    def _settle_by_graph(
        self, usable: np.ndarray, may_stop: np.ndarray, pairs: np.ndarray
    ) -> np.ndarray:
        """Set the values and pairs that the graph decides, and return flags for the other states."""
        mdp, graph = self._mdp, self._graph
        unsettled = graph.reaching(graph.states_of(usable & (mdp.rewards != 0)), usable)
        ending = mdp.moves @ (~unsettled).astype(float)  # Nothing more is paid from there on.
        if (mdp.rewards[usable & (ending == 0)] > 0).any():
            return unsettled
        # Only a last step gains, so no value exceeds the most that one pays.
        with np.errstate(invalid="ignore", divide="ignore"):
            most = np.nanmax(mdp.rewards / ending, initial=0, where=usable)
        best = usable & unsettled[graph.owners] & (mdp.rewards >= most * ending * (1 - 4 * ULP))
        if most == 0 and may_stop.any():  # Resting is as good, and policy iteration chooses.
            return unsettled
        chosen = graph.towards(~unsettled, graph.almost_sure(~unsettled, best))
        pairs[sure := chosen >= 0], self._totals[:-1][sure] = chosen[chosen >= 0], most
        return unsettled & ~np.append(sure, False)

    def errors(self) -> np.ndarray:
        """A bound on the error of each finite value.

        V* - V is the optimal total of the advantages. So that total is bounded by solving the same MDP
        once more, with each advantage raised by a margin, until no improvement exceeds half of that.
        """
        task, graph, own = self._task, self._graph, mask_of(self._pairs, self._task.allowed)
        evaluation = ROUNDING * self._totals[:-1, 1]
        if not (others := task.allowed & ~own).any() or not np.isfinite(evaluation).all():
            return evaluation
        advantages, errors, moving = found = np.zeros((3, len(own)))
        _advantage_bounds(self._mdp.rows(), self._totals, found)
        highest = np.where(own | (moving == 0), 0, advantages + errors)
        if not (tied := others & (highest > 0)).any():
            return evaluation
        margins = np.zeros(graph.size)
        np.maximum.at(margins, graph.owners[tied], errors[tied])
        rewards = (highest + margins[graph.owners]) * moving
        tied_loops = graph.end_components(
            self._looping & task.allowed & (highest >= -_TIED * errors)
        )[0]
        rewards[tied_loops], margins[graph.states_of(tied_loops)[:-1]] = 0, 0
        bounds = np.zeros_like(self._totals)
        try:
            shortfall = task._replace(
                mdp=self._mdp._replace(rewards=rewards), may_stop=task.may_stop & False
            )
            improve_policy(shortfall, self._pairs, bounds, margins / 2)
        except Unbounded:
            return evaluation + np.inf
        return 2 * evaluation + bounds[:-1, 0] + ROUNDING * bounds[:-1, 1]

    def proved(self, tolerance: float) -> "TotalOptimum":
        """Return this optimum if every error is within `tolerance`, and otherwise raise."""
        errors = self.errors()
        if not (
            proved := errors <= np.maximum(tolerance, _RELATIVE_TOLERANCE * np.abs(self.values))
        ).all():
            raise hidden_by_rounding(errors[~proved].max())
        return self


def has_gaining_loop(mdp: SparseMDP) -> bool:
    """Whether some end component has a positive average reward."""
    graph = Graph(mdp)
    looping = graph.end_components(np.ones(len(mdp.rewards), bool))[0]
    return bool(
        (mdp.rewards[looping] > 0).any() and (TotalOptimum(mdp, looping).values == np.inf).any()
    )


class Unbounded(Exception):
    """Carries the states of the recurrent classes whose average reward is positive."""


class RestrictedMDP(NamedTuple):
    """An MDP with only the `allowed` pairs. A state with none of those keeps the value it is given."""

    mdp: SparseMDP
    graph: Graph
    components: Components  # Of these pairs, or of more.
    allowed: np.ndarray
    may_stop: np.ndarray


def improve_policy(
    task: RestrictedMDP, pairs: np.ndarray, totals: np.ndarray, slack: Any = None
) -> np.ndarray:
    """Improve the proper policy `pairs` until no pair has an advantage beyond its state's `slack`.

    Returns the policy, and fills in `totals` as `evaluate_chain` does.
    """
    mdp, graph, components, allowed, may_stop = task
    slack, stalled = np.zeros(len(pairs)) if slack is None else slack, 0
    evaluate_chain(mdp, pairs, graph.components(mask_of(pairs, allowed)), totals)
    while stalled < STALLED_ROUNDS:
        proposed, raised = pairs.copy(), totals.copy()
        if not _improve(mdp.rows(), allowed, may_stop, components, slack, proposed, raised):
            break
        proposed, chain = _still_proper(task, proposed, pairs)
        before = totals[:, 0] + ROUNDING * totals[:, 1]
        totals[:-1][(proposed == STOP) & (pairs != STOP)] = 0
        evaluate_chain(mdp, pairs := proposed, chain, totals)
        if not (totals[:, 0] > before).any():
            stalled += 1
    return pairs


def mask_of(pairs: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A boolean mask, shaped like `like`, of the pairs that a policy plays."""
    mask = np.zeros_like(like)
    mask[pairs[pairs >= 0]] = True
    return mask


def _still_proper(
    task: RestrictedMDP, proposed: np.ndarray, current: np.ndarray
) -> tuple[np.ndarray, Components]:
    """`proposed` without the changes that would keep it from ending, and its components.

    An improvement creates a recurrent class only if its average reward is positive, which raises
    `Unbounded`, or else through rounding, which is undone.
    """
    mdp, graph = task[:2]
    while True:
        chain = graph.components(played := mask_of(proposed, task.allowed))
        ends = np.zeros(len(chain.bounds) - 1, bool)
        ends[chain.labels[graph.owners[graph.leaving(played, chain.labels)]]] = True
        ends[chain.labels[:-1][proposed < 0]] = True
        if ends.all():
            return proposed, chain
        looping = ~ends[chain.labels[:-1]]
        paying = np.unique(chain.labels[:-1][looping & (mdp.rewards[proposed] > 0)])
        loops = [chain.order[chain.bounds[c] : chain.bounds[c + 1]] for c in paying]
        if gaining := [loop for loop in loops if _has_positive_gain(mdp, loop, proposed[loop])]:
            raise Unbounded(np.concatenate(gaining))
        proposed = np.where(looping, current, proposed)


def _has_positive_gain(mdp: SparseMDP, states: np.ndarray, pairs: np.ndarray) -> bool:
    if (rewards := mdp.rewards[pairs]).min() >= 0:
        return True
    return gain_and_bias(mdp.moves[pairs][:, states], rewards)[0] > 1e-12 * np.abs(rewards).max()


@inlined_kernel
def _per_move(rows: Rows, totals: np.ndarray, state: int, pair: int) -> tuple[float, float, float]:
    """The pair's Q-value and magnitude if it is repeated until it moves, and its chance to move."""
    _, offsets, successors, probabilities, rewards = rows
    value, magnitude, leaving = rewards[pair], abs(rewards[pair]), 0.0
    at, stop = np.uint64(offsets[pair]), offsets[pair + 1]
    while at < stop:
        t, p, at = successors[at], probabilities[at], at + np.uint64(1)
        if t != state:
            value, magnitude = value + p * totals[t, 0], magnitude + p * totals[t, 1]
            leaving += p
    if leaving == 1:
        return value, magnitude, leaving
    if leaving == 0:
        return (np.inf if value > 0 else -np.inf), 0.0, 0.0
    return value / leaving, magnitude / leaving, leaving


@kernel
def _advantage_bounds(rows: Rows, totals: np.ndarray, found: np.ndarray) -> None:
    """Fill three rows: each pair's advantage per move, a bound on its error, and its chance to move."""
    for s in range(len(rows.first) - 1):
        for pair in range(rows.first[s], rows.first[s + 1]):
            q, magnitude, leaving = _per_move(rows, totals, s, pair)
            found[0, pair], found[2, pair] = q - totals[s, 0], leaving
            found[1, pair] = ROUNDING * (magnitude + totals[s, 1])


@kernel
def _improve(
    rows: Rows,
    allowed: np.ndarray,
    may_stop: np.ndarray,
    components: Components,
    slack: np.ndarray,
    pairs: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Raise `totals` and change `pairs` in place. Returns the number of changes."""
    first, (_, order, bounds), switches = rows.first, components, 0
    for c in range(len(bounds) - 1):
        for _ in range(_SWEEPS if bounds[c + 1] - bounds[c] > 1 else 1):
            rose = False
            for i in range(bounds[c], bounds[c + 1]):
                s = order[i]
                best, size, choice, own, own_size = -np.inf, 0.0, STOP, totals[s, 0], totals[s, 1]
                if may_stop[s]:
                    best = 0.0
                for pair in range(first[s], first[s + 1]):
                    if allowed[pair]:
                        q, magnitude, _ = _per_move(rows, totals, s, pair)
                        if pair == pairs[s]:
                            own, own_size = q, magnitude
                        elif q > best:
                            best, size, choice = q, magnitude, pair
                margin = slack[s] + _NOISE * (size + own_size)
                if choice != pairs[s] and best > max(own, totals[s, 0]) + margin:
                    pairs[s], own, own_size, switches = choice, best, size, switches + 1
                if totals[s, 0] + _NOISE * own_size < own < np.inf:
                    totals[s, 0], totals[s, 1], rose = own, own_size, True
            if not rose:
                break
    return switches
