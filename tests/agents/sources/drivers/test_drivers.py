import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from pettingzoo.utils.wrappers import BaseWrapper, OrderEnforcingWrapper
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from hf_agents import Agent, Learner, Plan, Policy, SelfPlay
from hf_agents._data.counts import Samples
from hf_agents._learners.learner import problem_of
from hf_envs import TabularEnv, TabularMDP
from tests.support import Ring, follows_the_ring, model, random_arrays, ring, successors_seen


class Follower(Learner):
    def __init__(self, task, rng, table, **limits):
        super().__init__(task, rng)
        self.table, self.limits, self.batches = np.array(table), limits, []

    def plan(self, now):
        rows = problem_of(self.task).index.observations()
        return Plan(Policy(self.table[..., rows, :]), **self.limits)

    def observe(self, batch):
        self.batches.append(batch)

    def recommend(self):
        return Policy(self.table)


def follow(env, table, seed=0, **limits):
    return Agent(env, Follower, seed=seed, learner_kwargs={"table": table, **limits})


@pytest.mark.parametrize("limits", [{}, {"visits": 7}, {"ordered": True}])
def test_runs_of_self_loops_are_distributed_as_stepping(limits):
    """Each episode's counts, drawn in runs, against a plain NumPy simulation of single steps."""
    rng, episodes = np.random.default_rng(0), 1500
    transitions, rewards = random_arrays(rng, 2, 2)
    slow = transitions / 12 + 11 / 12 * np.eye(2)[:, None]
    table = np.repeat([[[0.3, 0.7], [1, 0]], [[0, 1], [0.6, 0.4]]], [25, 35], axis=0)
    states, expected = np.zeros(episodes, int), np.zeros((episodes, 2, 2, 2))
    for step in range(60):
        actions = (rng.random(episodes) < table[step, states, 1]) * 1
        after = (rng.random(episodes) < slow[states, actions, 1]) * 1
        expected[np.arange(episodes), states, actions, after] += 1
        states = after

    agent = follow(TabularMDP(transitions, rewards, 5).stretch(12), table, **limits)
    found = np.zeros_like(expected)
    for counts in found:
        agent.learner.batches.clear()
        for batch in agent.learn(episodes=1).learner.batches:
            np.add.at(counts, (batch.states, batch.actions, batch.next_states), batch.counts)
    assert (found.sum(axis=(1, 2, 3)) == 60).all()
    assert stats.ks_2samp(found.reshape(-1, 8), expected.reshape(-1, 8)).pvalue.min() > 1e-3


def test_long_runs_of_self_loops_have_the_right_means():
    mdp = TabularMDP([[[0, 1], [0.5, 0.5]], [[0, 1]] * 2], [[0, 0]] * 2, 100, terminal=1).stretch(
        1e7
    )
    agent = follow(mdp, [[0.25, 0.75]] * 2).learn(episodes=200_000)
    assert agent.num_timesteps == agent.learner.task.visits.sum() > 10**12
    assert agent.learner.task.visits / 200_000 == pytest.approx([4e6, 12e6], rel=0.01)
    assert agent.learn(2**33 + 1).num_timesteps - agent.learner.task.visits.sum() == 0


@pytest.mark.parametrize("wrap", [lambda env: env, Monitor], ids=["compiled", "stepped"])
def test_a_plan_ends_at_its_limits(wrap):
    def sizes(**limits):
        env = wrap(TabularEnv(TabularMDP([[[1], [1]]], [[1, 1]], 10)))
        agent = follow(env, [[1, 0]], **limits).learn(24)
        return [b.counts.sum() for b in agent.learner.batches if len(b.counts)], agent.num_episodes

    assert sizes(steps=9) == ([9, 9, 6], 2)
    assert sizes(episodes=1) == ([10, 10, 4], 2)
    assert sizes(visits=np.array([12, 0])) == ([12, 12], 2)
    assert sizes(cutoff=3) == ([24], 8)
    assert sizes(steps=6, restart=True) == ([6] * 4, 3)
    assert sizes(visits=10, patience=0) == ([11, 10, 3], 2)  # The untried action stands in once.


def test_a_plan_that_allows_nothing_is_an_error():
    with pytest.raises(RuntimeError, match="allow no step"):
        follow(ring(), [[1, 0]] * 4, visits=0).learn(5)


def test_simulated_and_stepped_calls_share_their_states():
    agent = Agent("hf/DeepSea-v0", seed=0)
    for callback in (None, lambda *_: True, None):
        agent.learn(episodes=10, callback=callback)
    assert all(len(after) == 1 for after in successors_seen(agent).values())
    assert agent.num_timesteps == 300


def test_truncation_is_not_termination():
    assert follows_the_ring(Agent(ring(), seed=0).learn(100))


VECTORS = {
    "sb3": lambda make: DummyVecEnv([make] * 3),
    "async": lambda make: AsyncVectorEnv([make] * 2),
    **{
        mode.name: lambda make, mode=mode: SyncVectorEnv([make] * 3, autoreset_mode=mode)
        for mode in AutoresetMode
    },
}


@pytest.mark.parametrize("vector", VECTORS.values(), ids=VECTORS)
def test_no_reset_is_counted_as_a_transition(vector):
    agent = Agent(vector(ring), reward_range=(0, 1), seed=0).learn(episodes=30)
    assert (agent.horizon, agent.num_timesteps) == (6, 180)
    assert follows_the_ring(agent)
    assert follows_the_ring(Agent(vector(Ring), horizon=5, seed=0).learn(120))

    lake = Agent(vector(lambda: gym.make("FrozenLake-v1")), seed=0).learn(3000)
    truth = gym.make("FrozenLake-v1").unwrapped.P
    for (state, action), after in successors_seen(lake).items():
        assert after <= {
            None if ends else successor for _, successor, _, ends in truth[state][action]
        }


@pytest.mark.parametrize("vector", VECTORS.values(), ids=VECTORS)
def test_vectors_keep_masks_and_tuples(vector):
    taxi = gym.make("Taxi-v4").unwrapped
    agent = Agent(vector(lambda: gym.make("Taxi-v4", max_episode_steps=7)), seed=0).learn(600)
    assert all(taxi.action_mask(state)[action] for state, action in successors_seen(agent))
    cards = Agent(vector(lambda: gym.make("Blackjack-v1")), horizon=20, seed=0).learn(300)
    assert cards.predict((20, 5, 0))[0] in (0, 1)


def test_vector_time_limits_and_rounded_rewards():
    assert Agent(gym.make_vec("Taxi-v4", 2, max_episode_steps=7)).horizon == 7
    env = make_vec_env(lambda: ring(reward=lambda *_: -0.1), 2)
    certificate = Agent(env, reward_range=(-0.1, 0), seed=0).learn(600).certificate()
    assert certificate.lower <= -0.6 + 1e-9 <= certificate.upper


def test_generative_samples_follow_the_model():
    river = model("hf/RiverSwim-v0", size=3, horizon=20_000, noise="uniform")
    agent = follow(river, [[1, 0]] * 3, samples=20_000).learn(episodes=6)
    [batch] = agent.learner.batches
    swum = Samples(batch).where((batch.states == 1) & (batch.actions == 1)).batch
    assert np.bincount(swum.next_states, swum.counts) / 20_000 == pytest.approx(
        [0.05, 0.6, 0.35], abs=0.015
    )
    assert batch.rewards[batch.pairs == 0].std() == pytest.approx(0.1 / 12**0.5, rel=0.05)


@pytest.mark.parametrize("vector", [False, True])
def test_a_slow_environment_gives_short_batches(vector, monkeypatch):
    """By this clock a step takes a second, and checkpoints wait for the end of a batch."""
    env = ring()
    monkeypatch.setattr("time.monotonic", lambda: env.unwrapped.steps)
    options = {"table": np.full((4, 2), 0.5)}
    agent = Agent(SyncVectorEnv([lambda: env]) if vector else env, Follower, learner_kwargs=options)
    batches = agent.learn(200).learner.batches
    assert max(batch.counts.sum() for batch in batches) <= 16


@pytest.mark.parametrize("outermost", [False, True])
def test_rewards_are_read_through_a_wrapper_that_changes_them(outermost):
    class Doubled(BaseWrapper):
        @property
        def rewards(self):
            return {player: 2 * reward for player, reward in self.env.rewards.items()}

    game = Doubled(pettingzoo.make("aec", "classic/tictactoe-v3"))
    agent = SelfPlay(game if outermost else OrderEnforcingWrapper(game), horizon=9, seed=0)
    assert problem_of(agent.learn(episodes=50).learner.task).counts.reward_span == (-2, 2)
