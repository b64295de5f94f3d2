"""The folder of a comparison, which lets it continue after being killed."""

import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from hf_agents._experiments.rows import RunKey
from hf_agents._files.paths import PathLike, expanded, replacing
from hf_agents._sources.environments.connect import adapter_for
from hf_agents._sources.environments.identity import identify
from hf_envs._environments import model_of
from hf_envs._models import TabularModel, model_table

_VERSION = 1


class Folder:
    """Holds settings.json, and a file in runs/ for each run that finished without an error."""

    def __init__(self, path: PathLike, settings: dict[str, Any]) -> None:
        self.path = expanded(path)
        file = self.path / "settings.json"
        settings = json.loads(json.dumps({"version": _VERSION, **settings}, default=repr))
        if file.exists():
            self._require_same(_read(file), settings)
        elif (self.path / "results.csv").exists() or (self.path / "runs").exists():
            raise ValueError(f"{self.path} already holds other results. Choose another folder.")
        else:
            self._write("settings.json", json.dumps(settings, indent=1).encode())

    def _require_same(self, saved: dict[str, Any], settings: dict[str, Any]) -> None:
        if different := [name for name in settings if saved.get(name) != settings[name]]:
            raise ValueError(
                f"{self.path} holds a comparison with other settings: {', '.join(different)}. "
                "Repeat the settings in its settings.json to continue it, or choose another folder."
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

    def load(self, key: RunKey) -> dict[str, Any]:
        """The run's record, which is empty if it has not finished."""
        file = self.path / _run_file(key)
        return _read(file) if file.exists() else {}

    def store(self, key: RunKey, record: dict[str, Any]) -> None:
        self.try_to_write(_run_file(key), json.dumps({"run": key, **record}).encode())


def description_of(env: Any) -> dict[str, Any]:
    """What settings.json holds of a task's environment, to tell it from another."""
    identity = identify(adapter_for(env))
    return {
        "players": identity.players,
        "observation_spaces": identity.observation_spaces,
        "action_spaces": identity.action_spaces,
        "spec": identity.recipe,
        "recipe": identity.recipe,
        "moments": None if identity.altered else _moments(model_of(env.unwrapped)),
    }


def _moments(model: TabularModel | None) -> list[str] | None:
    """Rounded sums over a model's outcomes, which do not depend on the order of those."""
    if model is None:
        return None
    table = model_table(model).outcomes
    weights = table.probabilities * np.sin(table.pairs + 1.0)
    moved = np.sin(table.successors - table.pairs // model_table(model).width)
    features = moved, table.terminated, table.rewards, table.rewards**2 + table.spreads**2
    start = model.initial @ np.sin(np.arange(model.num_states) + 1.0)
    sums = start, *(weights @ feature for feature in features)
    return [f"{round(float(each), 13):.6g}" for each in sums]


def _run_file(key: RunKey) -> str:
    return f"runs/{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{file} is damaged ({error}). Delete it, or choose another folder."
        ) from None
