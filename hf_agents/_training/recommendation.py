"""From any learner's recommendation to policies that users can play, and their certificate."""

import copy
import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from hf_agents._bounds.candidates import candidates_for, merit
from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.induction import coarseness_for
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._estimates.estimate import Measurement
from hf_agents._estimates.policy_evaluation import roughly
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._learners.learner import Learner
from hf_agents._planning.fallback import action_preference
from hf_agents._planning.robust.on_counts import robust_optimum, stationary_row
from hf_agents._policies.policy import Policy, policy_table, seeded_policy
from hf_agents._policies.policy_table import Binding, PolicyTable, require_covered
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.logs.terms import missing_start
from hf_agents._training.by_step import plain_table
from hf_envs._model_labels import PlayerLabels

_NEAR_PROOF = 1.5  # A proof is near once the gap is within this many epsilons.
_GAIN_OVER_LOSS = 10  # What a candidate must add to the bound, over what it seems to lose.


class Recommendation:
    """The policies to recommend, as the data stand. Each part is worked out when first needed."""

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        rng: np.random.Generator,
        epsilon: float | None = None,
        tolerance: float | None = None,
    ) -> None:
        """A candidate policy, which has samples of its own, may replace the learner's policy.

        It does so if its lower bound is higher. With a finite `tolerance`, it must also seem to lose
        at most that share of the improvement on the behaviour policy, and far less than its bound
        gains. Without a tolerance, none does.
        """
        self.problem, self._learner, self._rng = problem, learner, rng
        self._epsilon, self._tolerance = epsilon, tolerance
        self._labels: tuple[PlayerLabels, ...] = ()
        # The estimates of these policies, by the episodes that were asked for, or 0 for the default.
        self.measurements: dict[int, Measurement] = {}

    @cached_property
    def strategies(self) -> list[Strategy]:
        """The recommended strategy of each side, on all the states. In an MDP the second is trivial."""
        if self.problem.objective.constrained:
            return self._within_limit()
        if self._tolerance is None:
            return self.from_learner
        try:
            first, second = self.by_counts
            lowers = self.certifier.candidates if self.problem.data.candidates else {}
        except ValueError:  # A declaration is missing or contradicted, as `certificate` will say.
            return self.from_learner
        if lowers:
            best = max(lowers, key=lowers.__getitem__)
            policy = best.policy_on(self.problem.layout, first.choices[0])
            gain = lowers[best] - self.certifier.by_counts([first, second])[0]
            if gain > 0 and self._is_about_as_good(policy, first, self._tolerance, gain):
                return [policy, second]
        return [first, second]

    def _within_limit(self) -> list[Strategy]:
        """The best policy that is proved safe, or else the learner's."""
        problem = self.problem
        merits = {each: merit(problem, each) for each in problem.data.rollouts}
        if max(merits.values(), default=-math.inf) == -math.inf:
            return self.from_learner
        best = max(merits, key=merits.__getitem__)
        return [best.policy_on(problem.layout), Strategy.trivial(problem.num_states)]

    def _is_about_as_good(
        self, policy: Strategy, best: Strategy, tolerance: float, gain: float
    ) -> bool:
        if math.isinf(tolerance):
            return True
        model = SampleModel(self.problem)
        policies = policy, best, model.behaviour_policy()
        value, most, behaviour = (roughly(model, each).value for each in policies)
        loss = most - value  # A negative one is luck, which the learner's policy passed over.
        return loss <= tolerance * (most - behaviour) and _GAIN_OVER_LOSS * abs(loss) <= gain

    @cached_property
    def by_counts(self) -> list[Strategy]:
        """The best strategies to recommend from the transition counts alone.

        Once a proof is near, those are the ones with the best bounds. Until then, they are the
        learner's.
        """
        problem = self.problem
        if self._epsilon is None or (evidence := self.certifier.evidence) is None:
            return self.from_learner
        ends = problem.declared.value_range or problem.data.return_span or ()
        size = max((abs(end) for end in ends if math.isfinite(end)), default=0)
        safest = robust_optimum(problem, evidence.whole, coarseness_for(2 * self._epsilon, size))
        strategies = [*(planned.held for planned in safest), Strategy.trivial(problem.num_states)][
            :2
        ]
        upper = safest[1].value if safest[1:] else self.certifier.at_most(strategies[1])
        return (
            strategies
            if upper + safest[0].value <= _NEAR_PROOF * self._epsilon
            else self.from_learner
        )

    @cached_property
    def from_learner(self) -> list[Strategy]:
        """What the learner recommends."""
        problem = self.problem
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
        if reason := missing_start(self.problem.data):
            raise ValueError(reason)
        return self.certifier.of_recommendation(self.strategies)

    @cached_property
    def certifier(self) -> Certifier:
        if self.problem.kind == "endless":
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
        0.
        """
        if self._rollouts or self.problem.objective.constrained:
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
    def preference(self) -> np.ndarray | None:
        """The fallback for states that were never seen. A game's is uniform, and a log has its own."""
        if self.problem.kind == "game" or not self.problem.data.declared_space:
            return None
        return self._rollouts[0].preference if self._rollouts else action_preference(self.problem)

    @cached_property
    def _rollouts(self) -> list[Rollouts]:
        """Those that evaluate the recommended policy."""
        own = candidates_for(self.problem, self.strategies[0])
        return [each for each in own if isinstance(each, Rollouts)]

    @cached_property
    def policies(self) -> list[Policy]:
        return [self._policy(side, row) for side, row in enumerate(self.stationary_rows)]

    def _policy(self, side: int, stationary: np.ndarray | None) -> Policy:
        problem, index, strategy = self.problem, self.problem.index, self.strategies[side]
        view = side if len(index.codecs) > 1 else 0
        if index.steps is not None:
            table = plain_table(problem, strategy, side, view, bool(self._rollouts))
        else:
            binding = Binding(index.codecs[view], index.tables[view], index.actions[side])
            table = replace(problem.table(strategy, side), stationary=stationary, binding=binding)
        table = replace(
            table,
            needs_step=problem.objective.constrained and len(strategy.starts) > 1,
            preference=self.preference,
            labels=self._labels[side] if self._labels else None,
            learned_for=(problem.objective, problem.declared),
            learned_from=tuple(problem.data.fingerprints),
        )
        return seeded_policy(table, self._rng)

    def relabel(self, labels: tuple[PlayerLabels, ...]) -> None:
        """Have the policies keep these labels from now on."""
        if labels is not self._labels:
            self._labels = labels
            vars(self).pop("policies", None)

    def restore(self, saved: list[PolicyTable]) -> None:
        """Use the saved policies, since planning again could break ties differently."""
        trivial = Strategy.trivial(self.problem.num_states)
        self.strategies = [*(table.strategy for table in saved), trivial][:2]
        self.stationary_rows = [table.row(None) for table in saved]
        self.preference = saved[0].preference
