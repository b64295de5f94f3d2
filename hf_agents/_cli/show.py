"""`hf-agents show` and `hf-agents inspect`, which describe a saved file and a known model."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents import EnvRecipe, Policy, assumptions, load
from hf_agents._cli import options
from hf_agents._cli.options import option
from hf_agents._cli.outputs import require_writable, save_picture
from hf_agents._display.text import outward

_FACT_LABELS = {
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


def show(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A saved agent or policy.", callback=options.expanded),
    ],
    step: Annotated[str, option("N", "The step to show, from 0.")] = "0",
    plot: Annotated[Path | None, options.path("FILE", "Draw the policy and its values.")] = None,
    shape: Annotated[
        tuple[int, int] | None,
        option("ROWS COLUMNS", "Draw numbered states on a map of this size."),
    ] = None,
    csv: Annotated[Path | None, options.path("FILE", "Write a row for every state.")] = None,
) -> None:
    """Print a saved agent's or policy's actions and values, state by state."""
    if shape is not None and plot is None:
        raise ValueError("--shape is the size of a picture's map. Add --plot FILE.")
    if plot is not None:
        from hf_agents._display.figure import image_format  # Matplotlib is slow to import.

        image_format(plot)
    saved = _agent_or_policy(file)
    require_writable(plot, csv, inputs=[file, f"{file}.zip"])
    try:
        table = saved.table(step)
    except ValueError as error:
        if csv is not None or "have no table of states" not in str(error):
            raise
        table = "Continuous observations have no table of states. --plot FILE draws the policy."
    print(saved if isinstance(saved, Policy) else f"{saved}\n{saved.report()}", end="\n\n")
    print(table)
    if csv is not None:
        table.to_csv(csv)
    if plot is not None:
        save_picture(saved.plot(step, shape), plot)


def _agent_or_policy(file: Path) -> Any:
    try:
        return load(file)
    except ValueError as error:
        if "holds a saved Policy" not in str(error):
            raise
    return Policy.load(file)


def inspect(
    env: options.Env,
    horizon: options.Horizon = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
    epsilon: Annotated[float, option("CHANCE", "The exploration's accuracy.")] = 0.1,
    seed: options.Seed = "0",
    as_json: options.Json = False,
) -> None:
    """Show a known model's size, optimum and ranges, and which of Li & Yang's assumptions hold."""
    recipe = EnvRecipe(env, options.json_object(env_kwargs, "--env-kwargs"), stretch)
    facts = assumptions.describe(recipe, horizon=horizon, epsilon=epsilon, seed=seed)  # type: ignore[arg-type]
    lines = (
        f"{_FACT_LABELS[name]}: {_fact_in_words(name, value)}" for name, value in facts.items()
    )
    print(json.dumps(facts) if as_json else "\n".join(lines))


def _fact_in_words(name: str, value: Any) -> str:
    if value is None:
        return "not computed at this size; see hf_agents.assumptions"
    if isinstance(value, bool):
        return "holds" if value else "fails"
    if name.endswith("_range"):
        return f"{outward(value[0], -1)} {outward(value[1], 1)}"
    return " by ".join(map(str, value)) if isinstance(value, tuple) else f"{value:,.10g}"
