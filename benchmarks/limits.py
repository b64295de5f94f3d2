"""Time, memory and file size at a usual size, and at ten times that."""

import tempfile
from pathlib import Path

from benchmarks.common import in_new_process, model, seconds, table
from hf_agents import Agent
from hf_agents._learners.learner import problem_of

# States, actions, horizon and steps.
SIZES = [
    (1000, 4, 100, 10**6),
    (10_000, 4, 100, 10**6),
    (1000, 40, 100, 10**6),
    (1000, 4, 1000, 10**6),
    (100_000, 4, 100, 10**5),
    (100_000, 4, 100, 10**6),
    (100_000, 4, 100, 3 * 10**6),
    (1_000_000, 4, 100, 10**6),
]


def measure(states, actions, horizon, steps):
    Agent("hf/RandomMDP-v0").learn(episodes=2).certificate()
    agent = Agent(
        model("hf/RandomMDP-v0", size=states, num_actions=actions, horizon=horizon), seed=0
    )
    times = seconds(lambda: agent.learn(steps)), seconds(agent.certificate)
    with tempfile.TemporaryDirectory() as folder:
        agent.save(path := Path(folder) / "agent.zip")
        return (
            len(problem_of(agent.learner.task).counts.entries),
            *times,
            path.stat().st_size / 2**20,
        )


def run():
    rows = []
    for size in SIZES:
        figures, memory = in_new_process("limits", "measure", *size)
        rows.append([*size, *figures, memory])
    measured = [
        "Distinct transitions",
        "Learning, s",
        "Certificate, s",
        "File, MB",
        "Peak memory, MB",
    ]
    return table(rows, ["States", "Actions", "Horizon", "Steps", *measured])
