"""`hf-agents certify`."""

import json
import math
from typing import Annotated, Any

import typer

import hf_agents
from hf_agents import Certificate, Log
from hf_agents._cli import options
from hf_agents._cli.sources import source_of
from hf_agents._estimates.estimate import estimate_figures

_PROVED = "lower", "upper", "delta", "episodes", "refuted", "gap"


def certify(
    policy: options.Policy,
    source: options.Source,
    epsilon: Annotated[
        float | None, typer.Option(metavar="GAP", help="Play until the bounds are this near.")
    ] = None,
    episodes: options.Episodes = None,
    reward_range: options.RewardRange = None,
    value_range: options.ValueRange = None,
    return_range: options.ReturnRange = None,
    deterministic_steps: options.DeterministicSteps = None,
    min_probability: options.MinProbability = None,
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
        "epsilon": epsilon,
        "episodes": episodes,
        "reward_range": reward_range,
        "value_range": value_range,
        "return_range": return_range,
        "deterministic_steps": deterministic_steps,
        "min_probability": min_probability,
        "horizon": horizon,
        "gamma": gamma,
        "step_dependent": step_dependent,
        "fixed_in_advance": fixed_in_advance,
        "seed": seed,
        "delta": delta,
    }
    data = source_of(source, env_kwargs, stretch, columns, initial)
    data = data if isinstance(data, Log) else data.make()
    found = hf_agents.certify(data, policy, **{k: v for k, v in given.items() if v is not None})
    if as_json:
        proved = {name: getattr(found, name) for name in _PROVED}
        print(json.dumps(proved | estimate_figures("estimate", found.estimate)))
    else:
        print(_in_words(found, hasattr(data, "possible_agents"), isinstance(data, Log)))


def _in_words(found: Certificate, game: bool, from_log: bool) -> str:
    lower, upper = math.floor(found.lower * 1e4) / 1e4, math.ceil(found.upper * 1e4) / 1e4
    subject = "the duality gap" if game else "the policy's expected return"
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
            f"  This is from {found.episodes:,} episodes, and averages over the start states."
        )
    if found.estimate:
        lines.insert(0, f"Estimate: {subject} is {found.estimate}")
    if from_log and not found.vacuous:
        lines.append(
            "The bounds are void if the states are not Markov, if the behaviour policy saw more "
            "than the state, if rows were dropped because of their outcome, or if rows are duplicated."
        )
    if found.refuted:
        lines.append(f"REFUTED: the certificate does not hold. {found.refuted}")
    return "\n".join(lines)
