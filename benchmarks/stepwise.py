"""The time to plan and to play step by step, beside planning in blocks and skipping self-loops.

All are this project's own code, on stretched FrozenLake. Both planners are compiled. Stepping runs
in Python, as any environment does, which explains the height of its curve but not the slope.
"""

import math
import time

from benchmarks.common import UNIT, model
from hf_agents import Agent
from hf_agents._learners.learner import problem_of
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import plan_for
from hf_agents._planning.robust.sweep import COARSENESS, STEPWISE


def _least_seconds(function, repeats=3):
    least = math.inf
    for _ in range(repeats):
        began = time.process_time()
        function()
        least = min(least, time.process_time() - began)
    return least


def _learned(horizon):
    return Agent(model("FrozenLake-v1").stretch(horizon / 100), seed=0, **UNIT).learn(episodes=300)


def plan_seconds(horizon, stepwise):
    """The seconds for one sweep of the empirical model."""
    problem = problem_of(_learned(horizon).learner.task)
    sets, coarseness = empirical(problem.counts), STEPWISE if stepwise else COARSENESS
    return _least_seconds(lambda: plan_for(problem, sets, 0, None, coarseness))


def episode_seconds(horizon, stepwise):
    """The seconds for one episode of random play. A callback makes the simulator take every step."""
    lake = model("FrozenLake-v1").stretch(horizon / 100)
    agent, episodes = Agent(lake, "uniform", seed=0).learn(episodes=300), 5 if stepwise else 10_000
    callback = (lambda *_: True) if stepwise else None
    return _least_seconds(lambda: agent.learn(episodes=episodes, callback=callback)) / episodes


def draw(planning, playing, horizons):
    """Draw on two axes. The longest horizons would take too long to measure step by step."""
    for axes, measure, title, ours, longest in (
        (planning, plan_seconds, "Seconds for one plan", "in blocks, as we plan", 10**6),
        (
            playing,
            episode_seconds,
            "Seconds to play one episode",
            "skipping, as we simulate",
            10**4,
        ),
    ):
        slow = [10**power for power in range(2, round(math.log10(longest)) + 1)]
        axes.plot(slow, [measure(h, True) for h in slow], "s--", color="C3", label="step by step")
        axes.plot(horizons, [measure(h, False) for h in horizons], "o-", color="black", label=ours)
        axes.set(title=title, yscale="log")
        axes.legend()
