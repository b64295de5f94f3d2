import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformAction

from benchmarks.factored_tasks import exact, make
from hf_agents import Agent, Policy, certify, estimate
from hf_agents._agents.base import agent_state
from hf_agents._training.loop import PlayingRollouts
from hf_agents._training.schedule import freeze

RING, PLAIN = "SysAdmin, a ring of 10", {"share": False}


def machines(size, steps=40):
    return gym.make("hf/SysAdmin-v0", size=size, max_episode_steps=steps)


@pytest.fixture(scope="module")
def on_ring():
    return Agent("hf/SysAdmin-v0", seed=0, reward_range=(-0.5, 10)).learn(episodes=30)


def test_it_learns_in_a_few_episodes_what_the_table_does_not(on_ring):
    table = Agent("hf/SysAdmin-v0", seed=0, learner_kwargs=PLAIN).learn(episodes=30)
    assert exact(RING).score(on_ring.policy) > 0.95 > 0.3 > exact(RING).score(table.policy)
    with pytest.raises(ValueError, match="plain table"):
        table.structure()


def test_nothing_is_proved_from_the_fitted_model(on_ring):
    proved, value = on_ring.certificate(), exact(RING).value(on_ring.policy)
    assert proved.lower < exact(RING).random < value <= exact(RING).best <= proved.upper
    assert not proved.note
    played = certify("hf/SysAdmin-v0", on_ring, episodes=30, reward_range=(-0.5, 10), seed=0)
    assert exact(RING).random < played.lower <= value <= played.upper


def test_a_state_that_was_never_seen_has_an_action_and_no_estimate(on_ring):
    states = exact(RING).states
    unseen = states[(states.sum(axis=1) == 4) & ~on_ring.visits(states).any(axis=1)]
    assert np.isnan(on_ring.values(np.array(unseen)).estimate).all()
    actions, _ = on_ring.predict(np.array(unseen))
    assert (
        np.mean([a < 10 and not state[a] for state, a in zip(unseen, actions, strict=True)]) > 0.95
    )


def test_the_structure_is_the_true_one():
    agent = Agent(machines(6), seed=0).learn(5000)
    found = dict(zip(*agent.structure().values(), strict=True))
    names = [f"observation[{i}]" for i in range(6)]
    for i, name in enumerate(names):
        assert {*found[name]} == {names[i - 1], name, names[(i + 1) % 6], "action"}
    assert found["reward"] == (*names, "action") and found["end"] == ()
    assert "each of the 6 components depends on 2 of the others" in str(agent.report(episodes=0))


def test_a_cause_that_shows_through_another_component_is_listed():
    found = Agent(make("Switches"), seed=0).learn(4000).structure()["depends_on"]
    assert all("action" in causes for causes in found[:9])


def test_a_billion_states_are_not_listed():
    agent = Agent(env := machines(30), seed=0).learn(episodes=100)
    rule = estimate(env, lambda up: np.append(up, 0).argmin(), episodes=30, seed=0).value
    proved = certify(env, agent, episodes=30, reward_range=(-0.5, 30), seed=0)
    assert proved.estimate.value > 0.9 * rule and proved.lower > 0.5 * rule


def test_saving_keeps_the_policy_of_unseen_states(on_ring, tmp_path):
    on_ring.save(tmp_path / "agent"), on_ring.policy.save(tmp_path / "policy")
    loaded, states = Agent.load(tmp_path / "agent", "hf/SysAdmin-v0"), exact(RING).states
    for each in (loaded, Policy.load(tmp_path / "policy")):
        assert (each.predict(states)[0] == on_ring.predict(states)[0]).all()
    assert exact(RING).score(loaded.learn(episodes=5).policy) > 0.95


def test_a_log_is_a_head_start_for_the_table_and_takes_nothing_from_a_trained_agent():
    up = (1,) * 10
    log = pd.DataFrame({"state": [up], "action": [10], "reward": [10], "next_state": [up]})
    trained = Agent("hf/SysAdmin-v0", seed=0).learn(episodes=15).learn(log=log)
    assert exact(RING).score(trained.policy) > 0.85
    with pytest.raises(ValueError, match="plain table"):
        Agent("hf/SysAdmin-v0").learn(200, log=log).structure()


def test_rollouts_prove_the_policy_that_predict_plays():
    env = machines(10, 40)
    agent = Agent(env, seed=0, reward_range=(-0.5, 10)).learn(epsilon=1, episodes=250)
    proved = agent.certificate()
    assert exact(RING).random < proved.lower <= exact(RING).value(agent.policy) <= proved.upper


def test_the_rollouts_of_a_shared_policy_play_as_predict_does_in_new_states():
    agent = Agent(machines(14), seed=0, reward_range=(-0.5, 14)).learn(episodes=10)
    state, policy, batches = agent_state(agent), agent.policy, []
    recommended, known = state.recommendation, state.problem.num_states
    rollouts = freeze(state.problem, recommended.strategies[0], recommended.fallback)
    state.collector.begin()
    state.on_batch, phase = batches.append, PlayingRollouts(state, rollouts, 10, stake=0.1)
    while not phase.finished:
        phase.play(1000, 1000)
    states = np.concatenate([batch.states for batch in batches])
    actions = np.concatenate([batch.actions for batch in batches])[states >= known]
    observations = np.array(state.problem.index.observations())[states[states >= known]]
    assert len(set(actions)) > 5
    assert actions.tolist() == policy.predict(observations)[0].tolist()


def test_masks_are_heeded_in_unseen_states():
    class NoSecondReboot(gym.Wrapper):
        def action_masks(self):
            return np.append(self.unwrapped._state == 0, True)

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    agent = Agent(NoSecondReboot(machines(10)), seed=0).learn(episodes=25)
    assert agent.estimate(episodes=30).value > 0.95 * exact(RING).best


class Walk(gym.Env):
    """Stop now for 1, or walk on for a little more."""

    def __init__(self, length, prize):
        self.length, self.prize = length, prize
        self.observation_space = spaces.MultiDiscrete([length + 1, 2])
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([0, self.np_random.integers(2)])
        return self.state, {}

    def step(self, action):
        self.state = self.state + np.array([action, 0])
        arrived = self.state[0] == self.length
        return self.state, self.prize * arrived + 1.0 - action, arrived or not action, False, {}


@pytest.mark.parametrize(("length", "horizon"), [(30, 40), (60, 250), (60, None)])
def test_a_late_prize_is_not_discounted(length, horizon):
    env = TimeLimit(Walk(length, 1.03), horizon) if horizon else Walk(length, 1.03)
    agent = Agent(env, seed=0).learn(200 * length)
    assert agent.structure()["name"] and agent.estimate(episodes=5).value == pytest.approx(1.03)


@pytest.mark.parametrize("name", ["A random MDP in digits", "A maze as x and y"])
def test_with_no_structure_it_does_as_well_as_the_table(name):
    shared, plain = (
        exact(name).score(Agent(make(name), seed=0, learner_kwargs=own).learn(episodes=150).policy)
        for own in ({}, PLAIN)
    )
    assert shared > plain - 0.03 > 0.8


def test_a_box_of_actions_on_discrete_observations():
    box = spaces.Box(-1, 1, (2,))
    env = TransformAction(gym.make("hf/QueueNetwork-v0"), lambda a: 1 * (a > 0), box)
    agent = Agent(env, seed=0).learn(episodes=10)
    assert agent.estimate(episodes=5).value < 0
    assert {c for causes in agent.structure()["depends_on"] for c in causes if "action" in c} == {
        "action"
    }
