import json
import math
import warnings

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.common import model, told_only, undeclared
from benchmarks.log_families import adverts, inventory, rooms
from hf_agents import Agent, SelfPlay, certify, estimate, evaluate, solve
from hf_agents._cli.app import main
from hf_envs import TabularMDP
from tests.agents.bounds.problems import hidden

pytestmark = pytest.mark.filterwarnings("ignore:Check how")

LAKE = model("FrozenLake-v1")
BEST = solve(LAKE).policy


def holds(found, truth, width=math.inf):
    return found.low <= truth <= found.high <= found.low + width


def logged(make, episodes, seed, kind="random"):
    rng = np.random.default_rng(seed)
    family = make(rng)
    return family, family.log(family.behaviour(kind), episodes, rng)


def test_a_trial_has_the_textbook_interval():
    rng = np.random.default_rng(0)
    action = np.arange(8000) % 2
    reward = rng.normal(100 + action, 2)
    log = {"state": 0 * action, "action": action, "reward": reward, "terminated": 1 + 0 * action}
    means = [reward[action == a].mean() for a in (0, 1)]
    found, gain = estimate(log, {0: 0}), estimate(log, {0: 1}, against={0: 0})
    assert (found.value, gain.value) == pytest.approx((means[0], means[1] - means[0]))
    error = 1.96 * 2 / math.sqrt(4000)
    assert (found.high - found.value, gain.high - gain.value) == pytest.approx(
        (error, error * 2**0.5), rel=0.03
    )
    assert estimate(log, {0: 1}, against="Behavior").value == pytest.approx(
        means[1] - reward.mean()
    )


def test_luck_is_taken_out_of_an_agents_estimate_and_not_out_of_a_given_policys():
    errors = []
    for seed in range(8):
        family, log = logged(adverts, 4000, seed)
        agent = Agent(log, gamma=family.gamma)
        with pytest.warns(UserWarning, match="was chosen from this log"):
            in_sample = estimate(log, agent, gamma=family.gamma)
        truth = family.value(family.table(agent))
        errors.append([agent.estimate().value - truth, in_sample.value - truth])
    corrected, uncorrected = np.mean(errors, axis=0)
    assert abs(corrected) < uncorrected / 3
    with pytest.warns(UserWarning, match="seems to have been chosen"):
        estimate(log, family.table(agent), gamma=family.gamma)
    with warnings.catch_warnings(action="error"):
        assert "too high if" in estimate(log, family.best, gamma=family.gamma).note


def test_luck_in_noisy_rewards_is_taken_out_too():
    """All the rewards fall between two powers of two, so the counts keep only their moments."""
    rng, action = np.random.default_rng(0), np.arange(4000) % 20
    log = {"state": np.arange(4000) // 200, "action": action, "reward": rng.normal(100, 3, 4000)}
    assert abs(Agent({**log, "terminated": 1 + 0 * action}).estimate().value - 100) < 0.7


def test_intervals_from_logs_mostly_hold():
    held = []
    for seed in range(15):
        family, log = logged(inventory, 30, seed)
        agent = Agent(log, gamma=family.gamma)
        truth, base = family.value(family.table(agent)), family.value(family.behaviour("random"))
        held += [
            holds(agent.estimate(), truth, 40),
            holds(agent.estimate("behaviour"), truth - base),
        ]
    assert np.mean(held) >= 0.85


def test_a_rare_valuable_action_is_not_shrunk_away():
    scores = []
    for seed in range(4):
        family, log = logged(rooms, 30, seed)
        agent = Agent(log, gamma=family.gamma)
        scores.append(family.value(family.table(agent)) / family.value(family.best))
    assert np.mean(scores) > 0.85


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


def test_asking_changes_nothing(tmp_path):
    asked, left = (Agent("FrozenLake-v1", seed=0).learn(episodes=100) for _ in range(2))
    asked.save(tmp_path / "a")
    assert asked.estimate() == asked.estimate() == Agent.load(tmp_path / "a").estimate()
    assert asked.estimate(against=asked).high == pytest.approx(0)
    assert holds(asked.estimate(against=BEST), evaluate(LAKE, asked) - solve(LAKE).value)
    assert asked.learn(episodes=50).certificate() == left.learn(episodes=50).certificate()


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
    log = {"state": [0] * 9, "action": [0] * 9, "reward": [1] * 9, "terminated": [1] * 9}
    with pytest.warns(UserWarning, match="unlogged"):
        assert "no data for 100%" in estimate(log, {0: 5}).note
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

    figures, said = printed("learn", "hf/StayAlive-v0", "--save", saved := tmp_path / "a.zip")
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


def one_state_log(actions, length):
    steps = np.arange(len(actions)) % length
    return {
        "step": steps,
        "state": np.minimum(steps, 1),
        "action": actions,
        "reward": actions,
        "next_state": 1 + 0 * steps,
        "terminated": steps < 0,
    }


def test_one_step_without_data_in_a_long_episode_is_noted():
    actions = np.random.default_rng(0).integers(2, size=5000) * (np.arange(5000) % 250 > 0)
    assert "no data for under 1%" in estimate(one_state_log(actions, 250), [1, 0]).note


def test_the_behaviour_policys_own_luck_counts_where_episodes_are_truncated():
    held = 0
    for seed in range(20):
        log = one_state_log(np.random.default_rng(seed).integers(2, size=1000), 10)
        found = estimate(log, [1, 1], against="behaviour", gamma=0.9)
        held += found.low <= 5 <= found.high
    assert held >= 17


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
    with pytest.warns(UserWarning, match="learned in another"):
        estimate("FrozenLake-v1", Agent("CliffWalking-v1").learn(50), episodes=2)
