"""Families in which an estimate easily goes wrong. Each run returns estimates with their true values.

The truth comes from a model or a closed form, or for CartPole from 4,000 episodes of its own.
"""

import math
from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit, TransformObservation

from benchmarks.common import model, told_only
from benchmarks.log_families import inventory
from hf_agents import Agent, estimate, evaluate, solve
from hf_envs import TabularEnv, TabularGame, TabularMDP

SIZE = 6  # Bins for each of CartPole's coordinates.


def known_model(name, options, budget, seed):
    known = model(name, **options)
    agent = told_only(known, {}, seed).learn(**budget)
    truth = solve(known).value if isinstance(known, TabularGame) else evaluate(known, agent)
    return [(agent.estimate(), truth)]


def taxi(steps, seed):
    """In Gymnasium's own environment, whose masks are only advice."""
    agent = Agent("Taxi-v4", seed=seed).learn(steps)
    return [(agent.estimate(), evaluate(model("Taxi-v4"), agent))]


def contexts(seed, size=2000):
    """One step, in a context that has seldom been seen before."""
    clicks = np.random.default_rng(seed).beta([1, 2, 1], [4, 3, 3], (size, 3))
    outcomes = [[[(p, 0, 1, True), (1 - p, 0, 0, True)] for p in row] for row in clicks]
    known = TabularMDP.from_outcomes(outcomes, 1, initial=np.full(size, 1 / size))
    agent = told_only(known, {}, seed).learn(episodes=1000)
    return [(agent.estimate(), clicks[np.arange(size), agent.predict(np.arange(size))[0]].mean())]


def cell_of(observations):
    ends = np.array([2.4, 3, 0.21, 3.5])
    bins = np.clip((observations + ends) / (2 * ends) * SIZE, 0, SIZE - 1).astype(int)
    return bins @ SIZE ** np.arange(4)


def binned_cart_pole(seed, episodes=4000):
    env = TransformObservation(gym.make("CartPole-v1"), cell_of, gym.spaces.Discrete(SIZE**4))
    agent, poles = Agent(env, seed=seed).learn(2000), gym.make_vec("CartPole-v1", episodes)
    observations, running, total = poles.reset(seed=seed)[0], np.ones(episodes, bool), 0
    for step in range(500):
        cells, where = np.unique(cell_of(observations), return_inverse=True)
        total += running.mean()
        actions = agent.probabilities(cells, step).argmax(axis=1)[where]
        observations, _, terminated, _, _ = poles.step(actions)
        if not (running := running & ~terminated).any():
            break
    return [(agent.estimate(), total)]


def partly_observed(seed):
    """A Garnet whose states show only in groups of three."""
    known = model("hf/Garnet-v0")
    groups = np.arange(known.num_states) // 3
    space = gym.spaces.Discrete(groups[-1] + 1)
    agent = Agent(TransformObservation(TabularEnv(known), groups.__getitem__, space), seed=seed)
    agent.learn(episodes=100)
    table = [agent.probabilities(groups, step) for step in range(known.horizon)]
    return [(agent.estimate(), evaluate(known, np.array(table)))]


def plain_call(seed):
    known = model("hf/SeasonalInventory-v0")
    agent = Agent(known, seed=seed).learn(episodes=300)
    found, plain = agent.estimate(), agent.predict(np.arange(known.num_states))[0]
    return [(found, evaluate(known, agent)), (found.stateless, evaluate(known, plain))]


def cut_with_no_horizon(seed):
    """The wrapper hides the model, so the returns must serve."""
    env = gym.Wrapper(TimeLimit(gym.make("FrozenLake-v1", max_episode_steps=-1), 40))
    agent = Agent(env, horizon=math.inf, seed=seed).learn(episodes=200)
    return [
        (agent.estimate(), evaluate(TabularMDP.from_gymnasium("FrozenLake-v1", math.inf), agent))
    ]


def delivery(limit, seed):
    """Five legs at one of three speeds, where a crash costs 1. States 5 and 6 end the episode."""
    moves, rewards, costs = np.zeros((3, 7, 3, 7))
    moves[5, :, 5] = moves[6, :, 6] = rewards[4, :, 5] = costs[:5, :, 6] = 1
    for leg in range(5):
        for speed, (goes, crashes) in enumerate(((0.4, 0.001), (0.6, 0.02), (0.9, 0.06))):
            moves[leg, speed, [leg + 1, 6, leg]] = goes, crashes, 1 - goes - crashes
    known = TabularMDP(moves, rewards, 10, terminal=[5, 6], costs=costs)
    agent = Agent(known, cost_limit=limit, cost_range=(0, 1), seed=seed).learn(episodes=30)
    return [(cost_in(agent), evaluate(TabularMDP(moves, costs, 10, terminal=[5, 6]), agent))]


def cost_in(agent):
    figures = agent.report().figures
    return type(agent.estimate())(figures["cost"], figures["cost_low"], figures["cost_high"])


def no_action_matters(rows_for_a_pair, steps, seed, states=40, actions=4):
    """By turns the reward is a fair coin, a rare click or normal. Actions do choose the successor."""
    rng, episodes = np.random.default_rng(seed), rows_for_a_pair * states * actions // steps
    successors = rng.integers(states, size=(states, actions))
    played = rng.integers(actions, size=(episodes, steps))
    visited = rng.integers(states, size=(episodes, steps + 1))
    for step in range(steps):
        visited[:, step + 1] = successors[visited[:, step], played[:, step]]
    mean = (0.5, 0.1, 0.5)[seed % 3]
    rewards = rng.normal(mean, 1, played.size) if seed % 3 == 2 else rng.random(played.size) < mean
    log = {
        "episode": np.repeat(np.arange(episodes), steps),
        "state": visited[:, :-1].ravel(),
        "action": played.ravel(),
        "reward": rewards * 1.0,
        "next_state": visited[:, 1:].ravel(),
        "terminated": np.full(played.size, steps == 1),
    }
    agent = Agent(log, horizon=steps)
    return [(agent.estimate(), mean * steps), (agent.estimate("behaviour"), 0)]


def one_step_log(states, actions, rewards, **more):
    ends = np.ones(len(states), bool)
    columns = {"state": states, "action": actions, "reward": rewards * 1.0, "terminated": ends}
    return {"episode": np.arange(len(states)), **columns, **more}


def lacking_actions(share, declared, seed, rows=3000):
    """A new rule plays what the log never did, for a share of the visitors."""
    rng = np.random.default_rng(seed)
    clicks, shares = rng.random((5, 2)), np.append(np.full(4, (1 - share) / 4), share)
    states = rng.choice(5, rows, p=shares)
    actions = rng.integers(2, size=rows) * (states < 4)
    log = one_step_log(states, actions, rng.random(rows) < clicks[states, actions])
    behaviour = shares @ np.append(clicks[:4].mean(axis=1), clicks[4, 0])
    found = [estimate(log, [1] * 5, against=other, **declared) for other in (None, "behaviour")]
    return list(zip(found, (shares @ clicks[:, 1], shares @ clicks[:, 1] - behaviour), strict=True))


def cut_log(hazard, limit, tells_successors, seed):
    """Episodes of an inventory leave the data at random, or at a short time limit."""
    rng = np.random.default_rng(seed)
    family = inventory(rng)
    family.cut, behaviour = limit, family.behaviour("good")
    log = family.log(behaviour, 600, rng)
    steps = np.arange(len(log["episode"])) - np.searchsorted(log["episode"], log["episode"])
    kept = steps < rng.geometric(hazard, 600)[log["episode"]]
    log = {
        name: column[kept]
        for name, column in log.items()
        if name != "next_state" or tells_successors
    }
    agent = Agent(log, gamma=family.gamma)
    truth = family.value(family.table(agent))
    return [
        (agent.estimate(), truth),
        (agent.estimate("behaviour"), truth - family.value(behaviour)),
    ]


def cut_ab_test(seed, episodes=400, steps=20, gamma=0.9):
    """Each episode keeps to one action. The second climbs to a state that pays, in four steps."""
    rng, arms = np.random.default_rng(seed), np.arange(episodes) % 2
    states = np.minimum(np.arange(steps + 1), 4) * arms[:, None]
    log = {
        "episode": np.repeat(np.arange(episodes), steps),
        "state": states[:, :-1].ravel(),
        "action": np.repeat(arms, steps),
        "reward": rng.normal(states[:, :-1] == 4, 0.5).ravel(),
        "next_state": states[:, 1:].ravel(),
        "terminated": np.zeros(episodes * steps, bool),
    }
    found = estimate(log, [1] * 5, against="behaviour", gamma=gamma)
    return [(found, gamma**4 / (1 - gamma) / 2)]


def logged_costs(seed, rows=3000):
    """The more an action pays, the more it costs, and each pair has about 25 rows."""
    rng = np.random.default_rng(seed)
    pays = rng.uniform(0.3, 0.7, (30, 4))
    costs = pays / 2 + rng.uniform(-0.03, 0.03, pays.shape)
    states, actions = rng.integers(30, size=rows), rng.integers(4, size=rows)
    rewards, spent = (rng.random(rows) < each[states, actions] for each in (pays, costs))
    agent = Agent(one_step_log(states, actions, rewards, cost=spent * 1.0), cost_limit=0.22)
    policy = agent.probabilities(np.arange(30))
    return [
        (cost_in(agent), (policy * costs).mean() * 4),
        (agent.estimate(), (policy * pays).mean() * 4),
    ]


def finds_a_real_effect(seed, rows=5000):
    """Whether the improvement is significant, where one of three actions adds 0.4 deviations."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(20, size=rows), rng.integers(3, size=rows)
    rewards = rng.normal(0.4 * (actions == rng.integers(3, size=20)[states]))
    return Agent(one_step_log(states, actions, rewards)).estimate("behaviour").low > 0


def _known(name, episodes, **options):
    return f"{name}, {episodes:,} episodes", partial(
        known_model, name, options, {"episodes": episodes}
    )


ONLINE = dict(
    [
        _known("FrozenLake-v1", 1000),
        _known("FrozenLake8x8-v1", 1000),
        _known("CliffWalking-v1", 50, is_slippery=True, max_episode_steps=200),
        _known("Taxi-v4", 400, is_rainy=True),
        _known("hf/Inventory-v0", 300),
        _known("hf/Garnet-v0", 100),
        _known("hf/StayAlive-v0", 300),
        _known("hf/Soccer-v0", 2000),
        _known("FrozenLake-v1", 5),
        _known("FrozenLake8x8-v1", 20),
        _known("hf/Inventory-v0", 3),
    ]
) | {
    "Many starts: Taxi-v4, 1,000 steps": partial(taxi, 1000),
    "Many starts: Taxi-v4, 3,000 steps": partial(taxi, 3000),
    "Many starts: 2,000 contexts, 1,000 episodes": contexts,
    "Binned CartPole, 2,000 steps": binned_cart_pole,
    "A partly observed Garnet, 100 episodes": partly_observed,
    "hf/SeasonalInventory-v0, with and without the state": plain_call,
    "FrozenLake with no horizon, cut at 40 steps": cut_with_no_horizon,
    "The cost of a delivery, limited to 0.12": partial(delivery, 0.12),
    "The cost of a delivery, limited to 0.02": partial(delivery, 0.02),
}
LOGGED = {
    f"No action matters: {rows} row{'s' * (rows > 1)} a pair, {name}": partial(
        no_action_matters, rows, steps
    )
    for name, steps in (("one step", 1), ("five steps", 5))
    for rows in (1, 3, 10, 100)
} | {
    "Lacks an action for 3% of visitors": partial(lacking_actions, 0.03, {}),
    "… for 30%": partial(lacking_actions, 0.3, {}),
    "… for 30%, with a range": partial(lacking_actions, 0.3, {"reward_range": (0, 1)}),
    "Cut at random, with `next_state`": partial(cut_log, 0.2, 100, True),
    "Cut at random, without it": partial(cut_log, 0.2, 100, False),
    "Cut at 8 steps, with `next_state`": partial(cut_log, 1e-9, 8, True),
    "Cut at 8 steps, without it": partial(cut_log, 1e-9, 8, False),
    "An A/B test, cut at 20 steps": cut_ab_test,
    "Cost and reward under a limit": logged_costs,
}
