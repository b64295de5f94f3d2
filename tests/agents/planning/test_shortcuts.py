"""Uniform blocks, pruning and threads change the time of a sweep, and next to nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings

from hf_agents import Agent, SelfPlay, evaluate, solve
from hf_agents._core.layout import Arena
from hf_agents._planning.robust import sweep as sweep_module
from hf_agents._planning.robust.limits import Limits
from hf_agents._planning.robust.sweep import STEPWISE, sweep
from hf_envs import TabularMDP
from tests.agents.planning.test_timing import sets_of
from tests.support import induction, model, random_arrays, rngs


def optimistic_induction(transitions, rewards, horizon, unseen, cap):
    """Each step may, with probability `unseen`, pay 1 and lead to a state of the highest value."""
    values = np.zeros(len(rewards))
    for done in range(horizon):
        q = (1 - unseen) * (rewards + transitions @ values) + unseen * (1 + min(done, cap))
        values = np.minimum(q.max(axis=1), min(done + 1, cap))
    return values


@settings(max_examples=100)
@given(rngs)
def test_a_uniform_block_is_a_bound_and_a_close_one(rng):
    """With one outcome a pair, a ball of radius c gives unseen outcomes exactly 1 - exp(-c)."""
    rewards, unseen = rng.uniform(-1, 1, (1, 2)) - rng.integers(2), 10 ** rng.uniform(-7, -2)
    transitions, cap = np.ones((1, 2, 1)), rng.choice([np.inf, 40])
    sets = sets_of(transitions, rewards).with_balls(np.full(2, -np.log1p(-unseen)))
    swept = sweep(sets, Arena.full(1, (2, 1)), 1500, Limits(1.0, cap), 0)
    [exact] = optimistic_induction(transitions, rewards, 1500, unseen, cap)
    assert exact - 1e-9 <= swept.values[0] <= exact + 1.5 * swept.slack + 1e-9
    assert swept.slack <= 3


@given(rngs)
def test_exact_answers_stay_exact_and_take_few_backups(rng):
    transitions, rewards = random_arrays(rng, 8, 3)
    rewards += rng.choice([-5, 0, 1000])
    swept = sweep(
        sets_of(transitions, rewards),
        Arena.full(8, (3, 1)),
        1500,
        Limits(1001.0),
        0,
        None,
        STEPWISE,
    )
    assert swept.values == pytest.approx(induction(transitions, rewards, 1500), rel=1e-9, abs=1e-7)
    assert swept.backups < 150


@pytest.mark.parametrize("horizon", [40, 60, 500])
def test_a_choice_that_pays_only_with_many_steps_left_is_not_crossed(horizon):
    """Each step has the reward -1, and leaving has -50."""
    mdp = TabularMDP.from_outcomes([[[(1, 0, -1, False)], [(1, 0, -50, True)]]], horizon)
    learned = Agent(mdp, seed=0).learn(episodes=5).policy
    assert solve(mdp).value == evaluate(mdp, solve(mdp).policy) == -min(horizon, 50)
    assert evaluate(mdp, learned) == pytest.approx(-min(horizon, 50))


def test_one_untried_action_stands_for_all(monkeypatch):
    def results():
        agent = Agent(model("hf/RandomMDP-v0", size=8, num_actions=400, horizon=5), seed=0)
        agent.learn(300, epsilon=0.1)
        return agent.certificate(), [agent.probabilities(s, 2).argmax() for s in range(8)]

    with_pruning = results()
    monkeypatch.setattr(sweep_module, "_pruned", lambda *_: None)
    assert results() == with_pruning


def test_results_do_not_depend_on_the_threads(monkeypatch):
    def certificate(threshold):
        monkeypatch.setattr(sweep_module, "_THREADED_OUTCOMES", threshold)
        return SelfPlay("hf/RandomGame-v0", seed=0).learn(episodes=300, epsilon=0.1).certificate()

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert certificate(0) == certificate(10**9)
