"""Lower bounds from playing frozen policies. Each belongs to its own policy and to no other."""

import numpy as np

from hf_agents._certificates.returns import completed, mean_at_least
from hf_agents._certificates.shares import trial_cost
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._core.trial import Trial
from hf_agents._planning.limits import return_limits


def trial_returns(problem: Problem, trial: Trial, side: int = 1) -> np.ndarray:
    """An episode that did not end is NaN, and counts at its worst: dropping it would select."""
    return np.append(completed(problem, trial.returns, side), np.full(trial.unfinished, np.nan))


def trial_lower(problem: Problem, trial: Trial) -> float:
    low, _ = return_limits(problem)
    return mean_at_least(trial_returns(problem, trial), low, trial_cost(problem, trial.number))


def trial_strategy(problem: Problem, trial: Trial) -> Strategy:
    """The frozen policy, on all the states that are known by now."""
    return problem.table(trial.strategy, 0).on(problem.arena[0])


def trials_of(problem: Problem, strategy: Strategy) -> list[Trial]:
    """The trials that played exactly this strategy."""
    return [
        trial
        for trial in problem.experience.trials
        if all(map(np.array_equal, trial_strategy(problem, trial), strategy))
    ]


def next_number(problem: Problem) -> int:
    trials = problem.experience.trials
    return trials[-1].number + 1 if trials else 1


def freeze(problem: Problem, strategy: Strategy) -> None:
    """Begin a new trial. Of the earlier ones, only the best proved is kept."""
    trials = problem.experience.trials
    kept = sorted(trials, key=lambda trial: trial_lower(problem, trial))[-1:]
    trials[:] = [*kept, Trial(next_number(problem), strategy)]
