"""Brings the content of an agent that an earlier release saved up to the present format."""

from collections.abc import Callable
from typing import Any

from hf_agents._core.archive import VERSION

Content = dict[str, Any]


def _from_version_1(content: Content) -> Content:
    """Version 2 writes values more exactly, which `archive.read` has already allowed for."""
    return content


_STEPS: dict[int, Callable[[Content], Content]] = {1: _from_version_1}


def up_to_date(content: Content, version: int) -> Content:
    """Each step takes the content of one version to that of the next."""
    for old in range(version, VERSION):
        content = _STEPS[old](content)
    return content
