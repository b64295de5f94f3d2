"""`Certificate`: a lower and an upper bound that hold with high probability."""

import html
import math
from dataclasses import dataclass, field, fields, replace

from hf_agents._display.text import rounded
from hf_agents._estimates.result import Estimate, stateless_gap_in_words
from hf_envs._inputs import Range


@dataclass(frozen=True, repr=False)
class Certificate:
    """Bounds that hold with probability at least 1 - `delta`, at all times at once.

    From an `Agent`: lower ≤ the value of its policy ≤ the optimal value ≤ upper. From `SelfPlay`:
    lower ≤ what the maximiser guarantees ≤ the game's value ≤ what the minimiser concedes ≤ upper.
    From `certify`: the ends bound the given policy's value, or in a game its duality gap.

    If the data have shown an assumption to be false, `refuted` says how, and the bounds do not hold.

    Attributes:
        estimate: From `certify`, an `Estimate` of the same value from the same samples. It is None
            for a duality gap, and from an agent, which has `estimate()`.
        note: Where `predict` clearly earns another value without its state, both figures in words.
        vacuous: Whether the bounds say hardly more than the declared ranges do.
        cost_limit, cost_upper: Under a limit on cost, that limit, and a bound on the policy's expected
            cost. An agent's `upper` then covers the policies within the limit. Otherwise None.
    """

    lower: float
    upper: float
    delta: float
    episodes: int
    refuted: str | None = None
    cost_limit: float | None = field(default=None, kw_only=True)
    cost_upper: float | None = field(default=None, kw_only=True)
    estimate: Estimate | None = field(default=None, compare=False, kw_only=True)
    note: str = field(default="", compare=False, kw_only=True)
    vacuous: bool = field(default=False, compare=False, kw_only=True)

    @property
    def gap(self) -> float:
        """`upper` minus `lower`."""
        return self.upper - self.lower

    @property
    def safe(self) -> bool | None:
        """Whether the expected cost is proved to be within the limit. None if there is no limit."""
        if self.cost_limit is None or self.cost_upper is None:
            return None
        return bool(self.cost_upper <= self.cost_limit and not self.refuted)

    def __repr__(self) -> str:
        proved = ((each.name, getattr(self, each.name)) for each in fields(self) if each.compare)
        shown = (
            f"{name}={value!r}"
            for name, value in (*proved, ("safe", self.safe))
            if value is not None
        )
        return f"Certificate({', '.join(shown)})"

    def __str__(self) -> str:
        return f"{self!r}\n{self.note}".strip()

    def _repr_html_(self) -> str:
        lower, upper, gap = map(rounded, (self.lower, self.upper, self.gap), (-1, 1, 1))
        claim = f"With probability at least {1 - self.delta:.10g}"
        if self.refuted:
            claim = f"<b>REFUTED.</b> {html.escape(self.refuted)} These bounds do not hold"
        safety = ""
        if self.cost_upper is not None:
            verdict = "<b>proved safe</b>" if self.safe else "<b>not proved safe</b>"
            safety = f" The expected cost is at most {rounded(self.cost_upper, 1)}: {verdict}."
        return (
            f"<p>{claim}: at least <b>{lower}</b> and at most <b>{upper}</b>, a gap of {gap}, "
            f"after {self.episodes:,} episodes.{safety} {html.escape(self.note)}</p>"
        )


def nothing_is_proved() -> ValueError:
    return ValueError(
        "With continuous observations or actions, nothing is proved from what was learned. To prove "
        "bounds from fresh episodes, call certify(env, agent, return_range=(LOW, HIGH), episodes=1000)."
    )


def with_estimate(certificate: Certificate, estimate: Estimate) -> Certificate:
    return replace(certificate, estimate=estimate, note=stateless_note(estimate))


def stateless_note(estimate: Estimate) -> str:
    """What a certificate's reader must know, if the two ways to call `predict` clearly differ."""
    return stateless_gap_in_words(estimate) and f"The estimate is {estimate}"


def is_vacuous(bounds: Range, limits: Range) -> bool:
    """Whether the bounds rule out less than 2% of what the limits allow."""
    if math.isinf(limits[1] - limits[0]):
        return bounds == limits
    return bounds[1] - bounds[0] >= 0.98 * (limits[1] - limits[0]) > 0
