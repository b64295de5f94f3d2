"""`compare` on environments with no known model, whose true values are known to the tests."""

import math
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from hf_agents import compare
from hf_agents._experiments import workers
from hf_agents._experiments.rows import gap_to_best
from hf_agents._learners.baselines.model_free import Uniform
from hf_agents._policies.policy import Policy
from tests.support import exit_code, ring

NOISES = {  # Each has the mean 0.
    "normal": lambda rng, size=None: rng.normal(size=size),
    "skewed": lambda rng, size=None: rng.exponential(size=size) - 1,
    "jackpots": lambda rng, size=None: 4.0 * (rng.random(size) < 0.1) - 0.4,
}


class Arms(gym.Env):
    """The first two arms are worth 5 and the last 0. Each has noise of its own."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def __init__(self, noise="normal", seeded=True):
        self.noise, self.own_rng = NOISES[noise], None if seeded else np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        noise = self.noise(self.own_rng or self.np_random, 3)[action]
        return 0, [5, 5, 0][action] + noise, True, False, {}


class Pulls(Uniform):
    def __init__(self, task, rng, arm):
        super().__init__(task, rng)
        self.arm = arm

    def recommend(self):
        return Policy(np.eye(3)[[self.arm]])


PULLS = {f"arm {arm}": (Pulls, {"arm": arm}) for arm in range(3)}
TERMS = {"episodes": 2, "seeds": 2, "horizon": 1}


@pytest.mark.parametrize("optimum", [None, 5])
@pytest.mark.parametrize("seeded", [True, False])
@pytest.mark.parametrize("noise", NOISES)
def test_only_the_worse_arm_is_behind(noise, seeded, optimum):
    found = compare({"arms": partial(Arms, noise, seeded)}, PULLS, optimum=optimum, **TERMS)
    *best, worst = found.ranking
    assert [(s.suboptimality, s.to_tolerance) for s in best] == [(0, 1)] * 2
    assert (worst.learner, worst.to_tolerance) == ("arm 2", math.inf)
    low, high = found.interval(worst, "suboptimality")
    assert 3.5 < low < 5 < high < 6.5


@pytest.mark.parametrize("noise", NOISES)
def test_the_luckiest_of_many_equal_scores_is_not_ahead(noise):
    samples = NOISES[noise](np.random.default_rng(0), (200, 20, 100))
    assert np.mean([gap_to_best(own, own[0], 20).value > 0 for own in samples]) <= 0.05
    optimum = np.zeros((1, 100))
    assert np.mean([gap_to_best(optimum, own[0], 1).value > 0 for own in samples]) <= 0.05


def test_shared_luck_cancels_even_for_a_random_policy():
    """Action 1 adds 0.2 to a noise of 100, so uniform play is behind by 0.1."""

    class Lucky(Arms):
        def step(self, action):
            return 0, self.np_random.normal(0, 100) + [0.1, 0.2, 0][action], True, False, {}

    found = compare([Lucky], {"best": PULLS["arm 1"], "random": "uniform"}, **TERMS)
    assert [s.suboptimality for s in found.ranking] == pytest.approx([0, 0.1], abs=0.03)


def test_the_table_and_the_plot_say_what_was_measured():
    behind, told = (compare([Arms], PULLS, optimum=each, **TERMS) for each in (None, 5))
    assert "behind the best" in str(behind) and "suboptimality" not in str(behind)
    assert behind.plot().axes[0].get_ylabel() == "behind the best"
    assert "estimated suboptimality" in str(told) and "behind" not in str(told)
    assert "raise eval_episodes" in str(told)
    assert told.interval(told.ranking[0]) == (1, math.inf)


def test_an_optimum_shows_that_the_best_run_is_poor():
    [standing] = compare([Arms], [PULLS["arm 2"]], optimum=5, **TERMS).ranking
    assert standing.suboptimality == pytest.approx(5, abs=0.4)


def test_an_optimum_that_is_beaten_is_not_used():
    with pytest.warns(UserWarning, match="clearly above optimum=0"):
        found = compare([Arms], PULLS, optimum=0, **TERMS)
    assert "behind the best" in str(found) and found.ranking[-1].suboptimality > 4


def test_a_discounted_score_reaches_its_optimum():
    class Annuity(Arms):
        def step(self, action):
            return 0, 100.0, False, False, {}

    terms = {"total_timesteps": 2, "seeds": 1, "gamma": 0.9, "eval_episodes": 2}
    assert compare([Annuity], "uniform", optimum=1000, **terms).ranking[0].reached == 1


def test_a_folder_repeats_runs_only_for_other_eval_episodes(tmp_path, monkeypatch):
    execute, started = workers.execute, []
    monkeypatch.setattr(workers, "execute", lambda run: started.append(run) or execute(run))
    run = partial(compare, [Arms], [PULLS["arm 0"]], out=tmp_path, **TERMS)
    run()
    rough = run(optimum=6)
    assert len(started) == 2
    fine = run(optimum=6, eval_episodes=1600)
    assert len(started) == 4
    widths = [np.ptp(each.interval(each.ranking[0], "suboptimality")) for each in (rough, fine)]
    assert widths[0] > 3 * widths[1]


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("FrozenLake-v1", {}, "its optimum is 0.74"),
        ("classic/rps-v2", {}, "against uniform play"),
        (ring, {"gamma": 0.9}, "Pass horizon=6"),
        (ring, {"eval_episodes": 1}, "at least 2"),
    ],
)
def test_an_optimum_that_no_score_could_show_is_refused(env, options, message):
    with pytest.raises(ValueError, match=message):
        compare([env], "uniform", episodes=1, optimum=1, **options)


def test_the_command_takes_both_options(capsys):
    line = "compare Blackjack-v1 --learners uniform --episodes 1 --seeds 1 --horizon 9"
    assert exit_code([*line.split(), "--optimum", "-0.04", "--eval-episodes", "1e3"]) == 0
    table = capsys.readouterr().out
    assert "estimated suboptimality" in table and "not reached" in table
