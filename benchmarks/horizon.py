"""Episodes, seconds and memory against the horizon."""

import time

import numpy as np
from matplotlib.figure import Figure

from benchmarks import stepwise
from benchmarks.common import DOCS, UNIT, in_new_process, model, table, told_only
from hf_agents import compare
from hf_agents._agents.base import agent_state
from hf_agents._bounds.induction import Bound
from hf_agents._planning.robust.sweep import STEPWISE
from hf_envs import TabularGame

TASKS = {
    "stay alive": "hf/StayAlive-v0",
    "FrozenLake": "FrozenLake-v1",
    "the duel": "hf/StayAliveDuel-v0",
}
HORIZONS = [10**2, 10**3, 10**4, 10**6, 10**8]
LEARNERS = ["horizon-free", "psrl", "ucbvi", "mvp", "q-learning", "ucb-q"]
SEEDS = 5
SLOW_SECONDS = 0.5  # A learner whose 300 episodes take longer is not run at the next horizon.


def proven(name, horizon, seed):
    known = model(name).stretch(horizon / 100)
    ranges = dict.fromkeys(UNIT, (-1, 1)) if isinstance(known, TabularGame) else UNIT
    return told_only(known, ranges, seed).learn(epsilon=0.1)


def measure(name, horizon):
    """Median episodes and seconds. Every process first loads the same kernels."""
    proven("hf/StayAliveDuel-v0", 10**4, 0), proven("hf/StayAlive-v0", 100, 0)
    runs = []
    for seed in range(SEEDS):
        began = time.perf_counter()
        runs.append((proven(name, horizon, seed).num_episodes, time.perf_counter() - began))
    return np.median(runs, axis=0).tolist()


def added_width(name):
    recommendation = agent_state(proven(name, 10**5, 0)).recommendation
    certifier, strategies = recommendation.certifier, recommendation.strategies
    sets = [certifier.evidence.for_side(side) for side in (0, 1)]
    by_steps = [
        Bound(certifier.problem, sets[s], s, strategies[1 - s]).at(STEPWISE) for s in (0, 1)
    ]
    lower, upper = certifier.bounds_by_counts(strategies)
    return upper - lower - sum(by_steps)


def baseline_seconds():
    measured = {learner: {} for learner in LEARNERS}
    for learner, by_horizon in measured.items():
        for horizon in HORIZONS:
            lake = model("FrozenLake-v1").stretch(horizon / 100)
            [standing] = compare([lake], [learner], episodes=300, seeds=5, jobs=2, **UNIT).ranking
            by_horizon[horizon] = standing.seconds / 300
            if learner in LEARNERS[4:] and (standing.seconds > SLOW_SECONDS or horizon >= 10**4):
                break
    return measured


def draw(measured, baselines):
    figure = Figure(figsize=(11, 6), layout="constrained")
    titles = ["Episodes to prove a gap of 0.1", "Seconds to prove it", "Peak memory, MB"]
    panels = figure.subplots(2, 3).ravel()
    stepwise.draw(panels[3], panels[4], HORIZONS)
    for column, (axes, title) in enumerate(zip(panels, titles, strict=False)):
        for number, (name, by_horizon) in enumerate(measured.items()):
            axes.plot(
                HORIZONS,
                [by_horizon[h][column] for h in HORIZONS],
                "o-",
                label=name,
                color=f"C{number}",
            )
        axes.set(title=title, yscale="log" if column < 2 else "linear")
    panels[0].set_ylim(1e2, 1e6)
    panels[1].set_ylim(1e-2, 1e3)
    panels[2].set_ylim(0, 500)
    panels[2].legend(loc="lower right")
    for number, (learner, by_horizon) in enumerate(baselines.items(), 3):
        style = (
            {"color": "black"}
            if learner == LEARNERS[0]
            else {"color": f"C{number}", "linestyle": "--"}
        )
        panels[5].plot(
            list(by_horizon), list(by_horizon.values()), marker=".", label=learner, **style
        )
    panels[5].set(title="Seconds an episode, by learner", yscale="log", ylim=(1e-4, 30))
    panels[5].legend(fontsize="x-small", ncols=2, loc="upper right")
    for axes in panels:
        axes.set(xscale="log", xlabel="steps in an episode, H")
        axes.grid(alpha=0.3)
    figure.savefig(DOCS / "horizon.png", dpi=120)


def run():
    measured = {label: {} for label in TASKS}
    measure(TASKS["stay alive"], 100)  # Fills Numba's cache: compiling would count as memory.
    for label, name in TASKS.items():
        for horizon in HORIZONS:
            figures, memory = in_new_process("horizon", "measure", name, horizon)
            measured[label][horizon] = [*figures, memory]
    draw(measured, baseline_seconds())
    rows, figures = [], []
    for label, at in measured.items():
        figures += [
            [label, f"{horizon:.0e}".replace("+0", ""), *at[horizon]] for horizon in HORIZONS[::2]
        ]
        what = f"{label[0].upper()}{label[1:]}: episodes at H = 1e8, over H = 100"
        rows.append((what, at[10**8][0] / at[100][0]))
        rows += [
            ("… time at H = 1e8, over H = 1e4", at[10**8][1] / at[10**4][1]),
            ("… more memory at H = 1e8 than at H = 100, MB", at[10**8][2] - at[100][2]),
            ("… width added to the certificate at H = 1e5", added_width(TASKS[label])),
        ]
    return f"{table(figures, ['Task', 'H', 'Episodes', 'Seconds', 'Peak MB'])}\n\n{table(rows)}"
