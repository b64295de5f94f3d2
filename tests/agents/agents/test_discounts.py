import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from benchmarks.common import told_only
from hf_agents import Agent, Learner, SelfPlay, best_response, certify, compare, evaluate, solve
from hf_agents._agents.base import agent_state
from hf_agents._bounds.candidates import lower_bound
from hf_agents._cli.app import main
from hf_agents._data.candidates import Rollouts
from hf_agents._learners import model_based
from hf_agents._planning.on_counts import plan_for
from hf_agents._policies.strategy import Strategy
from hf_agents._training.loop import PlayingRollouts
from hf_envs import TabularEnv, TabularGame, TabularMDP
from tests.agents.bounds.problems import hidden
from tests.support import UNIT, Ring, random_arrays, ring

LAKE = TabularMDP.from_gymnasium("FrozenLake-v1", gamma=0.99)


def test_the_infinite_sum_of_gymnasiums_lake(tmp_path):
    agent = Agent("FrozenLake-v1", gamma=0.99, seed=0, **UNIT).learn(epsilon=0.3)
    certificate = agent.certificate()
    assert (agent.horizon, agent.gamma, agent.policy.is_stationary) == (None, 0.99, True)
    assert certificate.lower <= evaluate(LAKE, agent.policy) <= 0.54202593201 <= certificate.upper
    assert agent.report().figures["optimal_value"] == pytest.approx(0.542025932)
    agent.save(tmp_path / "lake")
    loaded = Agent.load(tmp_path / "lake", gym.make("FrozenLake-v1", max_episode_steps=7))
    assert (loaded.certificate(), loaded.gamma) == (certificate, 0.99)
    assert loaded.learn(episodes=3).num_timesteps <= agent.num_timesteps + 21


@pytest.mark.parametrize("gamma", [0.999, 1 - 1e-7])
def test_a_discount_near_one_learns_the_lake_and_does_not_linger_in_safe_loops(gamma):
    lake = TabularMDP.from_gymnasium("FrozenLake-v1", gamma=gamma)
    for seed in range(3):
        agent = Agent("FrozenLake-v1", gamma=gamma, seed=seed, **UNIT).learn(20_000)
        assert evaluate(lake, agent.policy) >= solve(lake).value - 0.05
        assert agent.certificate().lower > 0.25


def test_guessed_values_do_not_diverge_under_the_exploration_bonus(monkeypatch):
    lowest = []

    def at_the_full_discount(problem, sets, side, against, coarseness, horizon, limits):
        planned = plan_for(problem, sets, side, against, coarseness, None, limits)
        lowest.append(planned.values.min())
        return planned

    monkeypatch.setattr(model_based, "plan_for", at_the_full_discount)
    Agent("FrozenLake-v1", gamma=1 - 1e-7, seed=1, **UNIT).learn(10_000)
    assert min(lowest) >= 0


def test_a_stretched_discount_costs_about_the_same_episodes():
    short, long = (told_only(LAKE.stretch(f), UNIT, 0).learn(epsilon=0.25) for f in (1, 1e6))
    assert long.certificate().lower <= 0.542 <= long.certificate().upper
    assert long.num_episodes < 2 * short.num_episodes


@pytest.mark.parametrize("route", [lambda make: make(), lambda make: SyncVectorEnv([make] * 3)])
@pytest.mark.parametrize(("horizon", "value"), [(None, 10), (np.inf, 10), (3, 2.71)])
def test_truncation_resets_but_is_not_terminal(route, horizon, value):
    declared = {"reward_range": (0, 1), "min_probability": 1}
    agent = Agent(route(ring), gamma=0.9, horizon=horizon, seed=0, **declared).learn(epsilon=0.01)
    assert agent.certificate().lower <= value <= agent.certificate().upper


def test_with_no_time_limit_play_restarts_by_itself():
    agent = Agent(Ring(), gamma=0.9, seed=0).learn(episodes=20)
    assert 30 <= agent.num_timesteps / 20 <= 50


@pytest.mark.parametrize("route", [TabularEnv, hidden])
def test_the_rest_of_a_cut_episode_counts_at_its_worst(route):
    """Every step costs 1 for ever, but play is cut after 5."""
    env, declared = route(TabularMDP([[[1]]], [[-1]], 5)), {"reward_range": (-1, 0), "gamma": 0.9}
    agent = Agent(env, seed=0, **declared)
    agent.deterministic_steps, agent.min_probability = False, None
    state = agent_state(agent.learn(1))
    phase = PlayingRollouts(
        state, rollouts := Rollouts(1, Strategy.trivial(1), np.zeros(1)), 500, stake=0.1
    )
    while not phase.finished:
        phase.play(9999, 999)
    assert lower_bound(state.problem, rollouts) == pytest.approx(-10)
    found = certify(env, [[1]], episodes=500, return_range=(-10, 0), seed=0, **declared)
    assert found.lower <= -10 + 1e-9 < -(1 - 0.9**5) * 10 <= found.upper
    with pytest.raises(ValueError, match="cannot fall below"):
        certify(env, [[1]], epsilon=0.1, return_range=(-10, 0), **declared)


@pytest.mark.parametrize("learner", ["horizon-free", "ucbvi", "mvp", "psrl", "q-learning"])
@pytest.mark.parametrize(("gamma", "action"), [(0.3, 0), (0.9, 1)])
def test_learners_heed_the_discount(learner, gamma, action):
    """Take 1 now, or 2 a step later."""
    mdp = TabularMDP.from_outcomes(
        [[[(1, 0, 1, True)], [(1, 1, 0, False)]], 2 * [[(1, 0, 2, True)]]], 9
    )
    assert Agent(mdp, learner, gamma=gamma, seed=0).learn(episodes=300).predict(0)[0] == action


def test_a_game_takes_its_models_discount():
    game = TabularGame(*random_arrays(np.random.default_rng(0), 3, 2, 2), gamma=0.7)
    agent = SelfPlay(game, seed=0).learn(epsilon=0.3)
    secured, conceded = (best_response(game, agent.policy, p).value for p in agent.policy)
    assert agent.certificate().lower <= -secured <= conceded <= agent.certificate().upper
    gap = certify(game, agent, episodes=2000, seed=0)
    assert gap.lower <= conceded + secured <= gap.upper < 1


def test_certify_by_counts():
    policy = solve(LAKE).policy
    certificate = certify("FrozenLake-v1", policy, gamma=0.99, episodes=2000, seed=0, **UNIT)
    assert certificate.lower <= 0.542 <= certificate.upper < certificate.lower + 0.15


class Undiscounted(Learner):
    plan = recommend = None


@pytest.mark.parametrize("learner", ["ucb-q", "mdp-full", Undiscounted])
def test_a_learner_that_cannot_discount_says_so(learner):
    with pytest.raises(ValueError, match=r"cannot serve a discount.*These can: horizon-free"):
        Agent("FrozenLake-v1", learner, gamma=0.9)


def test_compare_and_the_command_line(capsys, tmp_path):
    rows = compare(
        ["FrozenLake-v1", LAKE], ["horizon-free"], gamma=0.99, episodes=150, seeds=1
    ).rows
    assert rows[0]["suboptimality"] > 0.4 > 0.1 > rows[-1]["suboptimality"]
    assert 0 < rows[-1]["regret"] < 150 * 0.542
    line = f"learn FrozenLake-v1 --gamma 0.99 --episodes 5 --json --save {tmp_path}/a".split()
    for more, status in ([], 0), (["--resume", f"{tmp_path}/a", "--gamma", "0.9"], 2):
        with pytest.raises(SystemExit) as exit_:
            main(line + more)
        assert exit_.value.code == status
    output = capsys.readouterr()
    assert json.loads(output.out)["optimal_value"] == pytest.approx(0.542025932)
    assert "--gamma 0.99, which cannot change" in output.err


def test_an_exact_infinite_sum_closes_to_any_gap():
    declared = {"reward_range": (-100, 20), "min_probability": 1}
    agent = Agent(ring(), gamma=0.9, seed=0, **declared).learn(epsilon=1e-9, episodes=50)
    assert agent.certificate().gap <= 1e-9


def test_certify_checks_the_reward_range_that_it_trusts():
    with pytest.raises(ValueError, match="outside reward_range"):
        certify(
            ring(), lambda _: 1, gamma=0.5, episodes=9, return_range=(0, 2), reward_range=(0, 0.1)
        )
