import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec
from stable_baselines3.common.env_checker import check_env as check_sb3
from stable_baselines3.common.monitor import Monitor

from hf_agents import solve
from hf_envs import AuxiliaryEnv, AuxiliaryGameEnv, TabularEnv, TabularGameEnv, model_of
from tests.support import model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MDPS = [name for name in gym.registry if name.startswith("hf/")]
GAMES = [name for name in pettingzoo.parallel_registry if name.startswith("hf/")]


@pytest.mark.parametrize("name", MDPS)
def test_mdps_pass_the_checkers_and_render(name):
    env = gym.make(name, render_mode="ansi")
    check_env(env.unwrapped)
    check_sb3(env)
    assert isinstance(env.render(), str)


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.parametrize("noise", [None, "uniform"])
def test_games_pass_the_checkers_and_render(name, noise):
    env = pettingzoo.make("parallel", name, noise=noise, render_mode="ansi")
    parallel_api_test(env, 200)
    api_test(parallel_to_aec(env), 200)
    if "OpenSpiel" not in name:  # This checker ignores masks.
        parallel_seed_test(lambda: pettingzoo.make("parallel", name, noise=noise), 50)
    seed_test(lambda: pettingzoo.make("aec", name, noise=noise), 50)
    assert isinstance(env.render(), str)


def test_stepping_outside_an_episode_or_the_space_is_refused():
    env = TabularEnv(model("hf/RiverSwim-v0", horizon=1))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 1"):
        env.step(2)
    assert env.step(0)[2:4] == (False, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_the_model_has_the_shortest_time_limit():
    assert model_of(gym.wrappers.TimeLimit(gym.make("Taxi-v4"), 500)).horizon == 200
    assert model_of(Monitor(gym.make("hf/RiverSwim-v0", max_episode_steps=7))).horizon == 7
    assert model_of(gym.make("FrozenLake-v1").unwrapped).horizon is None


def test_there_is_no_model_where_it_could_be_wrong():
    class Windy(type(gym.make("FrozenLake-v1").unwrapped)):
        def step(self, action):
            return super().step(0)

    doubled = gym.wrappers.TransformReward(gym.make("hf/StayAlive-v0"), lambda r: 2 * r)
    for env in (
        doubled,
        gym.make("Taxi-v4", fickle_passenger=True),
        Windy(),
        gym.make("Blackjack-v1"),
    ):
        assert model_of(env) is None


@pytest.mark.parametrize(
    ("env", "observation"), [(gym.make("FrozenLake-v1"), 0), (gym.make("Blackjack-v1"), None)]
)
def test_an_omitted_pair_is_absorbed(env, observation):
    observation = env.reset(seed=3)[0]
    auxiliary = AuxiliaryEnv(env, {(observation, 1)})
    check_env(auxiliary, skip_render_check=True, skip_close_check=True)
    auxiliary.reset(seed=3)
    assert auxiliary.step(1)[:4] == (auxiliary.absorbing_observation, 0, True, False)
    assert auxiliary.absorbing_observation in auxiliary.observation_space
    assert auxiliary.absorbing_observation not in env.observation_space
    auxiliary.reset(seed=3)
    assert auxiliary.step(0)[0] in env.observation_space


@pytest.mark.parametrize(
    "space",
    [
        gym.spaces.Discrete(4, start=-2),
        gym.spaces.MultiBinary(3),
        gym.spaces.MultiDiscrete([[2, 3]], start=[[1, 1]]),
        gym.spaces.Box(0, 255, (2,), np.uint8),
        gym.spaces.Dict(action_mask=gym.spaces.MultiBinary(2), x=gym.spaces.Discrete(2)),
    ],
)
def test_any_discrete_space_gains_an_absorbing_element(space):
    env = gym.wrappers.TransformObservation(
        gym.make("hf/StayAlive-v0"), lambda _: space.sample(), space
    )
    auxiliary = AuxiliaryEnv(env, [])
    assert auxiliary.absorbing_observation in auxiliary.observation_space
    assert auxiliary.absorbing_observation not in space
    assert auxiliary.reset()[0] in auxiliary.observation_space


def test_an_omitted_joint_action_ends_the_game():
    env = AuxiliaryGameEnv(pettingzoo.make("parallel", "hf/MatrixGame-v0"), [(0, (1, 2))])
    parallel_api_test(env, 100)
    api_test(parallel_to_aec(env), 100)
    env.reset()
    assert env.step({"player_0": 2, "player_1": 1})[1]["player_0"] == 1
    observations, rewards, terminations, *_ = env.step({"player_0": 1, "player_1": 2})
    assert (observations["player_0"], rewards["player_1"], terminations["player_0"]) == (1, 0, True)
    assert env.agents == []


def test_auxiliary_models():
    mdp = model("hf/StayAlive-v0").auxiliary([(0, 0)])
    check_sb3(TabularEnv(mdp))
    check_sb3(AuxiliaryEnv(gym.make("FrozenLake-v1"), [(0, 0)]))
    assert (mdp.num_states, solve(mdp).value) == (3, 0)
    game = model("hf/MatrixGame-v0", payoffs=[[1, 2]], horizon=3).auxiliary([(0, (0, 1))])
    parallel_api_test(TabularGameEnv(game), 20)
    assert solve(game).value == 0


@pytest.mark.parametrize("pair", [(16, 0), (0, 4), (0,), 3])
def test_an_omitted_pair_must_be_in_the_spaces(pair):
    with pytest.raises(ValueError, match="omitted pair"):
        AuxiliaryEnv(gym.make("FrozenLake-v1"), [pair])
    with pytest.raises(ValueError, match="omitted pair"):
        model("FrozenLake-v1").auxiliary([pair])
