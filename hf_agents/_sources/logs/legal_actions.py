"""Which actions are legal in a log's states, as far as an environment can tell without playing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv

from hf_agents._sources.environments.adapter import Adapter, GymAdapter
from hf_agents._sources.logs.numbering import Legality
from hf_envs._environments import plays_own_model
from hf_envs._masks import mask_method
from hf_envs._wrapping import is_unaltered


def legality_in(adapter: Adapter) -> Legality:
    """A log has no masks. They are known only from a model, from the observation, or as in Taxi."""
    reader = adapter.masks[0]
    if plays_own_model(adapter.env):
        legal = adapter.env.unwrapped.model.legal
        return lambda state: np.flatnonzero(legal[state]).tolist()
    if (
        isinstance(adapter, GymAdapter)
        and is_unaltered(adapter.env)
        and isinstance(adapter.env.unwrapped, TaxiEnv)
    ):
        return lambda state: reader.legal(
            state, {"action_mask": adapter.env.unwrapped.action_mask(state)}
        )
    hidden = mask_method(adapter.env) is not None
    if isinstance(adapter, GymAdapter) and not hidden:
        observation, _, (shown, _) = adapter.reset()
        hidden = shown != reader.legal(observation, {})

    def legality(observation: Any) -> Sequence[int]:
        if hidden:
            raise ValueError(
                f"The environment masks its actions, and the log cannot tell which are legal at "
                f"{observation!r}. Put the mask into the observation, or learn "
                "from the log alone, with Agent(log)."
            )
        return reader.legal(observation, {}) or (0,)

    return legality
