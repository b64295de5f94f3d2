import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from hf_agents import Agent, SelfPlay, certify, solve
from hf_agents._bounds.checks.declarations import check_outcomes
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.split import MDP, Split
from hf_envs import TabularMDP
from tests.agents.bounds.problems import bandit, hidden, problem_with, support_in
from tests.support import model, ring


def known_after(samples, p, split=MDP):
    return support_in(problem_with([(0, 0, 1, samples)], split=split, min_probability=p)).known[0]


@pytest.mark.parametrize("p", [0.4, 0.1, 1e-3])
def test_a_support_is_known_once_no_outcome_could_have_escaped(p):
    share = np.exp(-UnionBound.of(problem_with([], split=MDP)).support()[0])
    needed = int(np.ceil(np.log(share * p) / np.log1p(-p)))
    assert known_after(needed, p)
    assert not known_after(needed - 1, p)
    assert not known_after(100 * needed, p, Split(sets=1))  # That split has no share for it.


@pytest.mark.parametrize("k", [1, 2, 93, 300])
def test_as_many_outcomes_as_there_can_be_are_equally_likely(k):
    def known(seen, p):
        rows = [(0, 0, successor, 1 + successor % 2) for successor in range(seen)]
        problem = problem_with(rows, 301, min_probability=p)
        check_outcomes(problem)
        return tuple(flags[0] for flags in support_in(problem))

    assert known(k, 1 / k) == (True, True)
    assert known(k, 0.999 / k) == (True, False)
    assert known(k - 1, 1 / k) == (False, False)
    with pytest.raises(ValueError, match=f"observation 0 with the action 0 has had {k + 1} diff"):
        known(k + 1, 1 / k)


def test_a_ball_with_known_support_lives_on_the_outcomes_seen_but_not_on_their_frequencies():
    env = hidden(bandit([(0.5, 0), (0.5, 1)]))
    agent = Agent(env, reward_range=(-1e6, 1e6), min_probability=0.3, seed=0).learn(episodes=400)
    assert 0.3 < agent.certificate().lower < 0.45
    assert 0.55 < agent.certificate().upper < 0.7


def test_a_deterministic_world_is_certified_exactly():
    env = gym.Wrapper(gym.make("CliffWalking-v1"))
    agent = Agent(env, horizon=100, reward_range=(-100, -1), min_probability="1", seed=0)
    certificate = agent.learn(epsilon=1e-3).certificate()
    assert certificate.lower <= -13 <= certificate.upper
    assert agent.num_episodes < 200


def test_deterministic_steps_leave_the_start_random():
    mdp = model("Taxi-v4")
    agent = Agent(hidden(mdp), reward_range=(-10, 20), deterministic_steps=True, seed=0)
    certificate = agent.learn(episodes=150, epsilon=1).certificate()
    assert certificate.lower < solve(mdp).value - 1 < solve(mdp).value + 1 < certificate.upper


def test_one_start_seen_is_not_the_only_one():
    mdp = TabularMDP(np.eye(2)[:, None], [[0], [1]], 1, initial=[0.5, 0.5])
    agent = Agent(hidden(mdp), reward_range=(0, 1), deterministic_steps=True, seed=0)
    certificate = agent.learn(episodes=1).certificate()
    assert certificate.lower <= 0.5 <= certificate.upper


def test_rewards_are_kept_as_they_were_seen_even_in_float32():
    def make():
        return ring(reward=lambda state, action: 0.3 * action + 0.01 * state)

    agent = Agent(make(), reward_range=(-50, 50), min_probability=1, seed=0).learn(50)
    agent.set_env(DummyVecEnv([make]))
    certificate = agent.learn(50).certificate()
    assert (certificate.lower, certificate.upper) == pytest.approx((1.87, 1.87))


@pytest.mark.parametrize(
    ("arm", "declared", "message"),
    [
        ([(0.5, 0), (0.5, 1)], {"deterministic_steps": True}, "deterministic_steps.*observation 0"),
        ([(0.5, 0.6), (0.5, 0.7)], {"deterministic_steps": True}, "2 different outcomes"),
        ([(0.3, 0), (0.3, 1), (0.4, 0.5)], {"min_probability": 0.4}, "3 different outcomes"),
        ([(0.9, 0), (0.1, 1)], {"min_probability": "1/2"}, r"only \d+ times in"),
        ([(0.9, 0), (0.1, 1)], {"return_range": (0, 0.5)}, "returned 1, outside return_range"),
    ],
)
def test_a_contradicted_declaration_is_an_error_until_it_is_withdrawn(arm, declared, message):
    agent = Agent(hidden(bandit(arm)), reward_range=(0, 1), seed=0, **declared)
    for call in (lambda: agent.learn(episodes=500), agent.certificate):
        with pytest.raises(ValueError, match=message):
            call()
    assert agent.predict(0)[0] == 0
    agent.deterministic_steps, agent.min_probability, agent.return_range = False, None, None
    assert agent.certificate().lower <= sum(p * r for p, r in arm) <= agent.certificate().upper


def test_a_random_start_contradicts_a_least_chance_of_one():
    with pytest.raises(ValueError, match="the start of an episode"):
        Agent(gym.Wrapper(gym.make("Taxi-v4")), min_probability=1, seed=0).learn(episodes=3)


@pytest.mark.parametrize("value", [0, 1.5, "1/0", "often", True])
def test_a_least_chance_must_be_one(value):
    with pytest.raises(ValueError, match="min_probability"):
        Agent("FrozenLake-v1", min_probability=value)


def test_a_known_model_declares_for_itself():
    taxi, lake = Agent("Taxi-v4"), Agent("FrozenLake-v1")
    assert (taxi.deterministic_steps, lake.deterministic_steps) == (True, False)
    assert (taxi.min_probability, lake.min_probability) == pytest.approx((1 / 300, 1 / 3), 1e-5)
    assert Agent(model("hf/RiverSwim-v0", noise="uniform")).min_probability is None
    assert Agent(gym.Wrapper(gym.make("Taxi-v4"))).min_probability is None


DETERMINISTIC = {"horizon": 9, "reward_range": (-1, 1), "min_probability": 1, "seed": 0}


def test_tic_tac_toe_is_proved_a_draw():
    certificate = (
        SelfPlay("classic/tictactoe-v3", **DETERMINISTIC).learn(epsilon=1e-3).certificate()
    )
    assert certificate.lower <= 0 <= certificate.upper
    assert certificate.episodes < 15_000


def test_the_exact_duality_gap_of_mixed_strategies():
    first_free = dict.fromkeys(["player_1", "player_2"], lambda seen: seen["action_mask"].argmax())
    assert certify(
        "classic/tictactoe-v3", first_free, epsilon=1e-9, **DETERMINISTIC
    ).lower == pytest.approx(2)
    lopsided = {"player_0": lambda _: [0.5, 0.5, 0], "player_1": lambda _: [0.25, 0.25, 0.5]}
    found = certify("classic/rps-v2", lopsided, epsilon=1e-9, **{**DETERMINISTIC, "horizon": 15})
    assert (found.lower, found.upper) == pytest.approx((15 * 0.75, 15 * 0.75))


def test_a_random_black_box_is_never_taken_for_deterministic():
    rng, known = np.random.default_rng(0), bandit([(1, 0)], [(1, 1)])
    certificate = certify(known, lambda _: rng.integers(2), episodes=1, seed=0)
    assert certificate.lower <= 0.5 <= certificate.upper
    seldom = lambda _: int(rng.random() > 0.02)  # noqa: E731
    certificate = certify(known, seldom, episodes=1, min_probability=1, seed=0)
    assert certificate.lower <= 0.98 <= certificate.upper
    exact = certify(
        hidden(known), [[0.7, 0.3]], epsilon=1e-9, reward_range=(0, 1), min_probability=1
    )
    assert exact.lower == pytest.approx(0.3)


@pytest.mark.parametrize(
    "declared",
    [
        {"reward_range": (0, 0.1)},
        {"reward_range": (0, 1), "value_range": (0, 1)},
        {"reward_range": (0, 1)},
    ],
)
def test_rewards_rounded_to_float32_keep_an_exact_certificate_true(declared):
    env = DummyVecEnv([lambda: ring(10, reward=lambda *_: 0.1)])
    certificate = (
        Agent(env, min_probability=1, seed=0, **declared).learn(epsilon=1e-5).certificate()
    )
    assert certificate.lower <= 1 <= certificate.upper + 1e-15
