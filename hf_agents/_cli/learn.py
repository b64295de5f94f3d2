"""`hf-agents learn` and `hf-agents self-play`, which differ only in the agent."""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from hf_agents import EnvRecipe, Log, Report, SelfPlay, StateLimitError
from hf_agents._cli import options
from hf_agents._cli.outputs import (
    as_json_text,
    require_writable,
    save_picture,
    stopping_on_sigterm,
    try_to_write,
)
from hf_agents._core.notices import explained
from hf_agents._files.archive import destination

_EPISODES, _STEPS, _ENDLESS_STEPS = 10_000, 1_000_000, 100_000  # The default budgets.
_CONTINUOUS_STEPS = 5000
_STEPS_TO_A_FRACTION = 100  # A continuous task may start from whole numbers.
_FEWEST_EPISODES = 1000  # The default steps are raised to hold this many whole episodes.


def command_for(cls: Any) -> Callable[..., None]:
    """Make the command that trains an `Agent` or a `SelfPlay`."""

    def command(
        context: typer.Context,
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
        log: options.LogFile = None,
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
        estimate_episodes: options.EstimateEpisodes = None,
        plot: options.Plot = None,
        as_json: options.Json = False,
    ) -> None:
        chosen = options.keywords(context, "learner", "max_states")
        if learner_options := options.json_object(learner_kwargs, "--learner-kwargs"):
            chosen["learner_kwargs"] = learner_options
        log_options = {"columns": columns, "initial": initial, "repeats": repeats}
        # With --log, the options for a log are that one's.
        source = options.source_of(env, env_kwargs, stretch, **({} if log else log_options))
        agent = (
            _resumed(cls, resume, source, chosen) if resume else cls(source, seed=seed, **chosen)
        )
        if plot is not None:
            _require_plottable(agent, plot)
        require_writable(save and destination(save), plot)
        if not checkpoint_seconds > 0:
            raise ValueError("--checkpoint-seconds must be greater than 0.")

        job: dict[str, Any] = {"total_timesteps": steps, "episodes": episodes, "epsilon": epsilon}
        logs = [source] if resume and isinstance(source, Log) else []  # A new agent has read it.
        if log:
            logs.append(options.log_of(log, **log_options))
        for each in logs[:-1]:
            agent.learn(log=each)
        job["log"] = logs[-1] if logs else None
        if not isinstance(source, Log) and all(value is None for value in job.values()):
            job = _default_budget(agent)
        with stopping_on_sigterm(at_once=False) as stop_if_asked:
            stop, unsaved = _learn(agent, job, save, checkpoint_seconds, stop_if_asked)
            report, stop = _report(agent, estimate_episodes, stop)
            if agent.env is not None and report.figures["estimate"] is not None:
                unsaved = try_to_write(save, agent.save)  # Again, now with its estimate.
            print(as_json_text(report.figures) if as_json else report)
            if epsilon is not None and (report.figures["gap"] or 0) > epsilon:
                print(agent.explain(), file=sys.stderr if as_json else sys.stdout)
            undrawn = try_to_write(plot, partial(_draw, agent, report, env))
            if unsaved or undrawn:
                raise OSError(" ".join(filter(None, [unsaved, undrawn, str(stop or "")])))
            if stop is not None:
                raise stop

    return command


def _has_reals(agent: Any) -> bool:
    """Whether its observations or its actions may be continuous."""
    if isinstance(agent, SelfPlay) or agent.env is None:
        return False
    return "float" in f"{agent.observation_space}{agent.action_space}"


def _default_budget(agent: Any) -> dict[str, Any]:
    if _has_reals(agent) and not agent.num_timesteps and not agent.learner.staged:
        agent.learn(_STEPS_TO_A_FRACTION)
    if agent.learner.task.kind == "endless":
        budget, said = {"total_timesteps": _ENDLESS_STEPS}, f"{_ENDLESS_STEPS:,} steps"
    elif agent.learner.task.is_continuous:
        budget, said = {"total_timesteps": _CONTINUOUS_STEPS}, f"{_CONTINUOUS_STEPS:,} steps"
    else:
        length = agent.horizon or (round(1 / (1 - agent.gamma)) if agent.gamma < 1 else 1)
        steps = max(_STEPS, _FEWEST_EPISODES * length)
        budget = {"episodes": _EPISODES, "total_timesteps": steps}
        said = f"{_EPISODES:,} episodes or {steps:,} steps, whichever come first"
    print(f"The default budget is {said}. See --episodes, --steps and --epsilon.", file=sys.stderr)
    return budget


def _learn(
    agent: Any,
    job: dict[str, Any],
    save: Path | None,
    checkpoint_seconds: float,
    stop_if_asked: Callable[[], None],
) -> tuple[BaseException | None, str | None]:
    """Call `agent.learn(**job)` and save. Return what cut it short, and why the last save failed."""
    steps_before, saved_at, stop = agent.num_timesteps, time.monotonic(), None

    def after_batch() -> None:
        nonlocal saved_at
        stop_if_asked()
        if time.monotonic() >= saved_at + checkpoint_seconds:
            if failure := try_to_write(save, agent.save):
                warnings.warn(f"{failure} Learning goes on without this checkpoint.", stacklevel=1)
            saved_at = time.monotonic()

    try:
        agent.learn(**job, progress_bar=True, after_batch=after_batch)
    except (KeyboardInterrupt, StateLimitError) as error:
        stop = error
    except Exception:
        if agent.num_timesteps > steps_before and (failure := try_to_write(save, agent.save)):
            warnings.warn(failure, stacklevel=1)
        raise
    has_learned = agent.num_timesteps > steps_before or agent.env is None  # A log is read at once.
    if has_learned or (save and not destination(save).exists()):
        return stop, try_to_write(save, agent.save)
    return stop, None


def _report(agent: Any, episodes: float | None, stop: BaseException | None) -> tuple[Report, Any]:
    """Return the report, and what cut the command short. After Ctrl-C no more is played."""
    if not isinstance(stop, KeyboardInterrupt):
        try:
            with explained("Gathering samples for the estimate."):
                return agent.report(episodes and int(episodes)), stop
        except KeyboardInterrupt as interrupt:
            stop = interrupt
    return agent.report(episodes=0), stop


def _resumed(cls: Any, path: Path, source: EnvRecipe | Log, settings: dict[str, Any]) -> Any:
    """Load an agent and give it the new `settings`. Refuse a change to any that is fixed."""
    agent = cls.load(path, learner=settings.pop("learner", None))
    if isinstance(source, EnvRecipe):
        same_id = agent.recipe is not None and source == EnvRecipe(agent.recipe.id)
        agent.set_env(agent.recipe if same_id else source)
    names = "gamma", "step_dependent", "cost_limit", "learner_kwargs"
    fixed = {name: getattr(agent, name) for name in names}
    fixed |= {"horizon": agent.horizon or math.inf, "delta": agent.learner.task.delta}
    for name, value in settings.items():
        if name not in fixed:
            setattr(agent, name, value)
        elif fixed[name] != (float(value) if name == "horizon" else value):
            raise ValueError(
                f"{path} was learned with --{name.replace('_', '-')} {json.dumps(fixed[name])}, "
                "which cannot change. Leave that option out, or start a new agent."
            )
    return agent


def _require_plottable(agent: Any, path: Path) -> None:
    from hf_agents._display.figure import image_format  # Matplotlib is slow to import.

    image_format(path)
    if agent.learner.task.kind == "endless":
        raise ValueError("An endless task has no bounds to plot. compare plots its regret.")
    declared = agent.reward_range or agent.return_range or agent.cost_limit
    if declared is None and not _has_reals(agent):
        raise ValueError("--plot draws bounds. Declare reward_range: --reward-range LOW HIGH.")


def _draw(agent: Any, report: Report, title: str, path: Path) -> None:
    from hf_agents._display.figure import bounds_picture

    if _has_reals(agent) and not report.history:
        save_picture(agent.plot(), path)
    elif agent.cost_limit is None:
        optimum, is_game = report.figures["optimal_value"], isinstance(agent, SelfPlay)
        save_picture(bounds_picture(title, report.history, optimum, is_game), path)
    else:
        save_picture(agent.plot_costs(), path)
