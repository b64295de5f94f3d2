"""The agent in the hands of a Stable-Baselines3 user."""

import contextlib
import io
import multiprocessing
import tempfile
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.common import in_new_process, model, over_seeds, table
from hf_agents import Agent, NotMarkovWarning, evaluate, solve
from hf_agents._cli.app import main


def evaluation_error(name, episodes):
    """In standard errors."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    agent = Agent(name, seed=0).learn(episodes=episodes)
    mean, deviation = evaluate_policy(agent, make_vec_env(name, 8, seed=0), 2000)
    return abs(mean - evaluate(model(name), agent.policy)) / (deviation / 2000**0.5)


def loss_without_state(name, seed):
    known = model(name)
    actions, _ = Agent(known, seed=seed).learn(episodes=3000).predict(np.arange(known.num_states))
    return solve(known).value - evaluate(known, np.eye(known.num_actions)[actions])


def blackjack_return():
    with warnings.catch_warnings(action="ignore", category=NotMarkovWarning):
        agent = Agent("Blackjack-v1", horizon=21, reward_range=(-1, 1), seed=0).learn(
            episodes=200_000
        )
    env, total, episodes = gym.make("Blackjack-v1"), 0.0, 200_000
    env.reset(seed=1)
    for _ in range(episodes):
        (observation, _), done = env.reset(), False
        while not done:
            observation, reward, done, _, _ = env.step(agent.predict(observation)[0])
            total += reward
    return total / episodes


def _checkpoint_for_ever(path, steps="1e12"):
    with (
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        main(
            [
                "learn",
                "hf/RandomMDP-v0",
                "--steps",
                steps,
                "--save",
                str(path),
                "--checkpoint-seconds",
                "1e-9",
            ]
        )


def whole_after_kills():
    rng, whole = np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as folder:
        _checkpoint_for_ever(path := Path(folder) / "agent.zip", steps="100")
        for _ in range(100):
            process = multiprocessing.get_context("fork").Process(
                target=_checkpoint_for_ever, args=[path]
            )
            process.start()
            time.sleep(rng.uniform(0.05, 0.3))
            process.kill()
            process.join()
            agent = Agent.load(path)
            whole += int(agent.learner.task.visits.sum() == agent.num_timesteps > 0)
    return whole


def run():
    rows = [
        (
            f"`evaluate_policy` on eight copies of {name}: standard errors from the exact value",
            evaluation_error(name, episodes),
        )
        for name, episodes in (("FrozenLake8x8-v1", 500), ("Taxi-v4", 100))
    ]
    for name in ("FrozenLake-v1", "FrozenLake8x8-v1"):
        losses = over_seeds(lambda seed, name=name: loss_without_state(name, seed), 6)
        rows.append(
            (
                f"{name} with the state dropped: worst loss of 6 seeds, after 3,000 episodes",
                max(losses),
            )
        )
    rows.append(("Blackjack-v1: mean return after 200,000 episodes", blackjack_return()))
    rows.append(
        (
            "Checkpoints that load whole, of 100 after a kill",
            in_new_process("drop_in", "whole_after_kills")[0],
        )
    )
    return table(rows)
