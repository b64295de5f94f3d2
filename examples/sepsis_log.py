"""Offline RL: learn from a log of ICU-Sepsis's expert, and score the result on the true model."""

import gymnasium as gym
import numpy as np

from hf_agents import Agent, Log, certify

PATIENTS, GAMMA, DEATH, SURVIVAL = 30_000, 0.999, 713, 714

icu = gym.make("icu_sepsis:Sepsis/ICU-Sepsis-v2").unwrapped
moves, starts, expert = icu.dynamics["tx_mat"], icu.dynamics["d_0"], icu.expert_policy
rng = np.random.default_rng(0)


def drawn(chances):
    sums = chances.cumsum(axis=1)
    return (sums < rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)


def survival(policy, gamma=1):
    chain = np.einsum("sa,sat->st", policy, moves)[:DEATH]
    return starts[:DEATH] @ np.linalg.solve(
        np.eye(DEATH) - gamma * chain[:, :DEATH], chain[:, SURVIVAL]
    )


# All the patients are treated side by side, so their rows are interleaved.
steps, patients, states = [], np.arange(PATIENTS), rng.choice(len(starts), PATIENTS, p=starts)
while len(patients):
    actions = drawn(expert[states])
    after = drawn(moves[states, actions])
    steps.append((patients, states, actions, after == SURVIVAL, after >= DEATH))
    patients, states = patients[after < DEATH], after[after < DEATH]
columns = map(np.concatenate, zip(*steps, strict=True))
log = Log(dict(zip(("episode", "state", "action", "reward", "terminated"), columns, strict=True)))

terms = {"gamma": GAMMA, "reward_range": (0, 1), "value_range": (0, 1), "return_range": (0, 1)}
agent = Agent(log, **terms).learn()
print(agent.report())
print("The expert's own policy:", certify(log, expert, fixed_in_advance=True, **terms))

learned = np.eye(expert.shape[1])[agent.predict(np.arange(len(starts)))[0]]
print(f"True survival: {survival(learned):.3f} against the expert's {survival(expert):.3f}")
