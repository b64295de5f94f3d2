"""The optimal expected total reward, with no horizon and no discount, and a bound on its error.

A policy must either terminate with probability 1, or *rest*: stay for ever in an end component whose
rewards are all 0. A state with no such policy has the value -inf. A state that can reach an end
component with a positive average reward has the value +inf.

The graph alone settles those values, and the ones that are 0 or as high as any can be. Policy iteration
finds the others.
"""

import numpy as np

from hf_agents._core.compiled import ULP
from hf_agents._planning.exact.answer import too_slow
from hf_agents._planning.exact.elimination import ROUNDING
from hf_agents._planning.exact.proper_iteration import (
    STOP,
    Restricted,
    Unbounded,
    advantage_bounds,
    flags_of,
    improve_policy,
)
from hf_agents._planning.graph import UNREACHED, Graph
from hf_agents._planning.sparse_mdp import SparseMDP

_TIED = 1000  # A loop whose advantages are within this many errors of 0 is taken to gain nothing.


class TotalOptimum:
    """The optimal `values` and `pairs`. Where terminating is as good as resting, it terminates.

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

        gaining = graph.states_of(looping) if endless > 0 else self._gaining(allowed)
        unbounded = graph.reaching(gaining, allowed) if gaining.any() else gaining
        usable, may_stop = allowed & ~unbounded[graph.owners], graph.states_of(resting) & ~unbounded
        if looping.any():
            usable = graph.almost_sure(may_stop, usable)
        pairs = self._best(usable, may_stop, guess)
        self.values = np.where(pairs == UNREACHED, -np.inf, self._totals[:-1, 0])

        # The states of a free loop share one value, so if one rests, all can.
        staying = resting & np.isin(loops, loops[pairs == STOP])[graph.owners]
        if unbounded.any():
            self.values[unbounded[:-1]] = np.inf
            pairs = np.where(unbounded[:-1], graph.towards(gaining, allowed), pairs)
            staying |= looping & gaining[graph.owners]
        pairs[graph.owners[staying]] = np.flatnonzero(staying)
        self.pairs = np.where(pairs < 0, mdp.legal.first[:-1], pairs)

    def _best(
        self, usable: np.ndarray, may_stop: np.ndarray, guess: np.ndarray | None
    ) -> np.ndarray:
        graph, pairs = self._graph, self._ending(usable, may_stop, guess)
        self._totals = np.zeros((graph.size + 1, 2))
        unsettled = self._settle(usable, may_stop, pairs)
        choices = usable & unsettled[graph.owners], may_stop & unsettled
        self._task = Restricted(self._mdp, graph, self._components, *choices)
        self._pairs = improve_policy(
            self._task, np.where(unsettled[:-1], pairs, STOP), self._totals
        )
        return np.where(unsettled[:-1], self._pairs, pairs)

    def _gaining(self, allowed: np.ndarray) -> np.ndarray:
        """Flags enough states of loops that gain for all the others to reach them."""
        graph, gaining = self._graph, np.zeros(self._graph.size + 1, bool)
        looping = self._looping
        while (self._mdp.rewards[looping] > 0).any():
            task = Restricted(self._mdp, graph, self._components, looping, graph.states_of(looping))
            try:
                improve_policy(task, np.full(graph.size, STOP), np.zeros((graph.size + 1, 2)))
                break
            except Unbounded as loop:
                gaining[loop.args[0]] = True
                looping = looping & ~graph.reaching(gaining, allowed)[graph.owners]
        return gaining

    def _ending(
        self, usable: np.ndarray, may_stop: np.ndarray, guess: np.ndarray | None
    ) -> np.ndarray:
        """A proper policy, which stops only where it cannot terminate with probability 1."""
        graph, reached = self._graph, np.arange(self._graph.size + 1) == self._graph.size
        ending = graph.almost_sure(reached, usable) if may_stop.any() else usable
        pairs = np.full(graph.size, UNREACHED)
        for stage in (ending, usable) if may_stop.any() else (ending,):
            if stage is not ending:
                pairs[(pairs == UNREACHED) & may_stop[:-1]] = STOP
            for each in [stage] if guess is None else [stage & flags_of(guess, stage), stage]:
                if (pairs == UNREACHED).any():
                    reached[:-1] = pairs != UNREACHED
                    pairs = np.where(reached[:-1], pairs, graph.towards(reached, each))
        return pairs

    def _settle(self, usable: np.ndarray, may_stop: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Set the values and pairs that the graph decides, and return flags for the other states."""
        mdp, graph = self._mdp, self._graph
        unsettled = graph.reaching(graph.states_of(usable & (mdp.rewards != 0)), usable)
        ending = mdp.moves @ (~unsettled * 1.0)  # Nothing more is paid from there on.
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
        task, graph, own = self._task, self._graph, flags_of(self._pairs, self._task.allowed)
        evaluation = ROUNDING * self._totals[:-1, 1]
        if not (others := task.allowed & ~own).any() or not np.isfinite(evaluation).all():
            return evaluation
        advantages, errors, moving = advantage_bounds(self._mdp, self._totals)
        highest = np.where(own | (moving == 0), 0, advantages + errors)
        if not (tied := others & (highest > 0)).any():
            return evaluation
        margins = np.zeros(graph.size)
        np.maximum.at(margins, graph.owners[tied], errors[tied])
        rewards = (highest + margins[graph.owners]) * moving
        level = graph.end_components(self._looping & task.allowed & (highest >= -_TIED * errors))[0]
        rewards[level], margins[graph.states_of(level)[:-1]] = 0, 0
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
        errors = self.errors()
        if not (proved := errors <= np.maximum(tolerance, 1e-8 * np.abs(self.values))).all():
            raise too_slow(errors[~proved].max())
        return self


def has_gaining_loop(mdp: SparseMDP) -> bool:
    """Whether some end component has a positive average reward."""
    graph = Graph(mdp)
    looping = graph.end_components(np.ones(len(mdp.rewards), bool))[0]
    return bool(
        (mdp.rewards[looping] > 0).any() and (TotalOptimum(mdp, looping).values == np.inf).any()
    )
