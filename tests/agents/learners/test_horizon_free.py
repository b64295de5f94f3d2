import numpy as np
import pytest

from benchmarks import traps
from benchmarks.common import undeclared
from hf_agents import Agent, compare, evaluate, solve
from hf_envs import TabularMDP
from tests.support import UNIT, model


def lottery(chance, prize, sure):
    """Take `sure` at once, or walk two steps to a draw."""
    rows = [(0, 0, 1, 3, sure), (0, 1, 1, 1, 0), (1, 0, 1, 3, 0), (1, 1, 1, 2, 0), (2, 0, 1, 3, 0)]
    transitions, rewards = np.zeros((2, 5, 2, 5))
    for state, action, p, successor, reward in [
        *rows,
        (2, 1, chance, 4, prize),
        (2, 1, 1 - chance, 3, 0),
    ]:
        transitions[state, action, successor], rewards[state, action, successor] = p, reward
    return TabularMDP(transitions, rewards, 10, terminal=[3, 4])


@pytest.mark.parametrize(
    ("mdp", "declared"), [(lottery(0.4, 1, 0.25), UNIT), (lottery(0.2, 5, 0.5), {})]
)
def test_bad_luck_rules_nothing_out_for_good(mdp, declared):
    for seed in range(12):
        agent = Agent(mdp, seed=seed, **declared).learn(episodes=3000)
        assert evaluate(mdp, agent.policy) == pytest.approx(solve(mdp).value)


def test_play_earns_nearly_what_the_recommendation_would():
    lake = model("FrozenLake-v1")
    assert compare({"lake": lake}, "horizon-free", episodes=3000, seeds=3).ranking[0].regret < 150


def test_zero_reward_loops_are_left_once_they_are_known():
    """On the dry lake, walking into a wall costs nothing. The goal is six steps away."""
    agent = Agent(model("FrozenLake-v1", is_slippery=False), seed=0).learn(episodes=150)
    before = agent.num_timesteps
    assert agent.learn(episodes=100).num_timesteps - before < 100 * 10


def test_a_deterministic_world_is_not_explored_twice_over():
    taxi = model("Taxi-v4")
    regret = compare({"taxi": taxi}, "horizon-free", episodes=200, seeds=1).ranking[0].regret
    assert regret < 200 * 200  # Random play loses about 780 an episode.


def test_a_tight_value_range_does_not_slow_exploring_where_steps_cost():
    taxi = model("Taxi-v4")
    tight, loose = (
        Agent(taxi, value_range=(-2000, high), seed=0).learn(episodes=25).num_timesteps
        for high in (20, 4000)
    )
    assert tight == loose


def test_a_loose_value_range_does_not_change_exploring():
    mdp = model("hf/Garnet-v0")
    loose, none = (
        Agent(undeclared(mdp), reward_range=(0, 1), value_range=declared, seed=0).learn(episodes=40)
        for declared in ((0, 17), None)  # The optimum is 15.4, and the rewards imply 20.
    )
    assert evaluate(mdp, loose.policy) == evaluate(mdp, none.policy)


@pytest.mark.parametrize("trap", [traps.combination_lock, traps.rare_prize])
def test_a_steady_income_hides_no_larger_one(trap):
    for seed in range(6):
        agent = Agent(undeclared(trap()), seed=seed).learn(episodes=1500)
        assert evaluate(trap(), agent.policy) > solve(trap()).value - 5


def test_a_task_that_pays_at_every_step_is_not_explored_out_of_proportion():
    shop = {"shop": lambda: undeclared(model("hf/Inventory-v0"))}
    ours, theirs = (
        compare(shop, name, episodes=3000, seeds=1, reward_range=(-27, 80)).ranking[0].pseudo_regret
        for name in ("horizon-free", "psrl")
    )
    assert ours < theirs


def test_a_good_action_is_not_given_up_after_bad_luck():
    def outcomes(state, action):
        return [(0.7, action, state * action % 5), (0.3, state, 0)]

    known = TabularMDP.from_rules(2, lambda _: [2, 1, 3], outcomes, 12, gamma=0.8)
    for seed in (188, 213, 246):  # Each is unlucky for its first 8 to 34 tries.
        agent = Agent(undeclared(known), seed=seed).learn(episodes=600)
        assert evaluate(known, agent) > solve(known).value - 0.5


@pytest.mark.parametrize("seed", range(3))
def test_the_highest_reward_seen_is_not_taken_for_the_highest(seed):
    def outcomes(state, action):
        if state == "rich":
            return [(1, "poor", 3 * (action == 0))]
        return [(1, "rich", 0)] if action == 6 else [(1, "poor", 1 - action / 6)]

    known = TabularMDP.from_rules("poor", lambda _: range(7), outcomes, 5)
    assert evaluate(known, Agent(undeclared(known), seed=seed).learn(episodes=1000)) == 7
