"""Exact answers about known models: their values, and their speed beside two other solvers'."""

import itertools
import math
import time
import tracemalloc
import warnings
from functools import partial

import gymnasium as gym
import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from benchmarks.common import model, table
from hf_agents import duality_gap, solve
from hf_envs import TabularMDP

STATES, ACTIONS, ACCURACY = 2000, 4, 1e-6


def sparse_random(rng):
    mdp = model("hf/Garnet-v0", size=STATES, branching=5)
    return sparse.csr_array(mdp.transitions.reshape(-1, STATES)), mdp.rewards


def dense_random(rng):
    return rng.dirichlet(np.ones(STATES), (STATES, ACTIONS)), rng.random((STATES, ACTIONS))


def grid(rng, goal):
    """40 × 50 cells, where one move in five slips sideways. A goal absorbs; else all cells pay."""
    row, column = np.divmod(np.arange(STATES), 50)
    moves = (-1, 0), (0, 1), (1, 0), (0, -1)
    near = np.array([(row + r).clip(0, 39) * 50 + (column + c).clip(0, 49) for r, c in moves]).T
    rewards = rng.random((STATES, ACTIONS))
    if goal:
        near[-1], rewards[:-1], rewards[-1] = STATES - 1, -1, 0
    successors = np.stack([np.roll(near, turn, axis=1) for turn in (0, 1, -1)], axis=2)
    pairs = np.arange(STATES * ACTIONS).repeat(3)
    chances = np.tile([0.8, 0.1, 0.1], STATES * ACTIONS)
    return sparse.csr_array((chances, (pairs, successors.ravel()))), rewards


def dense_ring(rng):
    """Each action drifts a little round a ring, with heavy tails, so it mixes slowly."""
    apart = (np.arange(STATES) - np.arange(STATES)[:, None, None] - np.c_[[-2, -1, 1, 2]]) % STATES
    weights = (1.0 + np.minimum(apart, STATES - apart)) ** -4
    return weights / weights.sum(axis=2, keepdims=True), rng.random((STATES, ACTIONS))


FAMILIES = {
    "Sparse, random": sparse_random,
    "Dense, random": dense_random,
    "Grid with a goal": partial(grid, goal=True),
    "Grid, random rewards": partial(grid, goal=False),
    "Dense ring": dense_ring,
}


def timed(function, least=1):
    """The least processor time of a few calls, and the result."""
    function()  # Both sides compile on first use, and which kernels depends on the model.
    times = []
    while len(times) < least or (sum(times) < 0.5 and len(times) < 10):
        began, result = time.process_time(), function()
        times.append(time.process_time() - began)
    return min(times), result


def against_quantecon(transitions, rewards, gamma):
    pairs = np.divmod(np.arange(rewards.size), ACTIONS)
    if sparse.issparse(transitions):
        theirs = DiscreteDP(rewards.ravel(), sparse.csr_matrix(transitions), gamma, *pairs)
    else:
        theirs = DiscreteDP(rewards, transitions, gamma)
    ours, best = timed(partial(solve, TabularMDP(transitions, rewards, gamma=gamma)))
    fastest, truth = timed(partial(theirs.solve, "pi"))
    method = "policy iteration"
    for name, short in (("modified policy iteration", "mpi"), ("value iteration", "vi")):
        attempt = partial(theirs.solve, short, epsilon=ACCURACY)
        each = timed(partial(attempt, max_iter=4))[0] / 4
        taken, found = timed(partial(attempt, max_iter=math.ceil(2 * fastest / each)))
        if taken < fastest and np.abs(found.v - truth.v).max() <= ACCURACY:
            method, fastest = name, taken
    return 1e3 * ours, method, 1e3 * fastest, fastest / ours, np.abs(best.values() - truth.v).max()


def against_mdpsolver(transitions, rewards, gamma):
    """Its default method, on one thread. It is given sparse models only, and its setting up is free."""
    rows = {
        name: np.reshape(np.array(column, object), rewards.shape).tolist()
        for name, column in (
            ("tranMatProbs", transitions.tolil().data),
            ("tranMatColumns", transitions.tolil().rows),
        )
    }
    times = []
    for _ in range(3):
        (theirs := mdpsolver.model()).mdp(discount=gamma, rewards=rewards.tolist(), **rows)
        began = time.process_time()
        theirs.solve(tolerance=ACCURACY, parallel=False)
        times.append(time.process_time() - began)
    ours, best = timed(partial(solve, TabularMDP(transitions, rewards, gamma=gamma)))
    return (
        1e3 * ours,
        1e3 * min(times),
        min(times) / ours,
        np.abs(best.values() - theirs.getValueVector()).max(),
    )


def sepsis():
    with warnings.catch_warnings(action="ignore"):
        dynamics = gym.make("icu_sepsis:Sepsis/ICU-Sepsis-v2").unwrapped.dynamics
    arrays = dynamics["tx_mat"], dynamics["r_mat"]
    return TabularMDP(*arrays, initial=dynamics["d_0"], terminal=[713, 714, 715])


def seasonal_usage(horizon):
    """Seconds and peak bytes to build and solve."""

    def work():
        return solve(model("hf/SeasonalInventory-v0", horizon=horizon))

    taken, _ = timed(work, 7)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([taken, peak])


def figures():
    lake = TabularMDP.from_gymnasium("FrozenLake-v1", gamma=0.99)
    drift = np.abs(solve(lake.stretch(1e6)).values() - solve(lake).values()).max()
    yield ("FrozenLake stretched to 1/(1 − gamma) = 1e8: change of any value", drift)
    total = solve(TabularMDP.from_gymnasium("FrozenLake-v1", math.inf)).value
    yield ("FrozenLake's total reward: distance from 14/17", abs(total - 14 / 17))
    yield ("ICU-Sepsis's total reward", solve(sepsis()).value)
    soccer = model("hf/Soccer-v0", gamma=0.9)
    taken, best = timed(partial(solve, soccer))
    yield ("Soccer at gamma = 0.9: duality gap", duality_gap(soccer, best.policy))
    yield ("… seconds to solve", taken)
    growth = seasonal_usage(1000) / seasonal_usage(100)
    yield ("Seasonal inventory, horizon 1,000 over 100: time", growth[0])
    yield ("… peak memory", growth[1])


def run():
    rows = [
        (name, str(gamma), *against_quantecon(*family(np.random.default_rng(0)), gamma))
        for (name, family), gamma in itertools.product(FAMILIES.items(), (0.95, 0.9999))
    ]
    header = "Model", "gamma", "`solve`, ms", "QuantEcon's fastest", "Its ms", "Ratio", "Difference"
    worst = [
        ("QuantEcon's time over ours, at worst", min(row[-2] for row in rows)),
        ("Difference from its values, at worst", max(row[-1] for row in rows)),
    ]
    others = [
        (name, str(gamma), *against_mdpsolver(*FAMILIES[name](np.random.default_rng(0)), gamma))
        for name in ("Sparse, random", "Grid with a goal", "Grid, random rewards")
        for gamma in (0.95, 0.9999)
    ]
    second = table(others, (*header[:3], "mdpsolver, ms", *header[-2:]))
    return f"{table(rows, header)}\n\n{second}\n\n{table([*worst, *figures()])}"
