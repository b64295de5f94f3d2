"""Checks that a vector wrapper which transforms observations transforms the final ones too."""

from collections.abc import Callable
from typing import Any

from gymnasium.vector.utils import batch_space, iterate

from hf_envs._hooks import MethodHook
from hf_envs._spaces import hashable
from hf_envs._sub_envs import is_a

_REMEMBERED = 10_000


class FinalObservations:
    """Remembers how the wrappers transform each observation, and checks final ones against that."""

    def __init__(self, env: Any) -> None:
        core = env.unwrapped
        self._sb3 = is_a(core, "VecEnv")
        single = core.observation_space if self._sb3 else core.single_observation_space
        self._space = batch_space(single, env.num_envs)
        self._rewritten: dict[Any, Any] = {}
        self._raw: list[Any] = []
        self._raw_finals: list[Any] = []
        self.hook = MethodHook(core, "step_wait" if self._sb3 else "step", self._note)

    def _note(self, step: Callable[..., Any], *arguments: Any) -> Any:
        observations, *_, infos = result = step(*arguments)
        if self._sb3:
            finals = [info.get("terminal_observation") for info in infos]
        else:
            finals = list(infos.get("final_obs", ())) if isinstance(infos, dict) else []
        self._raw = [hashable(each) for each in iterate(self._space, observations)]
        self._raw_finals = [hashable(each) for each in finals]
        return result

    def check(self, observations: list[Any], finals: list[Any]) -> None:
        """Check the latest step's observations, as the outermost wrapper returned them."""
        if len(self._rewritten) < _REMEMBERED:
            self._rewritten.update(zip(self._raw, map(hashable, observations), strict=False))
        for raw, final in zip(self._raw_finals, finals, strict=False):
            if raw is not None and hashable(final) == raw != self._rewritten.get(raw, raw):
                raise ValueError(
                    "A wrapper of the vector environment rewrites observations, but not an episode's "
                    f'last one in info["{"terminal_observation" if self._sb3 else "final_obs"}"]. '
                    "Rewrite that too, or wrap each sub-environment instead."
                )
