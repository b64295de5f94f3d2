"""Recognises an environment by what it does with the seeds and actions of a script.

Some environments ignore their seed, so one mismatch proves nothing. A change is found only if k
replays all depart from the script at the same place and in the same way. If nothing has changed, the
script and its replays are exchangeable. At most one of them can be the odd one out, so a false alarm
has probability at most 1/(k + 1).
"""

import contextlib
import copy
import math
import pickle
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.layout import END, START
from hf_agents._data.dataset import NO_SEED
from hf_agents._data.problem import Problem
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.environments.connect import adapter_for
from hf_agents._sources.environments.observations import MaskedObservation, Opaque
from hf_envs._labels import hashable
from hf_envs._signal_wrappers import as_cost
from hf_envs._sub_envs import is_a

_MOST_REPLAYED = 1_000_000  # In steps. A mismatch that has lasted this long is taken for a change.
_LOGGERS = "Monitor", "RecordEpisodeStatistics", "RecordVideo"


class Result(NamedTuple):
    observation: Any  # None at the end of the episode.
    reward: float = 0.0
    cost: float = 0.0

    def matches(self, other: "Result") -> bool:
        """Rewards and costs may differ by the rounding of a vector environment."""
        numbers = zip(self[1:], other[1:], strict=True)
        return self.observation == other.observation and all(
            math.isclose(first, second, rel_tol=1e-6) for first, second in numbers
        )


class Event(NamedTuple):
    """A step, or without an action a reset."""

    seed: int | None
    action: Any  # As `Adapter.step` takes it.
    result: Result


class Script(NamedTuple):
    events: Sequence[Event]
    has_costs: bool
    last_step: int | None = None  # The observation after this many steps was not kept.


class Mismatch(NamedTuple):
    position: int
    result: Result


def script_of(problem: Problem) -> Script:
    """The recorded play, in terms that need no states. It ends before any reward that was refused."""
    index, recorded, events = problem.index, problem.data.recording.events, []
    states = {event[2] for event in recorded}
    observations = {
        state: hashable(codec.element(index.split(codec, key)[0]))
        for codec, table in zip(index.codecs, index.tables, strict=True)
        for key, state in table.items()
        if state in states
    }
    for seed, pair, successor, reward, cost in recorded:
        if not math.isfinite(reward):
            break
        action = None if pair == START else index.layout.joint_actions[pair]
        result = Result(None if successor == END else observations[successor], reward, cost)
        events.append(Event(None if seed == NO_SEED else seed, action, result))
    return Script(events, problem.objective.has_cost_limit, index.steps)


def random_play(steps: int, env: Any) -> Iterator[Event]:
    """Play legal actions at random. The seeds are the same at every call."""
    adapter, rng = adapter_for(without_loggers(env)), random.Random(0)
    if is_opaque := isinstance(adapter.actions[0], Opaque):
        space = copy.deepcopy(env.action_space)
        space.seed(0)
    observed = None
    for step in range(steps):
        if observed is None:
            seed = adapter.seed = None if step else 0
            observed = adapter.reset()
            yield Event(seed, None, _result(adapter, observed))
        action: Any = 0
        for codec, legal in zip(adapter.actions, observed[2], strict=False):
            action = (
                space.sample() if is_opaque else action * codec.size + rng.choice(legal or (0,))
            )
        observed, reward, truncated = adapter.step(action)
        yield Event(None, action, _result(adapter, observed, reward, _cost(adapter)))
        observed = None if truncated else observed


def random_script(steps: int, env: Any) -> Script:
    return Script(list(random_play(steps, env)), has_costs=True)


def replay_of(episodes: Sequence[tuple[int, list[Any]]], env: Any) -> Iterator[Result]:
    """What follows from each episode's seed and actions, of which an array may have become a list."""
    adapter, events = adapter_for(without_loggers(env)), []
    dtype, blank = adapter.actions[0].space.dtype, Result(None)
    for seed, actions in episodes:
        events.append(Event(seed, None, blank))
        events += [Event(None, np.array(a, dtype) if np.ndim(a) else a, blank) for a in actions]
    return _results(Script(events, has_costs=True), adapter)


def without_loggers(env: Any) -> Any:
    """Leave out the outer wrappers that would log a check's episodes among the user's own."""
    while is_a(env, *_LOGGERS) and not hasattr(env, "num_envs"):
        env = env.env
    return env


def require_replayed(script: Script, delta: float, complaint: str, env: Any) -> None:
    """Raise if `env` surely departs from the script. The `complaint` has a {} for the difference."""
    adapter = adapter_for(without_loggers(env))
    global_state = _global_random_state()
    found = _first_mismatch(script, adapter)
    # Other code may have drawn from a global generator while the script was recorded.
    if found is None or _global_random_state() != global_state:
        return
    replays = min(math.ceil(1 / delta), _MOST_REPLAYED // (found.position + 1))
    beginning = script._replace(events=script.events[: found.position + 1])
    if all(_first_mismatch(beginning, adapter) == found for _ in range(replays - 1)):
        raise ValueError(complaint.format(_described(script, found, adapter)))


def _first_mismatch(script: Script, adapter: Adapter) -> Mismatch | None:
    replayed = zip(script.events, _results(script, adapter), strict=False)
    for position, (event, result) in enumerate(replayed):
        if not result.matches(event.result):
            return Mismatch(position, result)
    return None


def _results(script: Script, adapter: Adapter) -> Iterator[Result]:
    """Play the script for as long as the time limit and the masks allow."""
    observed = None
    for seed, action, _ in script.events:
        if action is None:
            adapter.seed = seed
            observed = adapter.reset()
            yield _result(adapter, observed)
        elif observed is not None and _is_legal(adapter, action, observed):
            observed, reward, truncated = adapter.step(action)
            shown = None if adapter.steps == script.last_step else observed
            yield _result(adapter, shown, reward, _cost(adapter) if script.has_costs else 0.0)
            observed = None if truncated else observed
        else:
            return


def _is_legal(adapter: Adapter, action: Any, observed: MaskedObservation) -> bool:
    if isinstance(adapter.actions[0], Opaque):
        return True
    sides = zip(_ranks(adapter, action), observed[2], strict=False)
    return all(rank in (legal or (0,)) for rank, legal in sides)


def _ranks(adapter: Adapter, action: Any) -> tuple[Any, ...]:
    return divmod(action, adapter.actions[1].size) if adapter.players else (action,)


def _cost(adapter: Adapter) -> float:
    """The latest step's cost, or 0 if it has none."""
    with contextlib.suppress(ValueError):
        return as_cost(adapter.last_result[1][4].get("cost", 0.0))
    return 0.0


def _result(
    adapter: Adapter, observed: MaskedObservation | None, reward: float = 0.0, cost: float = 0.0
) -> Result:
    if observed is None:
        return Result(None, reward, cost)
    observation, codec = observed[0], adapter.observations[observed[1]]
    if not isinstance(codec, Opaque):
        with contextlib.suppress(ValueError):  # A space of floats may prove to be continuous.
            observation = codec.element(codec.key(observation))
    return Result(hashable(observation), reward, cost)


def _global_random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def _described(script: Script, found: Mismatch, adapter: Adapter) -> str:
    _, action, before = script.events[found.position]
    if action is None:
        return (
            f"with the same seed, an episode starts at the observation "
            f"{found.result.observation!r:.200}, not {before.observation!r:.200}"
        )
    ranks = zip(adapter.actions, _ranks(adapter, action), strict=True)
    actions = tuple(hashable(codec.unrank(rank)) for codec, rank in ranks)
    observation = script.events[found.position - 1].result.observation
    has_costs = bool(before.cost or found.result.cost)
    return (
        f"with the same seed, the action {actions if adapter.players else actions[0]!r} at the "
        f"observation {observation!r:.200} gives {_in_words(found.result, has_costs)}, not "
        f"{_in_words(before, has_costs)}"
    )


def _in_words(result: Result, has_costs: bool) -> str:
    ended = result.observation is None
    successor = "the end" if ended else f"the observation {result.observation!r:.200}"
    cost = f" and cost {result.cost:.7g}" if has_costs else ""
    return f"{successor} with reward {result.reward:.7g}{cost}"
