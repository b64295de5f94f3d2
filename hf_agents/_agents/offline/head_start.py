"""Takes a log into an agent that has an environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv

from hf_agents._agents.collector import Collector
from hf_agents._boundary.port import GymPort, Port
from hf_agents._logs.intake import take_in
from hf_agents._logs.log import Log, log_content
from hf_agents._logs.numbering import Legality
from hf_envs._environments import plays_own_model
from hf_envs._masks import mask_method
from hf_envs._wrapping import is_unaltered


def record_online(collector: Collector, log: Log) -> None:
    if collector.problem.kind != "mdp" or collector.learner.staged:
        raise ValueError(
            "A log can give a head start only to an Agent with a horizon or a discount, whose learner "
            "has no stages. Leave the log out, or use horizon-free."
        )
    rows, initial = log_content(log)
    take_in(
        collector.problem,
        collector.recorder.record,
        rows,
        _legality(collector.port),
        initial is None,
    )


def _legality(port: Port) -> Legality:
    """A log has no masks. They are known only from a model, from the observation, or as in Taxi."""
    reader = port.masks[0]
    if plays_own_model(port.env):
        legal = port.env.unwrapped.model.legal
        return lambda state: np.flatnonzero(legal[state]).tolist()
    if (
        isinstance(port, GymPort)
        and is_unaltered(port.env)
        and isinstance(port.env.unwrapped, TaxiEnv)
    ):
        return lambda state: reader.legal(
            state, {"action_mask": port.env.unwrapped.action_mask(state)}
        )
    hidden = mask_method(port.env) is not None
    if isinstance(port, GymPort) and not hidden:
        observation, _, (shown, _) = port.reset()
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
