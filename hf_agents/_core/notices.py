"""Says on standard error what a long wait is for.

The notices are warnings of the logger `hf_agents`, so `logging` can redirect or silence them.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from numba.core import event

_QUIET_SECONDS = 1.5
_COMPILING = "Compiling for first use. Later runs load the result from a cache."
_notify = logging.getLogger("hf_agents").warning
_said: set[str] = set()


@contextmanager
def explained(notice: str) -> Iterator[None]:
    """Give the notice if the block, or the function it decorates, is slow. It is given only once."""

    def say() -> None:
        if notice not in _said:
            _said.add(notice)
            _notify(notice)

    timer = threading.Timer(_QUIET_SECONDS, say)
    timer.daemon = True
    if notice not in _said:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


class _CompilationNotice(event.Listener):
    """Explains the compiling of this package's kernels. A callee is compiled within its caller."""

    def __init__(self) -> None:
        self._compiling: list[ExitStack] = []

    def on_start(self, compilation: event.Event) -> None:
        self._compiling.append(ExitStack())
        if str(compilation.data["dispatcher"].py_func.__module__).startswith("hf_agents."):
            self._compiling[-1].enter_context(explained(_COMPILING))

    def on_end(self, compilation: event.Event) -> None:
        if self._compiling:
            self._compiling.pop().close()


event.register("numba:compile", _CompilationNotice())
