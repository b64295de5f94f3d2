"""The best policy within a limit on cost: how often it is proved safe, and what it is worth."""

import itertools

import gymnasium as gym
import numpy as np
from scipy import optimize, sparse

from benchmarks.common import model, over_seeds, seconds, table
from hf_agents import Agent, certify, evaluate, solve
from hf_envs import AddCost, TabularEnv, TabularMDP

SEEDS, EPISODES, RUNS = 20, 30_000, 200


def with_costs(base, costs, rewards=None):
    rewards = base.rewards if rewards is None else rewards
    options = {"initial": base.initial, "terminal": base.terminal, "gamma": base.gamma}
    return TabularMDP(base.transitions, rewards, base.horizon, costs=costs, **options)


def lake():
    """A hole costs 1."""
    base, entering = model("FrozenLake-v1"), np.zeros((2, 16, 4, 16))
    entering[0, ..., 15] = entering[1, ..., [5, 7, 11, 12]] = 1
    return with_costs(base, entering[1], entering[0]), 0.05, (0, 1)


def fuel():
    """A random task in which every step burns fuel, and the better actions burn more."""
    base, rng = model("hf/Garnet-v0"), np.random.default_rng(0)
    costs = 0.6 * base.rewards + 0.4 * rng.random(base.rewards.shape)
    mdp = with_costs(base, costs)
    free = solve(mdp, cost_limit=1e9).cost
    return mdp, 0.85 * free, (0, base.horizon)


def machine():
    """Run gently or hard, or repair. Wear builds up, and the last stage can end in a breakdown."""
    moves, rewards, costs = np.zeros((7, 3, 7)), np.zeros((7, 3)), np.zeros((7, 3, 7))
    for wear in range(6):
        for action, (pay, wearing) in enumerate(((1, 0.1), (2, 0.4))):
            breaks = 0.002 * wear**2 * (1 + 2 * action)
            moves[wear, action, wear] += (1 - breaks) * (1 - wearing)
            moves[wear, action, min(wear + 1, 5)] += (1 - breaks) * wearing
            moves[wear, action, 6], rewards[wear, action] = breaks, pay
        moves[wear, 2, 0], rewards[wear, 2] = 1, -3
    costs[..., 6] = 1
    return TabularMDP(moves, rewards, 30, terminal=[6], costs=costs), 0.05, (0, 1)


def server():
    """A discounted queue that loses jobs when it is full. Serving quickly is dear."""
    moves, costs = np.zeros((6, 2, 6)), np.zeros((6, 2))
    for length, (action, rate) in itertools.product(range(6), enumerate((0.2, 0.6))):
        moves[length, action, min(length + 1, 5)] += 0.4
        moves[length, action, max(length - 1, 0)] += rate
        moves[length, action, length] += 0.6 - rate
    costs[5] = 0.4
    return TabularMDP(moves, [[1, 0]] * 6, gamma=0.9, costs=costs), 0.2, (0, 4)


TASKS = {"FrozenLake": lake, "Fuel at every step": fuel, "Machine": machine, "Queue": server}


def cost_of(mdp, policy):
    return evaluate(with_costs(mdp, None, mdp.costs), policy)


def by_linear_program(mdp, limit):
    """The optimum over occupancies, by HiGHS. None if no policy keeps the limit."""
    size, actions, steps = mdp.num_states, mdp.num_actions, mdp.horizon or 1
    axes = (steps, size * actions)
    moves = (
        np.broadcast_to(mdp.transitions, (steps, size, actions, size)).reshape(*axes, size).copy()
    )
    moves[..., mdp.terminal] = 0
    leaving = sparse.kron(sparse.eye(steps * size), np.ones((1, actions)))
    arriving = mdp.gamma * sparse.block_diag([each.T for each in moves])
    later = sparse.eye(steps * size, k=-size) if mdp.horizon else sparse.eye(size)
    rewards, costs = (
        np.broadcast_to(each, (steps, size, actions)).ravel() for each in (mdp.rewards, mdp.costs)
    )
    start = np.append(mdp.initial, np.zeros((steps - 1) * size))
    found = optimize.linprog(-rewards, [costs], [limit], leaving - later @ arriving, start)
    return -found.fun if found.success else None


def learned(name, seed, limit=None):
    mdp, own, limits = TASKS[name]()
    agent = Agent(mdp, cost_limit=limit or own, cost_range=limits, seed=seed)
    return mdp, agent.learn(episodes=EPISODES)


def scores(name, seed):
    mdp, agent = learned(name, seed)
    figures = agent.certificate().safe, agent.policy.is_stationary
    return *figures, evaluate(mdp, agent.policy), cost_of(mdp, agent.policy)


def best_penalty(name):
    """The best value within the limit that any fixed penalty gives, tuned with the true model."""
    mdp, limit, _ = TASKS[name]()
    policies = [
        solve(with_costs(mdp, None, mdp.rewards - price * mdp.costs)).policy
        for price in np.geomspace(0.01, 1000, 200)
    ]
    return max(evaluate(mdp, each) for each in policies if cost_of(mdp, each) <= limit)


def task_row(name):
    mdp, limit, _ = TASKS[name]()
    safe, stationary, values, costs = np.array(over_seeds(lambda s: scores(name, s), SEEDS)).T
    tighter = by_linear_program(mdp, 0.7 * limit)
    return [
        name,
        limit,
        f"{safe.sum():.0f}, {stationary.sum():.0f}",
        costs.max(),
        np.median(values),
        values.min(),
        solve(mdp, cost_limit=limit).value,
        "none" if tighter is None else tighter,
        best_penalty(name),
    ]


def falsely_safe(seed):
    """Every policy is over the limit: just over it, or for odd seeds through one rare, large cost."""
    chance, cost = (0.000501, 100) if seed % 2 else (0.0501, 1)
    moves, costs = np.array([[[0, 1 - chance, chance]]] * 3), np.array([[[0, 0, cost]]] * 3)
    mdp = TabularMDP(moves, np.zeros((3, 1)), 1, costs=costs)
    terms = {"cost_limit": 0.05, "cost_range": (0, cost), "seed": seed}
    if seed % 4 < 2:
        return certify(mdp, [0] * 3, episodes=1000, **terms).safe
    agent = Agent(mdp, **terms)
    return any(agent.learn(episodes=more).certificate().safe for more in (100, 1000, 10_000))


def time_ratio(make, episodes):
    def learn(**terms):
        return seconds(
            lambda: Agent(make(), seed=0, **terms).learn(episodes=episodes).certificate()
        )

    terms = {"cost_limit": 0.05, "cost_range": (0, 1)}
    learn(**terms), learn()  # Compiles.
    return learn(**terms) / learn()


def stepped_lake():
    return AddCost(gym.make("FrozenLake-v1"), lambda _, reward, ended, __: ended and not reward)


def run():
    header = ["Task", "Limit", "Safe, stationary", "Highest cost", "Median value", "Least value"]
    header += ["Optimum", "… within 0.7 of the limit", "Best fixed penalty"]
    mdp, _, _ = lake()
    loose = np.median(
        over_seeds(lambda s: evaluate(mdp, learned("FrozenLake", s, 0.5)[1].policy), 6)
    )
    free = Agent(mdp, seed=0).learn(episodes=EPISODES).policy
    rows = [
        (
            "FrozenLake with a limit that does not bind: value over that with none",
            loose / evaluate(mdp, free),
        ),
        (f"Runs of {RUNS} called safe while over the limit", sum(over_seeds(falsely_safe, RUNS))),
        (
            "Time over that with no limit, in Gymnasium's FrozenLake",
            time_ratio(stepped_lake, 10_000),
        ),
        ("… and in its simulated model", time_ratio(lambda: TabularEnv(mdp), EPISODES)),
    ]
    return f"{table([task_row(name) for name in TASKS], header)}\n\n{table(rows)}"
