"""Policies from logs of many kinds, and how often the estimates' intervals hold the truth."""

import contextlib
import io
import runpy
import warnings
from functools import partial

import numpy as np

from benchmarks.common import ROOT, over_seeds, seconds, table
from benchmarks.hard_estimates import LOGGED, ONLINE, finds_a_real_effect
from benchmarks.log_families import HELD_OUT, TUNED
from hf_agents import Agent
from hf_agents._agents.base import agent_state
from hf_agents._estimates.result import NoEstimateError
from hf_agents._learners.shrinkage import CAUTIOUS, PLAIN, Shrinkage

RUNS, BEHAVIOURS = 102, ("good", "random", "poor")


def holds(found, truth):
    return found.low - 1e-9 <= truth <= found.high + 1e-9


def planned(family, agent, caution):
    """The table of the policy with one fixed caution."""
    problem = agent_state(agent).problem
    choices = Shrinkage(problem).strategy(caution).choices[0]
    actions = np.array(problem.index.actions[0].space.values)[choices]
    played = np.full(len(family.start), actions[0])  # State 0 stands for all that were not logged.
    played[problem.index.observations()[1:]] = actions[1:]
    return np.eye(family.q.shape[1])[played]


def from_log(make, episodes, seed):
    """Four scores; whether the two intervals hold; and the first's width, in scores."""
    rng = np.random.default_rng([seed, 27])
    family = make(rng)
    behaviour = family.behaviour(BEHAVIOURS[seed % 3])
    with warnings.catch_warnings(action="ignore"):  # Some states are never left, by chance.
        log = family.log(behaviour, episodes, rng)
        agent = Agent(log, gamma=family.gamma)
        declared = Agent(log, gamma=family.gamma, reward_range=family.reward_range)
    policies = [planned(family, agent, caution) for caution in (CAUTIOUS, PLAIN)]
    values = np.array(
        list(map(family.value, [*policies, family.table(agent), family.table(declared)]))
    )
    base, found = family.value(behaviour), agent.estimate()
    unit, gain = family.value(family.best) - base, agent.estimate(against="behaviour")
    held = holds(found, values[2]), holds(gain, values[2] - base)
    return [*((values - base) / unit), *held, (found.high - found.low) / unit]


def log_table():
    rows, held = [], []
    for name, (make, episodes) in (TUNED | HELD_OUT).items():
        runs = np.array(over_seeds(partial(from_log, make, episodes), RUNS))
        *scores, value, gain, _ = runs.mean(axis=0)
        title = f"{name}, {episodes:,}" + " (held out)" * (name in HELD_OUT)
        width = np.median(runs[:, -1])
        rows.append([title, *(f"{x:.2f}" for x in scores), f"{value:.0%}", f"{gain:.0%}", width])
        held += runs[:, -3:-1].ravel().tolist()
    header = "Family, episodes", "Shrinkage", "Plain", "Ours", "With a range"
    header += "Interval holds", "… of the improvement", "Width"
    return table(rows, header), held


def outcome(family, seed):
    """For each of a run's estimates, whether it holds and its width. None if it was refused."""
    with warnings.catch_warnings(action="ignore"):  # Some families are not Markov.
        try:
            return [(holds(found, truth), found.high - found.low) for found, truth in family(seed)]
        except NoEstimateError:
            return None


def coverage_table(families):
    rows, held = [], []
    for name, family in families.items():
        runs = np.array([each for each in over_seeds(partial(outcome, family), RUNS) if each])
        cells = ["", ""]
        if len(runs):
            shares = ", ".join(f"{share:.0%}" for share in runs[:, :, 0].mean(axis=0))
            cells = [shares, np.median(runs[:, 0, 1])]
            held += runs[:, :, 0].ravel().tolist()
        rows.append([name, *cells, RUNS - len(runs)])
    return table(rows, ["Family", "Interval holds", "Width", "Refused"]), held


def sepsis_rows():
    with contextlib.redirect_stdout(io.StringIO()):
        example = runpy.run_path(str(ROOT / "examples" / "sepsis_log.py"))
    agent, truth = example["agent"], example["survival"](example["learned"], example["GAMMA"])
    fresh = Agent(example["log"], gamma=example["GAMMA"])
    recommending, estimating = seconds(lambda: fresh.policy), seconds(fresh.estimate)
    return [
        ("ICU-Sepsis: the estimate's error", abs(agent.estimate().value - truth)),
        ("… the low end of the improvement", agent.estimate(against="behaviour").low),
        ("… the estimate's time over the recommendation's", estimating / recommending),
    ]


def run():
    (policies, on_policies), (logs, on_logs) = log_table(), coverage_table(LOGGED)
    environments, online = coverage_table(ONLINE)
    rows = [
        ("Intervals that hold, in all", np.mean(on_policies + on_logs + online)),
        ("… on logs", np.mean(on_policies + on_logs)),
        ("… online", np.mean(online)),
        (
            "A log of 5,000 rows in which one action adds 0.4 deviations: runs that find it",
            np.mean(over_seeds(finds_a_real_effect, RUNS)),
        ),
        *sepsis_rows(),
    ]
    return "\n\n".join([policies, logs, environments, table(rows)])
