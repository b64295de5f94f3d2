"""`hf-agents compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents import EnvRecipe
from hf_agents import compare as run_comparison
from hf_agents._cli import options
from hf_agents._cli.termination import stopping_on_sigterm


def compare(
    envs: Annotated[
        list[str], typer.Argument(metavar="ENV...", help="Gymnasium or PettingZoo ids.")
    ],
    learners: Annotated[
        list[str], typer.Option(metavar="NAME...", help="Learners, or module:Class for your own.")
    ],
    episodes: options.Episodes = None,
    steps: options.Steps = None,
    seeds: Annotated[
        str, typer.Option(metavar="N", help="Runs of each learner on each task.")
    ] = "5",
    tolerance: Annotated[
        float, typer.Option(metavar="GAP", help="How near the best counts as solved.")
    ] = 0.05,
    jobs: Annotated[
        str, typer.Option(metavar="N", help="Worker processes; -1 for every core.")
    ] = "1",
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")
    ] = None,
    out: Annotated[
        Path | None,
        options.path(
            "FOLDER",
            "Write results.csv and curves.png here. Repeat the command to continue a killed one.",
        ),
    ] = None,
    reward_range: options.RewardRange = None,
    value_range: options.ValueRange = None,
    horizon: options.Horizon = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
) -> None:
    """Rank learners on the same tasks and seeds, scored exactly where the model is known."""
    settings = options.json_object(env_kwargs, "--env-kwargs")
    counts: Any = {"episodes": episodes, "total_timesteps": steps, "seeds": seeds, "jobs": jobs}
    with stopping_on_sigterm(at_once=True):
        comparison = run_comparison(
            {env: EnvRecipe(env, settings, stretch) for env in envs},
            [name for listed in learners for name in listed.split(",") if name],
            **counts,
            tolerance=tolerance,
            out=out,
            cluster=cluster,
            horizon=horizon,  # type: ignore[arg-type]
            reward_range=reward_range,
            value_range=value_range,
        )
    print(comparison)
    if comparison.unwritten:
        raise OSError(" ".join(comparison.unwritten))
    if out is not None:
        print(f"Wrote {out / 'results.csv'} and {out / 'curves.png'}.")
    if any(row["error"] for row in comparison.rows):
        raise typer.Exit(1)
