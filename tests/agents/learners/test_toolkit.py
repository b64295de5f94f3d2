"""What a learner from outside can build on."""

import runpy

import gymnasium as gym
import numpy as np
import pytest

from hf_agents import Agent, Bonus, OptimisticLearner, SelfPlay, check_learner, evaluate, solve
from hf_agents._learners.learner import problem_of
from hf_envs import TabularGame, TabularMDP
from tests.support import ROOT, UNIT, model, random_arrays

EXAMPLE = runpy.run_path(str(ROOT / "examples/own_learner.py"))


class Counting(OptimisticLearner):
    suits = ("mdp", "game")

    def bonus(self, visits, now):
        return self.scale / np.sqrt(visits)


def test_a_bonus_alone_makes_a_learner():
    check_learner(Counting)
    sea = model("hf/DeepSea-v0")
    agent = Agent(sea, Counting, seed=0, learner_kwargs={"scale": 0.05}).learn(episodes=600)
    assert evaluate(sea, agent.policy) == pytest.approx(solve(sea).value)


def test_the_published_bonus_plays_as_the_baseline_does():
    class Again(OptimisticLearner):
        def bonus(self, visits, now):
            rate = 0.003 * (self.log_term(now) / visits)
            return Bonus(deviations=np.sqrt(8 * rate), room=14 * rate / 3)

    ours, theirs = (Agent("FrozenLake-v1", c, seed=1).learn(3000) for c in (Again, "ucbvi"))
    assert np.array_equal(ours.learner.task.visits, theirs.learner.task.visits)


@pytest.mark.parametrize("side", [None, 0, 1])
def test_a_bonus_draws_each_side_to_its_worse_arm_as_the_formula_says(side):
    """Arms 0.1 apart stay level while 1/√n₁ = 0.1 + 1/√n₀; counts move by doubling."""
    shape = {None: (1, 2), 0: (1, 2, 1), 1: (1, 1, 2)}[side]
    rewards = np.reshape([0.4, 0.5] if side == 1 else [0.5, 0.4], shape)
    kind, cls = (TabularMDP, Agent) if side is None else (TabularGame, SelfPlay)
    bandit = kind(np.ones((*shape, 1)), rewards, 1, reward_range=(-2, 2))
    better, worse = cls(bandit, Counting, seed=0).learn(episodes=5000).learner.task.visits
    assert 0.5 <= worse * (0.1 + better**-0.5) ** 2 <= 2.5


def test_a_huge_bonus_hides_no_untried_pair():
    options = {"seed": 0, "learner_kwargs": {"scale": 1000}, **UNIT}
    visits = Agent("FrozenLake-v1", Counting, **options).learn(episodes=200).learner.task.visits
    assert len(visits) == 44 and visits.all()


@pytest.mark.parametrize("bad", [None, -1, np.nan, np.inf, np.ones(1000), "wide", Bonus(room=-1)])
def test_a_bad_bonus_is_named(bad):
    cls = type("Bad", (OptimisticLearner,), {"bonus": lambda *_: bad})
    with pytest.raises(ValueError, match=r"Bad.bonus\(\) must return"):
        Agent("FrozenLake-v1", cls).learn(10)


@pytest.mark.parametrize("actions", [(3,), (2, 3)])
def test_the_empirical_model_nears_the_true_one(actions):
    transitions, rewards = random_arrays(np.random.default_rng(0), 4, *actions)
    kind, cls = (TabularGame, SelfPlay) if actions[1:] else (TabularMDP, Agent)
    truth = kind(transitions, rewards, 5, initial=[0.5, 0.25, 0.25, 0])
    task = cls(truth, "uniform", seed=0).learn(episodes=40_000).learner.task
    order, seen = problem_of(task).index.observations(), task.empirical_model()
    assert np.allclose(seen.transitions, transitions[order][..., order], atol=0.03)
    assert np.allclose(seen.rewards, rewards[order])
    assert np.allclose(seen.rewards.ravel(), task.mean_rewards)
    assert np.allclose(seen.initial, truth.initial[order], atol=0.02)
    assert solve(seen).value == pytest.approx(solve(truth).value, abs=0.05)


def test_the_empirical_model_keeps_ends_and_masks():
    task = SelfPlay("classic/tictactoe-v3", horizon=9, seed=0).learn(episodes=30).learner.task
    assert [mask[0].sum() for mask in task.empirical_model().legal] == [9, 1]
    cliff = Agent("CliffWalking-v1", horizon=50, seed=0).learn(episodes=60).learner.task
    assert solve(cliff.empirical_model()).value == -13


def test_untried_pairs_pay_what_is_asked():
    agent = Agent("CliffWalking-v1", horizon=50, reward_range=(-100, -1), seed=0)
    with pytest.raises(ValueError, match="No state has been seen"):
        agent.learner.task.empirical_model()
    task = agent.learn(2).learner.task
    assert solve(task.empirical_model(untried=2)).value == 100
    assert set(task.empirical_model().rewards.ravel()[task.visits == 0]) == {-100}


def test_changing_what_is_read_changes_no_certificate():
    agents = [Agent("FrozenLake-v1", seed=0, **UNIT).learn(episodes=200) for _ in range(2)]
    task = agents[0].learner.task
    seen = task.empirical_model()
    for array in (*seen._table.outcomes, seen.initial, task.mean_rewards):
        if array.flags.writeable:
            array[...] = 1
    first, second = (agent.learn(episodes=50).certificate() for agent in agents)
    assert first == second


def test_the_examples_table_is_as_small_as_the_task():
    vast = gym.spaces.MultiDiscrete([1000] * 3)
    env = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), lambda s: [s] * 3, vast)
    learner = Agent(env, EXAMPLE["Explorer"], seed=0).learn(episodes=300).learner
    assert learner.task.max_states > 1e6 and len(learner.q) == learner.task.num_states <= 16
