"""`hf-agents learn` and `hf-agents self-play`, which differ only in the agent."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_agents import EnvRecipe, SelfPlay, StateLimitError
from hf_agents._cli import options


def command_for(cls: Any) -> Callable[..., None]:
    def command(
        env: options.Env,
        epsilon: options.Epsilon = None,
        episodes: options.Episodes = None,
        steps: options.Steps = None,
        reward_range: options.RewardRange = None,
        value_range: options.ValueRange = None,
        horizon: options.Horizon = None,
        stretch: options.Stretch = None,
        env_kwargs: options.EnvKwargs = None,
        learner: options.Learner = None,
        learner_kwargs: options.LearnerKwargs = None,
        seed: options.Seed = None,
        delta: options.Delta = None,
        max_states: options.MaxStates = None,
        resume: options.Resume = None,
        save: options.Save = None,
        checkpoint_seconds: options.CheckpointSeconds = 60,
        plot: options.Plot = None,
        as_json: options.Json = False,
    ) -> None:
        given: dict[str, Any] = {
            "learner": learner,
            "learner_kwargs": options.json_object(learner_kwargs, "--learner-kwargs") or None,
            "horizon": horizon,
            "reward_range": reward_range,
            "value_range": value_range,
            "delta": delta,
            "max_states": max_states,
        }
        given = {name: value for name, value in given.items() if value is not None}
        recipe = EnvRecipe(env, options.json_object(env_kwargs, "--env-kwargs"), stretch)
        agent = _resumed(cls, resume, recipe, given) if resume else cls(recipe, seed=seed, **given)
        save, plot = _outputs(agent, save, plot)
        if not checkpoint_seconds > 0:
            raise ValueError("--checkpoint-seconds must be greater than 0.")
        steps_before, saved_at, stop = agent.num_timesteps, time.monotonic(), None

        def checkpoint() -> None:
            nonlocal saved_at
            if save is not None and time.monotonic() >= saved_at + checkpoint_seconds:
                agent.save(save)
                saved_at = time.monotonic()

        budget: Any = {"total_timesteps": steps, "episodes": episodes, "epsilon": epsilon}
        try:
            agent.learn(**budget, progress_bar=True, after_batch=checkpoint)
        except (KeyboardInterrupt, StateLimitError) as error:
            stop = error
        finally:
            if save is not None and agent.num_timesteps > steps_before:
                agent.save(save)
        if save is not None and not save.exists():
            agent.save(save)

        report = agent.report()
        print(json.dumps(report.figures) if as_json else report)
        if plot is not None:
            from hf_agents._cli.plot import bounds_figure, image_format

            optimum = report.figures["optimal_value"]
            figure = bounds_figure(env, report.history, optimum, cls is SelfPlay)
            figure.savefig(plot, format=image_format(plot), dpi=130)
        if stop is not None:
            raise stop

    return command


def _resumed(cls: Any, path: Path, recipe: EnvRecipe, given: dict[str, Any]) -> Any:
    agent = cls.load(path, learner=given.get("learner"))
    same_id = agent.recipe is not None and recipe == EnvRecipe(agent.recipe.id)
    agent.set_env(agent.recipe if same_id else recipe)
    delta = agent.learner.task.delta
    fixed = {"horizon": agent.horizon, "delta": delta, "learner_kwargs": agent.learner_kwargs}
    for name, value in given.items():
        if name not in (*fixed, "learner"):
            setattr(agent, name, value)
        elif name in fixed and fixed[name] != (float(value) if name == "horizon" else value):
            raise ValueError(
                f"{path} was learned with --{name.replace('_', '-')} {json.dumps(fixed[name])}, "
                "which cannot change. Leave that option out, or start a new agent."
            )
    return agent


def _outputs(agent: Any, save: Path | None, plot: Path | None) -> tuple[Path | None, Path | None]:
    """Refuse now what would fail only once learning is over."""
    if save is not None:
        save = save.expanduser()
        save = save if save.suffix or save.name in ("", "..") else Path(f"{save}.zip")
    if plot is not None:
        from hf_agents._cli.plot import image_format  # Matplotlib is slow to import.

        image_format(plot := plot.expanduser())
        if agent.horizon is None:
            raise ValueError("An endless task has no bounds to plot. compare plots its regret.")
        if agent.reward_range is None:
            raise ValueError("--plot draws bounds. Declare reward_range: --reward-range LOW HIGH.")
        if save is not None and save.resolve() == plot.resolve():
            raise ValueError(f"--save and --plot both name {plot}. Give each its own file.")
    for path in filter(None, (save, plot)):
        try:
            if path.is_dir():
                raise IsADirectoryError("it is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error}. Choose another path.") from None
    return save, plot
