import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from hf_agents import Agent, Policy, SelfPlay, best_response, certify, compare, evaluate, solve
from hf_envs import TabularEnv, TabularGame, TabularMDP
from tests.agents.bounds.problems import hidden
from tests.agents.bounds.test_markov import KINDS, Corridor
from tests.support import UNIT, model, random_arrays

pytestmark = pytest.mark.filterwarnings("error::hf_agents.NotMarkovWarning")

# One observation. The second action pays at odd steps, and the first at even ones.
ALTERNATING = TabularMDP(np.ones((6, 1, 2, 1)), np.eye(2)[[0, 1] * 3, None])


def test_the_corridor_gets_a_true_certificate():
    env = Corridor(**KINDS["MiniGrid's reward"])
    agent = Agent(env, horizon=100, step_dependent=True, seed=0, **UNIT).learn(epsilon=0.1)
    assert agent.certificate().lower <= 0.955 <= agent.certificate().upper
    agent.min_probability = 1
    certificate = agent.learn(epsilon=1e-6).certificate()
    assert (certificate.lower, certificate.refuted) == (pytest.approx(0.955), None)


def test_a_seasonal_inventory():
    inventory = model("hf/SeasonalInventory-v0")
    agent = Agent(inventory, seed=0).learn(episodes=30_000, epsilon=1)
    assert agent.step_dependent
    value = evaluate(inventory, agent.policy)
    assert value - 6 < agent.certificate().lower <= value
    assert solve(inventory).value <= agent.certificate().upper


def as_array(mdp):
    space = gym.spaces.Box(0, 1, (300,), int)
    return gym.wrappers.TransformObservation(TabularEnv(mdp), lambda s: np.full(300, s), space)


def shifted(mdp):
    space = gym.spaces.Discrete(1, start=-3)
    return gym.wrappers.TransformObservation(TabularEnv(mdp), lambda s: s - 3, space)


@pytest.mark.parametrize(
    "route",
    [TabularEnv, hidden, as_array, shifted, lambda m: SyncVectorEnv([lambda: hidden(m)] * 2)],
)
@pytest.mark.parametrize("learner", ["horizon-free", "q-learning"])
def test_users_pass_plain_observations(route, learner, tmp_path):
    declared = {"step_dependent": True, "reward_range": (0, 1), "min_probability": 1}
    agent = Agent(env := route(ALTERNATING), learner, seed=0, **declared).learn(episodes=150)
    assert agent.learner.task.num_states == 6
    assert agent.certificate().lower == pytest.approx(6)
    agent.save(tmp_path / "agent"), agent.policy.save(tmp_path / "policy")
    loaded = Agent.load(tmp_path / "agent", env).learn(episodes=2)
    observation = getattr(env, "single_observation_space", env.observation_space).sample() * 0
    observation -= 3 * (route is shifted)
    for policy in (loaded, Policy.load(tmp_path / "policy")):
        state, actions = None, []
        for _ in range(6):
            action, state = policy.predict(observation, state)
            actions.append(action)
        assert actions == [0, 1] * 3


def test_a_discount_stops_at_the_last_step():
    agent = Agent(ALTERNATING, gamma=0.5, seed=0).learn(epsilon=1e-6)
    assert agent.certificate().lower == pytest.approx(2 - 0.5**5)
    with pytest.raises(ValueError, match="needs a last step"):
        Agent("FrozenLake-v1", gamma=0.9, step_dependent=True)
    unknown = gym.Env()
    unknown.observation_space, unknown.action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    with pytest.raises(ValueError, match="depends on the step"):
        Agent(unknown, horizon=6).set_env(ALTERNATING)


def test_a_game():
    steps = [random_arrays(np.random.default_rng(h), 2, 2, 2) for h in range(3)]
    game = TabularGame(*map(np.array, zip(*steps, strict=True)))
    agent = SelfPlay(game, seed=0).learn(epsilon=0.1)
    secured, conceded = (best_response(game, agent.policy, p).value for p in agent.policy)
    assert agent.certificate().lower <= -secured <= conceded <= agent.certificate().upper


def test_certify_and_compare():
    declared = {"step_dependent": True, "reward_range": (0, 1), "min_probability": 1}
    for policy, value in (solve(ALTERNATING).policy, 6), ([[1, 0]], 3), ({0: 1}, 3):
        found = certify(hidden(ALTERNATING), policy, epsilon=1e-6, seed=0, **declared)
        assert found.lower == pytest.approx(value)
    envs = {"hidden": lambda: hidden(ALTERNATING), "known": ALTERNATING}
    ranking = compare(envs, ["horizon-free"], step_dependent=True, episodes=9, seeds=1).ranking
    assert [standing.suboptimality for standing in ranking] == [0, 0]


def test_a_stationary_model_is_simulated_by_step():
    lake = model("FrozenLake-v1", max_episode_steps=20)
    agent = Agent(lake, step_dependent=True, seed=0, **UNIT).learn(episodes=5000)
    assert agent.certificate().lower <= evaluate(lake, agent.policy) > 0.8 * solve(lake).value


@pytest.mark.parametrize("in_observation", [False, True])
def test_an_observation_at_a_new_step_follows_its_mask(in_observation):
    class Masked(gym.Wrapper):
        def shown(self, state):
            mask = {"action_mask": np.array([0, 1, 1], np.int8)}
            return ({**mask, "state": state}, {}) if in_observation else (state, mask)

        def reset(self, **options):
            return self.shown(self.env.reset(**options)[0])

        def step(self, action):
            assert action != 0
            state, *rest, _ = self.env.step(action)
            return self.shown(state)[0], *rest, self.shown(state)[1]

    env = Masked(TabularEnv(model("hf/RandomMDP-v0", horizon=20)))
    if in_observation:
        parts = {"action_mask": gym.spaces.MultiBinary(3), "state": env.observation_space}
        env.observation_space = gym.spaces.Dict(parts)
    agent = Agent(env, step_dependent=True, seed=0).learn(episodes=3)
    assert len(list(agent.play(10))) == 210
    assert certify(env, agent, episodes=10, reward_range=(0, 1), step_dependent=True).gap > 0
