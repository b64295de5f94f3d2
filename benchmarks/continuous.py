"""Continuous control: steps and seconds beside Stable-Baselines3, and tasks of our own."""

from benchmarks.control_tasks import limited
from hf_agents import Agent, estimate

# Each task's mark, and the steps within which to reach it.
CLASSIC = [
    ("CartPole-v1", 475, 3000),
    ("MountainCar-v0", -110, 5000),
    ("Acrobot-v1", -110, 5000),
    ("Acrobot-v1", -100, 15_000),
    ("Pendulum-v1", -170, 1500),
    ("MountainCarContinuous-v0", 90, 3000),
]


def mean_return(env, policy, episodes=100):
    return estimate(env, policy, episodes=episodes, seed=1).value


def own_score(make, steps, seed, episodes=100):
    """From 0 for random play to 1 for the task's own controller."""
    env = limited(task := make())
    env.action_space.seed(0)
    agent = Agent(env, seed=seed).learn(steps)
    ours, random, good = (
        mean_return(env, policy, episodes)
        for policy in (agent, lambda _: env.action_space.sample(), lambda _: task.controller())
    )
    return (ours - random) / (good - random)
