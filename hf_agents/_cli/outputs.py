"""Checks a command's output paths before the work, and keeps a failed write from losing results."""

import json
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def require_writable(path: Path) -> None:
    """Refuse now what would fail only once the work is done."""
    try:
        if path.is_dir():
            raise IsADirectoryError("it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError("it is read-only")
        if path.is_file() or not path.exists():  # A pipe or a device needs no folder.
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as folder:
                Path(folder, target.name).touch()
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {_cause(error)}. Choose another path.") from None


@contextmanager
def noting_failure(path: Path, failures: list[str]) -> Iterator[None]:
    """Add to `failures` if the block cannot write `path`, and carry on."""
    try:
        yield
    except Exception as error:  # A user's learner may raise anything as it is saved.
        failures.append(f"Cannot write {path}: {_cause(error)}.")


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def as_json_text(figures: dict[str, Any]) -> str:
    """JSON has no infinity, so a bound that says nothing is null."""
    return json.dumps({k: None if x in (-math.inf, math.inf) else x for k, x in figures.items()})
