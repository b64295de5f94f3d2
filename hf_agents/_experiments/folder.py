"""The folder of a comparison, which lets it continue after being killed."""

import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

from hf_agents._experiments.rows import RunKey
from hf_agents._files.paths import PathLike, expanded, replacing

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


def _run_file(key: RunKey) -> str:
    return f"runs/{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{file} is damaged ({error}). Delete it, or choose another folder."
        ) from None
