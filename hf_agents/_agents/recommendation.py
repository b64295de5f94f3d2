"""From any learner's recommendation to policies that users can play, and their certificate."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from hf_agents._agents.by_step import plain_table
from hf_agents._agents.recorder import Recorder
from hf_agents._certificates.certificate import Certificate, Certifier
from hf_agents._certificates.induction import coarseness_for
from hf_agents._certificates.trials import trial_lower, trial_strategy, trials_of
from hf_agents._core.policy import Policy, policy_table, seeded_policy
from hf_agents._core.policy_table import Binding, PolicyTable, require_covered
from hf_agents._core.strategy import Strategy
from hf_agents._planning.estimates import cautious, stationary_row

_NEAR = 1.5  # In epsilons.


class Recommendation:
    """What follows from a recorder at one revision. Each part is worked out when first needed."""

    def __init__(
        self, recorder: Recorder, rng: np.random.Generator, epsilon: float | None = None
    ) -> None:
        """With an `epsilon` to prove, the best-proved policy wins over the likeliest."""
        self.revision, self._epsilon = recorder.revision, epsilon
        self._problem, self._learner, self._rng = recorder.problem, recorder.learner, rng

    @cached_property
    def strategies(self) -> list[Strategy]:
        """One for each side, on all the states. In an MDP the second is trivial."""
        problem = self._problem
        if self._epsilon is None:
            return self.likely
        try:
            counted = self.by_counts
        except ValueError:  # A declaration is contradicted, which `certificate` will say.
            return self.likely
        if not problem.experience.trials:
            return counted
        lowers = {trial: trial_lower(problem, trial) for trial in problem.experience.trials}
        best = max(lowers, key=lowers.__getitem__)
        if lowers[best] <= self.certifier.by_counts(counted)[0]:
            return counted
        return [trial_strategy(problem, best), counted[1]]

    @cached_property
    def by_counts(self) -> list[Strategy]:
        """Once a proof is near, those that the counts prove best; until then, the likely best."""
        problem = self._problem
        if self._epsilon is None or (evidence := self.certifier.evidence) is None:
            return self.likely
        size = max(map(abs, problem.declared.value_range or problem.experience.return_span or (0,)))
        safest = cautious(problem, evidence.whole, coarseness_for(2 * self._epsilon, size))
        strategies = [*(planned.held for planned in safest), Strategy.trivial(problem.num_states)][
            :2
        ]
        upper = safest[1].value if safest[1:] else self.certifier.at_most(strategies[1])
        return strategies if upper + safest[0].value <= _NEAR * self._epsilon else self.likely

    @cached_property
    def likely(self) -> list[Strategy]:
        """What the learner recommends."""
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
            legal, rows = problem.arena[side], np.arange(problem.num_states)
            if problem.objective.step_dependent:
                strategies[side] = table.on_layers(legal, rows, problem.index.layers())
            else:
                if problem.objective.infinite:
                    require_covered(table, None)
                strategies[side] = copy.deepcopy(table.on(legal))
        return strategies

    @cached_property
    def certificate(self) -> Certificate:
        return self.certifier.of_recommendation(self.strategies)

    @cached_property
    def certifier(self) -> Certifier:
        if self._problem.kind == "endless":
            raise ValueError(
                "A task that never ends has no certificate. For one, use an episodic learner, such "
                "as horizon-free, with a horizon; for a known model, see average_reward.solve."
            )
        return Certifier(self._problem)

    def stepwise_policies(self) -> list[Policy]:
        """Enough for scoring, and cheaper than `policies`."""
        return [self._policy(side, None) for side in self._problem.sides]

    @cached_property
    def stationary_rows(self) -> list[np.ndarray]:
        """A first call to `predict` has no state, so a trial's policy must play its first row there."""
        if self._on_trial:
            return [self.strategies[0].choices[0]]
        return [stationary_row(self._problem, self.strategies[s], s) for s in self._problem.sides]

    @property
    def _on_trial(self) -> bool:
        return bool(trials_of(self._problem, self.strategies[0]))

    @cached_property
    def policies(self) -> list[Policy]:
        return [self._policy(side, row) for side, row in enumerate(self.stationary_rows)]

    def _policy(self, side: int, stationary: np.ndarray | None) -> Policy:
        index = self._problem.index
        view = side if len(index.codecs) > 1 else 0
        if index.steps is not None:
            table = plain_table(self._problem, self.strategies[side], side, view, self._on_trial)
            return seeded_policy(table, self._rng)
        binding = Binding(index.codecs[view], index.tables[view], index.actions[side])
        table = self._problem.table(self.strategies[side], side)
        return seeded_policy(replace(table, stationary=stationary, binding=binding), self._rng)

    def restore(self, saved: list[PolicyTable]) -> None:
        """Keep what was recommended: planning again could break ties differently."""
        trivial = Strategy.trivial(self._problem.num_states)
        self.strategies = [*(table.strategy for table in saved), trivial][:2]
        self.stationary_rows = [table.row(None) for table in saved]
