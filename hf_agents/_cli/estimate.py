"""`hf-agents estimate`."""

import json
from typing import Annotated, Any

import typer

import hf_agents
from hf_agents import Log
from hf_agents._cli import options
from hf_agents._cli.sources import source_of
from hf_agents._core.waits import explained
from hf_agents._display.text import estimate_figures


def estimate(
    policy: options.Policy,
    source: options.Source,
    against: options.Against = None,
    episodes: Annotated[
        str, typer.Option(metavar="N", help="The episodes to play in an environment.")
    ] = "1000",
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
    data = source_of(source, env_kwargs, stretch, columns, initial)
    data = data if isinstance(data, Log) else data.make()
    given: dict[str, Any] = {
        "episodes": episodes,
        "horizon": horizon,
        "gamma": gamma,
        "step_dependent": bool(step_dependent),
        "reward_range": reward_range,
        "value_range": value_range,
        "return_range": return_range,
        "seed": seed,
    }
    with explained("Gathering samples for the estimate."):
        found = hf_agents.estimate(data, policy, against=against, **given)
    if as_json:
        print(json.dumps({**estimate_figures("estimate", found), "note": found.note}))
    else:
        subject = "the policy's expected return" + f", less that of {against}," * bool(against)
        print(f"Estimate: {subject} is {found}")
