"""Writes a command's results, so that neither a failed write nor SIGTERM loses them."""

import json
import math
import os
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer


def require_writable(*outputs: Path | None, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse now what would fail, or would overwrite another file in use, once the work is done."""
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise ValueError(f"{path} is named twice. Give each output its own file.")
        taken.add(os.path.realpath(path))
        if failure := try_to_write(path, _rehearse):
            raise ValueError(f"{failure} Choose another path.")


def _rehearse(path: Path) -> None:
    """Raise what writing `path` would raise, and leave the file alone."""
    if path.is_dir():
        raise IsADirectoryError("it is a folder")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    if path.is_file() or not path.exists():  # A pipe or a device needs no folder.
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            Path(folder, target.name).touch()


def try_to_write(path: Path | None, write: Callable[[Path], object]) -> str | None:
    """Call `write(path)` if there is a path, and return a message if that fails."""
    try:
        if path is not None:
            write(path)
    except Exception as error:  # A user's learner may raise anything as it is saved.
        return f"Cannot write {path}: {str(getattr(error, 'strerror', None) or error).rstrip('.')}."
    return None


def save_picture(figure: Any, path: Path) -> None:
    from hf_agents._display.figure import FILE_DPI, image_format  # Matplotlib is slow to import.

    figure.savefig(path, format=image_format(path), dpi=FILE_DPI)


def as_json_text(figures: dict[str, Any]) -> str:
    """JSON has no infinity, so a bound that says nothing is null."""
    return json.dumps({k: None if x in (-math.inf, math.inf) else x for k, x in figures.items()})


@contextmanager
def stopping_on_sigterm(*, at_once: bool) -> Iterator[Callable[[], None]]:
    """Turn SIGTERM, which schedulers send, into a KeyboardInterrupt and then into status 143.

    Unless `at_once`, only the yielded function raises it, so that no save is ever cut short.
    """
    received = False

    def stop_if_asked() -> None:
        if received:
            raise KeyboardInterrupt

    def handle(*_: Any) -> None:
        nonlocal received
        is_first, received = not received, True
        if at_once and is_first:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, handle)
    try:
        yield stop_if_asked
    except KeyboardInterrupt:
        if not received:
            raise
    finally:
        signal.signal(signal.SIGTERM, previous)
    if received:
        raise typer.Exit(128 + signal.SIGTERM)
