"""The folder of a comparison, which lets it continue after being killed."""

import hashlib
import inspect
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hf_agents._experiments.behaviour import digest_of_random_play, digest_of_replay
from hf_agents._experiments.rows import Record, RunKey
from hf_agents._experiments.runs import Run, Scenario
from hf_agents._files.paths import PathLike, expanded, replacing
from hf_agents._sources.environments.connect import adapter_for
from hf_agents._sources.environments.identity import identify, without_spelling
from hf_envs._environments import model_of
from hf_envs._models import model_table

_VERSION = 2
_PROGRESS = np.linspace(0.05, 1, 20).tolist()  # Where a schedule is asked for its values.


class Folder:
    """Holds settings.json, and a file in runs/ for each run that finished without an error."""

    def __init__(self, path: PathLike, settings: dict[str, Any], scenarios: list[Scenario]) -> None:
        """Make the folder, or refuse one that holds anything but a comparison with these settings."""
        self.path = expanded(path)
        file = self.path / "settings.json"
        settings = json.loads(json.dumps({"version": _VERSION, **settings}, default=_described))
        unknown = [each for each in scenarios if not settings["envs"][each.name]["fingerprint"]]
        behaviours = {each.name: digest_of_random_play(each) for each in unknown}
        if file.exists():
            saved = _migrated(_read(file), scenarios)
            if different := [name for name in settings if saved.get(name) != settings[name]]:
                raise ValueError(
                    f"{self.path} holds a comparison with other settings: {', '.join(different)}. "
                    "Repeat the settings in its settings.json to continue it, or choose another folder."
                )
            for name, digest in saved.get("behaviours", {}).items():
                self._require_unchanged(name, digest, behaviours.get(name))
        elif (self.path / "results.csv").exists() or (self.path / "runs").exists():
            raise ValueError(f"{self.path} already holds other results. Choose another folder.")
        else:
            settings["behaviours"] = behaviours
            self._write("settings.json", json.dumps(settings, indent=1).encode())

    def _require_unchanged(self, name: str, saved: str | None, present: str | None) -> None:
        if saved and present and saved != present:
            raise ValueError(
                f"{self.path} holds results of another environment, since {name} now answers the "
                "same seeds and actions differently. Make it as it was, or choose another folder."
            )

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self.path / name) as file:
            file.write(content)

    def try_to_write(self, name: str, content: bytes) -> list[str]:
        """Write a file, or warn and return the message, so that a full disk loses no results."""
        try:
            self._write(name, content)
        except OSError as error:
            message = f"Cannot write {self.path / name}: {error.strerror}."
            warnings.warn(message, stacklevel=3)
            return [message]
        return []

    def load(self, run: Run) -> Record:
        """Return the run's record, which is empty if it has not finished."""
        file = self.path / _run_file(run.key)
        record = _read(file) if file.exists() else {}
        if saved := record.get("behaviour"):
            present = digest_of_replay(run.scenario, record["episodes"])
            self._require_unchanged(run.scenario.name, saved, present)
        return record

    def store(self, run: Run, record: Record) -> None:
        stored = {"run": run.key, **record}
        if "episodes" in record:
            stored["behaviour"] = digest_of_replay(run.scenario, record["episodes"])
        self.try_to_write(_run_file(run.key), json.dumps(stored).encode())


def _described(option: Any) -> str:
    """A schedule goes by its values and its code's numbers, since its address changes."""
    numbers: list[Any] = []
    if inspect.isfunction(option):
        numbers += *option.__code__.co_consts, *inspect.getclosurevars(option).nonlocals.values()
    if callable(option) and " at 0x" in repr(option):
        with suppress(Exception):  # It need not be a schedule.
            numbers += [float(option(progress)) for progress in _PROGRESS]
    return repr([f"{each:.9g}" for each in numbers if isinstance(each, int | float)] or option)


def description_of(env: Any) -> dict[str, Any]:
    """Return what settings.json holds of a task's environment, to tell it from another."""
    identity = identify(adapter_for(env))
    fingerprint = [] if identity.altered else identity.fingerprint or []
    return {
        "players": identity.players,
        "observation_spaces": without_spelling(identity.observation_spaces),
        "action_spaces": without_spelling(identity.action_spaces),
        "recipe": identity.recipe,
        "fingerprint": [f"{each:.9g}" for each in fingerprint],  # Machines round differently.
    }


def _migrated(saved: dict[str, Any], scenarios: list[Scenario]) -> dict[str, Any]:
    """Turn the settings of version 1 into today's. The files of runs have not changed.

    Version 1 left out defaults, and described a model by its `moments`: rounded sums over its outcomes.
    No fingerprint follows from those, so a task gets the present model's only if the moments agree.
    """
    if saved.get("version") != 1:
        return saved
    for scenario in scenarios:
        task, env = saved.get("envs", {}).get(scenario.name, {}), scenario.make()
        fingerprint, moments = description_of(env)["fingerprint"], None
        if fingerprint and (model := model_of(env.unwrapped)):
            table = model_table(model).outcomes
            weights = table.probabilities * np.sin(table.pairs + 1.0)
            moved = np.sin(table.successors - table.pairs // model_table(model).width)
            features = moved, table.terminated, table.rewards, table.rewards**2 + table.spreads**2
            start = model.initial @ np.sin(np.arange(model.num_states) + 1.0)
            sums = start, *(weights @ feature for feature in features)
            moments = [f"{round(float(each), 13):.6g}" for each in sums]
        task["fingerprint"] = fingerprint if task.pop("moments", None) == moments else "another"
        task |= {name: task.get(name, False) for name in ("step_dependent", "total")}
        task["gamma"] = float(task.get("gamma", 1))
        task.pop("spec", None)
        for name in ("observation_spaces", "action_spaces"):
            task[name] = without_spelling(task.get(name))
    return {**saved, "version": _VERSION}


def _run_file(key: RunKey) -> str:
    return f"runs/{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{file} is damaged ({error}). Delete it, or choose another folder."
        ) from None
