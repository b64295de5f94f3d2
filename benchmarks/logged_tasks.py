"""Random tasks after Laroche, Trichelair & Tachet des Combes (2019), their logs, and two baselines.

It is all plain NumPy, so that the truth owes nothing to the package.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

STATES, ACTIONS, SUCCESSORS, GAMMA, CUT = 50, 4, 4, 0.95, 50


def q_values(moves, rewards, policy):
    """The policy's Q-values. `moves` leaves out the probability of termination."""
    chain = np.einsum("sa,sat->st", policy, moves)
    values = np.linalg.solve(np.eye(len(chain)) - GAMMA * chain, (policy * rewards).sum(axis=1))
    return rewards + GAMMA * moves @ values


def iterated(moves, rewards, improve, policy):
    for _ in range(50):
        policy, last = improve(q_values(moves, rewards, policy)), policy
        if np.allclose(policy, last):
            break
    return policy


def greedy(q):
    return np.eye(q.shape[1])[q.round(12).argmax(axis=1)]


class Task:
    """The goal pays 1 and ends the episode. It is the state that is hardest to reach from state 0."""

    def __init__(self, seed, states=STATES, actions=ACTIONS, successors=SUCCESSORS):
        self.rng = rng = np.random.default_rng([seed, 2019])
        self.chances = np.zeros((states, actions, states))
        for row in self.chances.reshape(-1, states):
            row[rng.choice(states, successors, replace=False)] = rng.dirichlet(np.ones(successors))
        self.uniform = np.full((states, actions), 1 / actions)
        reach = np.zeros((states, states))  # From each state, of each goal.
        for _ in range(60):
            np.fill_diagonal(reach, 1 / GAMMA)
            reach = GAMMA * (self.chances @ reach).max(axis=1)
        self.goal = 1 + np.where(reach[0] > GAMMA**CUT, reach[0], np.inf)[1:].argmin()
        self.rewards = self.chances[:, :, self.goal]
        self.moves = self.chances * (np.arange(states) != self.goal)
        self.best = iterated(self.moves, self.rewards, greedy, self.uniform)

    def value(self, policy):
        return float(q_values(self.moves, self.rewards, policy)[0] @ policy[0])

    def softened(self, share=0.7):
        """The softmax of the true Q that is this share of the way from random to best."""
        q, low = q_values(self.moves, self.rewards, self.best), self.value(self.uniform)
        wanted = low + share * (self.value(self.best) - low)
        return softmax(q * brentq(lambda b: self.value(softmax(q * b, 1)) - wanted, 0, 1e6), 1)

    def log(self, policy, episodes, first=0, cut=CUT):
        def drawn(chances):
            return (chances.cumsum(axis=1)[:, :-1] < self.rng.random((len(chances), 1))).sum(axis=1)

        running, states, parts = first + np.arange(episodes), np.zeros(episodes, int), []
        for step in range(cut):
            actions = drawn(policy[states])
            after = drawn(self.chances[states, actions])
            ended = after == self.goal
            parts.append(
                (running, states, actions, ended * 1.0, after, ended, ~ended & (step == cut - 1))
            )
            running, states = running[~ended], after[~ended]
        columns = list(map(np.concatenate, zip(*parts, strict=True)))
        order = columns[0].argsort(kind="stable")
        names = "episode", "state", "action", "reward", "next_state", "terminated", "truncated"
        return {name: column[order] for name, column in zip(names, columns, strict=True)}

    def learners_log(self, episodes, rounds=8, cut=CUT):
        """A log from a behaviour policy that learns, ε-greedily, and that policy's mean value."""
        policy, log, values = self.uniform, None, []
        for first in range(0, episodes, episodes // rounds):
            more = self.log(policy, episodes // rounds, first, cut)
            log = {name: np.append(log[name], more[name]) for name in more} if log else more
            values.append(self.value(policy))
            policy = 0.8 * self.empirical_policy(log) + 0.2 * self.uniform
        return log, float(np.mean(values))

    def fitted(self, log):
        """The visits of each pair, and the empirical model, in which an untried pair ends."""
        counts = np.zeros(self.chances.shape)
        np.add.at(counts, (log["state"], log["action"], log["next_state"]), 1)
        visits = counts.sum(axis=2)
        chances = counts / np.maximum(visits, 1)[:, :, None]
        return visits, chances * (np.arange(len(visits)) != self.goal), chances[:, :, self.goal]

    def empirical_policy(self, log):
        return iterated(*self.fitted(log)[1:], greedy, self.uniform)

    def spibb_policy(self, log, behaviour, threshold):
        """SPIBB: rare pairs keep the behaviour policy's probabilities; the best pair gets the rest."""
        visits, *model = self.fitted(log)
        rare = visits < threshold

        def improve(q):
            free = (behaviour * ~rare).sum(axis=1, keepdims=True)
            return behaviour * rare + free * greedy(np.where(rare, -1, q))

        return iterated(*model, improve, behaviour)

    def table(self, agent):
        """An agent's policy, asked state by state."""
        actions, _ = agent.predict(np.arange(len(self.uniform)))
        return np.eye(self.uniform.shape[1])[actions]
