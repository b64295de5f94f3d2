"""Runs several learners on the same tasks and seeds."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from hf_agents._experiments import deep, workers
from hf_agents._experiments.folder import Folder, description_of
from hf_agents._experiments.results import Comparison
from hf_agents._experiments.rows import RunKey, as_csv, tabulate
from hf_agents._experiments.runs import Entry, Run, Scenario
from hf_agents._experiments.scoring import ExactScorer
from hf_agents._files.archive import PathLike
from hf_agents._learners.registry import LEARNERS, learner_class, name_of
from hf_agents._sources.environments.connect import EnvRecipe
from hf_agents._training.budget import Budget
from hf_envs._inputs import Range, as_choice, as_count, as_number, as_positive, as_range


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
        learners: A list of names, `Learner` subclasses or (learner, options); or a dict by name.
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
    tolerance, jobs = (
        as_positive(tolerance, "tolerance"),
        -1 if str(jobs) == "-1" else as_count(jobs, "jobs"),
    )
    declared = {"horizon": horizon, "reward_range": reward_range, "value_range": value_range}
    scenarios = _scenarios(envs, {**declared, "gamma": gamma, "step_dependent": step_dependent})
    entries = [
        Entry(name, *_resolved(given)) for name, given in _named(learners, _entry_name, "learner")
    ]
    seeds = _seed_list(seeds)
    scoring = tolerance, as_count(eval_episodes, "eval_episodes", 2)
    runs = [Run(p, e, seed, budget, *scoring) for p in scenarios for e in entries for seed in seeds]
    tasks: dict[str, dict[str, Any]] = {}
    for run in (run for run in runs if run.seed == seeds[0]):
        task = _checked_task(run)
        if tasks.setdefault(run.scenario.name, task).get("total") != task.get("total"):
            raise ValueError(
                f"On {run.scenario.name}, some learners would seek the total until the end, and others "
                "the reward per step. Compare the two kinds apart."
            )
    optima = _checked_optima(optimum, {run.scenario.name: run for run in runs})

    settings = {
        "envs": tasks,
        "learners": {e.name: [_entry_name(e.learner), e.options] for e in entries},
        **{
            "episodes": budget.episodes,
            "steps": budget.steps,
            "seeds": seeds,
            "tolerance": tolerance,
        },
    }
    folder = None if out is None else Folder(out, settings)
    records = {_key(run): folder.load(_key(run)) if folder else {} for run in runs}
    pending = [run for run in runs if not run.is_answered_by(records[_key(run)])]
    finished = workers.on_cluster(pending, cluster) if cluster else workers.locally(pending, jobs)
    console = Console(stderr=True)
    if console.is_terminal:
        finished = iter(track(finished, "runs", len(pending), console=console, transient=True))
    for run, record in finished:
        records[_key(run)] = record
        if folder and not record["error"]:
            folder.store(_key(run), record)

    endless = frozenset(
        name
        for name, task in tasks.items()
        if task["horizon"] is None and task.get("gamma", 1) == 1 and not task.get("total")
    )
    rows = tabulate(records, endless, optima, tolerance)
    unwritten: list[str] = []
    if folder:
        from hf_agents._experiments import plots  # Matplotlib is slow to import.

        unwritten += folder.try_to_write("results.csv", as_csv(rows).encode())
        unwritten += folder.try_to_write("curves.png", plots.curves_png(rows, tolerance, endless))
    return Comparison(rows, tolerance, endless, tuple(unwritten))


def _scenarios(envs: Any, declared: dict[str, Any]) -> list[Scenario]:
    sources = dict(_named(envs, _env_name, "environment"))
    own: dict[str, dict[str, Any]] = {name: {} for name in sources}
    for term, given in declared.items():
        by_name = _by_task(given, term, sources)
        for name, terms in own.items():
            value = by_name.get(name)
            if term.endswith("_range"):
                terms[term] = as_range(value, f"{term} of {name}", term == "value_range")
            elif term == "horizon" or (value is not None and value is not False):
                # Other defaults are left out, so that the settings match those of older folders.
                terms[term] = value
    return [Scenario(name, _with_options(env), own[name]) for name, env in sources.items()]


def _by_task(given: Any, term: str, tasks: Mapping[str, Any]) -> dict[str, Any]:
    each = given if isinstance(given, Mapping) else dict.fromkeys(tasks, given)
    return {as_choice(name, f"environment in {term}", tasks): each[name] for name in each}


def _checked_optima(given: Any, runs: dict[str, Run]) -> dict[str, float]:
    """The optimum of each task that was given one. `runs` has one run of each task."""
    optima = {
        name: as_number(optimum, f"optimum of {name}")
        for name, optimum in _by_task(given, "optimum", runs).items()
        if optimum is not None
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


def _with_options(given: Any) -> Any:
    if not _has_options(given):
        return given
    env, options = given
    if not isinstance(env, str):
        raise TypeError(f"Options go with an id, not {env!r}. Pass a function that makes it.")
    return EnvRecipe(env, dict(options))


def _key(run: Run) -> RunKey:
    return run.scenario.name, run.entry.name, run.seed


def _checked_task(run: Run) -> dict[str, Any]:
    """Refuse a run that cannot work, and describe its task."""
    env = run.scenario.make()
    try:
        objective = run.objective(env)
        if run.entry.learner in deep.NAMES:
            deep.require_suited(run.entry.learner, env, objective)
        else:
            run.agent(env).learn(0, episodes=run.budget.episodes and 0)
    except ValueError as error:
        raise ValueError(f"On {run.scenario.name}: {error}") from None
    terms = {
        "horizon": objective.horizon,
        **({"gamma": objective.gamma} if objective.gamma < 1 else {}),
        **({"total": True} if objective.is_total else {}),
    }
    return {**description_of(env), **run.scenario.declared, **terms}


def _named(given: Any, name: Any, kind: str) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        named = [(str(label), each) for label, each in given.items()]
    else:
        alone = not isinstance(given, list | tuple | np.ndarray) or _has_options(given)
        named = [(name(each), each) for each in ([given] if alone else given)]
    names = [label for label, _ in named]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"Give at least one {kind}, each with a different name, not {names}. To choose the "
            "names, pass a dict."
        )
    return named


def _has_options(given: Any) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[1], Mapping)


def _env_name(given: Any) -> str:
    env = _with_options(given)
    if isinstance(env, str | EnvRecipe):
        return str(getattr(env, "id", env))
    return (
        getattr(getattr(env, "spec", None), "id", None)
        or getattr(env, "__name__", None)
        or str(env)
    )


def _resolved(given: Any) -> tuple[Any, dict[str, Any]]:
    learner, options = given if _has_options(given) else (given, {})
    if isinstance(learner, str) and ":" not in learner:
        learner = as_choice(learner, "learner", [*LEARNERS, *deep.NAMES])
    return learner if learner in deep.NAMES else learner_class(learner), dict(options)


def _entry_name(given: Any) -> str:
    learner, _ = _resolved(given)
    return learner if learner in deep.NAMES else name_of(learner)


def _seed_list(seeds: Any) -> list[int]:
    if isinstance(seeds, str) or not np.iterable(seeds):
        return list(range(as_count(seeds, "seeds")))
    listed = [as_count(seed, "A seed", 0) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {listed}.")
    return listed
