"""The tasks on which learners are tuned, and those on which they are only reported.

The held-out tasks were fixed before any tuning, and nothing may be tuned on them. Their tolerance
follows one rule: a twentieth of what the best policy gains over uniform play, or in a game a tenth
of uniform play's duality gap.
"""

from collections import namedtuple

from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from benchmarks.common import UNIT, model
from benchmarks.rules import car_rental, gambler
from hf_agents import duality_gap, evaluate, solve
from hf_envs import TabularGame, TabularMDP
from hf_envs._models import PLAYERS, with_horizon

Task = namedtuple("Task", "make tolerance episodes declared", defaults=[{}])


def lake(size, seed, **options):
    return model("FrozenLake-v1", desc=generate_random_map(size, 0.85, seed), **options)


SUITE = {
    "FrozenLake-v1": Task(lambda: model("FrozenLake-v1"), 0.05, 1500, UNIT),
    "FrozenLake8x8-v1": Task(lambda: model("FrozenLake8x8-v1"), 0.05, 500, UNIT),
    "CliffWalking-v1": Task(lambda: model("CliffWalking-v1", max_episode_steps=100), 1, 150),
    "CliffWalkingSlippery-v1": Task(
        lambda: model("CliffWalkingSlippery-v1", max_episode_steps=100), 5, 500
    ),
    "Taxi-v4": Task(lambda: model("Taxi-v4"), 1, 120),
    "RiverSwim, size 12": Task(lambda: model("hf/RiverSwim-v0", size=12), 1, 200),
    "Noisy RiverSwim, size 20": Task(lambda: model("hf/NoisyRiverSwim-v0", size=20), 1, 200),
    "DeepSea, size 15": Task(lambda: model("hf/DeepSea-v0", size=15), 0.05, 400),
    "Noisy RandomMDP, size 30": Task(
        lambda: model("hf/RandomMDP-v0", size=30, noise="bernoulli"), 1, 300
    ),
    "Noisy StayAlive": Task(lambda: model("hf/NoisyStayAlive-v0"), 0.05, 100),
    "FrozenLake-v1, stretched 10 times": Task(
        lambda: model("FrozenLake-v1").stretch(10), 0.05, 300, UNIT
    ),
    "Duel": Task(lambda: model("hf/StayAliveDuel-v0"), 0.1, 5000),
    "Soccer 2×4": Task(lambda: model("hf/Soccer-v0", size=(2, 4), horizon=20), 0.1, 15_000),
    "Noisy RandomGame, size 10": Task(
        lambda: model("hf/RandomGame-v0", size=10, num_actions=3, noise="bernoulli"), 0.1, 20_000
    ),
    "Noisy MatrixGame": Task(
        lambda: model(
            "hf/MatrixGame-v0", payoffs=[[0.75, -0.25], [-0.5, 0.25]], horizon=10, noise="bernoulli"
        ),
        0.3,
        2000,
    ),
}

HELD_OUT = {
    "A random lake, 6×6, slipping half the time": Task(
        lambda: lake(6, 11, success_rate=0.5), None, 1500
    ),
    "A lake that charges for steps and holes": Task(
        lambda: lake(5, 12, reward_schedule=(10, -5, -0.1)), None, 1000
    ),
    "Slippery CliffWalking at gamma = 0.98": Task(
        lambda: TabularMDP.from_gymnasium("CliffWalkingSlippery-v1", gamma=0.98), None, 300
    ),
    "Garnet, 80 states and 3 successors": Task(
        lambda: model("hf/Garnet-v0", size=80, branching=3, horizon=40, instance_seed=13), None, 400
    ),
    "Garnet at gamma = 0.9, with uniform noise": Task(
        lambda: model("hf/Garnet-v0", size=25, gamma=0.9, instance_seed=14, noise="uniform"),
        None,
        300,
    ),
    "A small shop": Task(
        lambda: model("hf/Inventory-v0", capacity=12, max_order=6, demand=3, horizon=24), None, 1000
    ),
    "Car rental, 6 places, for 15 days": Task(
        lambda: TabularMDP.from_rules(*car_rental(6), 15), None, 600
    ),
    "The gambler, to 24": Task(lambda: TabularMDP.from_rules(*gambler(0.45, 24), 40), None, 6000),
    "Queue of 15 under heavy load": Task(
        lambda: with_horizon(model("hf/Queue-v0", size=15, arrival=0.6, service=0.3), 80), None, 500
    ),
    "Noisy DeepSea, size 10": Task(
        lambda: model("hf/DeepSea-v0", size=10, instance_seed=15, noise="bernoulli"), None, 400
    ),
    "Soccer 2×5": Task(lambda: model("hf/Soccer-v0", size=(2, 5), horizon=16), None, 15_000),
    "Noisy RandomGame, size 8": Task(
        lambda: model(
            "hf/RandomGame-v0", size=8, num_actions=3, instance_seed=16, noise="bernoulli"
        ),
        None,
        20_000,
    ),
}


def is_game(task):
    return isinstance(task.make(), TabularGame)


def tolerance_of(task):
    if task.tolerance is not None:
        return task.tolerance
    known = task.make()
    masks = known.legal if is_game(task) else [known.legal]
    uniform = [mask / mask.sum(axis=1, keepdims=True) for mask in masks]
    if is_game(task):
        return duality_gap(known, dict(zip(PLAYERS, uniform, strict=True))) / 10
    return (solve(known).value - evaluate(known, uniform[0])) / 20
