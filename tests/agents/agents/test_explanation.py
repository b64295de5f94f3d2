import re

import pytest

from benchmarks.common import told_only
from hf_agents import Agent
from tests.support import UNIT, model


def parts_of(agent):
    text = agent.explain()
    parts = [
        float(re.search(rf"(\S+)  {cause}", text)[1])
        for cause in ("untried", "outcomes", "sampling")
    ]
    assert sum(parts) == pytest.approx(agent.certificate().gap, rel=2e-3)
    return [part / sum(parts) for part in parts], text


def test_the_gap_of_a_deterministic_task_is_unseen_outcomes():
    agent = told_only(
        model("CliffWalking-v1", max_episode_steps=100), {"reward_range": (-100, -1)}, 0
    )
    (_, unseen, _), text = parts_of(agent.learn(episodes=500, epsilon=1))
    assert unseen > 0.95
    assert "ones.\n  min_probability=1, to about" in text


def test_an_early_gap_is_untried_pairs():
    declared = {"reward_range": (-10, 20), "deterministic_steps": True, "min_probability": 1 / 300}
    assert parts_of(told_only(model("Taxi-v4"), declared, 0).learn(episodes=3))[0][0] > 0.3


def test_the_forecast_is_near_what_a_proof_then_takes():
    agent = told_only(model("FrozenLake-v1"), UNIT, 0).learn(episodes=5000, epsilon=0.1)
    (*_, sampling), text = parts_of(agent)
    forecast = float(re.search(r"0.1 needs roughly (\S+)", text)[1].replace(",", ""))
    assert sampling > 0.5
    assert 0.5 < forecast / (agent.learn(epsilon=0.1).num_episodes - 5000) < 2


def test_a_missing_value_range_is_named():
    agent = told_only(model("hf/RandomGame-v0"), {"reward_range": (-1, 1)}, 0)
    assert "Nothing has been played" in agent.explain()
    assert re.search(r"ones.\s+(value_range|min_prob)", parts_of(agent.learn(episodes=3000))[1])
    assert (
        "Declare reward_range" in Agent("Blackjack-v1", horizon=9, return_range=(-1, 1)).explain()
    )
