import io

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor

from benchmarks.drop_in import loss_without_state
from hf_agents import Agent, Policy, evaluate
from tests.support import follows_the_ring, model, ring, successors_seen

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_evaluate_policy_agrees_with_the_exact_value():
    agent = Agent("FrozenLake-v1", seed=0).learn(episodes=300)
    mean, _ = evaluate_policy(agent, make_vec_env("FrozenLake-v1", 8, seed=0), 1000)
    assert mean == pytest.approx(evaluate(model("FrozenLake-v1"), agent.policy), abs=0.045)


def test_evaluation_of_tuples_and_of_an_agents_own_horizon():
    cards = Agent("Blackjack-v1", horizon=21, seed=0).learn(episodes=300)
    assert -1 < evaluate_policy(cards, make_vec_env("Blackjack-v1", 3), 60)[0] < 1
    walker = Agent("CliffWalking-v1", horizon=30)
    assert evaluate_policy(walker, walker.get_env(), 2)[0] == -30


@pytest.mark.parametrize("seed", [1, 10, 11])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1"])
def test_the_usual_loop_drops_the_state_and_still_plays_well(name, seed):
    assert loss_without_state(name, seed) <= 0.03


def test_a_first_call_without_state_plays_the_certified_action():
    agent = Agent(model("FrozenLake8x8-v1"), seed=0).learn(episodes=200)
    assert agent.predict(0)[0] == agent.probabilities(0, 0).argmax()


@pytest.mark.parametrize(
    "env", [ring(), make_vec_env(ring, 2), gym.vector.SyncVectorEnv([ring] * 2)]
)
def test_callbacks_are_called_in_order_with_sb3s_locals(env):
    class Recorder(callbacks.BaseCallback):
        def _on_step(self):
            assert {
                len(self.locals[k]) for k in ("new_obs", "actions", "rewards", "dones", "infos")
            } == {num_envs}
            assert (self.locals["total_timesteps"], self.training_env.num_envs) == (12, num_envs)
            events.append(self.num_timesteps)
            return True

    events, num_envs = [], getattr(env, "num_envs", 1)
    for name in ("training_start", "rollout_start", "rollout_end", "training_end"):
        setattr(Recorder, f"_on_{name}", lambda _, name=name: events.append(name))
    Agent(env).learn(12, callback=Recorder())
    assert events == [
        "training_start",
        "rollout_start",
        *range(num_envs, 13, num_envs),
        "rollout_end",
        "training_end",
    ]


def test_functions_and_lists_stop_on_anything_falsy():
    assert Agent(ring()).learn(50, callback=lambda *_: None).num_timesteps == 1
    both = [lambda *_: True, lambda variables, _: variables["self"].num_timesteps < 7]
    assert Agent(ring()).learn(50, callback=both).num_timesteps == 7
    assert (
        Agent(ring()).learn(50, callback=callbacks.StopTrainingOnMaxEpisodes(3)).num_episodes == 3
    )


def test_eval_callback_saves_the_best_and_stops(tmp_path):
    stop = callbacks.StopTrainingOnRewardThreshold(6)
    callback = callbacks.EvalCallback(
        Monitor(ring()), stop, eval_freq=5, best_model_save_path=tmp_path, log_path=tmp_path
    )
    assert Agent(ring(), seed=0).learn(1000, callback=callback).num_timesteps < 100
    assert evaluate_policy(Agent.load(tmp_path / "best_model"), ring())[0] == 6
    plateau = callbacks.StopTrainingOnNoModelImprovement(2)
    callback = callbacks.EvalCallback(Monitor(ring()), callback_after_eval=plateau, eval_freq=20)
    assert Agent(ring(), seed=0).learn(1000, callback=callback).num_timesteps < 200


@pytest.mark.parametrize("env", [ring(), make_vec_env(ring, 2)])
def test_evaluating_in_the_training_environment_corrupts_nothing(env):
    callback = callbacks.EvalCallback(env, eval_freq=7, n_eval_episodes=2)
    assert follows_the_ring(Agent(env, seed=0).learn(300, callback=callback))


def test_a_rollout_that_leaves_the_step_counter_as_it_was_is_noticed():
    def replay(*_):
        steps = env._elapsed_steps
        env.reset()
        for _ in range(steps):
            env.step(3)
        return True

    env = gym.make("FrozenLake-v1")
    for (state, action), after in successors_seen(
        Agent(env, seed=0).learn(300, callback=replay)
    ).items():
        assert after <= {None if ends else to for _, to, _, ends in env.unwrapped.P[state][action]}


def test_checkpoints_logs_and_progress(tmp_path, capsys):
    agent = Agent(ring(), seed=0, verbose=1)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    every = [
        callbacks.CheckpointCallback(12, str(tmp_path)),
        callbacks.LogEveryNTimesteps(12),
        callbacks.ProgressBarCallback(),
    ]
    agent.learn(24, callback=callbacks.CallbackList(every), log_interval=2, progress_bar=True)
    assert Agent.load(tmp_path / "rl_model_12_steps.zip").num_timesteps == 12
    assert "rollout/ep_rew_mean" in (tmp_path / "progress.csv").read_text()
    assert "ep_rew_mean" not in capsys.readouterr().out


def test_a_loaded_agent_has_its_environments_own_spaces():
    bits = gym.spaces.MultiBinary([4])  # Gymnasium tells it from MultiBinary(4).
    env = gym.wrappers.TransformObservation(
        gym.make("FrozenLake-v1"), lambda cell: np.int8(cell >> np.arange(4) & 1), bits
    )
    Agent(env, seed=0).learn(10).save(file := io.BytesIO())
    assert Agent.load(file, env=env).observation_space == bits


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "Pendulum-v1"])
def test_file_objects_devices_and_spaces(name, tmp_path):
    agent, env = Agent(make_vec_env(name, 2), seed=0, device="cpu").learn(40), gym.make(name)
    agent.save(file := io.BytesIO())
    loaded = Agent.load(file, device="cpu")
    assert loaded.num_timesteps == 40 and not file.closed
    for each in (agent, loaded):
        assert (each.observation_space, each.action_space) == (
            env.observation_space,
            env.action_space,
        )
    with (tmp_path / "policy").open("wb") as binary:
        agent.policy.save(binary)
    assert repr(Policy.load(tmp_path / "policy")) == repr(agent.policy)
    with (tmp_path / "policy").open() as text, pytest.raises(TypeError, match="binary mode"):
        Policy.load(text)


def test_monitor_sees_every_episode_even_of_a_known_model():
    env = Monitor(gym.make("hf/StayAlive-v0"))
    agent = Agent(env, seed=0).learn(episodes=40)
    assert (len(env.get_episode_rewards()), env.get_total_steps()) == (40, agent.num_timesteps)


def test_the_loop_from_sb3s_front_page():
    agent = Agent(gym.make("FrozenLake-v1"), seed=0).learn(total_timesteps=100)
    env = agent.get_env()
    observations, *_ = env.step(agent.predict(env.reset(), deterministic=True)[0])
    assert observations.shape == (1,)


def test_global_random_state_is_untouched():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    Agent("FrozenLake-v1", seed=0).learn(50)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002
