"""`hf-agents learn` and `hf-agents self-play`, which differ only in the agent."""

import json
import math
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_agents import EnvRecipe, Log, Report, SelfPlay, StateLimitError
from hf_agents._cli import options
from hf_agents._cli.outputs import as_json_text, noting_failure, require_writable
from hf_agents._cli.sources import log_of, source_of
from hf_agents._cli.termination import stopping_on_sigterm
from hf_agents._core.waits import explained
from hf_agents._files.archive import destination


def command_for(cls: Any) -> Callable[..., None]:
    def command(
        env: options.Source,
        epsilon: options.Epsilon = None,
        episodes: options.Episodes = None,
        steps: options.Steps = None,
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
        log: options.Log = None,
        columns: options.Columns = None,
        initial: options.Initial = None,
        repeats: options.Repeats = None,
        learner: options.Learner = None,
        learner_kwargs: options.LearnerKwargs = None,
        seed: options.Seed = None,
        delta: options.Delta = None,
        max_states: options.MaxStates = None,
        resume: options.Resume = None,
        save: options.Save = None,
        checkpoint_seconds: options.CheckpointSeconds = 60,
        estimate_episodes: Annotated[
            float | None,
            typer.Option(
                min=0, metavar="N", help="The episodes to play for the estimate. 0 leaves it out."
            ),
        ] = None,
        plot: options.Plot = None,
        as_json: options.Json = False,
    ) -> None:
        given: dict[str, Any] = {
            "learner": learner,
            "learner_kwargs": options.json_object(learner_kwargs, "--learner-kwargs") or None,
            "horizon": horizon,
            "gamma": gamma,
            "step_dependent": step_dependent,
            "reward_range": reward_range,
            "value_range": value_range,
            "return_range": return_range,
            "deterministic_steps": deterministic_steps,
            "min_probability": min_probability,
            "cost_limit": cost_limit,
            "cost_range": cost_range,
            "delta": delta,
            "max_states": max_states,
        }
        given = {name: value for name, value in given.items() if value is not None}
        reading = columns, initial, repeats
        source = source_of(env, env_kwargs, stretch, *((None, None, None) if log else reading))
        agent = _resumed(cls, resume, source, given) if resume else cls(source, seed=seed, **given)
        _check_outputs(agent, save, plot)
        if not checkpoint_seconds > 0:
            raise ValueError("--checkpoint-seconds must be greater than 0.")
        budget = {"total_timesteps": steps, "episodes": episodes, "epsilon": epsilon}
        logs = [source] if resume and isinstance(source, Log) else []
        logs += [log_of(log, *reading)] if log else []
        if not (logs or isinstance(source, Log)) and not any(
            v is not None for v in budget.values()
        ):
            budget = _default_budget(agent)
        for each in logs[:-1]:
            agent.learn(log=each)
        failures: list[str] = []
        with stopping_on_sigterm(at_once=False) as stop_if_asked:
            job = {**budget, "log": logs[-1] if logs else None}
            stop = _learn(agent, job, save, checkpoint_seconds, stop_if_asked, failures)
            report, stop = _report(agent, estimate_episodes, stop)
            if (
                save is not None
                and agent.env is not None
                and report.figures["estimate"] is not None
            ):
                failures.clear()
                with noting_failure(save, failures):
                    agent.save(save)  # Again, now with its estimate.
            print(as_json_text(report.figures) if as_json else report)
            if epsilon is not None and (report.figures["gap"] or 0) > epsilon:
                print(agent.explain(), file=sys.stderr if as_json else sys.stdout)
            if plot is not None:
                from hf_agents._cli.plot import bounds_figure, image_format

                optimum = report.figures["optimal_value"]
                figure = (
                    agent.plot_costs()
                    if agent.cost_limit is not None
                    else bounds_figure(env, report.history, optimum, cls is SelfPlay)
                )
                with noting_failure(plot, failures):
                    figure.savefig(plot, format=image_format(plot), dpi=130)
            if failures:
                raise OSError(" ".join([*failures, str(stop or "")]).strip())
            if stop is not None:
                raise stop

    return command


def _default_budget(agent: Any) -> dict[str, Any]:
    episodes, steps = (
        10_000,
        max(1_000_000, 1000 * (agent.horizon or round(1 / (1 - agent.gamma or 1)))),
    )
    budget: dict[str, Any] = {"episodes": episodes, "total_timesteps": steps}
    said = f"{episodes:,} episodes or {steps:,} steps, whichever come first"
    if agent.learner.task.kind == "endless":
        budget, said = {"total_timesteps": 100_000}, "100,000 steps"
    print(f"The default budget is {said}. See --episodes, --steps and --epsilon.", file=sys.stderr)
    return budget


def _learn(
    agent: Any,
    budget: dict[str, Any],
    save: Path | None,
    checkpoint_seconds: float,
    stop_if_asked: Callable[[], None],
    failures: list[str],
) -> BaseException | None:
    """Learn and save, and return what cut learning short. A failed last save joins `failures`."""
    steps_before, saved_at, stop = agent.num_timesteps, time.monotonic(), None

    def save_noting(failures: list[str]) -> None:
        if save is not None:
            with noting_failure(save, failures):
                agent.save(save)

    def after_batch() -> None:
        nonlocal saved_at
        stop_if_asked()
        if time.monotonic() >= saved_at + checkpoint_seconds:
            missed: list[str] = []
            save_noting(missed)
            for failure in missed:
                warnings.warn(f"{failure} Learning goes on without this checkpoint.", stacklevel=1)
            saved_at = time.monotonic()

    try:
        agent.learn(**budget, progress_bar=True, after_batch=after_batch)
    except (KeyboardInterrupt, StateLimitError) as error:
        stop = error
    except Exception:
        if agent.num_timesteps > steps_before:
            save_noting(failures)
            for failure in failures:
                warnings.warn(failure, stacklevel=1)
        raise
    grown = agent.num_timesteps > steps_before or agent.env is None  # A log is learned at once.
    if grown or (save and not destination(save).exists()):
        save_noting(failures)
    return stop


def _report(agent: Any, episodes: float | None, stop: BaseException | None) -> tuple[Report, Any]:
    """The report, and what cut the command short. After Ctrl-C it plays nothing more."""
    if not isinstance(stop, KeyboardInterrupt):
        try:
            with explained("Gathering samples for the estimate."):
                return agent.report(episodes and int(episodes)), stop
        except KeyboardInterrupt as interrupt:
            stop = interrupt
    return agent.report(episodes=0), stop


def _resumed(cls: Any, path: Path, recipe: EnvRecipe | Log, given: dict[str, Any]) -> Any:
    agent = cls.load(path, learner=given.get("learner"))
    if isinstance(recipe, EnvRecipe):
        same_id = agent.recipe is not None and recipe == EnvRecipe(agent.recipe.id)
        agent.set_env(agent.recipe if same_id else recipe)
    fixed = {
        name: getattr(agent, name)
        for name in ("gamma", "step_dependent", "cost_limit", "learner_kwargs")
    }
    fixed["horizon"] = agent.horizon or math.inf
    fixed["delta"] = agent.learner.task.delta
    for name, value in given.items():
        if name not in (*fixed, "learner"):
            setattr(agent, name, value)
        elif name in fixed and fixed[name] != (float(value) if name == "horizon" else value):
            raise ValueError(
                f"{path} was learned with --{name.replace('_', '-')} {json.dumps(fixed[name])}, "
                "which cannot change. Leave that option out, or start a new agent."
            )
    return agent


def _check_outputs(agent: Any, save: Path | None, plot: Path | None) -> None:
    """Refuse now what would fail only once learning is over."""
    save = save and destination(save)
    if plot is not None:
        from hf_agents._cli.plot import image_format  # Matplotlib is slow to import.

        image_format(plot)
        if agent.learner.task.kind == "endless":
            raise ValueError("An endless task has no bounds to plot. compare plots its regret.")
        if (agent.reward_range or agent.return_range or agent.cost_limit) is None:
            raise ValueError("--plot draws bounds. Declare reward_range: --reward-range LOW HIGH.")
        if save is not None and os.path.realpath(save) == os.path.realpath(plot):
            raise ValueError(f"--save and --plot both name {plot}. Give each its own file.")
    for path in filter(None, (save, plot)):
        require_writable(path)
