"""The constants of Li & Yang's algorithms, in two presets."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hf_agents._data.problem import Problem
from hf_envs._inputs import as_choice, as_count, as_flag, as_number

PRESETS = ("practical", "paper")
MOST_STATES = 10**12  # S is capped here, so that its powers stay finite.


@dataclass(frozen=True)
class Constants:
    """The constants of one stage, each with the paper's symbol. Any can be overridden by name."""

    repeats: int  # T: the candidates that Algorithms 1 and 8 compare.
    reply_repeats: int  # T again, for the best responses of Algorithm 9.
    evaluation_repeats: int  # Te
    exploration_episodes: int  # K1
    learning_episodes: int  # K
    evaluation_episodes: int  # K again, in Algorithm 7.
    seek_steps: int  # d
    revisit_steps: int  # d2
    known_count: int  # N0
    removal_count: int  # m: the runs of Algorithm 6 after which a pair is no longer omitted.
    trigger_factor: float  # 810·S·A
    reach_threshold: float  # 1/(1200·S)
    exploration_width: float  # Multiplies the boxes in Algorithm 4.
    width: float  # Multiplies them elsewhere.
    replan_growth: float  # Replan after this share of the episodes so far; 0 is every episode.
    stop_early: bool  # End Algorithm 4 once no discovered pair is omitted.
    random_output: bool  # Keep the result of a random episode, and not of the last.


def constants_for(
    problem: Problem, preset: str, epsilon: float, delta: float, overrides: Mapping[str, Any]
) -> Constants:
    """Work out a stage's constants. The paper's hidden factors and logarithms are taken as 1."""
    S, A, H = (
        float(min(problem.index.declared_states, MOST_STATES)),
        problem.num_actions,
        problem.steps,
    )

    def halvings(failure: float) -> int:
        return math.ceil(math.log2(2 / failure))

    def whole(value: float) -> int:
        return max(1, math.ceil(value * (1 - 1e-12)))

    repeats, reply_repeats = halvings(problem.declared.delta), 1
    evaluation_delta = problem.declared.delta / (2 * repeats)
    if problem.is_game:
        reply_repeats = halvings(problem.declared.delta / (4 * repeats))
        evaluation_delta = problem.declared.delta / (4 * repeats) / (2 * reply_repeats)
    seek_steps = math.floor((S + 1) * H / (S + 2))
    episodes = whole(S**2 * A / epsilon**2)
    constants = Constants(
        repeats=repeats,
        reply_repeats=reply_repeats,
        evaluation_repeats=halvings(evaluation_delta),
        exploration_episodes=whole(S**9 * A**3 / epsilon),
        learning_episodes=episodes,
        evaluation_episodes=episodes,
        seek_steps=min(seek_steps, H - 1),
        revisit_steps=max(1, math.floor((H - seek_steps) / (20 * S * math.log(max(S, 2))))),
        known_count=whole(256 * S**2 * math.log(1 / delta)),
        removal_count=whole(400 * math.log(1 / delta)),
        trigger_factor=810 * S * A,
        reach_threshold=1 / (1200 * S),
        exploration_width=1.0,
        width=1.0,
        replan_growth=0.0,
        stop_early=False,
        random_output=True,
    )
    if as_choice(preset, "preset", PRESETS) == "practical":
        episodes = whole(max(100, S * A) / epsilon**2)
        constants = dataclasses.replace(
            constants,
            repeats=3,
            reply_repeats=1,
            evaluation_repeats=1,
            exploration_episodes=whole(max(500, 5 * S * A) / epsilon),
            learning_episodes=episodes,
            evaluation_episodes=whole(episodes / 2),
            known_count=5,
            removal_count=5,
            trigger_factor=2.0,
            exploration_width=0.02,
            width=0.01,
            replan_growth=0.05,
            stop_early=True,
            random_output=False,
        )
    return dataclasses.replace(constants, **dict(_checked(*each) for each in overrides.items()))


def _checked(name: str, value: Any) -> tuple[str, Any]:
    types = {field.name: field.type for field in dataclasses.fields(Constants)}
    name = as_choice(name, "constant", types)
    if types[name] is int:
        return name, as_count(value, name, 0 if name == "seek_steps" else 1)
    if types[name] is bool:
        return name, as_flag(value, name)
    if as_number(value, name) < 0:
        raise ValueError(f"{name} must be at least 0, not {value!r}.")
    return name, float(value)
