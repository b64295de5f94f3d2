"""`hf-agents estimate` and `hf-agents certify`, which judge anyone's policy."""

from collections.abc import Iterator
from typing import Annotated

import typer

import hf_agents
from hf_agents import Certificate, Log
from hf_agents._cli import options
from hf_agents._cli.options import option
from hf_agents._cli.outputs import as_json_text
from hf_agents._core.notices import explained
from hf_agents._display.text import estimate_figures, outward, verdict_on_safety

_PROVED = "lower", "upper", "delta", "episodes", "refuted", "gap"
_PROVED_OF_COST = "cost_limit", "cost_upper", "safe"


def estimate(
    context: typer.Context,
    policy: options.Policy,
    source: options.Source,
    against: options.Against = None,
    episodes: Annotated[str, option("N", "The episodes to play in an environment.")] = "1000",
    horizon: options.Horizon = None,
    gamma: options.Gamma = None,
    step_dependent: options.StepDependent = None,
    reward_range: options.RewardRange = None,
    value_range: options.ValueRange = None,
    return_range: options.ReturnRange = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
    columns: options.Columns = None,
    initial: options.Initial = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
) -> None:
    """Estimate the value of a policy, with no proof. A log takes --against behaviour."""
    data = options.source_of(source, env_kwargs, stretch, columns=columns, initial=initial)
    data = data if isinstance(data, Log) else data.make()
    settings = options.keywords(context, "against", "episodes", "seed")
    with explained("Gathering samples for the estimate."):
        found = hf_agents.estimate(data, policy, **settings)
    if as_json:
        print(as_json_text({**estimate_figures("estimate", found), "note": found.note}))
    else:
        print(f"Estimate: {_subject(against)} is {found}")


def certify(
    context: typer.Context,
    policy: options.Policy,
    source: options.Source,
    against: options.Against = None,
    threshold: Annotated[
        float | None, option("X", "Play until the value is above or below this.")
    ] = None,
    epsilon: Annotated[float | None, option("GAP", "Play until the bounds are this near.")] = None,
    episodes: options.Episodes = None,
    reward_range: options.RewardRange = None,
    value_range: options.ValueRange = None,
    return_range: options.ReturnRange = None,
    deterministic_steps: options.DeterministicSteps = None,
    min_probability: options.MinProbability = None,
    cost_limit: options.CostLimit = None,
    cost_range: options.CostRange = None,
    horizon: options.Horizon = None,
    gamma: options.Gamma = None,
    step_dependent: options.StepDependent = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
    columns: options.Columns = None,
    initial: options.Initial = None,
    fixed_in_advance: options.FixedInAdvance = False,
    seed: options.Seed = None,
    delta: options.Delta = None,
    as_json: options.Json = False,
) -> None:
    """Bound the value of a policy, from a log or by playing it in an environment."""
    data = options.source_of(source, env_kwargs, stretch, columns=columns, initial=initial)
    data = data if isinstance(data, Log) else data.make()
    settings = options.keywords(
        context, "threshold", "epsilon", "episodes", "fixed_in_advance", "seed"
    )
    with explained("Gathering evidence for the certificate."):
        found = hf_agents.certify(data, policy, against=against, **settings)
    if as_json:
        proved = {name: getattr(found, name) for name in _PROVED}
        if threshold is not None:
            proved["verdict"] = _verdict(found, threshold)
        if cost_limit is not None:
            proved |= {name: getattr(found, name) for name in _PROVED_OF_COST}
        print(as_json_text(proved | estimate_figures("estimate", found.estimate)))
        return
    subject = "the duality gap" if hasattr(data, "possible_agents") else _subject(against)
    unit = "pairs of episodes" if against and not isinstance(data, Log) else "episodes"
    print(*_in_words(found, subject, unit, isinstance(data, Log)), sep="\n")
    if threshold is not None:
        verdict = _verdict(found, threshold)
        claim = (
            "not proved to be on either side of"
            if verdict == "undecided"
            else f"proved to be {verdict}"
        )
        print(f"Verdict: {verdict}. {subject[0].upper()}{subject[1:]} is {claim} {threshold:g}.")


def _subject(against: str | None) -> str:
    return "the policy's expected return" + (f", less that of {against}," if against else "")


def _verdict(found: Certificate, threshold: float) -> str:
    if found.refuted or found.lower <= threshold <= found.upper:
        return "undecided"
    return "above" if found.lower > threshold else "below"


def _in_words(found: Certificate, subject: str, unit: str, from_log: bool) -> Iterator[str]:
    """Yield the lines that state a certificate."""
    if found.estimate:
        yield f"Estimate: {subject} is {found.estimate}"
    if found.vacuous:
        yield (
            "Nothing is proved beyond the declared ranges. A proof needs more episodes, or narrower "
            "ranges (--value-range, --return-range)."
        )
    else:
        yield f"Certificate: with probability at least {1 - found.delta:.10g},"
        yield f"  {subject} is between {outward(found.lower, -1)} and {outward(found.upper, 1)}."
        if found.episodes:
            yield f"  This is from {found.episodes:,} {unit}, and averages over the start states."
    if found.cost_upper is not None and not found.refuted:
        limit = found.cost_limit or 0
        yield verdict_on_safety(bool(found.safe), found.delta, found.cost_upper, limit)
    if from_log and (found.safe or not found.vacuous):
        yield (
            "The bounds are void if the states are not Markov, if the behaviour policy saw more "
            "than the state, if rows were dropped because of their outcome, or if rows are duplicated."
        )
    if found.refuted:
        yield f"REFUTED: the certificate does not hold. {found.refuted}"
