"""The folder of a comparison, which lets it continue after being killed."""

import hashlib
import inspect
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from hf_agents._experiments.rows import Record, RunKey
from hf_agents._experiments.runs import Scenario
from hf_agents._files.paths import PathLike, expanded, replacing
from hf_agents._sources.environments.connect import adapter_for
from hf_agents._sources.environments.identity import identify
from hf_agents._sources.environments.replay import random_play
from hf_envs._environments import model_of
from hf_envs._models import model_table

_VERSION = 2
_PROBING_STEPS = 10_000


class Folder:
    """Holds settings.json, and a file in runs/ for each run that finished without an error."""

    def __init__(self, path: PathLike, settings: dict[str, Any], scenarios: list[Scenario]) -> None:
        """Make the folder, or refuse one that holds anything but a comparison with these settings."""
        self.path = expanded(path)
        file = self.path / "settings.json"
        settings = json.loads(json.dumps({"version": _VERSION, **settings}, default=_described))
        unknown = [each for each in scenarios if not settings["envs"][each.name]["fingerprint"]]
        behaviours = {each.name: digest for each in unknown if (digest := _behaviour_of(each))}
        if file.exists():
            saved = _migrated(_read(file), scenarios)
            if different := [name for name in settings if saved.get(name) != settings[name]]:
                raise ValueError(
                    f"{self.path} holds a comparison with other settings: {', '.join(different)}. "
                    "Repeat the settings in its settings.json to continue it, or choose another folder."
                )
            for name, digest in saved.get("behaviours", {}).items():
                if behaviours.get(name, digest) != digest:
                    raise ValueError(
                        f"{self.path} holds results of another environment, since {name} now answers "
                        "the same seeds and actions differently. Make it as it was, or choose "
                        "another folder."
                    )
        elif (self.path / "results.csv").exists() or (self.path / "runs").exists():
            raise ValueError(f"{self.path} already holds other results. Choose another folder.")
        else:
            settings["behaviours"] = behaviours
            self._write("settings.json", json.dumps(settings, indent=1).encode())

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

    def load(self, key: RunKey) -> Record:
        """Return the run's record, which is empty if it has not finished."""
        file = self.path / _run_file(key)
        return _read(file) if file.exists() else {}

    def store(self, key: RunKey, record: Record) -> None:
        self.try_to_write(_run_file(key), json.dumps({"run": key, **record}).encode())


def _described(option: Any) -> str:
    """A function, such as a schedule, goes by its name and its numbers, since its address changes."""
    if not inspect.isfunction(option):
        return repr(option)
    values = *option.__code__.co_consts, *inspect.getclosurevars(option).nonlocals.values()
    return f"{option.__qualname__}{[each for each in values if isinstance(each, int | float)]}"


def description_of(env: Any) -> dict[str, Any]:
    """Return what settings.json holds of a task's environment, to tell it from another."""
    identity = identify(adapter_for(env))
    fingerprint = [] if identity.altered else identity.fingerprint or []
    return {
        "players": identity.players,
        "observation_spaces": identity.observation_spaces,
        "action_spaces": identity.action_spaces,
        "recipe": identity.recipe,
        "fingerprint": [f"{each:.9g}" for each in fingerprint],  # Machines round differently.
    }


def _behaviour_of(scenario: Scenario) -> str | None:
    """A digest of seeded random play, or None if the environment does not repeat itself."""

    def digest() -> str:
        hashed = hashlib.sha256()
        for event in random_play(_PROBING_STEPS, scenario.make()):
            text = json.dumps(event.result, default=float)
            # Machines round differently.
            rounded = json.loads(text, parse_float=lambda each: f"{float(each):.6g}")
            hashed.update(repr(rounded).encode())
        return hashed.hexdigest()[:16]

    try:
        return first if (first := digest()) == digest() else None
    except Exception:  # If it is the environment's fault, the runs will report it.
        return None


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
