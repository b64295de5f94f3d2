"""Converts a known model into the form that the solvers take, and policies to and from strategies."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from hf_agents._core.layout import END, START, ActionSets, Arena
from hf_agents._planning.constrained import ConstrainedMDP
from hf_agents._planning.exact.finite_horizon import FiniteHorizonSolver
from hf_agents._planning.exact.infinite_horizon import InfiniteHorizonSolver
from hf_agents._planning.graph import Graph, fewest_steps, states_after
from hf_agents._planning.robust.limits import Timing
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.policy import Policy
from hf_agents._policies.policy_table import PolicyTable, require_covered
from hf_agents._policies.relabelling import for_model
from hf_agents._policies.strategy import UNSEEN, Strategy, transferred
from hf_envs._environments import facts_of_model
from hf_envs._models import PLAYERS, TabularGame, TabularModel, model_table, negated


class KnownModel:
    """A model ready to solve. In a step-dependent one, state = step × S + the observation."""

    def __init__(self, model: TabularModel, negate: bool = False) -> None:
        if not isinstance(model, TabularModel):
            raise TypeError(
                f"Expected a TabularMDP or a TabularGame, not {model!r}. For an environment, "
                "pass hf_envs.model_of(env), which is None if its model is unknown."
            )
        model = negated(model) if negate else model
        self.model, self.table = model, model_table(model)
        self.action_shape, self.is_game = self.table.action_shape, isinstance(model, TabularGame)
        size = self.table.num_states
        self.initial = np.append(model.initial, np.zeros(size - model.num_states))
        if not self.table.legal:
            self.arena = Arena.full(size, self.action_shape)
        elif self.is_game:
            self.arena = Arena(
                *map(ActionSets.of, (*self.table.legal, self.table.legal_pairs().reshape(size, -1)))
            )
        else:
            legal = ActionSets.of(self.table.legal[0])
            self.arena = Arena(legal, ActionSets.full(size, 1), legal)

    @property
    def horizon(self) -> int:
        if self.model.horizon is None:
            raise ValueError(
                "The model has no horizon. Give it one, as in TabularMDP.from_gymnasium(env, "
                "horizon=100), or use hf_agents.average_reward.solve for a task that never ends."
            )
        return self.model.horizon

    @property
    def _layers(self) -> np.ndarray | None:
        """The step of each state, if the model depends on the step."""
        steps = self.table.steps
        return np.arange(steps).repeat(self.model.num_states) if steps else None

    @cached_property
    def sets(self) -> ConfidenceSets:
        """The model as confidence sets that hold it alone, which is the form that `sweep` reads."""
        outcomes, starts = self.table.outcomes, np.flatnonzero(self.initial)
        places = self.table.legal_pairs().cumsum() - 1
        return ConfidenceSets.of(
            np.append(places[outcomes.pairs], np.full(len(starts), START)),
            np.append(np.where(self.table.endings(), END, outcomes.successors), starts),
            np.append(outcomes.probabilities, self.initial[starts]),
            np.append(outcomes.rewards, np.zeros(len(starts))),
            (self.table.num_states, len(self.arena.joint.actions)),
        )

    @cached_property
    def mdp(self) -> SparseMDP:
        assert self.table.matrices
        return SparseMDP(self.arena.joint, *self.table.matrices, self.model.gamma)

    @cached_property
    def finite(self) -> FiniteHorizonSolver:
        timing = Timing(self.horizon, self.model.gamma, layers=self._layers)
        return FiniteHorizonSolver(self.sets, self.arena, timing, self.model.reward_range)

    @property
    def solver(self) -> FiniteHorizonSolver | InfiniteHorizonSolver:
        if self.model.horizon is None:
            return InfiniteHorizonSolver(self.mdp, self.arena, self.initial, self.table.endless)
        return self.finite

    def constrained(self) -> ConstrainedMDP:
        table, outcomes = self.table, self.table.outcomes
        if not table.has_costs:
            raise ValueError(
                "The model has no costs to limit. Give it some: TabularMDP(..., costs=...)."
            )
        costs = np.add.reduceat(outcomes.probabilities * outcomes.costs, table.legal_offsets()[:-1])
        return ConstrainedMDP(self.mdp, costs, self.initial, self.model.horizon, self._layers)

    def strategies(
        self, policies: dict[int, PolicyTable], replying: bool = False
    ) -> list[Strategy]:
        """The policies of these sides on this model's states. Any other side plays uniformly.

        A policy must play only legal actions in every state that can be reached. If `replying`, the
        other side will play a best response, so any of its actions counts towards reachability.
        """
        tables = {side: self._matched_to_model(table, side) for side, table in policies.items()}
        uniform = [Strategy.uniform(legal) for legal in self.arena[:2]]
        played = [self.strategy(tables[i], i) if i in tables else uniform[i] for i in (0, 1)]
        for side, table in tables.items():
            if table.blank is not None or self.table.legal:
                sides = [
                    s if i == side or not replying else uniform[i] for i, s in enumerate(played)
                ]
                self._require_playable(table, side, sides)
        return played

    def _matched_to_model(self, table: PolicyTable, side: int) -> PolicyTable:
        expected = self.model.num_states, self.action_shape[side]
        table = for_model(table, *expected)
        observations = table.spaces.observations
        if not observations.is_scalar or (observations.size, table.num_actions) != expected:
            raise ValueError(
                f"The policy is for {observations.space} and {table.num_actions} actions, but "
                f"the model has {expected[0]} states and {expected[1]} actions."
            )
        require_covered(table, self.model.horizon)
        return table

    def strategy(self, table: PolicyTable, side: int, legal: ActionSets | None = None) -> Strategy:
        """One side's table on this model's states and legal actions, or else on `legal`."""
        rows, legal = self._rows_of(table), legal or self.arena[side]
        if self.table.steps is None:
            return table.on(legal, rows)
        steps = self.table.steps
        return table.on_layers(legal, np.tile(rows, steps), np.arange(steps).repeat(len(rows)))

    def _rows_of(self, table: PolicyTable) -> np.ndarray:
        """The table's state for each of the model's observations, or UNSEEN."""
        states, rows = table.spaces.states, np.full(self.model.num_states, UNSEEN)
        rows[np.array(list(states), np.int64)] = list(states.values())
        return np.where(rows < table.legal.num_states, rows, UNSEEN)

    def _require_playable(self, table: PolicyTable, side: int, sides: list[Strategy]) -> None:
        """Raise if play can reach a state where `table` has no action, or an illegal one."""
        mask, size = self.table.masks()[side], self.model.num_states
        everything = ActionSets.full(*mask.shape)
        wanted = self.strategy(table, side, everything)
        blank = np.zeros((1, size), bool) if table.blank is None else table.blank
        if self.table.steps:
            blank = np.resize(blank, (1, self.table.num_states))
        checked = self._rows_of(table) != UNSEEN  # In other states the policy follows the mask.
        checked[self.model.terminal] = False
        checked = np.resize(checked, len(mask))

        def faults(step: int) -> np.ndarray:
            illegal = (wanted.weights(everything, step).reshape(mask.shape) > 0) & ~mask
            return checked & (illegal.any(axis=1) | blank[min(step, len(blank) - 1)])

        changes = np.union1d(wanted.starts, np.arange(len(blank)))
        found = _first_reached(
            self.mdp, self.arena, sides, self.initial, self.model.horizon, changes, faults
        )
        if found is not None:
            step, state = found
            fault = "it plays an illegal action"
            if blank[min(step, len(blank) - 1), state]:
                fault = "it has no action, or its row is all zeros"
            raise ValueError(
                f"{f'The policy of {PLAYERS[side]}' if self.is_game else 'The policy'} can reach "
                f"state {state % size} at step {step}, and there {fault}. Give it "
                f"probabilities that sum to 1 over the actions {np.flatnonzero(mask[state]).tolist()}."
            )

    def policy(self, strategy: Strategy, side: int, needs_step: bool = False) -> Policy:
        legal, num_actions = self.arena[side], self.action_shape[side]
        if steps := self.table.steps:  # What is legal may change, so each step lists every action.
            size = self.table.num_states
            everything = ActionSets.full(size, num_actions)
            _, choices, mixtures = transferred(strategy, legal, np.arange(size), everything)
            strategy = Strategy(np.arange(steps), choices.reshape(steps, -1), mixtures)
            legal = everything.head(self.model.num_states)
        labels = facts_of_model(self.model).labels
        table = PolicyTable(
            strategy,
            legal,
            num_actions,
            self.model.horizon,
            labels=labels[side] if labels else None,
        )
        return Policy(replace(table, needs_step=needs_step and len(strategy.starts) > 1))


def _first_reached(
    mdp: SparseMDP,
    arena: Arena,
    sides: list[Strategy],
    initial: np.ndarray,
    horizon: int | None,
    changes: np.ndarray,
    targets: Callable[[int], np.ndarray],
) -> tuple[int, int] | None:
    """The earliest step and state at which play can be in a state flagged by `targets(step)`.

    The flags may change only at the steps in `changes`.
    """
    starts = reduce(np.union1d, (side.starts for side in sides), changes)
    starts = starts[starts < (horizon or np.inf)].tolist()
    if not any(targets(step).any() for step in starts):
        return None
    here = initial > 0
    for start, stop in zip(starts, [*starts[1:], horizon or np.inf], strict=True):
        if not here.any():
            break
        weights = (side.weights(legal, start) for side, legal in zip(sides, arena, strict=False))
        graph = Graph(mdp.under(arena, *weights)).edges()
        depths = fewest_steps(graph, np.flatnonzero(here))
        depths[~targets(start)] = np.inf
        if start + depths.min() < stop:
            return start + int(depths.min()), int(depths.argmin())
        if start < starts[-1]:
            here = states_after(graph, here, stop - start)
    return None
