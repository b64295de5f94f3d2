"""What experience holds of logs, beyond their counts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.counts import Counts
from hf_agents._core.layout import Layout
from hf_agents._core.strategy import Strategy, check_strategy
from hf_envs._inputs import as_count

NAMELESS = 0  # Where there is no environment, this state stands for any that the log does not name.


class Prints(NamedTuple):
    """For each episode of a log, numbers that stand for its name and for what happened in it."""

    ids: np.ndarray
    contents: np.ndarray
    total: (
        int | None
    )  # Of all its rows in any order, unless they are few enough to recur by chance.


class HeldOut(NamedTuple):
    """A strategy that the first episodes chose, the pairs that they tried, and the later samples."""

    episodes: int
    strategy: Strategy
    tried: np.ndarray
    later: Counts


@dataclass(eq=False)
class Logged:
    prints: list[Prints] = field(default_factory=list)
    unordered: int = 0  # The order in which so many first states were found is not known.
    # The rest is used only where there is no environment.
    guessed_horizon: bool = False  # Whether it is the length of the longest episode.
    time_limit: int = 0  # If positive, every row of the last of so many steps was left out.
    loose: str = ""  # Why the log has no episodes.
    unknown: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # Nameless states.
    initial: np.ndarray | None = None  # The chance of starting in each state, if it was given.
    # Each episode's discounted total, and the steps after which it was cut, or 0 if it is whole.
    returns: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    held_out: HeldOut | None = None

    def state_dict(self) -> dict[str, Any]:
        held = self.held_out
        parts = held and {"strategy": held.strategy._asdict(), "later": held.later.state_dict()}
        return {
            **vars(self),
            "prints": [[np.diff(ids, prepend=0), *rest] for ids, *rest in self.prints],
            "held_out": held and parts and {**held._asdict(), **parts},
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], layout: Layout) -> "Logged":
        logged = cls(
            [Prints(steps.cumsum(), *rest) for steps, *rest in state["prints"]],
            as_count(state["unordered"], "unordered", 0),
            bool(state["guessed_horizon"]),
            as_count(state["time_limit"], "time_limit", 0),
            str(state["loose"]),
            state["unknown"].astype(np.int64).ravel(),
            state["initial"],
            state["returns"].astype(float).reshape(-1, 2),
        )
        sizes = [logged.unordered, *(logged.unknown + 1)]
        if max([*sizes, 0 if logged.initial is None else logged.initial.size]) > layout.num_states:
            raise ValueError("its log does not match its states")
        if held := state["held_out"]:
            strategy, later = Strategy(**held["strategy"]), Counts(layout)
            check_strategy(strategy, layout.arena()[0].head(strategy.choices.shape[1]))
            later.load_state_dict(held["later"])
            logged.held_out = HeldOut(int(held["episodes"]), strategy, held["tried"] > 0, later)
        return logged
