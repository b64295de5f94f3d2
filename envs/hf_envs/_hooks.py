"""Intercepts calls to one method of an object, where the object cannot be wrapped."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class MethodHook:
    """Once installed, `owner.name(...)` calls `interpose(method, ...)`. It survives copying."""

    def __init__(self, owner: Any, name: str, interpose: Callable[..., Any]) -> None:
        self._owner, self._name, self._interpose = owner, name, interpose

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._interpose(self.method, *arguments, **options)

    def install(self) -> None:
        attributes = vars(self._owner)
        self.method, self._hides = getattr(self._owner, self._name), self._name in attributes
        attributes[self._name] = self

    def remove(self) -> None:
        """Take the hook out, even from under later ones. Doing so twice is harmless."""
        attributes = vars(self._owner)
        above = attributes.get(self._name)
        if above is self:
            del attributes[self._name]
            if self._hides:
                attributes[self._name] = self.method
        while isinstance(above, MethodHook):
            if above.method is self:
                vars(above).update(method=self.method, _hides=self._hides)
            above = above.method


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
    """Whether someone else has replaced `step` or `reset` on this one object."""
    methods = {name: unhooked(vars(env)[name]) for name in ("step", "reset") if name in vars(env)}
    return any(
        getattr(m, "__func__", None) is not getattr(type(env), n) for n, m in methods.items()
    )
