"""Notices when someone else plays in an environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from hf_envs._hooks import MethodHook, installed
from hf_envs._wrapping import cores

_PLAYING = "step", "reset", "step_async", "reset_async", "seed"
_RELAYING = "env_method"  # Reaches environments in other processes.


class OutsideUseDetector:
    """Sees the calls themselves, on the innermost environments, so that no wrapper can hide one."""

    def __init__(self, env: Any) -> None:
        self._cores = cores(env)
        self._calls: list[str] = []
        self._hooks = [
            MethodHook(core, name, partial(_note, self._calls, name))
            for core in self._cores
            for name in (*_PLAYING, _RELAYING)
            if callable(getattr(core, name, None))
        ]

    @contextmanager
    def armed(self, if_tripped: Callable[[], None]) -> Iterator[None]:
        self._calls.clear()
        streams = self._streams()
        with installed(self._hooks):
            yield
        if self._calls or streams != self._streams():
            if_tripped()

    def _streams(self) -> list[Any]:
        """Assigning `np_random` seeds an environment without any call."""
        return [vars(core).get("_np_random") for core in self._cores]


def _note(calls: list[str], name: str, method: Any, /, *arguments: Any, **options: Any) -> Any:
    if name != _RELAYING or (arguments[0] if arguments else options["method_name"]) in _PLAYING:
        calls.append(name)
    return method(*arguments, **options)
