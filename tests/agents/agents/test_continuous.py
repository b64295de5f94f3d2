"""All that users do with an agent works, or is refused in a line, where the spaces are continuous."""

import subprocess
import sys
import zipfile
from functools import partial
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.control_tasks import Heater, limited
from hf_agents import Agent, Policy, certify, compare, estimate, explore
from hf_envs import AddCost
from tests.support import exit_code

REALS, SHIFTS = spaces.Box(-np.inf, np.inf, (1,), np.float64), spaces.Box(-1, 1, (1,))


class Line(gym.Env):
    """Move to 0 in steps of up to `stride`. Each step costs the distance that is left."""

    def __init__(self, actions=None, start=None, stride=0.5, observations=REALS):
        self.observation_space, self.action_space = observations, actions or spaces.Discrete(3)
        self.start, self.stride = start, stride

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, 2) if self.start is None else self.start
        return np.array([self.x]), {}

    def step(self, action):
        assert action in self.action_space
        shift = float(action[0]) if np.ndim(action) else action - 1
        self.x = float(np.clip(self.x + self.stride * shift, -3, 3))
        return np.array([self.x]), -abs(self.x), False, False, {}


def line(*arguments, **options):
    return TimeLimit(Line(*arguments, **options), 10)


def value_of(policy, env=None):
    return estimate(env or line(), policy, episodes=100, seed=0).value


def nearer(observation):
    return int(1 - np.clip(np.round(observation[0] / 0.5), -1, 1))


@pytest.fixture(scope="module")
def agent():
    return Agent(line(), seed=0).learn(400)


def test_cart_pole_is_balanced():
    assert Agent("CartPole-v1", seed=0).learn(2000).estimate(episodes=10).value > 400


def test_a_line_is_learned_as_well_as_the_closed_form_plays_it(agent):
    assert value_of(agent) > value_of(nearer) - 0.2
    found = agent.estimate()
    assert found.low < value_of(agent) < found.high and found.episodes == 100


def test_predict_takes_one_observation_or_a_batch(agent):
    assert agent.predict(np.array([1.7]))[0] == agent.predict([1.7])[0] == 0
    assert agent.predict(np.array([[1.7], [0.0], [-1.7]]))[0].tolist() == [0, 1, 2]
    assert agent.probabilities([-1.7]).tolist() == [0, 0, 1]
    for bad in ([np.nan], [1.0, 2.0], "left"):
        with pytest.raises(ValueError, match="no finite element"):
            agent.predict(bad)


def test_a_saved_agent_plays_the_same_and_goes_on(agent, tmp_path):
    agent.save(tmp_path / "agent"), agent.policy.save(tmp_path / "policy")
    names = zipfile.ZipFile(tmp_path / "agent.zip").namelist()
    assert all(name.endswith((".npy", ".json")) for name in names)
    loaded, grid = Agent.load(tmp_path / "agent", line()), np.linspace(-3, 3, 99)[:, None]
    for other in (loaded, Policy.load(tmp_path / "policy")):
        assert np.array_equal(other.predict(grid)[0], agent.predict(grid)[0])
    assert loaded.learn(300).num_timesteps == 700 and value_of(loaded) > value_of(nearer) - 0.2
    with pytest.raises(ValueError, match="does not match"):
        Agent.load(tmp_path / "agent", "MountainCar-v0")


def test_a_seed_makes_it_repeatable(agent):
    assert value_of(Agent(line(), seed=0).learn(400)) == value_of(agent)


def test_nothing_is_proved_from_the_model_but_rollouts_prove_bounds(agent):
    declared = Agent(line(), reward_range=(-3, 0), seed=0).learn(70)
    for call in (declared.certificate, declared.explain, lambda: declared.learn(epsilon=1)):
        with pytest.raises(ValueError, match=r"certify\(env, agent"):
            call()
    assert (
        "certify(env, agent" in str(declared.report())
        and declared.report().figures["lower"] is None
    )
    for ranges in ({"return_range": (-30, 0)}, {"reward_range": (-3, 0)}):
        found = certify(line(), agent, episodes=300, seed=0, **ranges)
        assert -4 < found.lower < value_of(agent) < found.upper


@pytest.mark.parametrize(
    "make",
    [
        lambda: SyncVectorEnv([line] * 3),
        lambda: SyncVectorEnv([line] * 3, autoreset_mode="SameStep"),
        lambda: gym.wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv([line] * 3)),
        lambda: AsyncVectorEnv([line] * 2),
        lambda: make_vec_env(line, 3),
    ],
)
def test_a_vector_environment_teaches_the_same(make):
    learned = Agent(env := make(), seed=0).learn(500)
    assert value_of(learned) > value_of(nearer) - 0.3
    assert learned.estimate().value == pytest.approx(value_of(learned), abs=0.5)
    env.close()


@pytest.mark.parametrize("objective", [{"gamma": 0.8}, {"horizon": 5}])
def test_other_objectives_are_learned(objective):
    values = [value_of(Agent(line(), seed=seed, **objective).learn(400)) for seed in range(3)]
    assert np.median(values) > value_of(nearer) - 0.1


def test_a_box_of_actions_works_with_callbacks_play_and_sb3():
    evaluation = EvalCallback(line(SHIFTS), eval_freq=200, verbose=0, warn=False)
    learned = Agent(line(SHIFTS), seed=0).learn(400, evaluation, progress_bar=True)
    best = value_of(lambda x: np.clip(-2 * x, -1, 1), line(SHIFTS))
    assert value_of(learned, line(SHIFTS)) > best - 0.6
    assert (
        evaluate_policy(learned, make_vec_env(lambda: line(SHIFTS), 2, seed=0), 20, warn=False)[0]
        > best - 1.5
    )
    assert learned.predict(np.zeros((4, 1)))[0].shape == (4, 1) and evaluation.last_mean_reward > -5
    assert [action in SHIFTS for _, action, _ in list(learned.play(seed=0))[1:]] == [True] * 10
    with pytest.raises(ValueError, match="for the actions"):
        value_of(learned, line(spaces.Box(-2, 2, (1,))))


class Dial(gym.Env):
    """One step, in which the best setting of two dials depends on which of two lamps is lit."""

    observation_space, action_space = spaces.Discrete(2), spaces.Box(0, 4, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lamp = int(self.np_random.integers(2))
        return self.lamp, {}

    def step(self, action):
        return self.lamp, -float(np.abs(action - [1 + 2 * self.lamp, 2]).sum()), True, False, {}


def test_a_box_of_actions_with_discrete_observations_is_a_table_that_proves_nothing(tmp_path):
    Agent(Dial(), horizon=1, reward_range=(-8, 0), seed=0).learn(episodes=300).save(tmp_path / "a")
    learned = Agent.load(tmp_path / "a", Dial())
    assert learned.predict(np.arange(2))[0].tolist() == [[1, 2], [3, 2]]
    assert learned.estimate().value == 0 and learned.values(0).upper == np.inf
    assert len(learned.table()["action"]) == 2
    with pytest.raises(ValueError, match="nothing is proved"):
        learned.certificate()


def test_a_dict_with_a_discrete_part_is_learned():
    learned = Agent(limited(Heater()), seed=0).learn(1200)
    cold = {"kelvin": np.array([[284.0], [299.0]]), "home": np.array([1, 0])}
    heat = learned.predict(cold)[0][:, 0]
    assert heat[0] >= 2000 and heat[1] <= 500


def test_whole_numbers_stay_a_table_until_the_first_fraction():
    env = line(start=2.0, stride=1, observations=spaces.Box(-3, 3, (1,), np.float64))
    learned = Agent(env, reward_range=(-3, 0), seed=0).learn(200)
    assert learned.certificate().lower <= -1 == learned.estimate().value
    env.unwrapped.start = 1.75
    assert learned.learn(20).num_timesteps == 220 and learned.learner.task.is_continuous
    assert len(learned.learner.state_dict()["samples"]["actions"]) > 30  # Some were kept.
    assert learned.learn(300).estimate().value == pytest.approx(-0.75 - 9 * 0.25)
    assert learned.report().figures["lower"] is None


def test_an_epsilon_ends_at_the_first_fraction_and_the_agent_can_go_on():
    learned = Agent(line(start=2.0), reward_range=(-3, 0), seed=0)
    with pytest.raises(ValueError, match="nothing is proved"):
        learned.learn(epsilon=1)
    assert learned.learn(300).estimate().value == pytest.approx(-3)


def test_it_is_drawn_and_compared(agent, tmp_path):
    figure = agent.plot()
    assert figure.axes[0].get_xlabel() == "observation[0]" and "continuous" in repr(agent)
    figure.savefig(tmp_path / "policy.png")
    result = compare(
        {"line": line}, ["horizon-free"], total_timesteps=200, seeds=1, eval_episodes=10
    )
    assert "horizon-free" in str(result) and "Error" not in str(result)


def test_whole_observations_are_certified_with_the_policy_that_is_played():
    learned, whole = Agent(line(start=2.0), seed=0).learn(150), line(start=2.0, stride=1)
    for env in (whole, line(start=2.0)):
        found = certify(env, learned, reward_range=(-3, 0), episodes=100, seed=0)
        assert found.lower <= value_of(learned, env) <= found.upper


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_change_of_learner_goes_unnoticed_by_callbacks_and_workers(vectorised):
    make, batches = partial(line, start=2.0, stride=0.3, observations=spaces.Box(-3, 3, (1,))), []
    env, callback = AsyncVectorEnv([make] * 2) if vectorised else make(), Mock()
    learned = Agent(env, seed=0).learn(50, callback, after_batch=lambda: batches.append(1))
    assert learned.learner.task.is_continuous and len(batches) >= 25
    assert callback.on_training_start.call_count == callback.on_training_end.call_count == 1
    env.close()


def test_compare_waits_for_the_first_fraction():
    found = compare({"": partial(line, start=2.0)}, "horizon-free", total_timesteps=20, seeds=4)
    assert not found.ranking[0].failed


def test_evaluation_gets_the_scaling_of_vec_normalize():
    envs = [VecNormalize(make_vec_env(line, seed=0), training=own) for own in (True, False)]
    Agent(envs[0], seed=0).learn(50, EvalCallback(envs[1], eval_freq=50, verbose=0))
    assert envs[1].obs_rms.mean == envs[0].obs_rms.mean != 0


def test_a_finite_stock_with_no_time_limit_and_a_last_observation_of_nan():
    class Harvest(Line):
        def step(self, action):
            self.x *= 0.7
            return np.array([self.x if action else np.nan]), self.x * action, not action, False, {}

    learned = Agent(Harvest(spaces.Discrete(2), start=0.5), seed=0).learn(5000)
    assert learned.predict([0.5])[0] == 1


def test_the_plain_call_plays_a_box_of_actions_as_values():
    class Invest(Dial):
        def step(self, action):
            paid, self.lamp = (
                3.0 * self.lamp or float(action[0] < 2),
                int(action[0] > 2 > 2 * self.lamp),
            )
            return self.lamp, paid, False, False, {}

    learned = Agent(TimeLimit(Invest(), 3), reward_range=(0, 3), seed=0).learn(1500)
    found = learned.estimate(episodes=200)
    assert found.value == pytest.approx(5, abs=0.3)
    assert found.stateless.value == pytest.approx(4.5, abs=0.4)


def masked():
    env = line()
    env.unwrapped.action_masks = lambda: [True, True, False]
    return env


LOG = {"state": [0], "action": [0], "reward": [0], "terminated": [True]}
WIDE = spaces.Box(0.1, 0.9, (13,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Agent(line(), "q-learning"), "default learner"),
        (lambda: Agent(line(start=2.0), "q-learning").learn(50), "default learner"),
        (lambda: Agent(line(), step_dependent=True), "step_dependent"),
        (lambda: Agent(line(spaces.Discrete(51))), "may be 50 actions"),
        (lambda: Agent(AddCost(line(), lambda *_: 0), cost_limit=1), "cost_limit"),
        (lambda: Agent(line()).learn(log=LOG), "log needs discrete"),
        (lambda: explore(line(), epsilon=0.5), "continuous"),
        (lambda: Agent(masked()).learn(5), "masks need discrete"),
        (lambda: Agent(line(observations=WIDE)), "limit is 12. Train elsewhere"),
        (lambda: Agent(line(spaces.Box(-1, 1, (4,)))), "at most 3"),
        (lambda: Agent(line(spaces.Box(-np.inf, 1, (1,)))), "bounded"),
        (lambda: Agent(line()).table(), "no table of states"),
        (lambda: Agent(line()).values([0.5]), "no table of states"),
        (lambda: Agent(line()).plot(), "no policy to draw yet"),
        (lambda: Agent(line(), learner_kwargs={"radius": 2}), "there is no radius"),
    ],
)
def test_what_cannot_work_is_refused_in_a_line(call, message):
    with pytest.raises(ValueError, match=message) as caught:
        call()
    assert "\n" not in str(caught.value)


def test_a_table_imports_nothing_for_continuous_spaces():
    code = "import sys, hf_agents; hf_agents.Agent('FrozenLake-v1').learn(9); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "scipy.sparse" in loaded.stdout.split() and "scipy.spatial" not in loaded.stdout.split()


def test_the_commands_take_a_task_that_starts_from_a_whole_number(tmp_path, monkeypatch, capsys):
    spec = gym.envs.registration.EnvSpec("Whole-v0", lambda: line(start=2.0))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    monkeypatch.setattr("hf_agents._cli.learn._CONTINUOUS_STEPS", 50)
    monkeypatch.chdir(tmp_path)
    assert exit_code(["learn", spec.id, "--save", "line.zip", "--plot", "learned.png"]) == 0
    assert "The default budget is 50 steps" in capsys.readouterr().err
    assert exit_code(["show", "line.zip", "--plot", "shown.png"]) == 0
    assert {path.name for path in tmp_path.glob("*.png")} == {"learned.png", "shown.png"}


def test_a_fraction_that_a_vector_rounds_away_is_not_merged_into_a_table():
    make = partial(line, start=2.0, stride=1e-9, observations=spaces.Box(-3, 3, (1,)))
    learned = Agent(SyncVectorEnv([make] * 2), reward_range=(-3, 0), seed=0).learn(20)
    assert learned.learner.task.is_continuous
