"""Says on standard error what a long wait is for.

The notices are warnings of the logger `hf_agents`, so `logging` can redirect or silence them.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event

_QUIET_SECONDS = 1.5
_COMPILED = {"_planning": "the planner", "_sources": "the simulator"}
_notify = logging.getLogger("hf_agents").warning
_said: set[str] = set()


@contextmanager
def explained(notice: str) -> Iterator[None]:
    """Give the notice if the block, or the function it decorates, is slow. It is given only once."""
    with ExitStack() as stack:
        if notice not in _said:
            stack.callback(_later(_QUIET_SECONDS, notice).cancel)
        yield


def _later(seconds: float, notice: str) -> threading.Timer:
    def say() -> None:
        _said.add(notice)
        _notify(notice)

    timer = threading.Timer(seconds, say)
    timer.daemon = True
    timer.start()
    return timer


class _CompilationNotices(event.Listener):
    """Numba compiles one kernel at a time, and its callees within it. Short waits in a row add up."""

    def __init__(self) -> None:
        self._depth, self._waited, self._began = 0, 0.0, 0.0
        self._timer: threading.Timer | None = None

    def on_start(self, compiling: event.Event) -> None:
        self._depth += 1
        package, part, *_ = f"{compiling.data['dispatcher'].py_func.__module__}.".split(".")
        if self._depth == 1 and package == "hf_agents":
            what, self._began = _COMPILED.get(part, "inner loops"), time.monotonic()
            notice = f"Compiling {what} for first use. Later runs load the result from a cache."
            self._timer = _later(max(_QUIET_SECONDS - self._waited, 0), notice)

    def on_end(self, compiling: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0 and self._timer is not None:
            self._timer.cancel()
            self._timer, self._waited = None, self._waited + time.monotonic() - self._began
            self._waited *= self._waited < _QUIET_SECONDS  # Otherwise it has been explained.


event.register("numba:compile", _CompilationNotices())
