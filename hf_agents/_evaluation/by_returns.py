"""Monte Carlo evaluation of a given policy, or of two, which needs no Markov assumption."""

import math
import warnings
from dataclasses import replace

from hf_agents._bounds.betting import HIGHEST, LOWEST, MeanBounds, highest_costs, with_tails_filled
from hf_agents._bounds.certificate import Certificate, is_vacuous
from hf_agents._bounds.checks.markov import NotMarkovWarning
from hf_agents._evaluation.actors import Actor
from hf_agents._evaluation.certification import Certification, StoppingRule, no_bounds
from hf_agents._evaluation.episodes import (
    Episode,
    EpisodePlayer,
    Setup,
    costs_of,
    num_envs,
    paired_play,
    ready_for_episodes,
    returns_of,
)
from hf_agents._evaluation.estimate import measurement_of
from hf_agents._planning.robust.limits import return_limits
from hf_envs._wrapping import adapting_wrappers

# A cost that is known this closely, relative to the limit, is left undecided.
_NEAR_THE_LIMIT = 0.1


class CertificationByReturns(Certification):
    """Bounds the first actor's mean return, less that of any second, which plays from the same seeds."""

    def __init__(self, setup: Setup, teams: list[list[Actor]], rule: StoppingRule) -> None:
        self._adapter, self._objective, self._declared, self._rng = setup
        if not self._declared.can_certify:
            raise no_bounds()
        self.batch_size = num_envs(ready_for_episodes(self._adapter))
        self._players = [EpisodePlayer(setup, team) for team in teams]
        self._episodes: list[list[Episode]] = [[] for _ in teams]
        low, high = return_limits(self._objective, self._declared)
        limits = (low - high, high - low) if teams[1:] else (low, high)
        log_inv_delta, self._costs = math.log(2 / self._declared.delta), None
        if cost_range := self._declared.cost_range:
            # The cost's one bound gets half of delta, and the value's two the rest.
            self._costs = MeanBounds(cost_range, log_inv_delta, None, self._objective.cost_limit)
            log_inv_delta += math.log(2)
        self._bounds = MeanBounds(limits, log_inv_delta, *rule)

    def play(self, episodes: int) -> None:
        pairs = paired_play(self._adapter, self._players, episodes, self._rng)
        played = list(zip(*pairs, strict=True))
        least, most = (
            [
                with_tails_filled(returns_of(team), side, self._objective, self._declared)
                for team in played
            ]
            for side in (LOWEST, HIGHEST)
        )
        # A truncated episode counts at its worst for each end.
        self._bounds.add(least[0] - sum(most[1:]), most[0] - sum(least[1:]))
        if self._costs is not None:
            costs = highest_costs(costs_of(played[0]), self._objective, self._costs.limits)
            self._costs.add(costs, costs)
        for earlier, team in zip(self._episodes, played, strict=True):
            earlier += team

    def certificate(self) -> Certificate:
        bounds, delta = self._bounds.interval, self._declared.delta
        vacuous = is_vacuous(bounds, self._bounds.limits)
        found = Certificate(
            min(bounds), max(bounds), delta, len(self._episodes[0]), vacuous=vacuous
        )
        if self._costs is None:
            return found
        return replace(
            found, cost_limit=self._objective.cost_limit, cost_upper=self._costs.interval[1]
        )

    def needs_more(self) -> bool:
        """Whether more episodes may well prove the policy safe. The lower end is no claim."""
        if self._costs is None:
            return False
        (low, high), limit = self._costs.interval, self._objective.cost_limit or 0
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
            measurement_of(self._objective, self._declared, self._episodes).reward
            if self._episodes[0]
            else None
        )
        return replace(self.certificate(), refuted=refuted, estimate=estimate)

    def obstacle(self, epsilon: float) -> str | None:
        """Why no number of episodes would close the gap to `epsilon`."""
        objective, played = self._objective, self._episodes[0]
        if math.isinf(self._bounds.limits[1] - self._bounds.limits[0]):
            return "Nothing bounds an episode's total. Declare return_range (--return-range)."
        if not objective.is_infinite or (
            len(played) < 1000 and sum(e.steps for e in played) < 300_000
        ):
            return None
        by_env = any(each.truncated for team in self._episodes for each in team)
        if (unknown := self._bounds.unknown) <= 0.9 * epsilon or not (by_env or objective.is_total):
            return None
        if objective.is_total:
            return (
                f"Episodes that do not end leave about {unknown:.3g} of the total unknown. Raise any "
                "time limit, or pass gamma or horizon."
            )
        return (
            "Episodes are truncated while much of their discounted return is to come, so the gap "
            f"cannot fall below about {unknown:.3g}. Declare value_range for the rest, or raise the "
            "time limit."
        )
