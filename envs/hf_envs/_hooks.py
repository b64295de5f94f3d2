"""Intercepts calls to one method of one object. No class is ever changed.

A hook serves where a wrapper cannot, because the object lies beneath the user's own wrappers.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym


class MethodHook:
    """While it is installed, `owner.name(...)` calls `interpose(method, ...)` instead.

    It is an object and not a closure, so that a deep copy of the owner gets a hook of its own.
    """

    def __init__(self, owner: Any, name: str, interpose: Callable[..., Any]) -> None:
        self._owner, self._name, self._interpose = owner, name, interpose

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._interpose(self.method, *arguments, **options)

    def install(self) -> None:
        attributes = vars(self._owner)
        self.method, self._shadows_attribute = (
            getattr(self._owner, self._name),
            self._name in attributes,
        )
        attributes[self._name] = self

    def remove(self) -> None:
        """Take the hook out, even from under later ones. Doing so twice is harmless."""
        attributes = vars(self._owner)
        above = attributes.get(self._name)
        if above is self:
            del attributes[self._name]
            if self._shadows_attribute:
                attributes[self._name] = self.method
        while isinstance(above, MethodHook):
            if above.method is self:
                vars(above).update(method=self.method, _shadows_attribute=self._shadows_attribute)
            above = above.method


def step_hook(env: Any, interpose: Callable[..., Any]) -> MethodHook:
    """Hook the method that returns a step's result, which in a `VecEnv` is `step_wait`."""
    is_gymnasiums = isinstance(env, gym.Env | gym.vector.VectorEnv)
    return MethodHook(env, "step" if is_gymnasiums else "step_wait", interpose)


@contextmanager
def installed(hooks: Sequence[MethodHook]) -> Iterator[None]:
    for hook in hooks:
        hook.install()
    try:
        yield
    finally:
        for hook in reversed(hooks):
            hook.remove()


def unhooked(method: Any) -> Any:
    return unhooked(method.method) if isinstance(method, MethodHook) else method


def is_patched(env: Any) -> bool:
    """Return whether other code has replaced `step` or `reset` on this one object."""
    methods = {name: unhooked(vars(env)[name]) for name in ("step", "reset") if name in vars(env)}
    return any(
        getattr(m, "__func__", None) is not getattr(type(env), n) for n, m in methods.items()
    )
