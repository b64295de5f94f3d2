"""The total reward until the end, with no horizon and no discount."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from hf_agents import Agent, Log, SelfPlay, certify, compare, estimate, evaluate, solve
from hf_agents._agents.base import agent_state
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._planning.robust.limits import working_limits
from hf_agents._planning.robust.total import total_sweep
from hf_agents._policies.strategy import Strategy
from hf_envs import Reachability, TabularEnv, TabularMDP
from hf_envs._models import with_horizon
from tests.agents.bounds.problems import hidden
from tests.support import UNIT, Ring, exit_code, model

LAKE = with_horizon(model("FrozenLake-v1"), None)
END, STAY = (1, 0, 0, True), (1, 0, 0, False)


def chain(*states):
    """Each state is a list of actions, and each of those a list of outcomes."""
    return TabularMDP.from_outcomes(list(states))


def one_end(agent, side):
    """One side's bound alone, which the other end cannot contradict. The policy plays action 0."""
    problem = agent_state(agent).problem
    sets, limits = Evidence(problem).for_side(side), working_limits(problem, side)
    policy = Strategy.trivial(problem.num_states)
    return total_sweep(sets, problem.arena, limits, side, policy, 0.01, 10)


def test_cliff_walking_needs_no_argument_and_its_policy_no_step(tmp_path):
    agent = Agent("CliffWalking-v1", seed=0).learn(epsilon=0.001)
    proved = agent.certificate()
    assert agent.horizon is None and agent.policy.is_stationary
    assert (proved.lower, proved.upper) == pytest.approx((-13, -13))
    assert agent.estimate().value == pytest.approx(-13)
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", "CliffWalking-v1")
    assert loaded.certificate() == proved
    assert loaded.learn(episodes=2).certificate().lower == pytest.approx(-13)


@pytest.mark.parametrize("stretch", [1, 1e6])
def test_the_chance_of_ever_crossing_the_lake(stretch):
    declared = {"min_probability": 0.25} if stretch == 1 else {}
    slow = LAKE.stretch(stretch)
    agent = Agent(slow, horizon=math.inf, seed=0, **UNIT, **declared)
    proved = agent.learn(episodes=8000, epsilon=0.15).certificate()
    assert 0.6 < proved.lower <= evaluate(slow, agent.policy) <= 14 / 17 + 1e-7 <= proved.upper
    assert proved.gap <= 0.15 or stretch > 1


@pytest.mark.parametrize("learner", ["horizon-free", "psrl", "mvp", "ucbvi"])
def test_the_policy_ends_where_resting_is_as_good(learner):
    corridor = chain([[STAY], [(1, 1, 0, False)]], [[STAY], [(1, 1, 1, True)]])
    agent = Agent(hidden(corridor), learner, seed=0).learn(episodes=20)
    assert [agent.predict(state)[0] for state in (0, 1)] == [1, 1]


def test_a_free_loop_keeps_the_gap_open_until_its_support_is_known():
    env = hidden(chain([[STAY], [(0.5, 0, 1, True), (0.5, 0, 0, True)]]))
    agent = Agent(env, seed=0, **UNIT)
    with pytest.raises(ValueError, match=r"loop that pays nothing.*min_probability"):
        agent.learn(epsilon=0.1)
    assert agent.certificate().upper == 1 and "min_probability" in agent.explain()
    agent.min_probability = 0.5
    proved = agent.learn(epsilon=0.01).certificate()
    assert (proved.lower, proved.upper) == pytest.approx((0.5, 0.5))


def test_a_loop_with_a_rare_exit_is_not_taken_for_closed():
    rare = chain([[(1 - 1e-9, 0, 0, False), (1e-9, 0, 1, True)], [END]])
    assert Agent(hidden(rare), seed=0, **UNIT).learn(3000).certificate().upper == 1


def test_a_loop_is_worth_its_best_exit_from_any_of_its_states():
    ring = chain(
        [[(1, 1, 0, False)], [(1, 0, -1, True)]],
        [[(1, 2, 0, False)], [(1, 0, 3, True)]],
        [[(1, 0, 0, False)], [(1, 0, 1, True)]],
    )
    agent = Agent(hidden(ring), seed=0, reward_range=(-1, 5), min_probability=1)
    proved = agent.learn(epsilon=1e-3).certificate()
    assert (proved.lower, proved.upper) == pytest.approx((3, 3))
    assert one_end(agent, side=0).values == pytest.approx([3, 3, 3])
    assert agent.values([0, 1, 2]).upper == pytest.approx([3, 3, 3])


def test_a_declared_floor_says_nothing_of_a_policy_that_may_never_end():
    trap = hidden(
        chain([[(0.999, 0, 0, True), (0.001, 1, 0, False)]] * 2, [[(1, 1, -1, False)], [END]])
    )
    found = certify(trap, [0, 0], episodes=50, seed=0, reward_range=(-1, 0), value_range=(-1, 0))
    assert found.lower == -math.inf and found.upper == 0


def test_a_rarely_visited_state_may_hide_a_trap_though_the_start_is_known():
    usually_ends = [(0.9, 0, -1, True), (0.1, 1, -1, False)]
    env = hidden(chain([usually_ends], [[(1, 0, -1, True)]]))
    declared = {"reward_range": (-1, 0), "min_probability": 0.1, "seed": 0}
    assert one_end(Agent(env, **declared).learn(episodes=200), side=1).bound == math.inf
    assert -1.2 < certify(env, [0, 0], episodes=3000, **declared).lower <= -1.1


@pytest.mark.parametrize(
    ("declared", "cure"),
    [({"reward_range": (0, 1)}, "value_range"), ({"reward_range": (-1, 0)}, "return_range")],
)
def test_a_gap_that_cannot_close_is_refused_with_the_missing_declaration(declared, cure):
    agent = Agent(hidden(chain([[END]])), seed=0, **declared)
    with pytest.raises(ValueError, match=cure):
        agent.learn(epsilon=0.1)
    assert math.isinf(agent.learn(episodes=5, epsilon=0.1).certificate().gap)
    assert cure in agent.explain()


def test_return_range_must_hold_every_partial_sum():
    loan = hidden(chain([[(1, 1, -10, False)]], [[(1, 0, 10.5, True)]]))
    agent = Agent(loan, seed=0, reward_range=(-10, 11), return_range=(0, 1))
    with pytest.raises(ValueError, match="Part of an episode can sum to -10"):
        agent.learn(episodes=3)


def test_the_empty_sum_is_a_partial_sum():
    agent = Agent(hidden(chain([[(1, 0, 5, True)]])), reward_range=(0, 5), return_range=(5, 5))
    assert one_end(agent.learn(episodes=3), side=0).bound == pytest.approx(5)
    assert agent.certificate().upper == 5


@pytest.mark.parametrize(
    ("env", "cause"),
    [(Ring(), "No episode has ended"), (hidden(chain([[(1, 0, 1, False)], [END]])), "gain")],
)
def test_learning_never_hangs(env, cause):
    with pytest.raises(ValueError, match=f"{cause}.*gamma.*horizon.*ebf"):
        Agent(env, seed=0).learn(episodes=10**6)


def test_a_truncation_is_never_an_end():
    slow = chain([[(0.9, 0, 0, False), (0.1, 0, 1, True)]])
    env = gym.wrappers.TimeLimit(hidden(slow), 3)
    found = certify(env, [0], horizon=math.inf, episodes=400, return_range=(0, 1), seed=0)
    assert found.upper == 1
    assert estimate(env, [0], horizon="inf", seed=0).value == pytest.approx(1)


def test_a_vector_environment_and_a_log():
    coin = chain([[(0.5, 0, 1, False), (0.5, 0, 0, True)], [(1, 0, 0.5, True)]])
    agent = Agent(SyncVectorEnv([lambda: hidden(coin)] * 3), seed=0).learn(episodes=600)
    assert agent.predict(0)[0] == 0 and agent.estimate().value == pytest.approx(1, abs=0.2)
    ends = np.random.default_rng(0).random(4000) < 0.5
    ends[-1] = True
    log = {"state": 0 * ends, "action": 0 * ends, "reward": 1.0 - ends, "terminated": ends}
    learned = Agent(log, horizon=math.inf, reward_range=(0, 1), value_range=(0, 2))
    assert learned.horizon is None and 0.7 < learned.certificate().lower <= 1
    assert estimate(log, {0: 0}, horizon=math.inf).value == pytest.approx(1, abs=0.1)


def test_tic_tac_toe_needs_no_horizon():
    agent = SelfPlay("classic/tictactoe-v3", seed=0, reward_range=(-1, 1)).learn(episodes=30)
    assert agent.horizon is None and agent.certificate().gap == math.inf
    assert "min_probability" in agent.explain()


def test_compare_and_the_command_line(capsys):
    rows = compare("CliffWalking-v1", ["horizon-free"], episodes=5, seeds=1).rows
    assert rows[-1]["suboptimality"] == pytest.approx(0, abs=1e-9)
    assert (
        exit_code(["learn", "FrozenLake-v1", "--horizon", "inf", "--episodes", "20", "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["optimal_value"] == pytest.approx(14 / 17)


def test_reachability_on_the_lake():
    def make():
        lake = gym.make("FrozenLake-v1", max_episode_steps=-1)
        return Reachability(lake, lambda o, r, t, i: o == 14, avoid=lambda o, r, t, i: o == 2)

    moves = LAKE.transitions
    truth = solve(TabularMDP(moves, moves[:, :, 14], terminal=[2, 5, 7, 11, 12, 14, 15]))
    agent = Agent(make(), seed=0).learn(episodes=300)
    assert (agent.reward_range, agent.value_range, agent.return_range) == ((0, 1),) * 3
    for env in (make(), SyncVectorEnv([make] * 4)):
        found = certify(env, truth.policy, epsilon=0.15, delta=0.001, seed=0)
        assert found.lower <= truth.value <= found.upper <= found.lower + 0.15


def test_reachability_with_continuous_observations():
    falls = Reachability(gym.make("CartPole-v1"), lambda o, r, terminated, i: terminated)
    assert certify(falls, lambda _: 0, epsilon=0.2, seed=0).lower >= 0.8


@pytest.mark.parametrize(
    ("target", "message"), [(lambda o: True, "function of"), (lambda *_: None, "True or False")]
)
def test_a_bad_target_is_explained(target, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Agent(Reachability(TabularEnv(LAKE), target)).learn(5)


def stepped(outcomes):
    return hidden(TabularMDP.from_outcomes(outcomes))


@pytest.mark.parametrize("seed", range(6))
def test_a_well_tried_rest_is_not_traded_for_one_that_only_seems_free(seed):
    swaps = [[[(1, 1 - s, 0, False)], [(0.5, 1 - s, 0, False), (0.5, s, -1, True)]] for s in (0, 1)]
    env = gym.wrappers.TimeLimit(stepped(swaps), 20)
    agent = Agent(env, horizon=math.inf, reward_range=(-1, 0), seed=seed).learn(episodes=100)
    assert agent.predict([0, 1])[0].tolist() == [0, 0]


def corridor(length, *rewards):
    """From state 0, action 0 ends with 0.5. Action 1 walks `length` steps, and then has the rewards."""
    paid = [0] * length + [*rewards]
    walk = [
        [[(1, (s + 2) % (len(paid) + 1), r, s == len(paid) - 1)]] * 2 for s, r in enumerate(paid)
    ]
    return [[[(1, 0, 0.5, True)], [(1, 1, 0, False)]], *walk]


def test_a_partial_sum_outside_the_range_is_noticed_however_late():
    declared = {"reward_range": (-10, 11), "return_range": (0, 1), "deterministic_steps": True}
    with pytest.raises(ValueError, match="Part of an episode can sum to -10"):
        Agent(stepped(corridor(80, -10, 11)), seed=0, **declared).learn(episodes=20).certificate()
    rows = {"state": [0, 1], "action": [0, 0], "reward": [-10, 11], "terminated": [False, True]}
    log = Log({**rows, "episode": [0, 0]}, initial=0)
    with pytest.raises(ValueError, match="Part of an episode can sum to -10"):
        certify(log, [0, 0], horizon=math.inf, **declared)


def test_quick_episodes_do_not_hide_the_end_of_long_ones():
    mdp = TabularMDP.from_outcomes(corridor(1500, 100))
    found = estimate(mdp, np.full((mdp.num_states, 2), 0.5), episodes=200, seed=0)
    assert found.low <= 50.25 <= found.high


def test_an_estimate_says_if_it_gave_up_and_never_subtracts_infinities():
    swap = TabularMDP.from_outcomes([[[(1, 1 - s, -1, False)]] * 2 for s in (0, 1)])
    assert "none of which ended" in estimate(swap, [0, 0], seed=0).note
    found = estimate(swap, [0, 0], against=[1, 1], seed=0)
    assert (found.low, found.high) == (-math.inf, math.inf)
