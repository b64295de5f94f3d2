"""Proofs that a policy is above a threshold, or better than another."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from hypothesis import given, settings
from stable_baselines3.common.env_util import make_vec_env

from benchmarks import decisions
from hf_agents import Agent, certify, evaluate, solve
from hf_agents._bounds.betting import MeanBounds
from hf_agents._bounds.improvement import poisson_bounds
from hf_envs import TabularMDP
from tests.agents.bounds.problems import bandit, hidden
from tests.support import exit_code, model, rngs

LAKE, BEST, WORSE = decisions.lake_policies()
COIN = hidden(bandit([(0.5, 0), (0.5, 1)], [(0.7, 0), (0.3, 1)]))


@pytest.mark.parametrize(("threshold", "above"), [(0.5, True), (np.float32(0.95), False)])
def test_a_threshold_stops_play_early(threshold, above):
    found = certify(LAKE, BEST, threshold=threshold, episodes=1e5, seed=0)
    assert found.episodes < 300 and found.lower <= evaluate(LAKE, BEST) <= found.upper
    assert found.lower > threshold if above else found.upper < threshold


@pytest.mark.parametrize("question", [(0.2, None), (None, 0.5)])
def test_aimed_stakes_are_wrong_no_more_often_than_delta(question):
    """The truth equals the threshold, and the interval is looked at after every round."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(150):
        bounds = MeanBounds((0, 1), math.log(2 / 0.5), *question)
        for size in (1, 3, 10, 30, 100):
            bounds.add(*2 * [1.0 * (rng.random(size) < 0.5)])
        low, high = bounds.interval
        wrong += not low <= 0.5 <= high
    assert 15 < wrong <= 75


def test_a_stake_never_sees_its_own_return():
    first, second = (MeanBounds((0, 1), 3, None, 0.5) for _ in range(2))
    for bounds, last in ((first, 0.0), (second, 1.0)):
        for returns in ([0.2, 0.9], [last] * 5):
            bounds.add(*2 * [np.array(returns)])
    assert first._stakes.tolist() == second._stakes.tolist()


def test_shared_seeds_cancel_shared_luck():
    same = certify(LAKE, BEST, against=BEST, episodes=200, seed=0)
    assert same.episodes == 200 and -0.05 < same.lower <= 0 <= same.upper < 0.05
    found = certify(LAKE, BEST, against=WORSE, threshold=0, episodes=5000, seed=0)
    assert 0 < found.lower <= evaluate(LAKE, BEST) - evaluate(LAKE, WORSE) <= found.upper
    assert found.estimate.low > 0


def test_a_policys_own_luck_is_not_the_environments():
    """If the action came from the episode's seed, it could foresee the coin."""
    guess = TabularMDP.from_outcomes(
        [[[(0.5, 0, r, True) for r in order] for order in ((0, 1), (1, 0))]], 1
    )
    found = certify(guess, [[0.5, 0.5]], against=[0], epsilon=0.2, seed=0)
    assert found.lower <= 0 <= found.upper


def test_a_pair_that_is_cut_counts_at_its_worst_for_each_end():
    late = TabularMDP.from_outcomes(
        [[[(0.99, 0, 0, False), (0.01, 0, 1, True)], [(1, 0, 0.5, True)]]]
    )
    env, terms = (
        gym.wrappers.TimeLimit(hidden(late), 2),
        {"horizon": math.inf, "return_range": (0, 1)},
    )
    assert certify(env, [0], against=[1], episodes=300, seed=0, **terms).upper >= 0.5
    assert certify(env, [1], against=[0], episodes=300, seed=0, **terms).lower <= -0.5


def test_a_difference_at_a_horizon_too_long_to_step_through():
    slow, mixed = model("hf/StayAlive-v0").stretch(1e6), [[0.5, 0.5]] * 2
    found = certify(slow, solve(slow).policy, against=mixed, threshold=0, epsilon=0.05, seed=0)
    assert 0 < found.lower <= solve(slow).value - evaluate(slow, mixed) <= found.upper
    assert found.delta == 0.05


class Batched:
    def __init__(self):
        self.sizes = set()

    def predict(self, observation, state, episode_start, deterministic):
        self.sizes.add(len(observation))
        return BEST.predict(observation, state, episode_start)


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_vec_env("FrozenLake-v1", 8),
        *(
            lambda mode=mode: SyncVectorEnv(
                [lambda: gym.make("FrozenLake-v1")] * 8, autoreset_mode=mode
            )
            for mode in gym.vector.AutoresetMode
        ),
    ],
)
def test_a_vector_environment_is_asked_in_batches(make):
    policy = Batched()
    found = certify(make(), policy, episodes=403, return_range=(0, 1), seed=0)
    assert policy.sizes == {8} and found.episodes == 403
    assert found.lower <= evaluate(LAKE, BEST) <= found.upper <= found.lower + 0.2


def test_a_native_vector_environment_keeps_long_episodes():
    def balance(observation):
        return int(observation[2] > 0)

    alone, together = (
        certify(env, balance, episodes=200, return_range=(0, 500), seed=0).estimate
        for env in ("CartPole-v1", gym.make_vec("CartPole-v1", 50))
    )
    assert together.value == pytest.approx(alone.value, abs=3)


@settings(max_examples=25)
@given(rngs)
def test_a_difference_on_a_log_holds_the_truth(rng):
    assert not decisions.log_is_wrong(rng)


def test_two_policies_that_mostly_agree_share_their_error():
    assert decisions.width_ratio(0) < 0.5


def test_a_state_that_the_log_never_met_may_hide_a_difference():
    log = {"state": [0] * 200, "action": [0] * 200, "reward": [0] * 200, "terminated": [1] * 200}
    terms = {"horizon": 2, "reward_range": (0, 1)}
    assert certify(log, {0: 0, 1: 1}, against={0: 0, 1: 0}, **terms).upper > 0.01
    assert certify(log, {0: 0}, against={0: 0}, **terms).lower <= 0


@pytest.mark.parametrize("form", [lambda actions: dict(enumerate(actions)), np.eye(2).__getitem__])
def test_a_state_met_only_at_another_step_may_hide_a_difference(form):
    """The log has only first steps. Action 1 was never tried in state 0, and leads to state 1.

    There action 0 pays 1 at the first step, and action 1 pays 1 at the second.
    """
    states, actions = np.repeat([[0, 1, 1], [0, 0, 1]], [3000, 500, 500], axis=1)
    log = {"state": states, "action": actions, "reward": states - actions}
    log |= {"step": np.zeros(4000, int), "terminated": np.ones(4000, bool)}
    terms = {"horizon": 2, "step_dependent": True, "reward_range": (0, 1)}
    found = certify(log, form([1, 1]), against=form([1, 0]), **terms)
    assert found.lower <= 0.75 - 0.25 <= found.upper


def test_a_clear_trial_proves_its_improvement_and_a_null_one_does_not():
    rng, action = np.random.default_rng(0), np.arange(1000) % 2
    for chances, proved in (((0.34, 0.79), True), ((0.5, 0.5), False)):
        reward = 1.0 * (rng.random(1000) < np.take(chances, action))
        log = {
            "state": 0 * action,
            "action": action,
            "reward": reward,
            "terminated": 1 + 0 * action,
        }
        report = Agent(log, reward_range=(0, 1)).report().figures
        assert report["improvement_proved"] == proved
        assert report["improvement_lower"] <= (chances[1] - chances[0]) / 2


@pytest.mark.parametrize("mean", [0.5, 5, 80])
def test_bounds_on_a_frequency_cover_it(mean):
    counts = np.random.default_rng(0).poisson(mean, 20_000)
    low, high = poisson_bounds(counts, math.log(10))
    assert (low > mean).mean() <= 0.1 and (high < mean).mean() <= 0.1
    assert np.median(high) < 2 * mean + 8


@pytest.mark.parametrize(
    ("threshold", "verdict"), [(0.3, "above"), (0.99, "below"), (0.744, "undecided")]
)
def test_the_command_gives_its_verdict_in_words(threshold, verdict, tmp_path, capsys):
    BEST.save(tmp_path / "best")
    arguments = [str(tmp_path / "best.zip"), "--threshold", str(threshold), "--episodes", "200"]
    assert exit_code(["certify", *arguments, "FrozenLake-v1", "--seed", "0"]) == 0
    assert verdict in capsys.readouterr().out.lower()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "may equal"),
        ({"episodes": 5, "against": "behaviour"}, "improvement_proved"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        certify(COIN, [0], **options)
