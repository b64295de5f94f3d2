"""Detects when other code, such as a callback, steps, resets or seeds the training environment."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from hf_envs._hooks import MethodHook
from hf_envs._sub_envs import ask_sub_envs
from hf_envs._wrapping import unwrapped_envs, wrappers

_PLAYING = "step", "reset", "step_async", "reset_async", "seed"
_RELAYING = "env_method"  # Reaches environments in other processes.
_LARGEST_COPIED = 10_000  # A larger array is more likely a table than a state.
_LONGEST_COPIED = 100  # The same holds for a longer list.


class OutsideUseDetector:
    """Hooks the methods of the unwrapped environments, so that no wrapper can hide a call."""

    def __init__(self, env: Any) -> None:
        self._env, self._unwrapped = env, unwrapped_envs(env)
        self._paused: tuple[_Tripwire, list[Any]] | None = None

    @contextmanager
    def watching(self, on_use: Callable[[], None]) -> Iterator[None]:
        """Call `on_use` after the block, if the environment was used in it."""
        generators, tripwire = self._generators(), _Tripwire(self._unwrapped)
        try:
            yield
        finally:
            tripwire.remove()
            if tripwire.tripped or generators != self._generators():
                on_use()

    def pause(self) -> None:
        """Watch the environment until `resume`, for however long that is."""
        variables = self._variables()
        self._paused = _Tripwire(self._unwrapped), variables

    def resume(self) -> bool:
        """Stop watching, and return whether the environment is as `pause` left it."""
        if self._paused is None:
            return False
        tripwire, variables = self._paused
        self.cancel_pause()
        return not tripwire.tripped and variables == self._variables()

    def cancel_pause(self) -> None:
        if self._paused is not None:
            self._paused[0].remove()
            self._paused = None

    def _generators(self) -> list[Any]:
        """Return the random generators, since assigning `np_random` seeds without any call."""
        return [vars(core).get("_np_random") for core in self._unwrapped]

    def _variables(self) -> list[Any]:
        """Copy the variables, to see what no hook can: an assignment, or a call in a worker."""
        is_vector = hasattr(self._env.unwrapped, "num_envs")
        if is_vector and (in_sub_envs := ask_sub_envs(self._env, _variables_of)):
            return in_sub_envs
        return _variables_of(self._env)


class _Tripwire:
    """Notes the first call that plays in any of these environments, and then leaves them."""

    def __init__(self, cores: list[Any]) -> None:
        self.tripped = False
        self._hooks = [
            MethodHook(core, name, partial(self._note, name))
            for core in cores
            for name in (*_PLAYING, _RELAYING)
            if callable(getattr(core, name, None))
        ]
        for hook in self._hooks:
            hook.install()

    def remove(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _note(self, name: str, method: Any, /, *arguments: Any, **options: Any) -> Any:
        if name != _RELAYING or (arguments[0] if arguments else options["method_name"]) in _PLAYING:
            self.tripped = True
            self.remove()
        return method(*arguments, **options)


def _variables_of(env: Any) -> list[Any]:
    """Return a copy of the plain attributes of an environment and its wrappers."""
    layers = *wrappers(env), *unwrapped_envs(env)
    copies = ((name, _copy(value)) for layer in layers for name, value in vars(layer).items())
    return [(name, copy) for name, copy in copies if copy is not None]


def _copy(value: Any) -> Any:
    """Return a value in a form that can be compared later, or None if it is not plain and small."""
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.ndarray) and value.size <= _LARGEST_COPIED:
        return value.tobytes()
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_COPIED:
        return [repr(part) for part in value if isinstance(part, Number | str | tuple)]
    return repr(value) if isinstance(value, Number | np.generic | str) else None
