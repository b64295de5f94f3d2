"""The policy of an agent that has only a log, and its certificate."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hf_agents._agents.offline.opening import lack_of_start
from hf_agents._agents.recommendation import Recommendation
from hf_agents._certificates.certificate import Certificate
from hf_agents._certificates.held_out import held_out_lower, held_out_strategy
from hf_agents._core.counts import START
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._planning.estimates import plan_for
from hf_agents._planning.sets import Sets, empirical

_EXCHANGE = 4  # What is proved must grow by this many times what is expected to be lost.


def start_chances(problem: Problem) -> np.ndarray:
    """As they were given or seen; failing that, as often as each state was logged."""
    entries, given = problem.counts.entries, problem.experience.logged.initial
    starts = entries[entries["pair"] == START]
    if given is not None:
        weights = np.bincount(np.arange(len(given)), given, problem.num_states)
    elif len(starts):
        weights = np.bincount(starts["successor"], starts["count"], problem.num_states)
    else:
        weights = np.bincount(problem.index.layout.owners(), problem.counts.visits)
    return weights / (weights.sum() or 1)


def estimated_values(problem: Problem, seen: Sets, strategy: Strategy) -> np.ndarray:
    """With untried pairs at their worst."""
    return -plan_for(problem, seen, 1, strategy).values


class OfflineRecommendation(Recommendation):
    @cached_property
    def strategies(self) -> list[Strategy]:
        """The whole log's choice, or that of its first episodes if far more is proved of it."""
        problem, (likely, trivial) = self._problem, self.likely
        if problem.experience.logged.held_out is None or problem.declared.reward_range is None:
            return self.likely
        early, seen = held_out_strategy(problem, likely.choices[0]), empirical(problem.counts)
        try:
            gain = held_out_lower(problem, early) - self.certifier.by_counts(self.likely)[0]
        except ValueError:  # A declaration is contradicted, which `certificate` will say.
            return self.likely
        lost = estimated_values(problem, seen, likely) - estimated_values(problem, seen, early)
        worthwhile = gain > _EXCHANGE * max(start_chances(problem) @ lost, 0)
        return [early, trivial] if worthwhile else self.likely

    @cached_property
    def certificate(self) -> Certificate:
        if lack := lack_of_start(self._problem):
            raise ValueError(lack)
        counted = self.certifier.of_recommendation(self.strategies)
        lower = max(counted.lower, held_out_lower(self._problem, self.strategies[0]))
        return replace(counted, lower=min(lower, counted.upper))
