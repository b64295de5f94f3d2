"""Runs several learners on the same tasks and seeds."""

import io
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from hf_agents._experiments import sb3, workers
from hf_agents._experiments.folder import Folder, description_of
from hf_agents._experiments.results import Comparison
from hf_agents._experiments.rows import as_csv, tabulate
from hf_agents._experiments.runs import Entry, Run, Scenario
from hf_agents._experiments.scoring import ExactScorer
from hf_agents._files.paths import PathLike
from hf_agents._learners.registry import LEARNERS, learner_class, name_of
from hf_agents._sources.environments.connect import EnvRecipe
from hf_agents._training.budget import Budget
from hf_envs._inputs import Range, as_choice, as_count, as_number, as_positive, as_range, imported


def compare(
    envs: Any,
    learners: Any,
    *,
    episodes: int | None = None,
    total_timesteps: int | None = None,
    seeds: int | Iterable[int] = 5,
    tolerance: float = 0.05,
    jobs: int = 1,
    out: PathLike | None = None,
    cluster: str | None = None,
    horizon: int | Mapping[str, int] | None = None,
    gamma: float | Mapping[str, float] | None = None,
    step_dependent: bool | Mapping[str, bool] = False,
    reward_range: Range | Mapping[str, Range] | None = None,
    value_range: Range | Mapping[str, Range] | None = None,
    eval_episodes: int = 100,
    optimum: float | Mapping[str, float] | None = None,
) -> Comparison:
    """Run every learner on every task with every seed, and score each from outside.

    Args:
        envs: A list of ids, (id, options), models, environments or functions that make one; or a
            dict by name.
        learners: A list of names, `Learner` subclasses, Stable-Baselines3's algorithms or (learner,
            options); or a dict by name.
        episodes, total_timesteps: The budget of each run.
        seeds: How many, counted from 0, or which.
        tolerance: The suboptimality, or duality gap, that counts as near enough.
        jobs: Local worker processes; -1 is one for each core. Only `seconds` depends on it.
        out: A folder for results.csv and curves.png. Repeat the call to continue a killed one.
        cluster: The address of a Dask scheduler, to run there instead.
        horizon, gamma, step_dependent, reward_range, value_range: As for `Agent`: one for every
            task, or a dict by the tasks' names.
        eval_episodes: With no known model, how many episodes score each policy. All play the same
            seeds, and a gap within their noise counts as 0.
        optimum: With no known model, the best mean return: one for every task, or a dict by name.
            Without it, a policy is measured by how far it is behind the best run.
    """
    if episodes is None and total_timesteps is None:
        raise ValueError("A comparison needs a budget: episodes, or total_timesteps (--steps).")
    budget = Budget(
        None if total_timesteps is None else as_count(total_timesteps, "The number of steps"),
        None if episodes is None else as_count(episodes, "episodes"),
        None,
    )
    tolerance = as_positive(tolerance, "tolerance")
    jobs = -1 if str(jobs) == "-1" else as_count(jobs, "jobs")
    eval_episodes, seeds = as_count(eval_episodes, "eval_episodes", 2), _seed_list(seeds)
    ranges = {"reward_range": reward_range, "value_range": value_range}
    scenarios = _scenarios(
        envs, horizon=horizon, gamma=gamma, step_dependent=step_dependent, **ranges
    )
    entries = [Entry(n, *_resolved(each)) for n, each in _named(learners, _entry_name, "learner")]
    combinations = itertools.product(scenarios, entries, seeds)
    runs = [Run(*each, budget, tolerance, eval_episodes) for each in combinations]
    tasks = _checked_tasks(run for run in runs if run.seed == seeds[0])
    optima = _checked_optima(optimum, {run.scenario.name: run for run in runs})

    settings = {
        "envs": tasks,
        "learners": {e.name: [_algorithm_of(e), e.options] for e in entries},
        "episodes": budget.episodes,
        "steps": budget.steps,
        "seeds": seeds,
        "tolerance": tolerance,
    }
    folder = None if out is None else Folder(out, settings, scenarios)
    records = {run.key: folder.load(run) if folder else {} for run in runs}
    pending = [run for run in runs if not run.is_answered_by(records[run.key])]
    finished = workers.on_cluster(pending, cluster) if cluster else workers.locally(pending, jobs)
    if (console := Console(stderr=True)).is_terminal:
        finished = iter(track(finished, "runs", len(pending), console=console, transient=True))
    for run, record in finished:
        records[run.key] = record
        if folder and not record["error"]:
            folder.store(run, record)

    endless = frozenset(
        name
        for name, task in tasks.items()
        if task["horizon"] is None and task["gamma"] == 1 and not task["total"]
    )
    games = frozenset(name for name, task in tasks.items() if task["players"])
    comparison = Comparison(
        tabulate(records, endless, games, optima, tolerance), tolerance, endless
    )
    if folder is None:
        return comparison
    from hf_agents._display.figure import FILE_DPI  # Matplotlib is slow to import.

    comparison.plot().savefig(image := io.BytesIO(), format="png", dpi=FILE_DPI)
    unwritten = folder.try_to_write("results.csv", as_csv(comparison.rows).encode())
    unwritten += folder.try_to_write("curves.png", image.getvalue())
    return replace(comparison, unwritten=tuple(unwritten))


def _scenarios(envs: Any, **keywords: Any) -> list[Scenario]:
    """Pair each environment with its own value of each of `keywords`."""
    sources = dict(_named(envs, _env_name, "environment"))
    by_task = {keyword: _by_task(value, keyword, sources) for keyword, value in keywords.items()}
    scenarios = []
    for name, env in sources.items():
        own = {keyword: values.get(name) for keyword, values in by_task.items()}
        own["step_dependent"] = own["step_dependent"] or False
        for keyword in ("reward_range", "value_range"):
            own[keyword] = as_range(own[keyword], f"{keyword} of {name}", keyword == "value_range")
        scenarios.append(Scenario(name, _unshared(_with_options(env)), own))
    return scenarios


def _by_task(value: Any, keyword: str, tasks: Mapping[str, Any]) -> dict[str, Any]:
    """Read an argument that is one value for all tasks, or a dict by their names."""
    each = value if isinstance(value, Mapping) else dict.fromkeys(tasks, value)
    return {as_choice(name, f"environment in {keyword}", tasks): each[name] for name in each}


def _checked_tasks(runs: Iterable[Run]) -> dict[str, dict[str, Any]]:
    """Refuse any run that cannot work, and describe each task for settings.json."""
    tasks: dict[str, dict[str, Any]] = {}
    for run in runs:
        name, env = run.scenario.name, run.scenario.make()
        try:
            objective = run.objective(env)
            if sb3.is_algorithm(run.entry.learner):
                sb3.require_suited(run.entry.learner, run.entry.options, env, objective)
            else:
                run.agent(env).learn(0, episodes=run.budget.episodes and 0)
        except ValueError as error:
            raise ValueError(f"On {name}: {error}") from None
        task = description_of(env) | run.scenario.keywords
        task |= {
            "horizon": objective.horizon,
            "gamma": objective.gamma,
            "total": objective.is_total,
        }
        if tasks.setdefault(name, task)["total"] != task["total"]:
            raise ValueError(
                f"On {name}, some learners would seek the total until the end, and others the reward "
                "per step. Compare the two kinds apart."
            )
    return tasks


def _checked_optima(optimum: Any, runs: dict[str, Run]) -> dict[str, float]:
    """Return the optimum of each task that was given one. `runs` has one run of each task."""
    optima = {
        name: as_number(value, f"optimum of {name}")
        for name, value in _by_task(optimum, "optimum", runs).items()
        if value is not None
    }
    for name in optima:
        scorer = runs[name].scorer()
        if isinstance(scorer, ExactScorer):
            raise ValueError(
                f"The model of {name} is known, and its optimum is {scorer.optimum:g}. Give optimum "
                "only for other tasks, in a dict by name."
            )
        scorer.require_comparable_with_optimum(name)
    return optima


def _unshared(source: Any) -> Any:
    """A function that returns one environment every time stands for it, and that is then copied."""
    if callable(source) and hasattr(env := source(), "unwrapped"):
        return env if env.unwrapped is source().unwrapped else source
    return source


def _with_options(item: Any) -> Any:
    """Turn (id, options) into a recipe, and leave any other environment as it is."""
    if not _has_options(item):
        return item
    env, options = item
    if not isinstance(env, str):
        raise TypeError(f"Options go with an id, not {env!r}. Pass a function that makes it.")
    return EnvRecipe(env, dict(options))


def _named(items: Any, name: Callable[[Any], str], kind: str) -> list[tuple[str, Any]]:
    """Read one item, a list or a dict, as pairs of a name and an item."""
    if isinstance(items, Mapping):
        named = [(str(label), each) for label, each in items.items()]
    else:
        alone = not isinstance(items, list | tuple | np.ndarray) or _has_options(items)
        named = [(name(each), each) for each in ([items] if alone else items)]
    names = [label for label, _ in named]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"Give at least one {kind}, each with a different name, not {names}. To choose the "
            "names, pass a dict."
        )
    return named


def _has_options(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Mapping)


def _env_name(item: Any) -> str:
    env = _with_options(item)
    if isinstance(env, str | EnvRecipe):
        return str(getattr(env, "id", env))
    registered = getattr(getattr(env, "spec", None), "id", None)
    return registered or getattr(env, "__name__", None) or str(env)


def _resolved(item: Any) -> tuple[Any, dict[str, Any]]:
    """Return the `learner` and the `options` of an `Entry`."""
    learner, options = item if _has_options(item) else (item, {})
    if isinstance(learner, str) and ":" in learner:
        learner = imported(learner, "learner")
    elif isinstance(learner, str):
        name = as_choice(learner, "learner", [*LEARNERS, *sb3.NAMES])
        learner = LEARNERS.get(name) or sb3.algorithm_named(name)
    return learner if sb3.is_algorithm(learner) else learner_class(learner), dict(options)


def _entry_name(item: Any) -> str:
    """A class has its own name, and a name is spelled as the lists of names do."""
    learner, _ = _resolved(item)
    given = item[0] if _has_options(item) else item
    is_listed = isinstance(given, str) and ":" not in given
    return name_of(learner).lower() if is_listed else name_of(learner)


def _algorithm_of(entry: Entry) -> str:
    name = name_of(entry.learner)
    return name.lower() if sb3.is_algorithm(entry.learner) else name


def _seed_list(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not np.iterable(seeds):
        return list(range(as_count(seeds, "seeds")))
    listed = [as_count(seed, "A seed", 0) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {listed}.")
    return listed
