"""The rewards beneath a wrapper that normalises them.

A normalised reward depends on running statistics, so its sum is no property of a policy.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from hf_envs._hooks import MethodHook
from hf_envs._wrapping import altering_wrappers, normalises, wrapped_by

RAW_REWARD = "raw reward"  # The key in `info` under which a sub-environment reports it.
_PASSING_ON = (
    gym.ObservationWrapper,
    gym.ActionWrapper,
    gym.RewardWrapper,  # Whatever it does to a normalised reward belongs to the normalising.
    gym.vector.VectorObservationWrapper,
    gym.vector.VectorActionWrapper,
    gym.vector.VectorRewardWrapper,
)


class RawRewards:
    """While its `hooks` are installed, `latest` is the reward that the normaliser was last given.

    There are no hooks if nothing normalises, or if `Reachability` pays in its place.
    """

    def __init__(self, env: Any) -> None:
        self.latest: Any = None
        self.hooks: list[MethodHook] = []
        layers = altering_wrappers(env)
        if not (places := [i for i, each in enumerate(layers) if normalises(each, "reward")]):
            return
        for outer in layers[: places[-1]]:
            if type(outer).__name__ == "Reachability":
                return
            if not isinstance(outer, _PASSING_ON) and not _keeps_rewards(outer):
                raise ValueError(
                    f"{type(layers[places[-1]]).__name__} normalises the rewards, and the raw ones are "
                    f"unknown outside {type(outer).__name__}. Leave the normalising of rewards out."
                )
        inner = wrapped_by(layers[places[-1]])
        is_gymnasiums = isinstance(inner, gym.Env | gym.vector.VectorEnv)
        self.hooks = [MethodHook(inner, "step" if is_gymnasiums else "step_wait", self._note)]

    def _note(self, step: Callable[..., Any], *arguments: Any) -> Any:
        result = step(*arguments)
        self.latest = result[1]
        return result


def _keeps_rewards(wrapper: Any) -> bool:
    names = (
        "NormalizeReward",
        "VecNormalize",
        "FrameStackObservation",
        "VecFrameStack",
        "VecTransposeImage",
    )
    return type(wrapper).__name__ in names
