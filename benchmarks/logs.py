"""Offline RL and off-policy evaluation: the policy's score, the bounds, their soundness, and size."""

import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.common import UNIT, in_new_process, table
from benchmarks.logged_tasks import GAMMA, Task
from hf_agents import Agent, Log, certify

TASKS, LARGE_TASKS = 100, 30
TERMS = {"gamma": GAMMA, **UNIT}
# Episodes, and whether the behaviour policy is good.
SETTINGS = [(10, 1), (50, 1), (200, 1), (20, 0), (100, 0)]


def scores(seed):
    """For each setting: ours, the empirical model's, and SPIBB's at three thresholds."""
    task, found = Task(seed), []
    best, behaviours = task.value(task.best), (task.uniform, task.softened())
    for episodes, good in SETTINGS:
        log, base = task.log(behaviours[good], episodes), task.value(behaviours[good])
        policies = [task.table(Agent(log, **TERMS).learn()), task.empirical_policy(log)]
        policies += [task.spibb_policy(log, behaviours[good], least) for least in (5, 10, 20)]
        found.append([(task.value(policy) - base) / (best - base) for policy in policies])
    return found


def score_table():
    ranked, rows = np.sort([scores(seed) for seed in range(TASKS)], axis=0), []
    both = zip(SETTINGS, ranked.mean(axis=0), ranked[: TASKS // 10].mean(axis=0), strict=True)
    for (episodes, good), means, worst in both:
        cells = [f"{means[i]:.2f}, {worst[i]:.2f}" for i in (1, 2 + means[2:].argmax(), 0)]
        name = f"{episodes}" if good else f"{episodes}, from a random policy"
        rows.append([name, *cells])
    return table(rows, ["Logged episodes", "Empirical model", "SPIBB", "Ours"])


def large_log(seed):
    task = Task(seed)
    log = Log(task.log(behaviour := task.softened(), 10_000))
    figures = Agent(log, **TERMS).learn().report().figures
    fixed = certify(log, task.best, fixed_in_advance=True, **TERMS)
    return figures["lower"] - task.value(behaviour), figures["improvement_proved"], fixed.gap


def bound_rows():
    margins, proved, widths = np.array([large_log(seed) for seed in range(LARGE_TASKS)]).T
    return [
        (
            "10,000 episodes: lower bound less the behaviour policy's value, median",
            np.median(margins),
        ),
        ("… the share of tasks in which it is positive", np.mean(margins > 0)),
        ("… and in which the report proves an improvement", proved.mean()),
        ("… interval of the best policy, fixed in advance, median", np.median(widths)),
        ("… the widest", widths.max()),
    ]


def errors(seed, learning):
    """Whether any bound is wrong, on a task small enough for narrow ones. Some logs hide successors."""
    task, cut = Task(seed, 4, 2, 3), (50, 4)[seed % 2]
    if learning:
        columns, behaviour = task.learners_log(400, 4, cut)
    else:
        columns, behaviour = task.log(task.uniform, 400, cut=cut), task.value(task.uniform)
    fitted, best = task.empirical_policy(columns), task.value(task.best)
    log = Log({name: c for name, c in columns.items() if name != "next_state" or seed % 4 < 2})
    agent = Agent(log, **TERMS).learn()
    figures, own = agent.report().figures, task.value(task.table(agent))
    chosen = certify(log, fitted, **TERMS)
    fixed = certify(log, task.best, fixed_in_advance=True, **TERMS)
    return not (
        figures["lower"] <= own <= best + 1e-12 <= figures["upper"] + 2e-12
        and behaviour <= figures["log_upper"]
        and chosen.lower <= task.value(fitted) <= chosen.upper
        and fixed.lower <= best <= fixed.upper
    )


def soundness_rows():
    return [
        (f"Logs of 1,000 with any bound wrong, {name}", sum(errors(s, i) for s in range(1000)))
        for i, name in enumerate(("fixed behaviour policy", "learning behaviour policy"))
    ]


def write_rows(path, rows=10_000_000):
    task, parts = Task(0), []
    while sum(len(part["episode"]) for part in parts) < rows:
        parts.append(task.log(task.softened(), 20_000, 20_000 * len(parts)))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}  # noqa: F841
    duckdb.sql("FROM columns").write_csv(path)


def size_ratio(path):
    """Processor time from the file to the report, over that of DuckDB's count of the transitions."""

    def timed(job):
        began = time.process_time()
        job()
        return time.process_time() - began

    def count():
        duckdb.read_csv(path).aggregate(
            "state, action, reward, next_state, count(*), max(episode), "
            "bool_or(terminated), bool_or(truncated)"
        ).fetchall()

    task = Task(0)
    Agent(task.log(task.uniform, 1000), **TERMS).learn().report()  # Loads the kernels.
    runs = [(timed(lambda: Agent(path, **TERMS).learn().report()), timed(count)) for _ in range(2)]
    ours, theirs = np.min(runs, axis=0)
    return ours / theirs


def grid_log(states, rng):
    """A hundred rows for each state, from random play on a torus, which mixes slowly."""
    side, episodes = int(states**0.5), 2 * states
    successors = (
        np.arange(states)[:, None, None] + rng.choice([-1, 1, -side, side], (states, 4, 3))
    ) % states
    chances, state, steps = rng.random((states, 4)), rng.integers(states, size=episodes), []
    for _ in range(50):
        action = rng.integers(4, size=episodes)
        after = successors[state, action, rng.integers(3, size=episodes)]
        steps.append(
            (
                np.arange(episodes),
                state,
                action,
                rng.random(episodes) < chances[state, action],
                after,
            )
        )
        state = after
    columns = np.transpose(steps, (1, 2, 0)).reshape(5, -1)
    return dict(zip(("episode", "state", "action", "reward", "next_state"), columns, strict=True))


def growth_ratio():
    """Processor time from 2 million rows and 20,000 states, over that from a tenth of each."""
    times = []
    for states in (200, 2000, 20_000):  # The first loads the kernels.
        columns, began = grid_log(states, np.random.default_rng(0)), time.process_time()
        Agent(Log(columns, columns={"terminated": False}), gamma=0.99, reward_range=(0, 1)).report()
        times.append(time.process_time() - began)
    return times[2] / times[1]


def size_rows():
    with tempfile.TemporaryDirectory() as folder:
        in_new_process("logs", "write_rows", path := str(Path(folder, "rows.csv")))
        ratio, peak = in_new_process("logs", "size_ratio", path)
    return [
        ("10 million rows of CSV: time over the reader's own pass", ratio),
        ("… peak memory, MB", peak),
        ("Ten times the rows and the states: the ratio of times", growth_ratio()),
    ]


def run():
    return f"{score_table()}\n\n{table([*bound_rows(), *soundness_rows(), *size_rows()])}"
