"""`hf-agents compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import hf_agents
from hf_agents import EnvRecipe
from hf_agents._cli import options
from hf_agents._cli.options import option
from hf_agents._cli.outputs import stopping_on_sigterm

# The arguments of `compare` that can differ from one environment to the next.
_PER_ENV = "horizon", "reward_range", "value_range", "gamma", "step_dependent", "optimum"


def compare(
    context: typer.Context,
    envs: Annotated[
        list[str], typer.Argument(metavar="ENV...", help="Gymnasium or PettingZoo ids.")
    ],
    learners: Annotated[list[str], option("NAME...", "Learners, or module:Class for your own.")],
    episodes: options.Episodes = None,
    steps: options.Steps = None,
    seeds: Annotated[str, option("N", "Runs of each learner on each task.")] = "5",
    tolerance: Annotated[float, option("GAP", "How near the best counts as near enough.")] = 0.05,
    jobs: Annotated[str, option("N", "Worker processes; -1 for every core.")] = "1",
    cluster: Annotated[str | None, option("ADDRESS", "Run on this Dask scheduler instead.")] = None,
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
    gamma: options.Gamma = None,
    step_dependent: options.StepDependent = None,
    stretch: options.Stretch = None,
    env_kwargs: options.EnvKwargs = None,
    learner_kwargs: Annotated[
        str | None,
        option("JSON", """Options by learner, such as '{"psrl": {"as_printed": true}}'."""),
    ] = None,
    per_env: Annotated[
        str | None,
        option(
            "JSON",
            "Each environment's own ranges, horizon, gamma, step_dependent, optimum, stretch or "
            """env_kwargs, such as '{"Taxi-v4": {"horizon": 50}}'. With an id too, ENV is any name.""",
        ),
    ] = None,
    eval_episodes: Annotated[
        str, option("N", "With no known model, the episodes that score a policy.")
    ] = "100",
    optimum: Annotated[
        float | None, option("VALUE", "With no known model, the best mean return.")
    ] = None,
) -> None:
    """Rank learners on the same tasks and seeds, scored exactly where the model is known."""
    shared = {name: context.params[name] for name in _PER_ENV}
    shared |= {"env_kwargs": options.json_object(env_kwargs, "--env-kwargs"), "stretch": stretch}
    tasks = _tasks(envs, shared, options.json_object(per_env, "--per-env"))
    recipes = {env: EnvRecipe(t["id"], t["env_kwargs"], t["stretch"]) for env, t in tasks.items()}
    entries = _entries(learners, options.json_object(learner_kwargs, "--learner-kwargs"))
    settings = options.keywords(context, "episodes", "seeds", "jobs", "eval_episodes", "tolerance")
    settings |= {name: {env: task[name] for env, task in tasks.items()} for name in _PER_ENV}
    settings |= {"total_timesteps": steps, "out": out, "cluster": cluster}
    with stopping_on_sigterm(at_once=True):
        comparison = hf_agents.compare(recipes, entries, **settings)
    print(comparison)
    if comparison.unwritten:
        raise OSError(" ".join(comparison.unwritten))
    if out is not None:
        print(f"Wrote {out / 'results.csv'} and {out / 'curves.png'}.")
    if any(row["error"] for row in comparison.rows):
        raise typer.Exit(1)


def _entries(learners: list[str], by_name: dict[str, Any]) -> list[tuple[str, Any]]:
    """Pair each learner with its options."""
    names = [name for listed in learners for name in listed.split(",") if name]
    own = {name.lower(): each for name, each in by_name.items()}
    unknown = own.keys() - set(map(str.lower, names))
    if unknown or not all(isinstance(each, dict) for each in own.values()):
        raise ValueError(
            f"--learner-kwargs needs an object of options for any of {', '.join(names)}, such as "
            """'{"psrl": {"as_printed": true}}'."""
        )
    return [(name, own.get(name.lower(), {})) for name in names]


def _tasks(envs: list[str], shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The settings of each environment, where its own take the place of the shared ones."""
    tasks = {env: {"id": env, **shared} for env in envs}
    for name, changes in own.items():
        matches = [name] if name in tasks else [e for e in envs if e.lower() == name.lower()]
        if not matches:
            raise ValueError(f"--per-env names {name}, which is not among {', '.join(envs)}.")
        task = tasks[matches[0]]
        if not (
            isinstance(changes, dict)
            and changes.keys() <= task.keys()
            and isinstance(changes.get("id", ""), str)
            and isinstance(changes.get("env_kwargs", {}), dict)
        ):
            raise ValueError(
                f"In --per-env, {name} needs an object with any of {', '.join(task)}, such as "
                f"""{{"reward_range": [0, 1], "env_kwargs": {{"size": 5}}}}, """
                f"not {json.dumps(changes)}."
            )
        task.update(changes, env_kwargs={**shared["env_kwargs"], **changes.get("env_kwargs", {})})
    return tasks
