"""Episodes that were played to measure one frozen policy."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hf_agents._core.layout import ActionSets
from hf_agents._core.strategy import Strategy, check_strategy
from hf_envs._inputs import as_count

# An episode's discounted total, and the weight of the rewards that were still to come when it was cut.
Return = tuple[float, float]


@dataclass(eq=False)
class Trial:
    """`strategy` plays the first legal action in any state that it does not cover."""

    number: int  # From 1. It decides the trial's share of delta.
    strategy: Strategy
    returns: list[Return] = field(default_factory=list)
    unfinished: int = 0  # Episodes that began and have not ended, or never will.

    def state_dict(self) -> dict[str, Any]:
        arrays = {"strategy": self.strategy._asdict(), "returns": np.reshape(self.returns, (-1, 2))}
        return {"number": self.number, "unfinished": self.unfinished, **arrays}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], legal: ActionSets) -> "Trial":
        strategy, returns = Strategy(**state["strategy"]), state["returns"].astype(float)
        check_strategy(strategy, legal.head(strategy.choices.shape[1]))
        if returns.shape[1:] != (2,) or not np.isfinite(returns).all():
            raise ValueError("its returns are not numbers")
        unfinished = as_count(state["unfinished"], "unfinished", 0)
        return cls(as_count(state["number"], "number"), strategy, returns.tolist(), unfinished)
