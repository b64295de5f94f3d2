"""`hf-agents learn` and `hf-agents self-play`, which differ only in the agent."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hf_agents._agents.base import BaseAgent
from hf_agents._agents.progress import ProgressBar
from hf_agents._agents.training import Watcher
from hf_agents._cli import options
from hf_agents._cli.report import in_words, summarise
from hf_agents._core import archive
from hf_agents._core.states import StateLimitError
from hf_agents._drivers.connect import make_env
from hf_agents._planning.certificate import Certificate, require_reward_range
from hf_envs._inputs import as_horizon, as_positive


def command_for(cls: type[BaseAgent]) -> Callable[..., None]:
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
        given = {
            "learner": learner,
            "learner_kwargs": options.json_object(learner_kwargs, "--learner-kwargs") or None,
            "horizon": horizon,
            "reward_range": reward_range,
            "value_range": value_range,
            "delta": delta,
            "max_states": max_states,
        }
        given = {name: value for name, value in given.items() if value is not None}
        recipe = {
            "id": env,
            "options": options.json_object(env_kwargs, "--env-kwargs"),
            "stretch": stretch,
        }
        agent = _resumed(cls, resume, recipe, given) if resume else _new(cls, recipe, seed, given)
        budget = agent._budget(steps, episodes, epsilon)

        history = _History()
        watchers = [ProgressBar(agent._session), history]
        if save is not None:
            _require_writable(save := archive.destination(save))
            watchers.append(_Checkpoints(agent, save, checkpoint_seconds))
        if plot is not None:
            from hf_agents._experiments import plots  # Matplotlib is slow to import.

            _require_plottable(agent)
            kind = plots.image_format(plot)
            _require_writable(plot)
            if save is not None and save.resolve() == plot.resolve():
                raise ValueError(f"--save and --plot both name {plot}. Give each its own file.")

        began, steps_before, stop = time.perf_counter(), agent.num_timesteps, None
        try:
            stopped_by = agent._train(budget, watchers)
        except (KeyboardInterrupt, StateLimitError) as error:
            stopped_by, stop = (
                "max_states" if isinstance(error, StateLimitError) else "interrupt",
                error,
            )
        finally:
            if save is not None and (agent.num_timesteps > steps_before or not save.exists()):
                agent.save(save)

        certificate = agent.certificate() if agent._certifiable else None
        report = summarise(agent, certificate, time.perf_counter() - began, stopped_by)
        print(json.dumps(report) if as_json else in_words(agent, report))
        if plot is not None and certificate is not None:
            bounds = [*history.certificates, certificate]
            figure = plots.bounds_figure(env, bounds, report["optimal_value"], cls._plays_games)
            with archive.replacing(plot) as file:
                file.write(plots.rendered(figure, kind))
        if stop is not None:
            raise stop

    return command


def _new(
    cls: type[BaseAgent], recipe: dict[str, Any], seed: Any, given: dict[str, Any]
) -> BaseAgent:
    agent = cls(make_env(*recipe.values()), seed=seed, **given)
    agent._environment["recipe"] = recipe
    return agent


def _resumed(
    cls: type[BaseAgent], path: Path, recipe: dict[str, Any], given: dict[str, Any]
) -> BaseAgent:
    agent = cls.load(path, learner=given.get("learner"))
    saved = agent._environment["recipe"] or {}
    if saved.get("id") == recipe["id"] and not recipe["options"] and recipe["stretch"] is None:
        recipe = saved
    agent.set_env(make_env(recipe["id"], recipe.get("options"), recipe.get("stretch")))

    if "horizon" in given:
        given["horizon"] = as_horizon(given["horizon"])
    fixed = {"horizon": agent.horizon, "delta": agent._task.delta, "learner_kwargs": agent._options}
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise ValueError(
                f"{path} was learned with --{name.replace('_', '-')} {json.dumps(value)}, which "
                "cannot change. Leave that option out, or start a new agent."
            )
    for name in given.keys() & {"reward_range", "value_range", "max_states"}:
        setattr(agent, name, given[name])
    return agent


def _require_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {error}. Choose another path.") from None


def _require_plottable(agent: BaseAgent) -> None:
    if agent.horizon is None:
        raise ValueError(
            "An endless task has no bounds to plot. hf-agents compare plots its regret."
        )
    require_reward_range(agent._task)


class _History(Watcher):
    def __init__(self) -> None:
        self.certificates: list[Certificate] = []

    def certified(self, certificate: Certificate) -> None:
        self.certificates.append(certificate)


class _Checkpoints(Watcher):
    def __init__(self, agent: BaseAgent, path: Path, seconds: float) -> None:
        self._agent, self._path = agent, path
        self._interval = as_positive(seconds, "--checkpoint-seconds")
        self._due = time.monotonic() + self._interval

    def after_batch(self) -> bool:
        if time.monotonic() >= self._due:
            self._agent.save(self._path)
            self._due = time.monotonic() + self._interval
        return True
