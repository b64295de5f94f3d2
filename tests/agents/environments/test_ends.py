import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from hf_agents import Agent, FixedOpponent, SelfPlay, certify
from tests.random_envs import RandomModel, Rounds, Turns
from tests.support import ring


class Pair:
    possible_agents, metadata, render_mode, actions = ["a", "b"], {"name": "pair"}, None, 2

    def observation_space(self, agent):
        return spaces.Discrete(9)

    def action_space(self, agent):
        return spaces.Discrete(self.actions)


class LeavesARound(Pair, ParallelEnv):
    """b pays 1 and leaves at the first step, and a collects at the third."""

    def reset(self, seed=None, options=None):
        self.at, self.agents = 0, ["a", "b"]
        return dict.fromkeys("ab", 0), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.at += 1
        ends = {p: self.at == {"a": 3, "b": 1}[p] for p in actions}
        rewards = {p: ends[p] * {"a": 1, "b": -1}[p] for p in actions}
        self.agents = [p for p in actions if not ends[p]]
        return dict.fromkeys(actions, self.at), rewards, ends, dict.fromkeys(actions, False), {}


class LeavesATurn(Pair, AECEnv):
    """The same, in turns."""

    def observe(self, agent):
        return self.at

    def reset(self, seed=None, options=None):
        self.at, self.agents, self.agent_selection = 0, ["a", "b"], "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys("ab", 0), dict.fromkeys("ab", 0)
        self.terminations, self.truncations = dict.fromkeys("ab", False), dict.fromkeys("ab", False)
        self.infos = {"a": {}, "b": {}}

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self.at += 1
        self.terminations = {p: self.at == {"a": 3, "b": 1}[p] for p in self.agents}
        self.rewards = {p: self.terminations[p] * {"a": 1, "b": -1}[p] for p in self.agents}
        self._deads_step_first()


@pytest.mark.parametrize("game", [LeavesARound, LeavesATurn])
def test_one_player_collects_after_the_other_has_left(game):
    agent = SelfPlay(game(), horizon=3, reward_range=(0, 1), seed=0).learn(episodes=1500)
    assert 0.5 < agent.certificate().lower <= 1 <= agent.certificate().upper
    assert [reward for _, _, reward in agent.play()] == [0, 0, 0, 1]
    for fixed, rewards in (("b", [0, 0, 1]), ("a", [-1])):
        env = FixedOpponent(game(), lambda _: 0, fixed)
        env.reset()
        steps = [env.step(0) for _ in rewards]
        assert [step[1:3] for step in steps] == [(reward, reward != 0) for reward in rewards]


def test_a_cycle_is_a_move_of_each_player():
    assert (SelfPlay(Turns(RandomModel(0))).horizon, SelfPlay(Rounds(RandomModel(0))).horizon) == (
        6,
        6,
    )
    (longer := Turns(RandomModel(0))).max_cycles = 1
    with pytest.warns(UserWarning, match="went on after 2 steps"):
        SelfPlay(longer, seed=0).learn(50)


class Ticks(LeavesATurn):
    def __init__(self, moves):
        self.moves = moves

    def step(self, action):
        self.at += 1
        self.truncations = dict.fromkeys("ab", self.at == self.moves)
        self.agent_selection = "ab"[self.at % 2]


def test_a_fixed_opponent_keeps_a_truncation():
    env = FixedOpponent(Ticks(4), lambda _: 0, "b")
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    with pytest.warns(UserWarning, match="before the opponent's reply"):
        Agent(FixedOpponent(Ticks(3), lambda _: 0, "b"), horizon=2).learn(2)


def test_returns_take_an_early_truncation_as_the_end():
    env = ring()
    env.step = lambda action: (0, 1.0, False, True, {})
    certificate = certify(env, lambda _: 0, epsilon=0.5, return_range=(0, 6))
    assert certificate.lower <= 1 <= certificate.upper


@pytest.mark.parametrize("game", [LeavesARound, LeavesATurn])
def test_too_many_joint_actions_are_refused_at_once(game):
    (env := game()).actions = 20_000
    with pytest.raises(ValueError, match="20,000 × 20,000 joint actions"):
        SelfPlay(env, horizon=3)
