"""Brings a policy that an earlier release saved up to the present format."""

from typing import Any

import numpy as np

from hf_envs._spaces import Codec, build_space


def up_to_date_policy(content: dict[str, Any], version: int) -> dict[str, Any]:
    if version >= 4:
        return content
    fallback = None if content["uniform_unseen"] else first_action_fallback(content["action_space"])
    return {"blank": None, "needs_step": False, **content, "labels": None, "fallback": fallback}


def first_action_fallback(action_space: dict[str, Any]) -> np.ndarray:
    """Before version 4 a policy fell back on its first legal action, and its certificate covers that."""
    return np.zeros(Codec(build_space(action_space), "action").size)
