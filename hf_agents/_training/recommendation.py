"""From any learner's recommendation to policies that users can play, and their certificate."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from hf_agents._bounds.candidates import candidates_for
from hf_agents._bounds.certificate import Certificate, nothing_is_proved
from hf_agents._bounds.certifier import Certifier
from hf_agents._core.layout import ActionSets
from hf_agents._data.candidates import Rollouts
from hf_agents._data.dataset import PLACEHOLDER
from hf_agents._data.problem import Problem
from hf_agents._estimates.result import Measurement
from hf_agents._learners.learner import Learner
from hf_agents._planning.on_counts import action_preference, stationary_row
from hf_agents._policies.fallback import Fallback, generalises
from hf_agents._policies.policy import Policy, policy_table, seeded_policy
from hf_agents._policies.policy_table import Binding, PolicyTable, require_covered
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_envs._model_labels import PlayerLabels
from hf_envs._spaces import Key


class Chooser(Protocol):
    """What a mode does for a recommendation."""

    def choose(self, recommendation: "Recommendation") -> list[Strategy]: ...

    def choose_by_counts(self, recommendation: "Recommendation") -> list[Strategy]: ...


class Recommendation:
    """The policies to recommend, as the data stand. Each part is worked out when first needed."""

    def __init__(
        self, problem: Problem, learner: Learner, mode: Chooser, rng: np.random.Generator
    ) -> None:
        self.problem, self._learner, self._mode, self._rng = problem, learner, mode, rng
        self._labels: tuple[PlayerLabels, ...] = ()
        # The estimates of these policies, by the episodes that were asked for, or 0 for the default.
        self.measurements: dict[int, Measurement] = {}

    @cached_property
    def strategies(self) -> list[Strategy]:
        """The recommended strategy of each side, on all the states. In an MDP the second is trivial."""
        return self._mode.choose(self)

    @cached_property
    def strategies_by_counts(self) -> list[Strategy]:
        """The best strategies to recommend from the transition counts alone."""
        return self._mode.choose_by_counts(self)

    def better_proved_candidate(self) -> tuple[Strategy, float] | None:
        """The candidate policy with the best lower bound, and its lead over that of `by_counts`."""
        try:
            lowers = self.certifier.candidate_lower_bounds if self.problem.data.candidates else {}
        except ValueError:  # A declaration is missing or contradicted, as `certificate` will say.
            return None
        if not lowers:
            return None
        best = max(lowers, key=lowers.__getitem__)
        policy = best.policy_on(self.problem.index, self.strategies_by_counts[0].choices[0])
        gain = lowers[best] - self.certifier.bounds_by_counts(self.strategies_by_counts)[0]
        return (policy, gain) if gain > 0 else None

    @cached_property
    def _learners_tables(self) -> list[PolicyTable]:
        problem = self.problem
        if problem.num_states == 0:
            return []
        recommended = self._learner.recommend()
        policies = recommended if isinstance(recommended, tuple | list) else [recommended]
        tables = [policy_table(policy) for policy in policies if isinstance(policy, Policy)]
        sizes = [problem.action_shape[side] for side in problem.sides]
        if [table.num_actions for table in tables] != sizes:
            raise TypeError(
                f"{type(self._learner).__name__}.recommend() must return a Policy for each side "
                f"with a choice, of {' and '.join(map(str, sizes))} actions, not {recommended!r}."
            )
        return tables

    @property
    def learner_generalises(self) -> bool:
        return any(generalises(table.fallback) for table in self._learners_tables)

    @cached_property
    def learners_fallback(self) -> Fallback:
        """The learner's own if that generalises, and otherwise the actions that do best on the whole."""
        own = [t.fallback for t in self._learners_tables if t.fallback is not None]
        if own and (generalises(own[0]) or self.problem.index.is_continuous):
            return own[0]
        return action_preference(self.problem)

    @cached_property
    def from_learner(self) -> list[Strategy]:
        """What the learner recommends."""
        problem, tables = self.problem, self._learners_tables
        strategies, vectors = [Strategy.trivial(problem.num_states)] * 2, problem.index.vectors
        for side, table in enumerate(tables):  # Copies, which the learner cannot change.
            legal, rows = problem.arena[side], np.arange(problem.num_states)
            if problem.objective.step_dependent:
                strategies[side] = table.on_layers(legal, rows, problem.index.layers(), vectors)
            else:
                if problem.objective.is_infinite:
                    require_covered(table, None)
                strategies[side] = copy.deepcopy(table.on(legal, vectors=vectors))
        return strategies

    @cached_property
    def certificate(self) -> Certificate:
        if reason := self.problem.data.why_no_start:
            raise ValueError(reason)
        return self.certifier.of_recommendation(self.strategies)

    @cached_property
    def certifier(self) -> Certifier:
        if not self.problem.index.is_tabular:
            raise nothing_is_proved()
        if not self.problem.objective.is_episodic:
            raise ValueError(
                "A task that never ends has no certificate. For one, use an episodic learner, such "
                "as horizon-free, with a horizon; for a known model, see average_reward.solve."
            )
        return Certifier(self.problem)

    def stepwise_policies(self) -> list[Policy]:
        """The policies without their stationary rows, which are slow to find and unused in scoring."""
        return [self._policy(side, None) for side in self.problem.sides]

    @cached_property
    def stationary_rows(self) -> list[np.ndarray]:
        """What each side plays when `predict` is not told the step.

        An episode's first call has no state either, so it must play what any rollouts did at step
        0. The counts cannot compare the rows of a policy that generalises, since it plays untried
        actions.
        """
        if self._rollouts or self.problem.objective.has_cost_limit or generalises(self.fallback):
            return [self.strategies[0].choices[0]]
        return [stationary_row(self.problem, self.strategies[s], s) for s in self.problem.sides]

    @cached_property
    def stateless(self) -> Strategy | None:
        """What an MDP's policy plays on these states without `predict`'s state, if that differs."""
        table, index = policy_table(self.policies[0]), self.problem.index
        if (plain := table.without_state()) is table:
            return None
        if index.steps is None:
            return plain.strategy
        rows = [
            plain.spaces.states[index.split(index.codecs[0], key)[0]] for key in index.tables[0]
        ]
        return plain.on(
            self.problem.arena[0], np.array(rows)[np.argsort([*index.tables[0].values()])]
        )

    @property
    def best_measurement(self) -> Measurement:
        """Of the measurements so far, the one from the most episodes."""
        return max(self.measurements.values(), key=lambda each: each.reward.episodes)

    @cached_property
    def fallback(self) -> Fallback | None:
        """What to play in states that were never seen. A game is uniform there."""
        if self.problem.is_game:
            return None
        if not self.problem.data.declared_space:  # Its placeholder state serves for them.
            return np.zeros(self.problem.num_actions)
        return self._rollouts[0].fallback if self._rollouts else self.learners_fallback

    @cached_property
    def _rollouts(self) -> list[Rollouts]:
        """The rollouts that evaluate the recommended policy."""
        own = candidates_for(self.problem, self.strategies[0])
        return [each for each in own if isinstance(each, Rollouts)]

    @cached_property
    def policies(self) -> list[Policy]:
        return [self._policy(side, row) for side, row in enumerate(self.stationary_rows)]

    def _policy(self, side: int, stationary: np.ndarray | None) -> Policy:
        problem, index, strategy = self.problem, self.problem.index, self.strategies[side]
        view = side if len(index.codecs) > 1 else 0
        if index.steps is not None:
            table = _table_by_step(problem, strategy, side, view, bool(self._rollouts))
        else:
            states = {} if index.is_continuous else index.tables[view]
            binding = Binding(index.codecs[view], states, index.actions[side])
            table = replace(problem.table(strategy, side), stationary=stationary, binding=binding)
        table = replace(
            table,
            needs_step=problem.objective.has_cost_limit and len(strategy.starts) > 1,
            fallback=self.fallback,
            labels=self._labels[side] if self._labels else None,
            learned_for=(problem.objective, problem.declared),
            learned_from=tuple(problem.data.fingerprints),
        )
        return seeded_policy(table, self._rng)

    def revise(self, problem: Problem, labels: tuple[PlayerLabels, ...]) -> None:
        """Take up what a new environment has told, without choosing the policies again."""
        self.problem = problem
        if labels is not self._labels:
            self._labels = labels
            vars(self).pop("policies", None)

    def restore(self, saved: list[PolicyTable]) -> None:
        """Use the saved policies, since planning again could break ties differently."""
        trivial = Strategy.trivial(self.problem.num_states)
        self.strategies = [*(table.strategy for table in saved), trivial][:2]
        self.stationary_rows = [table.row(None) for table in saved]
        self.fallback = saved[0].fallback


def _table_by_step(
    problem: Problem, strategy: Strategy, side: int, view: int, has_rollouts: bool
) -> PolicyTable:
    """Turn a strategy on states that include their step into a table by step and observation.

    The legal actions may change with the step, so each observation lists every action. At a step
    where an observation was never seen, all its weights are 0, so the mask decides.

    When the caller gives no step, an observation is played as at step 0 if it has ever started an
    episode, or if the policy `has_rollouts`. Otherwise it is played as at the step where it was
    visited most.
    """
    index, steps, size = problem.index, problem.steps, problem.action_shape[side]
    codec, numbers = index.codecs[view], dict[Key, int]()
    states = np.array(list(index.tables[view].values()), np.int64)
    owners = np.array(
        [
            numbers.setdefault(index.split(codec, key)[0], len(numbers))
            for key in index.tables[view]
        ],
        np.int64,
    )
    unseen = UNSEEN if problem.data.declared_space else PLACEHOLDER
    layers, rows = index.layers()[states], np.full((steps, len(numbers)), unseen)
    rows[layers, owners] = states
    table = problem.table(strategy, side)
    _, choices, mixtures = table.on(ActionSets.full(rows.size, size), rows.ravel())
    choices = np.where(rows == UNSEEN, ~len(mixtures), choices.reshape(rows.shape)).astype(np.int32)

    visits = problem.data.state_visits
    frequency = np.full(rows.shape, -1.0)
    frequency[layers, owners] = np.where(layers == 0, np.inf, visits[states])
    return replace(
        table,
        strategy=Strategy(np.arange(steps), choices, np.append(mixtures, np.zeros(size))),
        legal=ActionSets.full(len(numbers), size),
        stationary=choices[0]
        if has_rollouts
        else choices[frequency.argmax(axis=0), np.arange(len(numbers))],
        binding=Binding(codec, numbers, index.actions[side]),
    )
