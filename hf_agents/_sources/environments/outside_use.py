"""Detects when other code, such as a callback, steps, resets or seeds the training environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from hf_envs._hooks import MethodHook, installed
from hf_envs._wrapping import unwrapped_envs

_PLAYING = "step", "reset", "step_async", "reset_async", "seed"
_RELAYING = "env_method"  # Reaches environments in other processes.


class OutsideUseDetector:
    """Hooks the methods of the unwrapped environments, so that no wrapper can hide a call."""

    def __init__(self, env: Any) -> None:
        self._unwrapped = unwrapped_envs(env)
        self._calls: list[str] = []
        self._hooks = [
            MethodHook(core, name, partial(_note, self._calls, name))
            for core in self._unwrapped
            for name in (*_PLAYING, _RELAYING)
            if callable(getattr(core, name, None))
        ]

    @contextmanager
    def watching(self, on_use: Callable[[], None]) -> Iterator[None]:
        """Call `on_use` after the block, if the environment was used in it."""
        self._calls.clear()
        generators = self._generators()
        with installed(self._hooks):
            yield
        if self._calls or generators != self._generators():
            on_use()

    def _generators(self) -> list[Any]:
        """The random generators, since assigning `np_random` seeds an environment without any call."""
        return [vars(core).get("_np_random") for core in self._unwrapped]


def _note(calls: list[str], name: str, method: Any, /, *arguments: Any, **options: Any) -> Any:
    if name != _RELAYING or (arguments[0] if arguments else options["method_name"]) in _PLAYING:
        calls.append(name)
    return method(*arguments, **options)
