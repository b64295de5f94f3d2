"""From any learner's recommendation to policies that users can play, and their certificate."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from hf_agents._agents.recorder import Recorder
from hf_agents._certificates.certificate import Certificate, of_recommendation
from hf_agents._core.policy import Policy, policy_table, seeded_policy
from hf_agents._core.policy_table import Binding, PolicyTable
from hf_agents._core.strategy import Strategy
from hf_agents._planning.estimates import stationary_row


class Recommendation:
    """What follows from a recorder at one revision. Each part is worked out when first needed."""

    def __init__(self, recorder: Recorder, rng: np.random.Generator) -> None:
        self.revision = recorder.revision
        self._problem, self._learner, self._rng = recorder.problem, recorder.learner, rng

    @cached_property
    def strategies(self) -> list[Strategy]:
        """One for each side, on all the states. In an MDP the second is trivial."""
        problem = self._problem
        strategies = [Strategy.trivial(problem.num_states)] * 2
        if problem.num_states == 0:
            return strategies
        given = self._learner.recommend()
        policies = given if isinstance(given, tuple | list) else [given]
        tables = [policy_table(policy) for policy in policies if isinstance(policy, Policy)]
        sizes = [problem.action_shape[side] for side in problem.sides]
        if [table.num_actions for table in tables] != sizes:
            raise TypeError(
                f"{type(self._learner).__name__}.recommend() must return a Policy for each side "
                f"with a choice, of {' and '.join(map(str, sizes))} actions, not {given!r}."
            )
        for side, table in enumerate(tables):  # Copies, which the learner cannot change.
            strategies[side] = copy.deepcopy(table.on(problem.arena[side]))
        return strategies

    @cached_property
    def certificate(self) -> Certificate:
        if self._problem.horizon is None:
            raise ValueError(
                "A task that never ends has no certificate. For one, use an episodic learner, such "
                "as horizon-free, with a horizon; for a known model, see average_reward.solve."
            )
        return of_recommendation(self._problem, self.strategies)

    def stepwise_policies(self) -> list[Policy]:
        """Enough for scoring, and cheaper than `policies`."""
        return [self._policy(side, None) for side in self._problem.sides]

    @cached_property
    def policies(self) -> list[Policy]:
        problem, strategies = self._problem, self.strategies
        return [self._policy(s, stationary_row(problem, strategies[s], s)) for s in problem.sides]

    def _policy(self, side: int, stationary: np.ndarray | None) -> Policy:
        index = self._problem.index
        view = side if len(index.codecs) > 1 else 0
        binding = Binding(index.codecs[view], index.tables[view], index.actions[side])
        table = self._problem.table(self.strategies[side], side)
        return seeded_policy(replace(table, stationary=stationary, binding=binding), self._rng)

    def restore(self, saved: list[PolicyTable]) -> None:
        """Keep what was recommended: planning again could break ties differently."""
        trivial = Strategy.trivial(self._problem.num_states)
        self.strategies = [*(table.strategy for table in saved), trivial][:2]
        self.policies = [self._policy(side, table.stationary) for side, table in enumerate(saved)]
