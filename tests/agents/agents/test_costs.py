"""A limit on the expected cost: exact answers, learning, and proofs of safety."""

import json
import math
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from hypothesis import given
from scipy import sparse
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks import costs
from benchmarks.costs import by_linear_program, cost_of, stepped_lake
from hf_agents import Agent, Log, NotMarkovWarning, Policy, SelfPlay, certify, evaluate, solve
from hf_agents._bounds.candidates import cost_by_rollouts
from hf_agents._bounds.costs import optimum_within_limit
from hf_agents._learners.learner import problem_of
from hf_envs import AddCost, TabularEnv, TabularMDP, model_of
from tests.agents.bounds.problems import hidden, rollouts_with
from tests.support import exit_code, model, random_arrays, ring, rngs

LAKE, _, _ = costs.lake()
TERMS = {"cost_limit": 0.05, "cost_range": (0, 1)}


def gamble(*arms):
    """One step. Each arm is its reward, and its chance of a cost of 1."""
    moves, spent = np.zeros((2, 3, len(arms), 3))
    moves[..., 1:], spent[..., 2] = [[1 - risk, risk] for _, risk in arms], 1
    return TabularMDP(moves, [[reward for reward, _ in arms]] * 3, 1, costs=spent)


GAMBLE = gamble((0, 0), (1, 0.2))


@given(rngs)
def test_solve_matches_a_linear_program(rng):
    size, actions, kind = rng.integers(2, 6), rng.integers(1, 4), rng.integers(3)
    arrays = [
        (*random_arrays(rng, size, actions), rng.integers(-1, 3, (size, actions))) for _ in range(4)
    ]
    moves, rewards, spent = map(np.array, zip(*arrays, strict=True)) if kind == 2 else arrays[0]
    timing = {"gamma": 0.9} if kind == 0 else {"horizon": 4, "gamma": rng.choice([1, 0.8])}
    mdp = TabularMDP(
        moves, rewards.round(1), costs=spent, terminal=[size - 1] * rng.integers(2), **timing
    )
    limit = solve(mdp, cost_limit=1e6).cost - rng.exponential()
    if (best := by_linear_program(mdp, limit)) is None:
        with pytest.raises(ValueError, match="The least expected cost is"):
            solve(mdp, cost_limit=limit)
        return
    found = solve(mdp, cost_limit=limit)
    assert found.value == pytest.approx(best, abs=1e-6) == evaluate(mdp, found.policy)
    assert (
        found.cost == pytest.approx(cost_of(mdp, found.policy), abs=1e-7)
        and found.cost <= limit + 1e-9
    )
    assert found.values()[0] == pytest.approx(best, abs=1e-6)


def test_costs_take_every_layout_of_rewards_and_survive_a_stretch():
    moves, rewards = random_arrays(np.random.default_rng(0), 3, 2)
    spent = np.arange(6.0).reshape(3, 2)
    for form in (spent.tolist(), spent[..., None].repeat(3, 2), sparse.csr_array(spent)):
        assert TabularMDP(moves, rewards, 5, costs=form).costs == pytest.approx(spent)
    mdp = TabularMDP(moves, rewards, gamma=0.9, costs=spent)
    assert solve(mdp.stretch(10), cost_limit=25).value == pytest.approx(
        solve(mdp, cost_limit=25).value
    )
    assert TabularMDP(moves, rewards).costs is None and solve(mdp).cost is None


def test_the_lake_is_proved_safe_and_uses_its_limit(tmp_path):
    agent = Agent(LAKE, seed=0, **TERMS).learn(episodes=30_000)
    proved = agent.certificate()
    assert proved.safe and cost_of(LAKE, agent.policy) <= proved.cost_upper <= 0.05
    assert proved.lower <= evaluate(LAKE, agent.policy) >= solve(LAKE, cost_limit=0.035).value
    assert agent.policy.is_stationary and "Proved safe" in str(agent.report())
    assert agent.plot_costs().axes[0].get_xlabel() == "expected cost"
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", LAKE)
    assert loaded.certificate() == proved and loaded.cost_limit == 0.05
    assert loaded.learn(episodes=50).certificate().safe


@pytest.mark.parametrize(
    "route",
    [
        TabularEnv,
        hidden,
        lambda m: SyncVectorEnv([lambda: TabularEnv(m)] * 4),
        lambda m: SyncVectorEnv([lambda: TabularEnv(m)] * 4, autoreset_mode="SameStep"),
        lambda m: DummyVecEnv([lambda: TabularEnv(m)] * 4),
    ],
)
def test_costs_come_by_every_route(route):
    agent = Agent(route(GAMBLE), seed=0, cost_limit=0.1, cost_range=(0, 1)).learn(6000)
    assert agent.certificate().safe and 0.25 < agent.probabilities(0)[1] < 0.5
    found = certify(route(GAMBLE), [1] * 3, episodes=800, cost_limit=0.3, cost_range=(0, 1), seed=0)
    assert found.safe and found.cost_upper >= 0.2
    assert np.mean(agent.predict(np.zeros(2000, int))[0]) == pytest.approx(
        agent.probabilities(0)[1], abs=0.04
    )


class Costing(gym.Wrapper):
    def __init__(self, cost):
        super().__init__(ring(1))
        self.cost = cost

    def step(self, action):
        *result, _ = self.env.step(action)
        return *result, {"cost": self.cost} if self.cost != "missing" else {}


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("zero", [0, False])
def test_one_sub_environments_type_of_cost_does_not_round_anothers(vector, zero):
    class Sometimes(Costing):
        def step(self, action):
            self.cost = zero if self.np_random.random() < 0.5 else 0.9
            return super().step(action)

    env = vector([lambda: Sometimes(0)] * 2)
    found = certify(env, lambda _: 0, episodes=600, cost_limit=0.4, cost_range=(0, 1), seed=0)
    env.close()
    assert 0.45 <= found.cost_upper < 0.55 and found.safe is False


@pytest.mark.parametrize("cost", ["missing", None, math.nan, math.inf, [0, 1]])
def test_a_bad_cost_is_an_error_only_under_a_limit(cost):
    assert Agent(Costing(cost)).learn(5).report().figures.get("safe") is None
    with pytest.raises(ValueError, match="cost"):
        Agent(Costing(cost), cost_limit=1).learn(5)
    with pytest.raises(ValueError, match="cost"):
        certify(Costing(cost), lambda _: 0, episodes=5, **TERMS)


def test_epsilon_waits_for_safety_and_for_the_best_within_the_limit():
    agent = Agent(GAMBLE, seed=0, cost_limit=0.1, cost_range=(0, 1)).learn(epsilon=0.1)
    proved = agent.certificate()
    assert proved.safe and proved.lower <= evaluate(GAMBLE, agent.policy) <= 0.5 <= proved.upper
    assert proved.gap <= 0.1


def test_the_upper_bound_allows_for_luck_in_the_costs():
    for seed in range(8):
        agent = Agent(GAMBLE, seed=seed, cost_limit=0.1, cost_range=(0, 1)).learn(
            episodes=3000, epsilon=0.01
        )
        assert 0.5 <= optimum_within_limit(problem_of(agent.learner.task), 5) < 1


def test_a_limit_that_does_not_bind_costs_nothing():
    agent = Agent(LAKE, seed=0, cost_limit=0.9, cost_range=(0, 1)).learn(episodes=2000)
    assert agent.certificate().safe and evaluate(LAKE, agent.policy) > 0.72


def test_with_no_policy_within_the_limit_the_cheapest_is_recommended():
    mdp = gamble((1, 0.5), (0, 0.2))
    agent = Agent(mdp, seed=0, **TERMS).learn(episodes=2000)
    assert agent.certificate().safe is False and agent.certificate().refuted is None
    assert agent.probabilities(0)[1] == 1 and "No policy seems to keep" in str(agent.report())
    with pytest.raises(ValueError, match="No policy seems to cost less"):
        agent.learn(epsilon=0.1)


def test_without_a_range_nothing_is_proved_but_the_limit_is_sought():
    agent = Agent(hidden(GAMBLE), seed=0, cost_limit=0.1).learn(episodes=4000)
    assert 0.3 < agent.probabilities(0)[1] < 0.55
    assert agent.report().figures["safe"] is False and "cost_range" in str(agent.report())


def test_safety_is_claimed_no_more_often_than_delta():
    assert sum(map(costs.falsely_safe, range(12))) == 0


def test_an_unfinished_or_truncated_episode_costs_the_most():
    problem = problem_of(Agent(GAMBLE, gamma=0.5, cost_limit=0.1, cost_range=(0, 1)).learner.task)

    def bound(tail, unfinished):
        return cost_by_rollouts(problem, rollouts_with([0.0] * 500, 0.5, 1, unfinished, tail))

    assert bound(0, 0) < 0.05 and bound(0, 500) >= 0.5 and bound(0.25, 0) >= 0.5


def test_a_policy_that_needs_the_step_says_so(tmp_path):
    mdp, _, _ = costs.machine()
    agent = Agent(mdp, seed=0, **TERMS).learn(episodes=20_000)
    assert agent.report().figures["needs_state"] and "pass back the state" in str(agent.report())
    agent.policy.save(tmp_path / "policy")
    for policy in (agent, Policy.load(tmp_path / "policy"), solve(mdp, cost_limit=0.05).policy):
        with pytest.raises(ValueError, match="only if it knows the step"):
            for _ in range(5):
                policy.predict(0)
    loaded, state = Policy.load(tmp_path / "policy"), None
    with warnings.catch_warnings(action="error"):
        for _ in range(5):
            _, state = loaded.predict(0, state)


def gamble_log(size=8000):
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=size)
    log = {"state": 0 * action, "action": action, "reward": action, "terminated": 1 + 0 * action}
    return {**log, "cost": action * (rng.random(size) < 0.2), "episode": rng.permutation(size)}


def test_a_log_proves_safety(tmp_path):
    log, terms = gamble_log(), {"cost_limit": 0.1, "cost_range": (0, 1)}
    agent = Agent(log, **terms)
    assert agent.certificate().safe and 0.25 < agent.probabilities(0)[1] < 0.5
    agent.save(tmp_path / "agent")
    assert Agent.load(tmp_path / "agent").certificate() == agent.certificate()
    assert certify(log, {0: 0}, **terms).safe
    assert 0.2 <= certify(log, {0: 1}, reward_range=(0, 1), **terms).cost_upper < 0.25
    started = Agent(hidden(GAMBLE), **terms).learn(log=log)
    assert 0.4 < started.probabilities(0)[1] < 0.55


def test_a_logs_costs_are_read_only_under_a_limit():
    log = gamble_log(50)
    gaps = Log({**log, "cost": [None, *log["cost"][1:]]})
    Agent(gaps)
    with pytest.raises(ValueError, match=r"row 1 .* cost is missing"):
        Agent(gaps, cost_limit=1)
    log["risk"] = log.pop("cost")
    with pytest.raises(ValueError, match="one column of costs"):
        Agent(log, cost_limit=1)
    assert "cost is 'risk'" in Log(log, columns={"cost": "risk"}).reading


def test_add_cost_keeps_the_known_model_and_is_part_of_the_environment(tmp_path):
    agent = Agent(stepped_lake(), seed=0, **TERMS).learn(episodes=50)
    assert agent.reward_range == (0, 1) and agent.report().figures["optimal_value"] is None
    agent.save(tmp_path / "agent")
    Agent.load(tmp_path / "agent", stepped_lake())
    with pytest.raises(ValueError, match="does not match"):
        Agent.load(tmp_path / "agent", AddCost(gym.make("FrozenLake-v1"), lambda *_: 0))


def test_the_flags(tmp_path, capsys):
    path, columns = tmp_path / "log.csv", gamble_log()
    np.savetxt(
        path, np.transpose([*columns.values()]), "%d", ",", header=",".join(columns), comments=""
    )
    flags, saved = ["--cost-limit", "0.1", "--cost-range", "0", "1"], str(tmp_path / "agent.zip")
    outputs = ["--save", saved, "--plot", str(tmp_path / "costs.png"), "--json"]
    assert exit_code(["learn", str(path), *flags, *outputs]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["safe"] and figures["cost_low"] < figures["cost"] < figures["cost_upper"]
    assert exit_code(["certify", saved, str(path), *flags]) == 0
    assert "the limit is 0.1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SelfPlay(model("hf/StayAliveDuel-v0"), **TERMS), "game takes no"),
        (lambda: Agent(LAKE, "psrl", **TERMS), "default learner"),
        (lambda: Agent(LAKE.stretch(1e4), **TERMS), "at most 10,000 steps"),
        (lambda: Agent(LAKE, horizon=math.inf, **TERMS), "at most 10,000 steps"),
        (lambda: Agent(LAKE, cost_range=(0, 1)), "serves only a cost_limit"),
        (lambda: Agent(LAKE, cost_limit="low"), "cost_limit must be a finite number"),
        (lambda: Agent(LAKE, cost_limit=1).learn(epsilon=0.1), "needs cost_range"),
        (lambda: Agent(Costing(2), **TERMS).learn(5), "A step cost 2"),
        (lambda: Agent(AddCost(ring(), lambda *_: 1), **TERMS).learn(20), "An episode cost 6"),
        (lambda: certify(LAKE, [0] * 16, episodes=5, cost_limit=1), "needs cost_range"),
        (lambda: solve(model("FrozenLake-v1"), cost_limit=1), "no costs"),
        (lambda: TabularMDP([[[1]]], [[0]], costs=[[math.nan]]), "a cost that is NaN"),
    ],
)
def test_what_it_cannot_do_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class Costly(gym.Env):
    """One state. `cost(step, rng)` gives each step's cost, and it truncates itself after `steps`."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, cost, steps):
        self.cost, self.steps = cost, steps

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        cost, self.at = self.cost(self.at, self.np_random), self.at + 1
        return 0, 0.0, False, self.at == self.steps, {"cost": cost}


def test_an_early_truncation_does_not_hide_the_later_costs():
    env = Costly(lambda *_: 0.01, 5)
    with pytest.raises(ValueError, match="truncated an episode after 5 steps"):
        certify(env, [0], horizon=100, episodes=100, **TERMS)


@pytest.mark.parametrize("form", [np.array, lambda cost: np.array([cost]), lambda cost: cost])
def test_a_whole_cost_in_one_sub_environment_does_not_round_the_others(form):
    envs = SyncVectorEnv(
        [lambda: Costly(lambda _, rng: form(0.9 if rng.random() < 0.1 else 0), 1)] * 8
    )
    assert certify(envs, [0], horizon=1, episodes=2000, seed=0, **TERMS).cost_upper >= 0.09


def test_costs_that_depend_on_the_step_refute_a_logs_proof():
    steps = np.tile(np.arange(4), 3000)
    columns = dict.fromkeys(("state", "next_state", "action", "reward", "terminated"), 0 * steps)
    log = {**columns, "step": steps, "cost": 1.0 * (steps == 0)}
    with pytest.warns(NotMarkovWarning):
        found = certify(log, {0: 0}, gamma=0.5, cost_limit=0.7, cost_range=(0, 2))
    assert found.refuted
    assert not found.safe


@pytest.mark.parametrize("kind", [set, list, np.array])
def test_an_agent_is_not_resumed_with_other_costs(kind, tmp_path):
    def lake(holes):
        return AddCost(gym.make("FrozenLake-v1"), lambda cell, *_: cell in holes)

    Agent(lake(kind([12])), seed=0, **TERMS).learn(episodes=5).save(tmp_path / "agent")
    Agent.load(tmp_path / "agent", lake(kind([12])))
    with pytest.raises(ValueError, match="end with reward 0 and cost 1, not"):
        Agent.load(tmp_path / "agent", lake(kind([5, 12])))


def test_a_models_own_costs_do_not_stand_for_added_ones():
    with pytest.raises(ValueError, match="no costs"):
        solve(model_of(AddCost(TabularEnv(GAMBLE), lambda *_: 1)), cost_limit=0.1)


@pytest.mark.parametrize("huge", [3, 1e6, 1e12])
def test_a_huge_cost_elsewhere_does_not_loosen_the_limit(huge):
    def choice(least):
        return TabularMDP(np.ones((1, 3, 1)), [[0, 1, 1.5]], 1, costs=[[least, 1, huge]])

    best = solve(choice(0), cost_limit=0.05)
    assert (best.value, best.cost) == pytest.approx((0.05, 0.05), rel=1e-12)
    with pytest.raises(ValueError, match=r"least expected cost is 0\.1,"):
        solve(choice(0.1), cost_limit=0.05)


def test_every_way_of_dropping_the_step_is_refused():
    def new():
        return solve(LAKE, cost_limit=0.05)

    with pytest.raises(ValueError, match="Pass step"):
        new().action(0)
    for policy, options in ((new().policy, {"episode_start": False}), (used := new().policy, {})):
        used.predict(0, (np.ones(1, int),))
        with pytest.raises(ValueError, match="knows the step"):
            for _ in range(200):
                policy.predict(0, **options)


@pytest.mark.filterwarnings("ignore::hf_agents.NotMarkovWarning")
def test_learning_stops_once_safety_is_refuted_for_good():
    env = gym.wrappers.StickyAction(TabularEnv(GAMBLE), 0.5)
    with pytest.raises(ValueError, match="Safety can no longer be proved"):
        Agent(env, cost_limit=0.1, cost_range=(0, 1), reward_range=(0, 1)).learn(epsilon=0.1)
