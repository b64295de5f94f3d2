"""SIGTERM, which schedulers send, stops a command as Ctrl-C does."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer


@contextmanager
def stopping_on_sigterm(*, at_once: bool) -> Iterator[Callable[[], None]]:
    """Turn SIGTERM into a KeyboardInterrupt in the block, and then into status 143.

    Unless `at_once`, it is raised only by the yielded function, which the caller calls when it is
    safe to stop.
    """
    received = False

    def stop_if_asked() -> None:
        if received:
            raise KeyboardInterrupt

    def note(*_: Any) -> None:
        nonlocal received
        first, received = not received, True
        if at_once and first:
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, note) if in_main_thread else None
    try:
        yield stop_if_asked
    except KeyboardInterrupt:
        if not received:
            raise
    finally:
        if in_main_thread:
            signal.signal(signal.SIGTERM, previous)
    if received:
        raise typer.Exit(128 + signal.SIGTERM)
