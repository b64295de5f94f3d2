import csv
import math
import os
import signal
import threading
import time
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from distributed import Client, LocalCluster
from stable_baselines3 import A2C, SAC

from hf_agents import Agent, compare, evaluate, solve
from hf_agents._agents.base import agent_state
from hf_agents._core.objectives import objective_with
from hf_agents._evaluation.actors import BlackBox
from hf_agents._experiments import workers
from hf_agents._experiments.scoring import SampledScorer
from hf_agents._learners.baselines.model_free import Uniform
from tests.support import model, ring

SMALL = {
    "envs": ["hf/RiverSwim-v0", "hf/DeepSea-v0"],
    "learners": ["horizon-free", "psrl"],
    "episodes": 20,
    "seeds": 2,
}


def untimed(comparison):
    return [{**row, "seconds": None} for row in comparison.rows]


class Flaky(Uniform):
    def plan(self, now):
        if now.episodes >= 3:
            raise RuntimeError("=boom")
        return type(plan := super().plan(now))(plan.policy, episodes=1)


def test_scores_are_exact_and_misses_are_kept(tmp_path):
    river = model("hf/RiverSwim-v0")
    comparison = compare(
        "hf/RiverSwim-v0",
        ["uniform", "Horizon_Free"],
        episodes=3e1,
        seeds=[4],
        tolerance=1,
        out=tmp_path,
    )
    best, worst = comparison.ranking
    assert (best.learner, worst.learner, worst.to_tolerance) == (
        "horizon-free",
        "uniform",
        math.inf,
    )
    assert worst.suboptimality == pytest.approx(
        solve(river).value - evaluate(river, np.full((6, 2), 0.5))
    )
    alone = Agent(river, seed=4).learn(episodes=30)
    assert best.regret == pytest.approx(
        30 * solve(river).value - agent_state(alone).data.total_reward
    )
    assert "not reached" in str(comparison)

    rows = list(csv.DictReader((tmp_path / "results.csv").open()))
    assert (
        ",".join(rows[0])
        == "env,learner,seed,episodes,timesteps,seconds,suboptimality,regret,exact,error,pseudo_regret,"
        "suboptimality_low,suboptimality_high,measured_from,return"
    )
    assert (len(rows), rows[-1]["timesteps"], rows[-1]["exact"]) == (
        len(comparison.rows),
        "3000",
        "True",
    )
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_tolerance_must_be_kept_to_the_end():
    comparison = compare("hf/StayAlive-v0", "uniform", episodes=4, seeds=1)
    for row, suboptimality in zip(comparison.rows, [0, 1, 0, 0], strict=True):
        row["suboptimality"] = suboptimality
    assert comparison.ranking[0].to_tolerance == 3


def test_without_a_model_returns_are_sampled():
    comparison = compare({"ring": ring}, ["horizon-free", "uniform"], total_timesteps=30, seeds=1)
    assert [s.suboptimality for s in comparison.ranking] == pytest.approx([0, 3], abs=0.5)
    assert "sampled returns" in str(comparison)
    game = compare("classic/rps-v2", "uniform", episodes=1, seeds=1)
    assert [(row["exact"], row["error"]) for row in game.rows] == [(False, None)]


def test_games_are_scored_by_their_duality_gap():
    [standing] = compare("hf/StayAliveDuel-v0", "uniform", episodes=2, seeds=1).ranking
    assert standing.suboptimality == pytest.approx(0.25)


def test_sb3s_learners_are_entries():
    learners = [("ppo", {"n_steps": 64}), ("dqn", {"learning_starts": 20, "learning_rate": 0.01})]
    comparison = compare("hf/StayAlive-v0", learners, episodes=300, seeds=1)
    assert [
        (row["episodes"], row["suboptimality"]) for row in comparison.rows if row["episodes"] == 300
    ] == [(300, 0)] * 2


def test_any_algorithm_of_sb3_is_an_entry():
    small = {"learning_starts": 30, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}
    options = {"total_timesteps": 40, "horizon": 5, "seeds": 1, "eval_episodes": 20}
    comparison = compare("Pendulum-v1", [A2C, (SAC, small), ("td3", small)], **options)
    assert {s.learner: s.failed for s in comparison.ranking} == {"A2C": 0, "SAC": 0, "td3": 0}
    # A score takes 100 steps, so another is due after every 10 steps of training.
    scored = [row["timesteps"] for row in comparison.rows if row["learner"] == "A2C"]
    assert scored == [1, 10, 20, 30, 40]
    with pytest.raises(ValueError, match=r"On CartPole-v1: SAC cannot run: .*Box"):
        compare("CartPole-v1", SAC, **options | {"horizon": None})


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_a_network_plays_the_same_episodes_in_batches_as_one_by_one(name):
    network, scorer = (
        A2C("MlpPolicy", name, seed=0),
        partial(SampledScorer, partial(gym.make, name)),
    )
    batched, single = (scorer(objective_with(30, 1.0), 53) for _ in range(2))
    actor = BlackBox(network, single._adapter.actions[0])
    assert batched.returns([network]) == pytest.approx(single._play([actor]), rel=1e-4)


def test_a_failure_is_reported_and_names_stay_text(tmp_path):
    comparison = compare(
        {"=1+1": gym.make("hf/StayAlive-v0")},
        {"-x": Flaky, "1e5": "uniform"},
        episodes=9,
        seeds=1,
        out=tmp_path,
    )
    assert {s.learner: s.failed for s in comparison.ranking} == {"-x": 1, "1e5": 0}
    assert "-x failed on seed 0: RuntimeError: =boom" in str(comparison)
    rows = list(csv.DictReader((tmp_path / "results.csv").open()))
    assert {(row["env"], row["learner"]) for row in rows} == {("'=1+1", "'-x"), ("'=1+1", "'1e5")}


def test_a_killed_comparison_continues(tmp_path, monkeypatch):
    execute, started = workers.execute, []

    def dying(run):
        started.append(run)
        if len(started) == 4:
            raise KeyboardInterrupt
        return execute(run)

    monkeypatch.setattr(workers, "execute", dying)
    with pytest.raises(KeyboardInterrupt):
        compare(**SMALL, out=tmp_path)
    resumed = compare(**SMALL, out=tmp_path)
    assert len(started) == 8 + 1
    assert untimed(resumed) == untimed(compare(**SMALL))
    for other in (
        {"episodes": 21},
        {"horizon": 5},
        {"learners": ["horizon-free", ("psrl", {"prior": 2})]},
    ):
        with pytest.raises(ValueError, match="other settings"):
            compare(**{**SMALL, **other}, out=tmp_path)


def test_results_do_not_depend_on_the_workers():
    assert untimed(compare(**SMALL, jobs=2)) == untimed(compare(**SMALL))


def test_a_cluster_survives_the_death_of_a_worker(tmp_path):
    options = {**SMALL, "episodes": 100, "seeds": 6}
    expected = untimed(compare(**options))
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        victim, done_at_death = min(client.run(os.getpid).values()), []

        def kill_midway():
            deadline = time.monotonic() + 120
            while not list(tmp_path.glob("runs/*.json")) and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(victim, signal.SIGKILL)
            done_at_death.append(len(list(tmp_path.glob("runs/*.json"))))

        (killer := threading.Thread(target=kill_midway)).start()
        found = untimed(compare(**options, cluster=cluster.scheduler_address, out=tmp_path))
        killer.join()
    assert 0 < done_at_death[0] < 24
    assert found == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": ["sarsa"]}, "Choose from: horizon-free.*ppo, a2c"),
        ({"learners": ["psrl", "nash-vi"]}, "On hf/RiverSwim-v0: nash-vi does not suit"),
        ({"learners": ["psrl", "PSRL"]}, "different name"),
        ({"learners": ["nowhere:Mine"]}, "Cannot import"),
        ({"envs": ["hf/Soccer-v0"], "learners": ["ppo"]}, "suits only"),
        ({"envs": ["hf/Queue-v0"], "learners": ["ebf"]}, "no meaning"),
        ({"episodes": None}, "needs a budget"),
        ({"seeds": 0}, "at least 1"),
    ],
)
def test_nothing_runs_if_anything_is_wrong(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        compare(**{**SMALL, **options}, out=tmp_path / "results")
    assert not (tmp_path / "results").exists()


def test_a_function_that_returns_one_environment_scores_as_one_that_makes_them():
    env, options = gym.make("CartPole-v1"), {"total_timesteps": 5, "seeds": 1, "eval_episodes": 5}
    rows = compare({"same": lambda: env, "made": "CartPole-v1"}, A2C, **options).rows
    assert len({row["return"] for row in rows if row["timesteps"] == 5}) == 1


def test_a_network_learns_from_its_last_rollout_and_a_schedule_can_be_continued(tmp_path):
    class Counted(A2C):
        def train(self):
            updates.append(self.num_timesteps)

    updates = []
    for _ in range(2):
        learner = Counted, {"learning_rate": lambda remaining: 0.1 * remaining}
        compare("FrozenLake-v1", [learner], total_timesteps=10, seeds=1, out=tmp_path)
    assert updates == [5, 10]
