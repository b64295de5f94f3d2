import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from hypothesis import given

from benchmarks.common import told_only
from hf_agents import Agent, evaluate, solve
from hf_agents._agents.base import agent_state
from hf_agents._bounds.betting import STAKES, mean_at_least
from hf_agents._bounds.candidates import candidates_for, lower_bound
from hf_agents._bounds.certifier import Certifier
from hf_agents._core.split import MDP
from hf_agents._data.candidates import Rollouts
from hf_agents._learners.learner import problem_of
from hf_agents._planning.on_counts import action_preference
from hf_agents._policies.strategy import Strategy
from hf_agents._training.budget import Budget
from hf_agents._training.loop import PlayingRollouts, train
from hf_envs import TabularEnv, TabularMDP
from tests.agents.bounds.problems import bandit, hidden, problem_with, rollouts_with
from tests.support import UNIT, model, rngs

LAKE = model("FrozenLake-v1")


def frozen(env, strategy=None, **declared):
    state = agent_state(Agent(env, seed=0, **declared).learn(1))
    return state, Rollouts(1, strategy or Strategy.trivial(1), np.zeros(state.problem.num_actions))


@pytest.mark.parametrize("number", [1, 3])
def test_rollouts_are_wrong_no_more_often_than_their_share(number):
    """Summed exactly over all the runs of 150 coin flips, at any of which one may stop."""
    problem, alive, wrong = problem_with([], split=MDP, horizon=1, delta=0.9), np.ones(1), 0
    for n in range(1, 151):
        alive = np.convolve(alive, [0.5, 0.5])
        wins = np.flatnonzero(alive)[-1]
        if lower_bound(problem, rollouts_with([0] * (n - wins) + [1] * wins, 0.4, number)) > 0.5:
            wrong, alive[wins] = wrong + alive[wins], 0
    share = 0.9 * MDP.rollouts / (number * (number + 1))
    assert share / 30 < wrong <= share


@given(rngs)
def test_a_grid_on_many_returns_only_lowers_the_bound(rng):
    returns, log_inv_delta = rng.beta(*rng.uniform(0.2, 3, 2), 1500), 5
    m = mean_at_least(returns, 0, log_inv_delta)
    wealth = np.exp(np.log1p(STAKES[:, None] * (returns - m) / m).sum(axis=1)).mean()
    assert np.exp(log_inv_delta) <= wealth <= 1.01 * np.exp(log_inv_delta)


def test_the_floor_is_that_of_a_return_and_never_that_of_a_value():
    """A loss of 1,000 comes once in 2,000 episodes, so 100 wins prove nothing."""
    mdp = bandit([(0.9995, 1), (0.0005, -1000)])
    declared = {"reward_range": (-1000, 1), "value_range": (0, 1)}
    agent = Agent(hidden(mdp), seed=0, **declared).learn(episodes=1)
    rollouts = rollouts_with([1.0] * 100, stake=1.0)
    assert lower_bound(problem_of(agent.learner.task), rollouts) < solve(mdp).value


def long_episodes_lose():
    """Half the episodes win at once. The others take 30 steps to win nothing."""
    table = [[[(0.5, 0, 1, True), (0.5, 1, 0, False)]], [[(1, 1, 0, False)]]]
    return TabularMDP.from_outcomes(table, 30)


@pytest.mark.parametrize("num_envs", [1, 16])
def test_an_episode_that_is_cut_counts_at_its_worst(num_envs):
    mdp = long_episodes_lose()
    env = SyncVectorEnv([lambda: TabularEnv(mdp)] * num_envs) if num_envs > 1 else hidden(mdp)
    state, rollouts = frozen(env, reward_range=(0, 1))
    for _ in range(200):
        state.collector.begin()
        PlayingRollouts(state, rollouts, 1000, stake=0.1).play(5 * num_envs, 1000)
    assert set(rollouts.reward.totals) == {1}
    assert rollouts.episodes > 150
    assert 0.3 / num_envs < lower_bound(state.problem, rollouts) < 0.5


def test_an_episode_that_an_error_ends_counts_at_its_worst():
    def fragile(observation):
        if observation == 1 and phases:
            raise KeyboardInterrupt
        return observation

    phases = []
    env = gym.wrappers.TransformObservation(hidden(long_episodes_lose()), fragile, None)
    state, rollouts = frozen(env, reward_range=(0, 1))
    for _ in range(100):
        state.collector.begin()
        phases.append(PlayingRollouts(state, rollouts, 1000, stake=0.1))
        with pytest.raises(KeyboardInterrupt):
            phases[-1].play(1000, 1000)
    assert rollouts.unfinished == 100
    assert lower_bound(state.problem, rollouts) < 0.5


@pytest.mark.parametrize(
    "route", [TabularEnv, hidden, lambda m: SyncVectorEnv([lambda: hidden(m)] * 3)]
)
@pytest.mark.parametrize(("fallback", "total"), [(np.zeros(2), 1), (np.array([0.0, 1.0]), 8)])
def test_a_frozen_policy_plays_its_fallback_in_new_states(route, fallback, total):
    """In a corridor that is found only during the rollouts, the first action pays nothing."""
    corridor = TabularMDP(
        np.eye(9)[np.minimum(np.arange(1, 10), 8)][:, None].repeat(2, 1), [[0, 1]] * 9, 8
    )
    state, rollouts = frozen(route(corridor), Strategy.pure(np.ones(1)), reward_range=(0, 1))
    rollouts.fallback = fallback
    state.collector.begin()
    phase = PlayingRollouts(state, rollouts, 20, stake=0.1)
    while not phase.finished:
        phase.play(1000, 1000)
    assert (rollouts.reward.totals, rollouts.unfinished) == ([total] * 20, 0)


def test_a_recommended_policy_keeps_the_fallback_of_its_rollouts(tmp_path):
    """Cell 5 is a hole, in which no action is ever played, so the fallback decides there."""
    agent = told_only(LAKE, UNIT, 0).learn(epsilon=0.1)
    state, problem = agent_state(agent), problem_of(agent.learner.task)
    (rollouts,) = candidates_for(problem, state.recommendation.strategies[0])
    other = (action_preference(problem).argmax() + 1) % 4
    rollouts.fallback = np.eye(4)[other]
    problem.data.candidates.append(
        Rollouts(9, rollouts.policy_on(problem.index), fallback=-np.eye(4)[other])
    )
    assert candidates_for(problem, state.recommendation.strategies[0]) == [rollouts]
    agent.return_range = 0, 1  # Any declaration has the policy chosen again.
    agent.save(tmp_path / "agent")
    assert agent.predict(5)[0] == Agent.load(tmp_path / "agent").predict(5)[0] == other


def test_a_bound_stays_with_its_own_policy(tmp_path):
    agent = told_only(LAKE, UNIT, 0).learn(epsilon=0.1)
    proved, problem = agent.certificate(), problem_of(agent.learner.task)
    assert proved.lower == max(lower_bound(problem, rollouts) for rollouts in problem.data.rollouts)
    assert proved.lower <= evaluate(LAKE, agent.policy)
    left = [Strategy.trivial(problem.num_states)] * 2
    assert Certifier(problem).of_recommendation(left).lower <= 0

    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", LAKE)
    assert loaded.certificate() == proved
    loaded.return_range = 0, 1
    assert evaluate(LAKE, loaded.policy) == evaluate(LAKE, agent.policy)
    assert (
        problem_of(loaded.learner.task).data.rollouts[-1].number == problem.data.rollouts[-1].number
    )
    assert loaded.learn(episodes=1).certificate().lower < proved.lower


def test_stopping_saving_and_resuming_at_any_moment(tmp_path):
    rng, agent, path = np.random.default_rng(0), told_only(LAKE, UNIT, 0), tmp_path / "agent"
    while agent.certificate().gap > 0.25:
        agent.learn(rng.integers(1, 15_000), epsilon=0.25).save(path)
        agent, before = Agent.load(path, LAKE), agent.certificate()
        assert agent.certificate() == before
        assert before.lower <= evaluate(LAKE, agent.policy)
    assert problem_of(agent.learner.task).data.rollouts


@pytest.mark.parametrize("budget", [{"episodes": 8000}, {"total_timesteps": 160_000}])
@pytest.mark.parametrize("declared", [{"reward_range": (0, 1)}, {"return_range": (0, 20)}])
def test_the_end_of_a_second_budget_goes_to_the_lower_bound(budget, declared):
    garnet = model("hf/Garnet-v0", size=400)
    agent = told_only(garnet, declared, 0).learn(epsilon=0.01, **budget)
    assert 0 < evaluate(garnet, agent.policy) - agent.certificate().lower < 0.4
    assert agent.num_episodes == 8000


def test_return_range_caps_the_optimum_but_cannot_close_a_gap_alone():
    agent = told_only(LAKE, {"return_range": (0, 1)}, 0)
    assert (agent.certificate().lower, agent.certificate().upper) == (0, 1)
    with pytest.raises(ValueError, match="Declare reward_range"):
        agent.learn(epsilon=0.1)
    agent.reward_range = 0, 1
    assert agent.learn(episodes=5).certificate().upper == 1


@pytest.mark.parametrize(
    "route", [TabularEnv, hidden, lambda m: SyncVectorEnv([lambda: hidden(m)] * 40)]
)
def test_rollouts_get_the_episodes_that_began_first(route):
    """Each step pays 1 and ends half the time, so a return is a length. Short ones finish first."""
    mdp = TabularMDP.from_outcomes({0: {0: [(0.5, 0, 1, False), (0.5, 0, 1, True)]}}, 50)
    state, rollouts = frozen(route(mdp))
    for _ in range(25):
        phase = PlayingRollouts(state, rollouts, 40, stake=0.1)
        while not phase.finished:
            phase.play(7, 1000)
    assert (rollouts.episodes, rollouts.unfinished) == (1000, 0)
    assert np.mean(rollouts.reward.totals) == pytest.approx(2, abs=0.15)


class Cash(gym.Env):
    """From any of 600 starts: go on for 0.045, or stop for 1, which is best left to the last step."""

    observation_space, action_space = gym.spaces.Discrete(600), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(600))
        return self.state, {}

    def step(self, action):
        self.state = (self.state + 1) % 600
        return self.state, 1.0 if action else 0.045, bool(action), False, {}


@pytest.mark.parametrize("step_dependent", [False, True])
def test_a_first_call_to_predict_plays_what_the_rollouts_did_even_in_a_new_start(step_dependent):
    declared = {"reward_range": (0, 1), "value_range": (0, 2), "step_dependent": step_dependent}
    agent = Agent(Cash(), horizon=20, seed=0, **declared).learn(episodes=850, epsilon=0.15)
    assert agent.certificate().lower > 0.5
    first = [agent.probabilities(state, 0).argmax() for state in range(600)]
    assert agent.predict(np.arange(600))[0].tolist() == first


def test_a_call_to_learn_from_within_learn_adds_nothing_to_the_rollouts():
    state, rollouts = frozen(TabularEnv(long_episodes_lose()), reward_range=(0, 1))
    phase = PlayingRollouts(state, rollouts, 1000, stake=0.1)
    phase.play(50, 1000)
    before = list(rollouts.reward.totals)
    train(state, Budget(200, None, None))
    assert phase.finished and rollouts.reward.totals == before
