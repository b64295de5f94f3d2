import os
import signal
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

from benchmarks.common import told_only
from hf_agents import Agent, NotMarkovWarning, StateLimitError, certify, evaluate, solve
from hf_agents._learners.baselines.model_free import Uniform
from hf_agents._learners.learner import problem_of
from hf_agents._learners.model_based import ModelBased
from hf_agents._planning.robust import sets
from hf_agents._policies.policy import policy_table
from hf_envs import TabularMDP, model_of
from tests.support import UNIT, Ring, follows_the_ring, model, ring, rngs


def test_learns_gymnasiums_frozen_lake():
    agent = Agent("frozenlake-V1", seed=0).learn(episodes="5e2")
    assert agent.num_episodes == 500
    assert evaluate(model("FrozenLake-v1"), agent.policy) > 0.7


@pytest.mark.parametrize("factor", [1, 1e6])
def test_the_gap_closes_around_the_truth(factor):
    lake = model("FrozenLake-v1").stretch(factor)
    agent = Agent(lake, seed=0, **UNIT).learn(epsilon=0.1)
    certificate = agent.certificate()
    assert (
        certificate.lower
        < evaluate(lake, agent.policy) - 1e-3
        < solve(lake).value
        < certificate.upper
    )
    assert certificate.gap <= 0.1
    assert agent.num_episodes < 70_000


@pytest.mark.parametrize("prize", [1000, -1000])
@pytest.mark.parametrize("usually_ends", [False, True])
def test_a_prize_not_yet_seen_is_allowed_for(prize, usually_ends):
    mdp = TabularMDP.from_outcomes(
        {0: {0: [(0.9995, 0, 0, usually_ends), (0.0005, 0, prize, True)]}}, 2
    )
    agent = Agent(mdp, seed=0).learn(episodes=100)
    assert problem_of(agent.learner.task).counts.reward_span == (0, 0)
    assert agent.certificate().lower <= solve(mdp).value <= agent.certificate().upper


def test_the_start_distribution_is_uncertain_too():
    """The start alone decides the reward, so its sampling error is nearly all the error."""
    mdp = TabularMDP(np.eye(2)[:, None], [[0], [1]], 1, initial=[0.5, 0.5])
    for seed in range(5):
        agent = told_only(mdp, {"reward_range": (0, 1)}, seed).learn(episodes=40_000)
        certificate, mean = agent.certificate(), agent.visits(1).sum() / 40_000
        assert certificate.lower <= 0.5 <= certificate.upper
        least = 1.96 * 0.5 / 40_000**0.5  # No 95% interval can be narrower, on either side.
        assert min(mean - certificate.lower, certificate.upper - mean) >= least


def test_without_data_the_certificate_is_the_declared_range():
    agent = Agent("FrozenLake-v1", **UNIT)
    assert (agent.certificate().lower, agent.certificate().upper) == (0, 1)
    assert agent.predict(3)[0] == 0


def test_a_huge_limit_is_not_spent_on_self_loops_in_a_plain_environment():
    agent = Agent(gym.make("FrozenLake-v1", max_episode_steps=10**6), seed=0).learn(episodes=500)
    assert agent.num_timesteps < 200_000
    assert evaluate(model("FrozenLake-v1", max_episode_steps=1e6), agent.policy) > 14 / 17 - 0.05


@given(rngs)
def test_two_short_calls_to_learn_equal_one_long_one(rng):
    first, whole = rng.integers(1, 30), Agent("hf/RandomMDP-v0", seed=1).learn(episodes=30)
    parts = (
        Agent("hf/RandomMDP-v0", seed=np.int64(1)).learn(episodes=first).learn(episodes=30 - first)
    )
    assert np.array_equal(whole.learner.task.visits, parts.learner.task.visits)


def test_the_first_budget_ends_the_call():
    agent = Agent(ring(), seed=0)
    assert agent.learn(1e3, episodes=2).num_timesteps == 12
    assert agent.learn(np.int32(5), episodes=9).num_timesteps == 17
    assert agent.learn(3, reset_num_timesteps=True).num_timesteps == 3
    assert agent.learner.task.visits.sum() == 20


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(9, start=-4), spaces.Discrete(2, start=5)),
        (spaces.MultiDiscrete([4] * 32), spaces.MultiDiscrete([2, 2], start=[1, 1])),
        (spaces.Box(0, 255, (40, 40), np.uint8), spaces.MultiBinary(2)),
        (
            spaces.Dict(a=spaces.MultiBinary(30), b=spaces.Tuple([spaces.Discrete(2)])),
            spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (1,), int)]),
        ),
    ],
    ids=["offset", "huge", "image", "nested"],
)
def test_every_discrete_space(observations, actions, tmp_path):
    observations.seed(2), actions.seed(0)
    views, right = [observations.sample() for _ in range(4)], actions.sample()

    def is_right(action):
        assert action in actions
        return np.array_equal(spaces.flatten(actions, action), spaces.flatten(actions, right))

    env = gym.wrappers.TransformObservation(
        ring(reward=lambda _, a: a), views.__getitem__, observations
    )
    env = gym.wrappers.TransformAction(env, is_right, actions)
    Agent(env, reward_range=(0, 1), seed=0).learn(episodes=30).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent", env).learn(episodes=1)
    assert all(is_right(agent.predict(view)[0]) for view in views)
    assert agent.predict(observations.sample())[0] in actions
    assert agent.certificate().upper >= 6


class Guarded(gym.Wrapper):
    """In state s only the action s % 2 is legal."""

    def _shown(self, state):
        self.legal = state % 2
        return state, {"action_mask": np.arange(2) == self.legal}

    def reset(self, **options):
        return self._shown(self.env.reset(**options)[0])

    def step(self, action):
        assert action == self.legal
        state, *rest, _ = self.env.step(action)
        return state, *rest, self._shown(state)[1]


@pytest.mark.parametrize("learner", ["horizon-free", "psrl", "q-learning", "uniform", "rbucbi"])
def test_masks_are_honoured(learner):
    agent = Agent(Guarded(ring()), learner, seed=0).learn(200)
    assert agent.predict([0, 1, 2, 3])[0].tolist() == [0, 1, 0, 1]
    assert Agent(Guarded(ring())).predict(1, action_masks=[False, True])[0] == 1


def test_a_mask_that_the_observation_does_not_decide_is_refused():
    class Fickle(Guarded):
        def _shown(self, state):
            return state, super()._shown(self.unwrapped.steps // 4)[1]

    with pytest.raises(ValueError, match="two different action masks"):
        Agent(Fickle(ring())).learn(50)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_mid_episode_loses_nothing(error):
    def reward(*_):
        if env.unwrapped.steps == 15:
            raise error
        return 0

    agent = Agent(env := ring(reward=reward), seed=0)
    with pytest.raises(error):
        agent.learn(100)
    assert agent.num_timesteps == 14
    assert follows_the_ring(agent.learn(100))


def test_ctrl_c_waits_for_the_end_of_the_step(request):
    inherited = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # Background jobs ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def reward(*_):
        if env.unwrapped.steps == 15:
            os.kill(os.getpid(), signal.SIGINT)
        return 0

    agent = Agent(env := ring(reward=reward), seed=0)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(100)
    assert agent.num_timesteps == 15
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert agent.learn(10).num_timesteps == 25


def test_using_the_environment_between_spells_corrupts_nothing():
    agent = Agent(env := ring(), seed=0)
    for _ in range(10):
        agent.learn(5)
        env.reset()
    assert follows_the_ring(agent)


def test_a_broken_range_voids_the_certificate_until_it_is_widened():
    agent = Agent(ring(reward=lambda state, _: 5.0 * (state == 3)), reward_range=(0, 1), seed=0)
    for call in (lambda: agent.learn(100), agent.certificate):
        with pytest.raises(ValueError, match="reward of 5 is outside reward_range"):
            call()
    agent.reward_range = [0, 5]
    assert agent.certificate().upper >= 5


@pytest.mark.parametrize(
    ("env", "declared"),
    [
        (model("hf/RiverSwim-v0"), {"value_range": (0, 1)}),
        (model("FrozenLake-v1"), {"value_range": (0, 0.8)}),  # True of the start, but not of all.
        (model("CliffWalking-v1", max_episode_steps=20), {"value_range": (-30, 0)}),
    ],
)
def test_data_that_contradict_the_value_range(env, declared):
    with pytest.raises(ValueError, match="contradict"):
        Agent(env, "uniform", seed=0, **declared).learn(episodes=300_000)


def test_a_value_range_need_hold_only_for_the_steps_that_can_remain():
    late = TabularMDP(np.eye(3)[[1, 2, 2], None], [[0], [0], [1]], 3, value_range=(0, 1))
    assert Agent(late, seed=0).learn(epsilon=0.05).certificate().upper == 1


def test_blackjack_is_learned_and_found_not_to_be_markov():
    agent = Agent("Blackjack-v1", horizon=21, reward_range=(-1, 1), seed=0)
    with pytest.warns(NotMarkovWarning, match=r"\(21, \d+, 1\)"):
        for _ in range(10):
            if agent.learn(episodes=20_000).certificate().refuted:
                break
    assert agent.predict([(20, 10, 0), (11, 10, 0), (13, 10, 0)])[0].tolist() == [0, 1, 1]


def test_markov_environments_raise_no_alarm():
    with warnings.catch_warnings(action="error", category=NotMarkovWarning):
        for seed in range(30):
            mdp = model("hf/RandomMDP-v0", size=3, horizon=3, noise="uniform", instance_seed=seed)
            assert Agent(mdp, seed=seed).learn(episodes=3000).certificate().gap > 0


@pytest.mark.parametrize("watch", [None, lambda *_: True])
def test_too_many_states_stop_learning_and_keep_it(watch):
    agent = Agent(model("hf/RandomMDP-v0", size=500), max_states=50, seed=0)
    with pytest.raises(StateLimitError, match="max_states=50"):
        agent.learn(10_000, callback=watch)
    assert agent.learner.task.num_states == 51
    assert agent.learner.task.visits.sum() == agent.num_timesteps >= 50
    agent.max_states = 1e3
    assert agent.learn(2000).learner.task.num_states > 200


@pytest.mark.parametrize(
    ("learner", "horizon"), [("ebf", None), ("ucrl2", None), ("rbucbi", 10), ("mdp-full", 10)]
)
def test_a_dense_table_too_large_stops_learning_and_keeps_it(
    learner, horizon, monkeypatch, tmp_path
):
    monkeypatch.setattr(sets, "_MAX_DENSE", 200)
    agent = Agent(model("hf/RandomMDP-v0", size=20, horizon=horizon), learner, seed=0)
    with pytest.raises(StateLimitError, match="each pair and successor"):
        agent.learn(100_000)
    assert agent.learner.task.visits.sum() == agent.num_timesteps > 0
    agent.save(tmp_path / "kept")
    loaded = Agent.load(tmp_path / "kept")
    assert loaded.num_timesteps == agent.num_timesteps
    assert loaded.predict(0, deterministic=True)[0] == agent.predict(0, deterministic=True)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Agent("CartPole-v1", "ucbvi"), "continuous.*DiscretizeObservation"),
        (lambda: Agent("FrozenLak-v1"), "nearest id is FrozenLake-v1"),
        (lambda: Agent("Taxi-v3"), "Taxi-v4"),
        (lambda: Agent("CliffWalking-v1", "ucb-q"), "needs a horizon.*horizon=N"),
        (lambda: Agent("Taxi-v4", horizon=201), "longer than the environment's time limit"),
        (lambda: Agent("Taxi-v4", delta=1), "between 0 and 1"),
        (lambda: Agent("Taxi-v4", reward_range=(1, 0)), "reversed"),
        (lambda: Agent("Taxi-v4", reward_range=1), "pair"),
        (lambda: Agent("Taxi-v4", seed=-1), "seed"),
        (lambda: Agent("Taxi-v4", "sarsa"), "Choose from: horizon-free"),
        (lambda: Agent("Taxi-v4", "nash-vi"), "learners that fit are: horizon-free"),
        (lambda: Agent("Taxi-v4", learner_kwargs={"rate": 1}), "options are: radius"),
        (lambda: Agent("MlpPolicy", "Taxi-v4"), "environment first"),
        (lambda: Agent("hf/Soccer-v0"), "use SelfPlay"),
        (lambda: Agent("Taxi-v4").learn(), "needs a budget"),
        (lambda: Agent("Taxi-v4").learn(2.5), "whole number"),
        (lambda: Agent("Blackjack-v1", horizon=9).learn(epsilon=1), "Declare reward_range"),
        (lambda: Agent("Blackjack-v1", horizon=9).certificate(), "Declare reward_range"),
        (lambda: Agent("FrozenLake-v1").learn(epsilon=0), "greater than 0"),
        (lambda: Agent("FrozenLake-v1", "psrl").learn(epsilon=0.1), "second budget"),
        (
            lambda: Agent(gym.Wrapper(gym.make("FrozenLake-v1"))).certificate(),
            "Declare reward_range",
        ),
        (lambda: Agent(ring(reward=lambda *_: np.nan)).learn(9), "reward of nan"),
        (
            lambda: Agent(gym.wrappers.TransformObservation(ring(), lambda s: s + 2, None)).learn(
                9
            ),
            "outside",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_hidden_time_limit_is_noticed():
    class Timed(Ring):
        def step(self, action):
            return *super().step(action)[:3], self.state == 3, {}

    with pytest.raises(ValueError, match="Pass horizon=3"):
        Agent(Timed(), horizon=10).learn(20)


def test_torch_is_never_loaded():
    code = (
        "import sys, hf_agents as h; h.Agent('Taxi-v4').get_env(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_one_unreliable_door_in_a_deterministic_task_is_tried_again():
    """Deterministic steps, each beside a small reward, lead to a door that opens 3 times in 10."""
    lure = [(1.0, 0, 0.1, True)]
    table = {state: {0: lure, 1: [(1.0, state + 1, 0.0, False)]} for state in range(30)}
    table[30] = {0: lure, 1: [(0.3, 0, 1.0, True), (0.7, 0, 0.0, True)]}
    corridor = TabularMDP.from_outcomes(table, 40)
    for seed in range(10):
        agent = Agent(corridor, value_range=(0, 1), seed=seed).learn(episodes=1500)
        assert evaluate(corridor, agent.policy) == pytest.approx(0.3)


@pytest.mark.parametrize("ends", [(0, 1), (0.3, 1), (-1, 0), (-0.7, 0.7)])
@pytest.mark.parametrize("horizon", [5, 100, 10**5])
def test_a_reward_a_rounding_error_inside_its_range_is_certified_rightly(ends, horizon):
    for end, other in (ends, ends[::-1]):
        reward = np.nextafter(end, other)
        for rewards in ([reward], [reward, np.mean(ends)]):
            mdp = TabularMDP(np.ones((1, len(rewards), 1)), [rewards], horizon)
            for steps in (150, 1500):
                agent = Agent(mdp, reward_range=ends, seed=0).learn(steps)
                certificate, slack = agent.certificate(), 1e-12 * horizon
                assert certificate.lower - slack <= evaluate(mdp, agent.policy)
                assert horizon * max(rewards) <= certificate.upper + slack


def test_habits_that_do_not_fit_are_named():
    agent = Agent("FrozenLake-v1", seed=0).learn(episodes=1)
    with pytest.raises(TypeError, match="deterministic= by name"):
        agent.predict(0, True)
    with pytest.raises(TypeError, match=r"predict\(\.\.\.\)\[0\]"):
        certify("FrozenLake-v1", lambda observation: agent.predict(observation), episodes=1)
    with pytest.raises(TypeError, match="not an id"):
        model_of("FrozenLake-v1")


class Meddler(Uniform):
    """Writes to whatever it is handed, and to the policy that it hands back."""

    def observe(self, batch):
        for array in (*(each for each in batch if np.ndim(each)), self.task.visits):
            array[...] = 1
        self.task.legal_actions(0).clear()

    def recommend(self):
        self.recommended = super().recommend()
        return self.recommended


def test_a_learner_cannot_change_the_certificate():
    honest, agent = (Agent("hf/RiverSwim-v0", cls, seed=0) for cls in (Uniform, Meddler))
    for name in ("delta", "reward_range", "value_range", "horizon", "kind", "max_states"):
        with pytest.raises(AttributeError):
            setattr(agent.learner.task, name, 0.5)
    policy = agent.learn(episodes=300).policy
    policy_table(agent.learner.recommended).strategy.mixtures[:] = [0, 1] * 6
    assert agent.certificate() == honest.learn(episodes=300).certificate()
    assert policy.probabilities(0).tolist() == [0.5, 0.5]


def test_an_epsilon_lasts_for_its_own_call_only():
    agent = Agent(model("FrozenLake-v1"), seed=0, **UNIT).learn(epsilon=0.3).learn(episodes=1)
    likeliest = ModelBased.recommend(agent.learner)
    for state, observation in enumerate(problem_of(agent.learner.task).index.observations()):
        for step in (0, 50, 90):
            expected = likeliest.probabilities(state, step)
            assert np.array_equal(agent.probabilities(observation, step), expected)
