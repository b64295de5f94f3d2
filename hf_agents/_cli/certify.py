"""`hf-agents certify`."""

from typing import Annotated, Any

import numpy as np
import typer

import hf_agents
from hf_agents import Certificate, Log
from hf_agents._cli import options
from hf_agents._cli.outputs import as_json_text
from hf_agents._cli.sources import source_of
from hf_agents._core.waits import explained
from hf_agents._display.text import estimate_figures, verdict_on_safety

_PROVED = "lower", "upper", "delta", "episodes", "refuted", "gap"
_OF_COST = "cost_limit", "cost_upper", "safe"


def certify(
    policy: options.Policy,
    source: options.Source,
    against: options.Against = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="Play until the value is above or below this.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(metavar="GAP", help="Play until the bounds are this near.")
    ] = None,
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
    given: dict[str, Any] = {
        "against": against,
        "threshold": threshold,
        "epsilon": epsilon,
        "episodes": episodes,
        "reward_range": reward_range,
        "value_range": value_range,
        "return_range": return_range,
        "deterministic_steps": deterministic_steps,
        "min_probability": min_probability,
        "cost_limit": cost_limit,
        "cost_range": cost_range,
        "horizon": horizon,
        "gamma": gamma,
        "step_dependent": step_dependent,
        "fixed_in_advance": fixed_in_advance,
        "seed": seed,
        "delta": delta,
    }
    data = source_of(source, env_kwargs, stretch, columns, initial)
    data = data if isinstance(data, Log) else data.make()
    with explained("Gathering evidence for the certificate."):
        found = hf_agents.certify(data, policy, **{k: v for k, v in given.items() if v is not None})
    if as_json:
        proved = {name: getattr(found, name) for name in _PROVED}
        proved |= {} if threshold is None else {"verdict": _verdict(found, threshold)}
        proved |= {name: getattr(found, name) for name in _OF_COST if cost_limit is not None}
        print(as_json_text(proved | estimate_figures("estimate", found.estimate)))
    else:
        subject = "the policy's expected return" + f", less that of {against}," * bool(against)
        unit = "pairs of episodes" if against and not isinstance(data, Log) else "episodes"
        subject = "the duality gap" if hasattr(data, "possible_agents") else subject
        print(
            _in_words(
                found,
                subject,
                unit,
                isinstance(data, Log),
            )
        )
        if threshold is not None:
            verdict = _verdict(found, threshold)
            claim = f"proved to be {verdict} {threshold:g}"
            if verdict == "undecided":
                claim = f"not proved to be on either side of {threshold:g}"
            print(f"Verdict: {verdict}. {subject[0].upper()}{subject[1:]} is {claim}.")


def _verdict(found: Certificate, threshold: float) -> str:
    if found.refuted or found.lower <= threshold <= found.upper:
        return "undecided"
    return "above" if found.lower > threshold else "below"


def _in_words(found: Certificate, subject: str, unit: str, from_log: bool) -> str:
    lower, upper = np.floor(found.lower * 1e4) / 1e4, np.ceil(found.upper * 1e4) / 1e4
    lines = [
        f"Certificate: with probability at least {1 - found.delta:.10g},",
        f"  {subject} is between {lower:z.4f} and {upper:z.4f}.",
    ]
    if found.vacuous:
        lines = [
            "Nothing is proved beyond the declared ranges. A proof needs more episodes, or narrower "
            "ranges (--value-range, --return-range)."
        ]
    elif found.episodes:
        lines.append(
            f"  This is from {found.episodes:,} {unit}, and averages over the start states."
        )
    if found.estimate:
        lines.insert(0, f"Estimate: {subject} is {found.estimate}")
    if found.cost_upper is not None and not found.refuted:
        lines.append(
            verdict_on_safety(
                bool(found.safe), found.delta, found.cost_upper, found.cost_limit or 0
            )
        )
    if from_log and (found.safe or not found.vacuous):
        lines.append(
            "The bounds are void if the states are not Markov, if the behaviour policy saw more "
            "than the state, if rows were dropped because of their outcome, or if rows are duplicated."
        )
    if found.refuted:
        lines.append(f"REFUTED: the certificate does not hold. {found.refuted}")
    return "\n".join(lines)
