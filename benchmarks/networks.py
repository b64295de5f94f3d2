"""Draws the README's picture with `compare`, and times the scoring of networks."""

from stable_baselines3 import A2C, DQN, PPO

from benchmarks.common import DOCS, seconds, table
from hf_agents import Comparison, compare

SEEDS, EPISODES = 5, 20


def draw():
    options = {"seeds": SEEDS, "eval_episodes": EPISODES, "jobs": 2}
    ours = compare("CartPole-v1", {"hf-agents": "horizon-free"}, total_timesteps=3000, **options)
    theirs = compare("CartPole-v1", [PPO, A2C, DQN], total_timesteps=40_000, **options)
    figure = Comparison(ours.rows + theirs.rows, 1, frozenset()).plot("return", "timesteps")
    figure.set_size_inches(7, 3.3)
    figure.axes[0].set(xlim=(50, 40_000), title="")
    figure.suptitle("CartPole-v1, with each library's defaults: medians and ranges of five seeds")
    figure.savefig(DOCS / "cartpole.png", dpi=110)


def scoring_over_training(task, learner):
    found = []
    whole = seconds(lambda: found.append(compare(task, learner, total_timesteps=20_000, seeds=1)))
    training = found[0].rows[-1]["seconds"]
    return (whole - training) / training


def run():
    draw()
    tasks, learners = ("FrozenLake-v1", "CartPole-v1", "Acrobot-v1"), ("ppo", "a2c", "dqn")
    rows = [[task, *(scoring_over_training(task, each) for each in learners)] for task in tasks]
    return table(rows, ["Time to score, over time to train", *learners])
