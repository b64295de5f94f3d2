"""Tasks whose states have components: the default learner beside the plain table."""

import itertools
import math
from functools import cache, partial

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from benchmarks.common import in_new_process, model, over_seeds, seconds, table
from benchmarks.factored_tasks import HELD_OUT, TUNED, UNSTRUCTURED, exact, make
from hf_agents import Agent, estimate, evaluate, solve

SEEDS, GOOD, GROWTH, MOST_EPISODES = 11, 0.95, 1.25, 30_000


def agent_for(env, share, seed, **declared):
    return Agent(env, seed=seed, learner_kwargs={"share": share}, **declared)


def episodes_until(agent, is_good):
    """The first checkpoint at which the policy is good. They are a quarter apart."""
    while agent.num_episodes < MOST_EPISODES:
        agent.learn(episodes=max(math.ceil((GROWTH - 1) * agent.num_episodes), 2))
        if is_good(agent.policy):
            return agent.num_episodes
    return math.inf


def episodes_needed(name, share, seed):
    agent = agent_for(make(name), share, seed)
    return episodes_until(agent, lambda policy: exact(name).score(policy) >= GOOD)


def both_ways(function):
    """The median with shared samples, and with the plain table."""
    return [np.median(over_seeds(partial(function, share), SEEDS)) for share in (True, False)]


def score_at_50(name, seed):
    return exact(name).score(Agent(make(name), seed=seed).learn(episodes=50).policy)


def structured_table():
    rows = []
    for name in TUNED | HELD_OUT:
        shared, plain = both_ways(partial(episodes_needed, name))
        score = np.median(over_seeds(partial(score_at_50, name), SEEDS))
        title, gain = name + " (held out)" * (name in HELD_OUT), min(plain, MOST_EPISODES) / shared
        rows.append([title, len(exact(name).states), score, shared, plain, gain])
    rows.append(["Geometric mean", "", "", "", "", np.exp(np.mean(np.log([r[-1] for r in rows])))])
    header = ["Task", "States", "Score at 50 episodes", "Episodes to 0.95", "Plain table", "Ratio"]
    return table(rows, header)


def blackjack_value(policy):
    """Exactly, for a policy that ignores the step, by following every draw of an endless deck."""
    cards = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}

    def total(hard, has_ace):
        return hard + 10 if has_ace and hard <= 11 else hard

    @cache
    def against(mine, hard, has_ace):
        if (own := total(hard, has_ace)) >= 17:
            return 1 if own > 21 else np.sign(mine - own)
        return sum(p * against(mine, hard + c, has_ace or c == 1) for c, p in cards.items())

    @cache
    def value(hard, has_ace, shown):
        if (mine := total(hard, has_ace)) > 21:
            return -1
        hit = sum(p * value(hard + c, has_ace or c == 1, shown) for c, p in cards.items())
        stick = against(mine, shown, shown == 1)
        return policy.probabilities((mine, shown, int(mine != hard))) @ [stick, hit]

    deals = itertools.product(cards.items(), repeat=3)
    return sum(p * q * r * value(a + b, 1 in (a, b), c) for (a, p), (b, q), (c, r) in deals)


def blackjack_episodes(share, seed):
    agent = agent_for("Blackjack-v1", share, seed)
    return episodes_until(agent, lambda policy: blackjack_value(policy) >= -0.06)


class OneLayout(gym.Wrapper):
    def reset(self, **_):
        return self.env.reset(seed=0)


def mini_grid():
    """A door and a key, seen as the agent's place, its heading, the key and the door."""
    env = OneLayout(gym.make("minigrid:MiniGrid-DoorKey-6x6-v0"))
    core = env.unwrapped

    def shown(_):
        door = next(cell for cell in core.grid.grid if cell and cell.type == "door")
        key = next((n for n, cell in enumerate(core.grid.grid) if cell and cell.type == "key"), 36)
        return np.array([*core.agent_pos, core.agent_dir, key, door.is_open + 2 * door.is_locked])

    env = TransformObservation(env, shown, spaces.MultiDiscrete([6, 6, 4, 37, 3]))
    return gym.wrappers.TimeLimit(gym.wrappers.TransformReward(env, np.sign), 100)


def mini_grid_episodes(share, seed):
    agent, env = agent_for(mini_grid(), share, seed), mini_grid()
    return episodes_until(agent, lambda policy: estimate(env, policy, episodes=2).value > 0)


def unstructured_table():
    runs = {name: partial(episodes_needed, name) for name in UNSTRUCTURED}
    runs |= {
        "MiniGrid, to reach the goal": mini_grid_episodes,
        "Blackjack, to −0.06": blackjack_episodes,
    }
    medians = {name: both_ways(function) for name, function in runs.items()}
    rows = [[name, shared, plain, shared / plain] for name, (shared, plain) in medians.items()]
    return table(rows, ["Task", "Episodes to 0.95", "Plain table", "Ours over the table's"])


def thirty_machines(seed):
    """The gain over random play, as a share of what rebooting the first machine that is down gains."""
    env, rng = gym.make("hf/SysAdmin-v0", size=30), np.random.default_rng(0)
    policies = (
        Agent(env, seed=seed).learn(episodes=200),
        lambda up: np.append(up, 0).argmin(),
        lambda _: rng.integers(31),
    )
    ours, rule, random = (estimate(env, each, episodes=300, seed=0).value for each in policies)
    return (ours - random) / (rule - random)


def taxi_steps(heeds_mask, share, seed):
    env, known = gym.make("Taxi-v4"), model("Taxi-v4")
    parts = np.array([[*env.unwrapped.decode(state)] for state in range(500)])
    env = TransformObservation(env, parts.__getitem__, spaces.MultiDiscrete([5, 5, 5, 4]))
    agent, best = (
        agent_for(env if heeds_mask else WithoutInfo(env), share, seed),
        solve(known).value,
    )
    while not agent.num_timesteps or evaluate(known, agent.probabilities(parts)) < best - 1:
        agent.learn(max(agent.num_timesteps // 10, 200))
    return agent.num_timesteps


class WithoutInfo(gym.Wrapper):
    def reset(self, **options):
        return self.env.reset(**options)[0], {}

    def step(self, action):
        return *self.env.step(action)[:4], {}


def time_ratio(env, steps):
    agents = [agent_for(env, share, 0) for share in (True, False)]
    return np.divide(*(seconds(lambda own=own: own.learn(steps).policy) for own in agents))


def episodes_to_prove(share, seed):
    env = gym.make("hf/SysAdmin-v0", size=4, max_episode_steps=10)
    return agent_for(env, share, seed, reward_range=(-0.5, 4)).learn(epsilon=4).num_episodes


def other_table():
    runs = over_seeds(partial(in_new_process, "factored", "thirty_machines"), SEEDS)
    shares, peaks = np.transpose(runs)
    rows = [
        (
            "30 machines, 200 episodes: gain over that of rebooting the first that is down",
            np.median(shares),
        ),
        ("… at worst", min(shares)),
        ("… peak MB", max(peaks)),
    ]
    pairs = {
        "Taxi as four components: steps to come within 1": partial(taxi_steps, False),
        "Taxi with its mask": partial(taxi_steps, True),
        "Four machines for 10 steps: episodes to prove a gap of 4": episodes_to_prove,
    }
    for what, function in pairs.items():
        rows += zip((what, "… with the plain table"), both_ways(function), strict=True)
    long_runs = {
        "ten machines": "hf/SysAdmin-v0",
        "the queues": "hf/QueueNetwork-v0",
        "Blackjack": "Blackjack-v1",
        "30 machines": gym.make("hf/SysAdmin-v0", size=30),
    }
    time_ratio("hf/SysAdmin-v0", 500)  # Compiles.
    rows += [
        (f"200,000 steps of {name}: time over the plain table's", time_ratio(env, 200_000))
        for name, env in long_runs.items()
    ]
    return table(rows)


def run():
    return "\n\n".join([structured_table(), unstructured_table(), other_table()])
