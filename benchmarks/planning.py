"""Planning time as states, actions and the horizon grow. All are ratios within one run."""

import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.common import bare_step_seconds, in_new_process, model, peak_mb, seconds, table
from hf_agents import Agent

SEPSIS = "icu_sepsis:Sepsis/ICU-Sepsis-v2"


def random_agent(size, horizon, actions=4):
    return Agent(model("hf/RandomMDP-v0", size=size, num_actions=actions, horizon=horizon), seed=0)


def learning(size, horizon, steps):
    agent = random_agent(size, horizon)
    return seconds(lambda: agent.learn(steps))


def large(horizon, steps):
    """Seconds to learn and certify, and then for the first `predict` and `save`."""
    agent = random_agent(10_000, horizon)
    proving = seconds(lambda: agent.learn(steps).certificate())
    with tempfile.TemporaryDirectory() as folder:
        return proving, seconds(lambda: (agent.predict(0), agent.save(Path(folder) / "agent")))


def sepsis():
    agent, env = Agent(SEPSIS, seed=0), gym.make(SEPSIS)
    taken = seconds(lambda: agent.learn(episodes=30_000))

    def bare(steps):
        _, info = env.reset(seed=0)
        for uniform in np.random.default_rng(0).random(steps).tolist():
            legal = info["admissible_actions"]
            _, _, terminated, truncated, info = env.step(legal[int(uniform * len(legal))])
            if terminated or truncated:
                _, info = env.reset()

    return taken / agent.num_timesteps / (seconds(lambda: bare(50_000)) / 50_000)


def many_actions(actions):
    """Seconds and added MB to learn 2,000 steps and certify."""
    random_agent(10, 100).learn(200).certificate()
    agent, before = random_agent(100, 100, actions), peak_mb()
    return seconds(lambda: agent.learn(2000).certificate()), peak_mb() - before


def run():
    for horizon in (100, 20_000):
        random_agent(30, horizon).learn(1e5).certificate()
    speed = 1e6 * bare_step_seconds() / learning(1000, 100, 1e6)
    short, *others = (
        min(learning(300, h, 1e5) for _ in range(3)) for h in (100, 500, 2000, 2001, 20_000)
    )
    (below, _), (above, first_use) = large(2000, 1e5), large(2001, 1e5)
    brief, early_use = large(2001, 20_000)
    (few, _), (many, memory) = (
        in_new_process("planning", "many_actions", a)[0] for a in (100, 10_000)
    )
    return table(
        [
            ("1e6 steps of 1,000 states at H = 100: speed over the bare loop's", speed),
            (
                "1e5 steps of 300 states: the slowest of H = 500, 2,000, 2,001 and 20,000, over H = 100",
                max(others) / short,
            ),
            ("1e5 steps of 10,000 states: H = 2,000 over H = 2,001", below / above),
            ("… the first `predict` and `save`, over learning and certifying", first_use / above),
            ("… the same after 20,000 steps", early_use / brief),
            ("ICU-Sepsis with its mask, 30,000 episodes: time over its bare loop", sepsis()),
            ("2,000 steps of 100 states: time with 10,000 actions, over 100 actions", many / few),
            ("… seconds", many),
            ("… MB added to the model's own peak", memory),
        ]
    )
