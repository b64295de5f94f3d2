import json
import math

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.common import model, told_only, undeclared
from hf_agents import Agent, SelfPlay, certify, estimate, evaluate, solve
from hf_agents._cli.app import main
from hf_envs import TabularMDP
from tests.agents.bounds.problems import hidden

LAKE = model("FrozenLake-v1")
BEST = solve(LAKE).policy


def holds(found, truth, width=math.inf):
    return found.low <= truth <= found.high <= found.low + width


@pytest.mark.parametrize(
    ("known", "episodes", "width"),
    [
        (LAKE, 1000, 0.15),
        (LAKE.stretch(1e6), 500, 0.25),
        (TabularMDP.from_gymnasium("FrozenLake-v1", gamma=0.95), 1000, 0.1),
        (model("CliffWalking-v1", max_episode_steps=50), 60, 1e-6),
        (model("hf/SeasonalInventory-v0"), 2000, 16),
        (model("hf/StayAliveDuel-v0"), 2000, 0.4),
    ],
)
def test_every_objective_has_an_estimate_with_nothing_declared(known, episodes, width):
    agent = told_only(known, {}, 0).learn(episodes=episodes)
    truth = solve(known).value if isinstance(agent, SelfPlay) else evaluate(known, agent)
    assert holds(agent.estimate(), truth, width)
    assert str(agent.report()).startswith("Estimate")
    assert agent.report().figures["estimate_low"] == agent.estimate().low


@pytest.mark.parametrize(
    ("env", "known", "options"),
    [
        ("FrozenLake-v1", LAKE, {}),
        (LAKE.stretch(1e6), LAKE.stretch(1e6), {}),
        (
            "FrozenLake-v1",
            TabularMDP.from_gymnasium("FrozenLake-v1", gamma=0.995),
            {"gamma": 0.995},
        ),
    ],
)
def test_anyones_policy_in_an_environment(env, known, options):
    best, worse = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0], [1] * 16
    found = estimate(env, best.__getitem__, seed=0, **options)
    assert holds(found, evaluate(known, best), 0.08)
    assert found == estimate(env, best.__getitem__, seed=0, **options)
    gain = estimate(env, best, against=worse, episodes="5e2", seed=0, **options)
    assert holds(gain, evaluate(known, best) - evaluate(known, worse), 0.12)


def test_what_an_estimate_rests_on_is_said():
    assert "rarer outcome" in estimate("FrozenLake-v1", [3] * 16, episodes=20).note
    with pytest.raises(ValueError, match="Only a log"):
        estimate("FrozenLake-v1", BEST, against="behaviour")
    with pytest.raises(ValueError, match="no samples"):
        Agent("FrozenLake-v1").estimate()


def test_a_certificate_that_says_nothing_gives_way_to_advice():
    agent = Agent(undeclared(LAKE), reward_range=(0, 1), seed=0).learn(episodes=3)
    assert agent.certificate().vacuous
    assert "--value-range" in str(agent.report())
    assert "at least" not in str(agent.report())
    found = certify("FrozenLake-v1", BEST, episodes=300, seed=0)
    assert not found.vacuous
    assert found.lower < found.estimate.low < found.estimate.high < found.upper
    assert found.estimate.value == pytest.approx(solve(LAKE).value, abs=0.08)


@pytest.mark.parametrize("seed", range(10))
def test_ranges_follow_from_what_can_happen_and_not_from_its_chances(seed):
    rng = np.random.default_rng(seed)
    possible, rewards = rng.random((5, 2, 5)) < 0.3, rng.normal(size=(5, 2, 5)).round(1)
    possible[:, :, 4] |= ~possible.any(axis=2)
    horizon, gamma = [(6, 1), (600, 1), (None, 0.9), (300, 0.999)][seed % 4]
    agents = []
    for _ in range(2):
        chances = possible * rng.random(possible.shape)
        chances /= chances.sum(axis=2, keepdims=True)
        agents.append(Agent(TabularMDP(chances, rewards, horizon, gamma=gamma, terminal=[4])))
    assert len({(a.reward_range, a.value_range, a.return_range) for a in agents}) == 1
    for sign, end in ((1, 1), (-1, 0)):
        totals, most = np.zeros(5), -math.inf
        for _ in range(horizon or 400):
            paths = np.where(possible, sign * rewards[:, :] + gamma * totals, -math.inf)
            totals = np.append(paths.max(axis=(1, 2))[:4], 0)
            most = max(most, totals[0])
        assert totals[0] <= sign * agents[0].return_range[end] + 1e-12
        assert most <= sign * agents[0].value_range[end] + 1e-12


def test_toy_text_needs_no_ranges():
    lake, taxi = Agent("FrozenLake8x8-v1"), Agent(gym.make("Taxi-v4"))
    assert lake.value_range == lake.return_range == (0, 1)
    assert (taxi.reward_range, taxi.value_range) == ((-10, 20), (-2000, 20))
    assert taxi.min_probability == pytest.approx(1 / 300, rel=1e-12)


def test_the_commands(tmp_path, capsys):
    def printed(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), "--json"])
        output = capsys.readouterr()
        return json.loads(output.out), output.err

    saved = tmp_path / "a.zip"
    figures, said = printed("learn", "hf/StayAlive-v0", "--save", saved, "--seed", 0)
    assert "10,000 episodes" in said
    assert figures["estimate_low"] <= figures["policy_value"] + 1e-9
    found, _ = printed("estimate", saved, "hf/StayAlive-v0", "--episodes", 200, "--seed", 0)
    assert found["estimate_low"] <= figures["policy_value"] + 1e-9 <= found["estimate_high"] + 2e-9
    assert printed("certify", saved, "hf/StayAlive-v0", "--episodes", 50)[0]["estimate"] > 0.5


def test_blackjack_is_drawn_as_a_strategy_chart():
    agent = Agent("Blackjack-v1", horizon=12, reward_range=(-1, 1), seed=0).learn(episodes=1500)
    actions, _, sureness = agent.plot().axes[:3]
    assert [text.get_text() for text in actions.get_legend().texts] == ["stick", "hit"]
    assert (actions.get_ylabel(), sureness.get_title()) == ("player's sum", "How sure: visits")
    lowest = min(seen[0] for seen in agent.table()["observation"])
    letters = {text.get_position(): text.get_text() for text in actions.texts}
    for (total, card, ace), action in zip(
        *map(agent.table().get, ("observation", "action")), strict=True
    ):
        assert letters[card - 1 + 11 * ace, total - lowest] == "SH"[action]


def test_a_policy_that_keeps_its_own_clock_is_played_as_it_is():
    class Clock:
        def predict(self, observation, state, episode_start, deterministic):
            self.step = 0 if episode_start[0] else self.step + 1
            return min(self.step, 1), None

    wait_then_win = TabularMDP.from_outcomes([[[(1, 0, 0, False)], [(1, 0, 1, True)]]], 5)
    assert estimate(wait_then_win, Clock(), gamma=0.9, episodes=20).value == pytest.approx(0.9)
    found = certify(hidden(wait_then_win), Clock(), reward_range=(0, 1), episodes=20)
    assert found.lower <= 1 <= found.upper


def test_environments_as_people_make_them():
    class OldSeeds(gym.Wrapper):
        def reset(self, seed=None, options=None):
            np.random.RandomState(seed)
            return super().reset(seed=seed)

    assert estimate(OldSeeds(gym.make("FrozenLake-v1")), [0] * 16, episodes=5).value == 0
    watched = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("FrozenLake-v1", 4))
    on_ice = dict.fromkeys({*range(15)} - {5, 7, 11, 12}, 0)
    assert estimate(watched, on_ice, episodes=20, seed=0).value == 0

    def balance(observation):
        return int(observation @ [0.1, 0.3, 3, 1] > 0)

    native = gym.make_vec("CartPole-v1", 8)
    assert certify(native, balance, return_range=(0, 500), episodes=16, seed=0).lower > 250
    assert certify("Pendulum-v1", lambda _: 0.0, episodes=3, reward_range=(-17, 0)).lower >= -3400
    with pytest.raises(ValueError, match="is for the observations"):
        estimate("FrozenLake-v1", Agent("CliffWalking-v1").learn(50), episodes=2)
