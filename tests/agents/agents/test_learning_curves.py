import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hf_agents import Agent, SelfPlay, solve
from hf_envs import TabularMDP
from tests.support import UNIT, model, ring


def logged(agent, folder, **budget):
    agent.set_logger(configure(str(folder), ["csv"]))
    agent.learn(**budget)
    return pd.read_csv(folder / "progress.csv")


def curves_in(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}


def test_the_curve_is_the_mean_of_the_monitors_last_hundred_episodes(tmp_path):
    monitor = Monitor(gym.make("FrozenLake-v1"))
    agent = Agent(gym.wrappers.TransformReward(monitor, lambda reward: 5 * reward), seed=0)
    rows = logged(agent, tmp_path, episodes=150, log_interval=10)
    assert rows["time/episodes"].tolist() == [*range(10, 151, 10)]
    for key, own in {
        "rew": monitor.get_episode_rewards(),
        "len": monitor.get_episode_lengths(),
    }.items():
        means = pd.Series(own).rolling(100, min_periods=1).mean()[9::10]
        assert rows[f"rollout/ep_{key}_mean"].tolist() == pytest.approx(means.tolist())


@pytest.mark.parametrize(
    "make",
    [
        lambda: ring(reward=lambda *_: 2.0),
        lambda: gym.vector.SyncVectorEnv([lambda: ring(reward=lambda *_: 2.0)] * 3),
        lambda: make_vec_env(lambda: ring(reward=lambda *_: 2.0), 2),
        lambda: TabularMDP(np.ones((1, 2, 1)), np.full((1, 2), 2.0), 6),
    ],
)
def test_returns_have_no_discount_by_any_route(make, tmp_path):
    rows = logged(Agent(make(), gamma=0.5, horizon=6), tmp_path, episodes=12, log_interval=6)
    assert rows["rollout/ep_rew_mean"].tolist()[:2] == [12, 12]
    assert rows["rollout/ep_len_mean"].tolist()[:2] == [6, 6]


def test_logging_changes_nothing_that_is_learned(tmp_path):
    quiet = Agent("FrozenLake-v1", seed=0, **UNIT).learn(episodes=60)
    logged(loud := Agent("FrozenLake-v1", seed=0, **UNIT), tmp_path, episodes=60)
    assert (loud.num_timesteps, loud.certificate()) == (quiet.num_timesteps, quiet.certificate())


def test_tensorboard_gets_the_curves_and_true_bounds_of_a_long_horizon(tmp_path):
    alive = model("hf/StayAlive-v0").stretch(1e6)
    agent = Agent(alive, seed=0, tensorboard_log=tmp_path, **UNIT).learn(epsilon=0.3)
    curves, optimum = curves_in(tmp_path / "run_1"), solve(alive).value
    assert {"rollout/ep_rew_mean", "rollout/ep_len_mean", "time/fps"} <= curves.keys()
    assert all(each.value <= optimum for each in curves["certificate/lower"])
    assert all(each.value >= optimum for each in curves["certificate/upper"])
    last = curves["certificate/gap"][-1]
    assert last.step == agent.num_timesteps and last.value == pytest.approx(agent.certificate().gap)


def test_a_run_goes_on_in_its_folder_until_the_steps_are_reset(tmp_path):
    agent = Agent(ring(), tensorboard_log=str(tmp_path)).learn(24, tb_log_name="first")
    Agent(ring(), tensorboard_log=str(tmp_path)).learn(24, tb_log_name="first")
    agent.learn(24, tb_log_name="first").learn(24, tb_log_name="first", reset_num_timesteps=True)
    agent.save(tmp_path / "agent")
    Agent.load(tmp_path / "agent", ring(), tensorboard_log=tmp_path).learn(24, tb_log_name="first")
    resumed = Agent.load(tmp_path / "agent", ring(), tensorboard_log=tmp_path).learn(0)
    resumed.learn(48, tb_log_name="first", reset_num_timesteps=False)
    steps = {
        folder.name: [each.step for each in curves_in(folder)["rollout/ep_rew_mean"]]
        for folder in tmp_path.glob("first*")
    }
    assert steps == {"first_1": [24, 48], "first_2": [24], "first_3": [24], "first_4": [48, 48, 72]}


def test_verbose_prints_with_or_without_the_extra(capsys, monkeypatch):
    Agent(ring(), verbose=1).learn(24, log_interval=None)
    assert not capsys.readouterr().out
    SelfPlay("hf/StayAliveDuel-v0", verbose=1).learn(episodes=4)
    assert "|    ep_rew_mean" in capsys.readouterr().out
    monkeypatch.setattr("hf_agents._agents.learning_curves._is_installed", lambda _: False)
    Agent(ring(), verbose=1).learn(24)
    assert "time/episodes 4, time/total_timesteps 24" in capsys.readouterr().out
    with pytest.raises(ValueError, match=r"\[sb3\] extra"):
        Agent(ring(), tensorboard_log="runs").learn(24)


def test_an_episode_that_the_agent_cuts_does_not_pass_for_a_whole_one(tmp_path):
    rows = logged(Agent(ring(500), gamma=0.5), tmp_path, episodes=8)
    assert "rollout/cut_ep_rew_mean" in rows and "rollout/ep_rew_mean" not in rows


def test_an_info_that_is_reused_is_read_in_time(tmp_path):
    class Counting(gym.Wrapper):
        def step(self, action):
            *outcome, _ = super().step(action)
            steps = self.unwrapped.steps
            info.update(is_success=steps % 24 == 0, episode=steps)
            return *outcome, info

    info = {}
    rows = logged(Agent(Counting(ring())), tmp_path, episodes=8)
    assert rows["rollout/success_rate"].tolist() == [0.25, 0.25]
