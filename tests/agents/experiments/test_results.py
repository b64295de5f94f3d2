import json
import math
import random
import shlex
import shutil
import sys
from functools import cached_property, partial

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from scipy import stats

from hf_agents import Comparison, compare, solve
from hf_agents._cli.app import main
from hf_agents._experiments import workers
from hf_agents._experiments.rows import tabulate
from hf_envs import TabularMDP
from tests.support import FIXTURES, model, ring


def with_regrets(regrets, learner="mine"):
    def record(regret):
        checkpoints = [[1, 1, -regret, 0.5, 0.0]]
        error = "failed" if regret == math.inf else None
        return dict(checkpoints=checkpoints, exact=True, error=error, best_score=0, optimum=0)  # noqa: C408

    records = {("task", learner, seed): record(regret) for seed, regret in enumerate(regrets)}
    return Comparison(tabulate(records, frozenset(), frozenset(), {}, 0.05), 0.05, frozenset())


@pytest.mark.parametrize("seeds", [6, 9, 20, 101])
def test_the_interval_is_that_of_the_sign_test(seeds):
    comparison = with_regrets(regrets := np.random.default_rng(seeds).exponential(size=seeds))
    expected = stats.quantile_test(regrets).confidence_interval(0.95)
    assert comparison.interval(comparison.ranking[0], "regret") == tuple(expected)


def test_few_seeds_are_spanned_and_their_confidence_is_told():
    table = str(with_regrets([3, 1, math.inf, 2, 4]))
    assert "3.0 [1.0, inf]" in table
    assert "at least 93% confidence" in table
    assert "[" not in str(with_regrets([3]))


def test_the_curves_show_the_tables_medians_and_intervals(tmp_path):
    comparison = with_regrets([3, 1, math.inf, 2, 40, 5, 6, 7, 8])
    (standing,), figure = comparison.ranking, comparison.plot("regret")
    assert figure.axes[0].lines[0].get_ydata().tolist() == [standing.regret] == [6]
    band = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == comparison.interval(standing, "regret") == (2, 40)
    figure.savefig(tmp_path / "curves.pdf")
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")


def test_each_checkpoint_has_its_return_but_a_games():
    tasks = ["hf/StayAlive-v0", "hf/StayAliveDuel-v0"]
    comparison = compare(tasks, "uniform", total_timesteps=30, seeds=3)
    alive, duel = ([row for row in comparison.rows if row["env"] == task] for task in tasks)
    best = solve(model(tasks[0])).value
    assert [row["return"] + row["suboptimality"] for row in alive] == [pytest.approx(best)] * len(
        alive
    )
    assert {row["return"] for row in duel} == {None}
    curve = comparison.plot("return", x="timesteps").axes[0].lines[0]
    assert curve.get_xydata()[-1].tolist() == [30, alive[-1]["return"]]


def test_any_name_is_in_the_legend():
    figure = with_regrets([1, 2], "_mine").plot()
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [
        "_mine",
        "tolerance",
    ]


def test_each_environment_has_its_own_options_and_ranges(tmp_path, monkeypatch):
    envs = {"dry": ("FrozenLake-v1", {"is_slippery": False}), "Taxi-v4": "Taxi-v4"}
    own = {"reward_range": {"dry": [0, 1], "taxi-v4": (-10, 20)}, "horizon": {"Taxi-v4": 5}}
    comparison = compare(envs, "uniform", episodes=1, seeds=1, out=tmp_path, **own)
    tasks = json.loads((tmp_path / "settings.json").read_text())["envs"].values()
    assert [(t["reward_range"], t["horizon"]) for t in tasks] == [([0, 1], 100), ([-10, 20], 5)]
    assert comparison.rows[0]["suboptimality"] > 0.98  # The slippery lake's optimum is 0.74.
    with pytest.raises(ValueError, match="Unknown environment in horizon 'wet'"):
        compare(envs, "uniform", episodes=1, horizon={"wet": 5})

    per_env = {
        "dry": {
            "id": "FrozenLake-v1",
            "env_kwargs": {"is_slippery": False},
            "reward_range": [0, 1],
        },
        "taxi-v4": {"horizon": 5},
    }
    line = "compare dry Taxi-v4 --learners uniform --episodes 1 --seeds 1 --reward-range -10 20"
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for given, status in ((per_env, 0), ({"wet": {}}, 2), ({"dry": {"is_slippery": False}}, 2)):
        with pytest.raises(SystemExit) as stopped:  # The folder would refuse other settings.
            main([*shlex.split(line), "--out", str(tmp_path), "--per-env", json.dumps(given)])
        assert stopped.value.code == status


def test_a_folder_of_the_first_release_continues(tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "comparison-v1", tmp_path / "results")
    execute, started = workers.execute, []
    monkeypatch.setattr(workers, "execute", lambda run: started.append(run) or execute(run))
    envs, learners = ["FrozenLake-v1", "Blackjack-v1"], ["uniform"]
    comparison = compare(
        envs, learners, episodes=2, seeds=2, horizon=9, reward_range=(-1, 1), out=folder
    )
    # Blackjack has no model, and its stored run has no returns from which to tell the noise.
    assert [(run.scenario.name, run.seed) for run in started] == [(envs[1], 0), (envs[1], 1)]
    assert [standing.failed for standing in comparison.ranking] == [0, 0]


def test_a_folder_of_the_first_release_refuses_another_model(tmp_path):
    folder = shutil.copytree(FIXTURES / "comparison-v1", tmp_path / "results")
    settings = json.loads((file := folder / "settings.json").read_text())
    settings["envs"]["FrozenLake-v1"]["moments"][-1] = "0.5"
    file.write_text(json.dumps(settings))
    options = {"episodes": 2, "seeds": 2, "horizon": 9, "reward_range": (-1, 1), "out": folder}
    with pytest.raises(ValueError, match="other settings: envs"):
        compare(["FrozenLake-v1", "Blackjack-v1"], "uniform", **options)


def test_a_folder_notices_a_change_to_a_rare_outcome(tmp_path):
    def run(chance):
        outcomes = [[[(1 - chance, 0, 1, False), (chance, 0, 1, True)]]]
        task = {"task": TabularMDP.from_outcomes(outcomes, 3)}
        return compare(task, "uniform", episodes=1, seeds=1, out=tmp_path)

    assert run(1e-15).rows == run(1e-15).rows
    with pytest.raises(ValueError, match="other settings: envs"):
        run(2e-15)


def paying(name, scale):
    return gym.wrappers.TransformReward(gym.make(name), lambda reward: scale * reward)


class Stakes(pettingzoo.utils.BaseParallelWrapper):
    def __init__(self, scale):
        super().__init__(pettingzoo.make("parallel", "classic/rps-v2"))
        self.scale = scale

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, {name: self.scale * paid for name, paid in rewards.items()}, *rest


class Noisy(gym.Env):
    """It ignores its seed, and draws from `generator` or else from Python's global one."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, scale, generator=None):
        self.scale, self.generator = scale, generator

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.scale * (self.generator or random).random(), True, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda scale: paying("CliffWalking-v1", scale),
        lambda scale: paying("Pendulum-v1", scale),
        lambda scale: ring(reward=lambda state, action: scale * action),
        Stakes,
        Noisy,
        lambda scale: Noisy(scale, np.random.default_rng()),
    ],
)
def test_a_folder_notices_a_change_to_an_environment_with_no_model(make, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_agents._experiments.behaviour._RANDOM_STEPS", 300)

    def run(scale):
        options = {"total_timesteps": 1, "seeds": 1, "eval_episodes": 2, "horizon": 5}
        return compare({"task": lambda: make(scale)}, "horizon-free", out=tmp_path, **options)

    assert run(1).rows == run(1).rows
    with pytest.raises(ValueError, match="task now answers the same seeds"):
        run(2)


def test_a_folder_notices_a_changed_reward_that_random_play_misses(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_agents._experiments.behaviour._RANDOM_STEPS", 50)

    def run(prize):
        task = {"sea": lambda: gym.wrappers.TransformReward(gym.make("hf/DeepSea-v0"), prize)}
        return compare(task, "horizon-free", episodes=60, seeds=1, eval_episodes=2, out=tmp_path)

    assert run(lambda reward: reward).rows[-1]["return"] > 0.9
    with pytest.raises(ValueError, match="sea now answers the same seeds"):
        run(lambda reward: 100 * reward if reward > 0.5 else reward)


def test_a_folder_continues_with_an_environment_that_no_seed_controls(tmp_path):
    noise = np.random.default_rng(0)
    task = {"task": lambda: ring(reward=lambda state, action: noise.random())}
    first, second = (compare(task, "uniform", episodes=1, seeds=1, out=tmp_path) for _ in range(2))
    assert first.rows == second.rows


def test_a_folder_knows_a_schedule_by_its_values(tmp_path):
    def run(rate):
        held.append(schedule := partial(lambda first, left: first * left, rate))
        entry = "a2c", {"learning_rate": schedule}
        return compare("hf/StayAlive-v0", entry, total_timesteps=2, seeds=1, out=tmp_path)

    held = []  # So that no address is used again.
    assert run(0.01).rows == run(0.01).rows
    with pytest.raises(ValueError, match="other settings: learners"):
        run(0.02)


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState, random.Random])
@pytest.mark.parametrize("is_instance", [True, False])
@pytest.mark.parametrize("seed", [None, 0])
def test_each_run_gets_its_own_random_numbers_from_a_held_generator(generator, is_instance, seed):
    def regrets():
        options = {"episodes": 1, "seeds": 4, "eval_episodes": 2, "horizon": 1}
        task = Noisy(1, generator(seed)) if is_instance else lambda: Noisy(1, generator(seed))
        return [row["regret"] for row in compare({"task": task}, "uniform", **options).rows]

    first = regrets()
    assert len(set(first)) == 4 and regrets() == first


def test_a_generator_that_all_copies_share_is_never_reseeded():
    shared = np.random.default_rng(0)
    compare({"task": lambda: Noisy(1, shared)}, "uniform", episodes=1, seeds=1, horizon=1)
    assert shared.random() in np.random.default_rng(0).random(10_000)


def test_using_an_instances_space_changes_no_result(tmp_path):
    def regret(out):
        return compare(env, "uniform", episodes=3, seeds=1, horizon=1, out=out).rows[-1]["regret"]

    env = Noisy(1)
    vars(env).clear()  # So that the space comes before the generator.
    env.action_space, env.scale, env.generator = gym.spaces.Discrete(1), 1, np.random.default_rng(0)
    first = regret(tmp_path)
    env.action_space.sample()
    assert regret(tmp_path) == regret(None) == first


class Doors(gym.Env):
    """Its prizes are drawn once, at the first step, and then perhaps noise from the same generator."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(4)

    def __init__(self, layout, noise):
        self.draw, self.noise = np.random.default_rng(layout).integers, noise

    @cached_property
    def prizes(self):
        return self.draw(100, size=4)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        prize = self.prizes[action]
        return 0, prize + (self.noise and self.noise * self.draw(1000) / 1000), True, False, {}


@pytest.mark.parametrize("source", [Doors, lambda *options: partial(Doors, *options)])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_layout_that_is_drawn_once_is_that_of_every_run(source, noise, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_agents._experiments.behaviour._RANDOM_STEPS", 50)

    def final_rows(layout):
        options = {"episodes": 30, "seeds": 3, "horizon": 1, "eval_episodes": 2, "out": tmp_path}
        rows = compare({"doors": source(layout, noise)}, "horizon-free", **options).rows
        return [row for row in rows if row["episodes"] == 30]

    rows, best = final_rows(1), np.random.default_rng(1).integers(100, size=4).max()
    assert [row["return"] for row in rows] == pytest.approx([best] * 3, abs=noise)
    assert not noise or len({round(row["regret"] % 1, 6) for row in rows}) == 3
    with pytest.raises(ValueError, match="doors now answers the same seeds"):
        final_rows(2)
