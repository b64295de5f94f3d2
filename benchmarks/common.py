"""What the benchmarks share."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from joblib import Parallel, delayed

from hf_agents import Agent, SelfPlay
from hf_agents._sources.environments.connect import EnvRecipe
from hf_envs import TabularEnv, TabularGame, model_of

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
UNIT = {"reward_range": (0, 1), "value_range": (0, 1)}


def model(name, **options):
    return model_of(EnvRecipe(name, options).make())


def undeclared(mdp):
    """A compiled environment that tells the agent no range."""
    env = TabularEnv(mdp)
    env.reward_range = mdp.value_range = None
    return env


def told_only(known, declared, seed, **options):
    """An agent with only the `declared` declarations, and none that its model would supply."""
    if isinstance(known, str):
        return SelfPlay(known, horizon=9, seed=seed, **declared, **options)
    agent = (SelfPlay if isinstance(known, TabularGame) else Agent)(known, seed=seed, **options)
    nothing = dict.fromkeys(("reward_range", "value_range", "return_range", "min_probability"))
    for name, value in {**nothing, "deterministic_steps": False, **declared}.items():
        setattr(agent, name, value)
    return agent


def over_seeds(function, seeds):
    return Parallel(2)(delayed(function)(seed) for seed in range(seeds))


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def bare_step_seconds(steps=300_000):
    """The time of one step of FrozenLake-v1, resets included, with the actions drawn beforehand."""
    env, actions = (
        gym.make("FrozenLake-v1"),
        np.random.default_rng(0).integers(4, size=steps).tolist(),
    )
    env.reset(seed=0)

    def loop():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return seconds(loop) / steps


def in_new_process(module, function, *arguments, **environment):
    """The function's result, and the process's peak memory in MB."""
    code = (
        f"import json; from benchmarks import common, {module};"
        f"print(json.dumps([{module}.{function}(*{arguments!r}), common.peak_mb()]))"
    )
    options = {"cwd": ROOT, "env": {**os.environ, **environment}}
    return json.loads(
        subprocess.check_output([sys.executable, "-c", code], **options).splitlines()[-1]
    )


def peak_mb():
    """From Linux's high-water mark, which unlike ru_maxrss is not inherited from the parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def shown(value):
    if isinstance(value, str):
        return value
    if math.isinf(value):
        return "not reached"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(rows, header=("What", "Measured")):
    lines = [header, ["---"] * len(header), *([shown(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
