"""An agent's estimate plays its policy, and nothing else does."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit

from benchmarks import hard_estimates as hard
from hf_agents import Agent, NotMarkovWarning, Policy, certify, estimate, evaluate, solve
from hf_agents._cli.app import main
from hf_agents._evaluation.estimate import STEP_BUDGET
from hf_envs import TabularEnv, TabularMDP
from tests.agents.bounds.problems import hidden
from tests.support import FIXTURES, model

LAKE = model("FrozenLake-v1")
# Waiting pays 1, and harvesting pays 10 and ends.
HARVEST = TabularMDP.from_outcomes([[[(1, 0, 1, False)], [(1, 0, 10, True)]]], 11)


class Counted(gym.Wrapper):
    resets = steps = 0

    def reset(self, **options):
        self.resets += 1
        return super().reset(**options)

    def step(self, action):
        self.steps += 1
        return super().step(action)


def holds(found, truth, width=math.inf):
    return found.low <= truth <= found.high <= found.low + width


def test_asking_plays_once_and_changes_nothing(tmp_path):
    asked, left = (
        Agent(Counted(TabularEnv(LAKE)), gamma=0.9, reward_range=(0, 1), seed=0) for _ in range(2)
    )
    env, before = asked.learn(episodes=150).env, asked.env.resets
    asked.save(tmp_path / "agent")
    assert "Estimate" not in str(asked.report(episodes=0)) and asked.certificate()
    assert env.resets == before
    found = asked.estimate()
    assert "from 150 fresh episodes" in str(asked.report()) and asked.estimate() == found
    assert (env.resets, asked.num_episodes) == (before + 150, 150)
    assert asked.estimate(episodes="2e1").episodes == 20 and asked.estimate() == found
    left.learn(episodes=150)
    assert asked.learn(episodes=50).certificate() == left.learn(episodes=50).certificate()
    assert asked.estimate().episodes == 200


def test_it_plays_at_least_100_episodes_within_a_budget():
    assert Agent(LAKE, seed=0).learn(episodes=3).estimate().episodes == 100
    env = Counted(hidden(TabularMDP.from_outcomes([[[(1, 0, 1, False)]]], 10**8)))
    found = Agent(env, seed=0).learn(100).estimate()
    assert (env.steps, found.value) == (100 + STEP_BUDGET, 1e8)
    assert (found.low, found.high) == (-math.inf, math.inf)


def test_a_loaded_agent_has_the_estimate_that_was_saved(tmp_path):
    agent = Agent(HARVEST, seed=0).learn(episodes=30)
    agent.save(tmp_path / "bare")
    found = agent.estimate()
    agent.save(tmp_path / "estimated")
    assert Agent.load(tmp_path / "estimated").estimate() == found
    bare = Agent.load(tmp_path / "bare")
    with pytest.raises(ValueError, match="env="):
        bare.estimate()
    assert "30 episodes" in str(bare.report()) and bare.report().figures["estimate"] is None
    assert (
        bare.estimate(env=HARVEST).value
        == Agent.load(tmp_path / "bare", HARVEST).estimate().value
        == 20
    )


def test_a_lead_is_measured_from_the_same_seeds():
    agent, best = (
        Agent(SyncVectorEnv([lambda: TabularEnv(LAKE)] * 3), seed=0).learn(episodes=100),
        solve(LAKE),
    )
    assert agent.estimate(against=agent).high == 0
    assert holds(agent.estimate(against=best.policy), evaluate(LAKE, agent) - best.value, 0.3)


@pytest.mark.parametrize(
    "family",
    [
        lambda seed: hard.taxi(1000, seed),
        hard.contexts,
        hard.partly_observed,
        hard.cut_with_no_horizon,
        lambda seed: hard.delivery(0.12, seed),
    ],
)
@pytest.mark.filterwarnings("ignore::hf_agents.NotMarkovWarning")
def test_it_holds_where_the_empirical_model_is_wrong(family):
    assert sum(holds(*each) for seed in range(3) for each in family(seed)) >= 2


def test_a_prize_too_rare_to_have_shown_is_allowed_for():
    lottery = TabularMDP.from_outcomes([[[(0.001, 0, 5, True), (0.999, 0, 0, True)]]], 1)
    found = Agent(lottery, seed=0).learn(episodes=10).estimate()
    assert (found.value, found.high) == (0, pytest.approx(5 * (1 - 0.05**0.01)))


@pytest.mark.parametrize(("declared", "most"), [({}, 1), ({"return_range": (0, 3)}, 2)])
def test_the_rest_of_a_cut_episode_counts_at_the_ends_of_the_range(declared, most):
    """Each step ends the episode with the chance 1/2, and the end pays 1. One step is played."""
    coin = TabularMDP.from_outcomes([[[(0.5, 0, 0, False), (0.5, 0, 1, True)]]])
    found = estimate(
        TimeLimit(hidden(coin), 1), [0], horizon=math.inf, episodes=4000, seed=0, **declared
    )
    assert (found.low, found.value, found.high) == pytest.approx((0.5, 1, most), abs=0.06)


def test_the_report_says_that_a_task_is_not_markov(tmp_path):
    class Shift(gym.Wrapper):
        def step(self, action):
            *result, _, truncated, info = super().step(action)
            return *result, truncated, False, info

    with pytest.warns(NotMarkovWarning):
        agent = Agent(
            Shift(TabularEnv(TabularMDP.from_outcomes([[[(1, 0, 1, False)]]], 20))), seed=0
        ).learn(6000)
    assert agent.estimate().value == 20
    agent.save(tmp_path / "agent")
    assert "not Markov" in str(Agent.load(tmp_path / "agent").report())


def test_both_ways_to_call_predict_are_shown_where_they_differ(tmp_path, capsys):
    agent = Agent(HARVEST, seed=0).learn(episodes=100)
    texts = [str(agent.certificate()), str(agent.report(episodes=0))]
    proved = certify(HARVEST, agent, episodes=50, seed=0)
    for found in (agent.estimate(), estimate(HARVEST, agent, episodes=5), proved.estimate):
        assert (found.value, found.stateless.value) == (20, 11)
    assert agent.report().figures["stateless_estimate"] == 11
    texts += map(
        str, (agent.estimate(), agent.report(), agent.certificate(), proved, proved._repr_html_())
    )
    for text in texts:
        assert "about 20" in text and "about 11" in text and "predict(observation, state)" in text
    assert Agent(HARVEST, gamma=0.5, seed=0).learn(episodes=9).estimate().stateless is None
    assert "state" not in str(Agent(LAKE, seed=0).learn(episodes=3).estimate())


def test_the_command_saves_its_estimate(tmp_path, capsys):
    def printed(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, arguments)))
        return capsys.readouterr().out

    learn = "learn", "FrozenLake-v1", "--episodes", 20, "--save", (saved := tmp_path / "a.zip")
    assert printed(*learn).splitlines()[0] in printed("show", saved)
    assert "Estimate" not in printed(*learn, "--estimate-episodes", 0) + printed("show", saved)


def test_an_unseen_observation_gets_the_best_legal_action(tmp_path):
    outcomes = [[[(1, 0, pay, True)] for pay in (0, 1, 3, 2)]] * 500
    known = TabularMDP.from_outcomes(outcomes, 1, initial=np.full(500, 1 / 500))
    agent = Agent(known, seed=0).learn(episodes=100)
    agent.save(tmp_path / "agent")
    agent.policy.save(tmp_path / "policy")
    unseen = min({*range(500)} - {*agent.table()["observation"]})
    for each in (agent, Agent.load(tmp_path / "agent"), Policy.load(tmp_path / "policy")):
        assert each.predict(unseen)[0] == 2
        assert each.predict(unseen, action_masks=[1, 1, 0, 1])[0] == 3
    pays = np.array([0, 1, 3, 2])[agent.predict(np.arange(500))[0]]
    assert evaluate(known, agent) == pytest.approx(pays.mean())


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_an_earlier_file_keeps_its_fallback(version, tmp_path):
    """No action is ever played in a hole of the lake, such as cell 5."""
    Agent.load(FIXTURES / version / "agent.zip").save(tmp_path / "again")
    assert Agent.load(tmp_path / "again").predict(5)[0] == 0


def test_a_crash_that_only_learning_saw_is_allowed_for():
    """The task pays 1, or in every 150th episode -100. The estimate's 100 episodes have no crash."""

    class Crashes(Counted):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return (
                observation,
                -100.0 if self.steps % 150 == 5 else self.np_random.normal(1, 0.1),
                *rest,
            )

    env = Crashes(TabularEnv(TabularMDP.from_outcomes([[[(1, 0, 0, True)]]], 1)))
    found = Agent(env, seed=0).learn(episodes=40).estimate()
    assert found.value > 0.9 and holds(found, 1 - 101 / 150)


def test_asking_during_learning_leaves_its_episode_alone():
    asked, left = (Agent("FrozenLake-v1", seed=0) for _ in range(2))
    asked.learn(episodes=5, callback=lambda *_: bool(asked.estimate(episodes=2)))
    assert asked.num_timesteps == left.learn(episodes=5, callback=lambda *_: True).num_timesteps
    unknown = Agent(hidden(LAKE), seed=0)
    with pytest.raises(ValueError, match="second one"):
        unknown.learn(episodes=5, after_batch=unknown.estimate)
    unknown.learn(episodes=5, after_batch=lambda: unknown.estimate(env=hidden(LAKE), episodes=2))
