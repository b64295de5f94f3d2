"""Monte Carlo evaluation of a given policy, or of two, which needs no Markov assumption."""

import math
import warnings
from dataclasses import replace

import numpy as np

from hf_agents._bounds.certificate import Certificate, is_vacuous
from hf_agents._bounds.checks.markov import NotMarkovWarning
from hf_agents._bounds.costs import highest_costs
from hf_agents._bounds.returns.betting import MeanBounds, completed
from hf_agents._core.split import RETURNS_ALONE
from hf_agents._core.terms import Declarations, Objective
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.measuring import measurement_of
from hf_agents._evaluation.monte_carlo import (
    Episode,
    Player,
    costs_of,
    num_envs,
    paired_play,
    prepared,
    returns_of,
)
from hf_agents._evaluation.question import Play, Question
from hf_agents._planning.robust.limits import return_limits
from hf_agents._sources.environments.adapter import Adapter
from hf_envs._wrapping import adapting_wrappers

_NEAR_THE_LIMIT = (
    0.1  # A cost that is known this closely, relative to the limit, is left undecided.
)


class PlayedReturns(Play):
    """Bounds the first team's mean return, less that of a second which plays from the same seeds."""

    def __init__(
        self,
        adapter: Adapter,
        objective: Objective,
        declared: Declarations,
        teams: list[list[Actor]],
        question: Question,
        rng: np.random.Generator,
    ) -> None:
        self._adapter, self._terms, self._rng = prepared(adapter), (objective, declared), rng
        self._players = [Player(adapter, objective, team, declared, rng) for team in teams]
        self._episodes: list[list[Episode]] = [[] for _ in teams]
        low, high = return_limits(objective, declared)
        limits = (low - high, high - low) if teams[1:] else (low, high)
        log_inv_delta = math.log(2 / (RETURNS_ALONE.returns * declared.delta))
        self._costs = None
        if (
            declared.cost_range
        ):  # The cost's one bound gets half of delta, and the value's two the rest.
            self._costs = MeanBounds(declared.cost_range, log_inv_delta, None, objective.cost_limit)
            log_inv_delta += math.log(2)
        self._bounds = MeanBounds(limits, log_inv_delta, *question)
        self.round = num_envs(adapter)

    def play(self, episodes: int) -> None:
        played = list(
            zip(*paired_play(self._adapter, self._players, episodes, self._rng), strict=True)
        )
        least, most = (
            [completed(np.transpose(returns_of(team)), side, *self._terms) for team in played]
            for side in (1, 0)
        )
        # A truncated episode counts at its worst for each end.
        self._bounds.add(least[0] - sum(most[1:]), most[0] - sum(least[1:]))
        if self._costs is not None:
            costs, tails = costs_of(played[0])
            self._costs.add(*2 * [highest_costs(costs, tails, self._terms[0], self._costs.limits)])
        for earlier, team in zip(self._episodes, played, strict=True):
            earlier += team

    def certificate(self) -> Certificate:
        bounds, delta = self._bounds.interval, self._terms[1].delta
        vacuous = is_vacuous(bounds, self._bounds.limits)
        found = Certificate(
            min(bounds), max(bounds), delta, len(self._episodes[0]), vacuous=vacuous
        )
        if self._costs is None:
            return found
        return replace(
            found, cost_limit=self._terms[0].cost_limit, cost_upper=self._costs.interval[1]
        )

    def needs_more(self) -> bool:
        """Whether more episodes may well prove the policy safe. The lower end is no claim."""
        if self._costs is None:
            return False
        (low, high), limit = self._costs.interval, self._terms[0].cost_limit or 0
        room = limit - self._costs.limits[0]
        return low < limit < high and high - low > _NEAR_THE_LIMIT * room > 0

    def result(self) -> Certificate:
        refuted = None
        for name in next(filter(None, self._adapter.ask_layers(adapting_wrappers)), [])[:1]:
            refuted = (
                f"{name} keeps adapting, so episodes are not independent. Freeze its statistics, with "
                "training=False or update_running_mean=False."
            )
            warnings.warn(refuted, NotMarkovWarning, stacklevel=4)
        estimate = (
            measurement_of(*self._terms, self._episodes).reward if self._episodes[0] else None
        )
        return replace(self.certificate(), refuted=refuted, estimate=estimate)

    def obstacle(self, epsilon: float) -> str | None:
        """Why no number of episodes would close the gap to `epsilon`."""
        (objective, _), played = self._terms, self._episodes[0]
        if math.isinf(self._bounds.limits[1] - self._bounds.limits[0]):
            return "Nothing bounds an episode's total. Declare return_range (--return-range)."
        if not objective.infinite or (
            len(played) < 1000 and sum(e.steps for e in played) < 300_000
        ):
            return None
        by_env = any(each.truncated for team in self._episodes for each in team)
        if (unknown := self._bounds.unknown) <= 0.9 * epsilon or not (by_env or objective.total):
            return None
        if objective.total:
            return (
                f"Episodes that do not end leave about {unknown:.3g} of the total unknown. Raise any "
                "time limit, or pass gamma or horizon."
            )
        return (
            "Episodes are truncated while much of their discounted return is to come, so the gap "
            f"cannot fall below about {unknown:.3g}. Declare value_range for the rest, or raise the "
            "time limit."
        )
