"""How often any state's bounds are ever wrong, at any step, against plain backward induction.

The models are entered through a corridor, so most states cannot occur at early steps. Their
`value_range` is the tightest for where they can, and so is false elsewhere.
"""

import numpy as np

from benchmarks.common import DOCS, over_seeds, table
from hf_agents import Agent, SelfPlay
from hf_envs import TabularGame, TabularMDP

CHECKS = (1, 10, 100, 1000, 10_000)
DELTA = 0.5
PLAYERS = ("player_0", "player_1")
KINDS = {  # The players, the horizon or None for a short one, the discount, and the runs.
    "MDPs": (1, None, 1.0, 300),
    "MDPs with a discount and a horizon": (1, None, 0.8, 100),
    "MDPs with a discount alone": (1, np.inf, 0.8, 100),
    "step-dependent agents": (1, None, 1.0, 100),
    "MDPs of 2,500 steps, planned in blocks": (1, 2500, 1.0, 20),
    "games": (2, None, 1.0, 100),
    "games with a discount alone": (2, np.inf, 0.8, 30),
}
_FOR_EVER = 130  # Steps after which a discount of 0.8 leaves under 1e-12.


def random_arrays(rng, players):
    """Of shapes (S, A, B, S) and (S, A, B). A state leads at most one state further."""
    size, actions = rng.integers(2, 7), (rng.integers(1, 4), rng.integers(1, players + 1))
    transitions = rng.dirichlet(np.full(size, rng.choice([0.2, 1])), (size, *actions)) + 1e-3
    transitions *= np.tri(size, k=1)[:, None, None]
    if rng.random() < 0.3:  # Never back, so that early states cannot occur late.
        transitions *= np.eye(size)[np.minimum(np.arange(size) + 1, size - 1)][:, None, None]
    rewards = rng.uniform(rng.choice([-1, 0]), 1, (size, *actions)) * rng.choice([-1, 1])
    rewards *= rng.random(rewards.shape) < 0.7
    rewards[rng.choice([0, -1])] *= rng.choice([1, 20])
    return transitions / transitions.sum(axis=-1, keepdims=True), rewards


def induction(transitions, rewards, steps, gamma, choose):
    """The values at each step, where `choose(q, step)` turns Q-values (S, A, B) into values."""
    values = [np.zeros(len(rewards))]
    for step in reversed(range(steps)):
        values.append(choose(rewards + gamma * transitions @ values[-1], step))
    return np.array(values[:0:-1])


def tightest_range(transitions, rewards, steps, gamma, infinite):
    """Over the states and steps that can occur."""
    here, reachable = np.arange(len(rewards)) == 0, []
    for _ in range(steps):
        reachable.append(here)
        here = transitions[here].any(axis=(0, 1, 2))
    low, high = (
        induction(transitions, rewards, steps, gamma, lambda q, _, f=f: f(q, axis=(1, 2)))
        for f in (np.min, np.max)
    )
    where = (0, np.any(reachable, axis=0)) if infinite else np.array(reachable)
    return low[where].min() - 1e-9, high[where].max() + 1e-9


def ever_wrong(seed, kind, checks=CHECKS):
    players, horizon, gamma, _ = KINDS[kind]
    rng, infinite = np.random.default_rng([seed, list(KINDS).index(kind)]), horizon == np.inf
    transitions, rewards = random_arrays(rng, players)
    steps = _FOR_EVER if infinite else horizon or int(rng.integers(1, 9))
    arrays = (transitions, rewards) if players == 2 else (transitions[:, :, 0], rewards[..., 0])
    model = (TabularMDP, TabularGame)[players - 1](*arrays, horizon or steps, gamma=gamma)
    agent = (Agent, SelfPlay)[players - 1](
        model.with_noise("uniform") if rng.random() < 0.5 else model,
        value_range=tightest_range(transitions, rewards, steps, gamma, infinite),
        step_dependent=kind == "step-dependent agents",
        delta=DELTA,
        seed=seed,
    )
    if rng.random() < 0.5:
        agent.deterministic_steps, agent.min_probability = False, None
    states, epsilon = np.arange(len(rewards)), rng.choice([None, 1e-9])
    shown = [0] if infinite else np.unique(np.linspace(0, steps - 1, 8).astype(int))

    def secured(q, step):
        chances = agent.probabilities(
            states, step, **({"player": PLAYERS[0]} if players == 2 else {})
        )
        return np.einsum("sa,sab->sb", chances, q).min(axis=1)

    def conceded(q, step):
        chances = agent.probabilities(states, step, player=PLAYERS[1]) if players == 2 else 1
        return (q * np.reshape(chances, (-1, 1, q.shape[2]))).sum(axis=2).max(axis=1)

    for episodes in checks:
        agent.learn(episodes=max(episodes - agent.num_episodes, 1), epsilon=epsilon)
        low, high = (induction(transitions, rewards, steps, gamma, f) for f in (secured, conceded))
        for step in shown:
            lower, _, upper = agent.values(states, step)
            if (lower > low[step] + 1e-8).any() or (upper < high[step] - 1e-8).any():
                return True
    return False


def draw():
    """The picture of the README and of docs/values.md."""
    agent = Agent("FrozenLake-v1", gamma=0.95, seed=0).learn(epsilon=0.05)
    agent.plot().savefig(DOCS / "values.png")


def run():
    draw()
    return table(
        (
            f"Runs ever wrong, of {runs} on {kind}",
            sum(over_seeds(lambda seed, kind=kind: ever_wrong(seed, kind), runs)),
        )
        for kind, (*_, runs) in KINDS.items()
    )
