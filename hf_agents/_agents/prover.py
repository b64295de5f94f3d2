"""Decides, while a gap is to be closed, when to explore and when to put a policy on trial."""

import math

import numpy as np

from hf_agents._agents.forecast import Candidate, Forecast, Route
from hf_agents._agents.recommendation import Recommendation
from hf_agents._agents.state import AgentState
from hf_agents._agents.training import next_check
from hf_agents._certificates.certificate import Certificate
from hf_agents._certificates.returns import completed
from hf_agents._certificates.shares import trial_cost
from hf_agents._certificates.trials import freeze, next_number, trial_strategy
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._planning.estimates import plan_for, with_stationary_opening
from hf_agents._planning.limits import return_limits
from hf_agents._planning.sets import empirical

_RESERVE = 0.12  # The last part of a second budget, which goes to a trial if that is of use.
_PATIENCE = 0.1  # A policy is frozen only after exploring for this share of its trial's length.
_RELUCTANCE = 1.5  # A new trial must be this many times quicker than going on with the last.
_FEW = 30  # Returns, below which their spread is not trusted.
_BOLDNESS = 1.5  # Estimates are raised by this many standard errors.
_GROWTH = 0.3  # The most that the episodes grow between two checks.


class Outlook:
    """The estimates behind one decision."""

    def __init__(self, problem: Problem, recommendation: Recommendation) -> None:
        self._problem, self._seen = problem, empirical(problem.counts)
        self.counted, self.upper = recommendation.certifier.by_counts(recommendation.by_counts)
        self.fresh = recommendation.likely[0]
        value, trials = self._value(self.fresh), problem.experience.trials
        self.candidates: dict[bool, Candidate] = {}  # By whether it needs a new trial.
        if trials and trials[-1].returns:
            trial, returns = trials[-1], completed(problem, trials[-1].returns, 1)
            mean, error = returns.mean(), 3 * returns.std() / math.sqrt(len(returns))
            modelled = self._value(trial_strategy(problem, trial))
            own = (
                np.clip(modelled, mean - error, mean + error)
                if len(returns) >= 3 * _FEW
                else modelled
            )
            value -= max(modelled - own, 0)  # The model flatters both alike.
            self.candidates[False] = Candidate(
                own, trial_cost(problem, trial.number), len(returns), mean
            )
        self.candidates[True] = Candidate(value, trial_cost(problem, next_number(problem)))
        recent, floor = problem.experience.recent_returns[-1000:], return_limits(problem)[0]
        whole = recent[np.isfinite(recent)]
        spread = whole.std() if len(whole) >= _FEW else self.upper - floor
        explored = problem.experience.episodes - sum(len(trial.returns) for trial in trials)
        # A trial that begins early loses little, since its episodes add to the counts.
        error = _BOLDNESS * spread / math.sqrt(problem.experience.episodes + 1)
        for new, candidate in self.candidates.items():
            self.candidates[new] = candidate._replace(
                value=min(candidate.value + error, self.upper)
            )
        best = max(candidate.value for candidate in self.candidates.values())
        self.forecast = Forecast(max(explored, 1), best, self.upper, float(spread), floor)

    def _value(self, strategy: Strategy) -> float:
        return min(-plan_for(self._problem, self._seen, 1, strategy).value, self.upper)

    def route(self, epsilon: float) -> tuple[Route, bool]:
        """The cheapest, and whether its trial is a new one."""
        routes = {new: self.forecast.by_trial(c, epsilon) for new, c in self.candidates.items()}
        new = min(routes, key=lambda new: routes[new].episodes * (_RELUCTANCE if new else 1))
        counted = self.forecast.by_counts(self.counted, epsilon)
        # A trial's episodes add to the counts as well.
        return (
            (counted, False) if 2 * counted.episodes < routes[new].episodes else (routes[new], new)
        )

    def is_ripe(self, epsilon: float) -> bool:
        """Whether the fresh policy still looks good when each pair is held to a standard error less."""
        doubted = self._seen.with_balls(0.5 / np.maximum(self._problem.counts.visits, 1))
        doubted = doubted._replace(closed=~doubted.closed)
        return self.upper + plan_for(self._problem, doubted, 1, self.fresh).value <= 2 * epsilon


def runs_trials(problem: Problem) -> bool:
    return problem.num_states > 0 and math.isfinite(trial_cost(problem, 1))


class Prover:
    def __init__(self, state: AgentState) -> None:
        self._state = state
        self._collector, self._problem = state.collector, state.collector.problem
        self._began = self._problem.experience.episodes

    def steer(self, certificate: Certificate, left: float) -> int:
        """Perhaps begin a spell of a trial; return the episodes after which to look again.

        About `left` episodes of the budget remain.
        """
        episodes, epsilon = self._problem.experience.episodes, self._collector.epsilon
        assert epsilon is not None
        wait = next_check(episodes, certificate.gap, epsilon) - episodes
        if not runs_trials(self._problem) or left < 1:
            return wait
        outlook = Outlook(self._problem, self._state.recommendation)
        route, new = outlook.route(epsilon)
        spare = left - _RESERVE * (episodes - self._began + left) if left < math.inf else left
        if route.episodes > left and spare < 0.01 * left + 1:
            return self._use_reserve(outlook, certificate, left) or wait
        if route.episodes > left:
            return min(wait, math.ceil(spare))
        if route.playing == 0 or math.isinf(route.episodes):
            return wait

        least, most = math.ceil(0.02 * episodes), math.ceil(_GROWTH * episodes) + 8
        exploring = max(route.exploring, new * _PATIENCE * route.playing - episodes)
        if exploring > least:
            return int(np.clip(0.7 * exploring, least, min(wait, most)))
        if new and not outlook.is_ripe(epsilon):
            return wait
        return self._play(outlook, new, min(np.clip(0.6 * route.playing, least, most), left))

    def _use_reserve(self, outlook: Outlook, certificate: Certificate, left: float) -> int:
        """The gap will not close in time, so prove the best lower bound that is within reach."""
        lowers = {
            new: outlook.forecast.trial_lower(c, left) for new, c in outlook.candidates.items()
        }
        new = max(lowers, key=lowers.__getitem__)
        gain = lowers[new] - certificate.lower
        if gain <= 0.1 * new * (outlook.forecast.best - certificate.lower):
            return 0
        return self._play(outlook, new, left)

    def _play(self, outlook: Outlook, new: bool, episodes: float) -> int:
        if new:
            freeze(self._problem, with_stationary_opening(self._problem, outlook.fresh))
        self._collector.play_trial(math.ceil(episodes))
        return 1  # No check is made before the spell is over.
