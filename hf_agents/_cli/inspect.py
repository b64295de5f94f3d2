"""`hf-agents inspect`."""

import json
import math
from typing import Annotated, Any

import typer

from hf_agents import EnvRecipe, assumptions
from hf_agents._cli import options

_LABELS = {
    "states": "States",
    "actions": "Actions",
    "horizon": "Steps in an episode",
    "optimal_value": "Optimal value",
    "gain": "Optimal reward per step",
    "bias_span": "Span of the bias",
    "diameter": "Diameter",
    "reward_range": "Tightest --reward-range",
    "value_range": "Tightest --value-range",
    "reward_uniformity": "Reward uniformity (each reward in [0, 1/H])",
    "total_boundedness": "Total boundedness (every return in [0, 1])",
    "expected_boundedness": "Expected boundedness (expected sum of |reward| at most 1)",
    "max_expected_visits": "Maximum expected visits to one pair",
    "omitted_pairs": "Pairs that one reward-free exploration omitted",
    "good_conditioned": "Good-conditioned (those are hard to meet, the rest well sampled)",
}


def inspect(
    env: options.Env,
    horizon: options.Horizon = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
    epsilon: Annotated[
        float, typer.Option(metavar="CHANCE", help="The exploration's accuracy.")
    ] = 0.1,
    seed: options.Seed = "0",
    as_json: options.Json = False,
) -> None:
    """Show a known model's size, optimum and ranges, and which of Li & Yang's assumptions hold."""
    recipe = EnvRecipe(env, options.json_object(env_kwargs, "--env-kwargs"), stretch)
    facts = assumptions.describe(recipe, horizon=horizon, epsilon=epsilon, seed=seed)  # type: ignore[arg-type]
    lines = (f"{_LABELS[name]}: {_shown(name, value)}" for name, value in facts.items())
    print(json.dumps(facts) if as_json else "\n".join(lines))


def _shown(name: str, value: Any) -> str:
    if value is None:
        return "not computed at this size; see hf_agents.assumptions"
    if isinstance(value, bool):
        return "holds" if value else "fails"
    if name.endswith("_range"):
        return f"{math.floor(value[0] * 1e4) / 1e4:z.4f} {math.ceil(value[1] * 1e4) / 1e4:z.4f}"
    return " by ".join(map(str, value)) if isinstance(value, tuple) else f"{value:,.10g}"
