import pytest
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from hf_agents import Agent, FixedOpponent, SelfPlay, certify, estimate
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
    with pytest.raises(ValueError, match="went on after 2 steps"):
        SelfPlay(longer, seed=0).learn(50)


def test_no_return_leaves_out_an_end_that_comes_after_max_cycles():
    (game := LeavesARound()).max_cycles = 2
    policy = dict.fromkeys("ab", lambda _: 0)
    with pytest.raises(ValueError, match="Correct max_cycles"):
        estimate(game, policy)
    game.max_cycles = 3
    assert estimate(game, policy, episodes=2).value == 1


def test_a_game_that_shimmy_cuts_short_is_refused():
    shimmy = pytest.importorskip("shimmy")
    options = {"winscore": 4, "diceoutcomes": 3, "horizon": 8}
    pig = shimmy.OpenSpielCompatibilityV0(game_name="pig", config=options)
    with pytest.raises(ValueError, match=r"Shimmy cut the game short.*from_open_spiel"):
        SelfPlay(pig, horizon=8, seed=0).learn(episodes=50)
    with pytest.raises(ValueError, match="Shimmy cut the game short"):
        estimate(pig, dict.fromkeys(pig.possible_agents, lambda _: 0), horizon=8, seed=0)


class Pennies(LeavesATurn):
    """a hides a coin, and wins unless b names it. b sees it in the first `open_games`."""

    def __init__(self, open_games):
        self.open_games, self.metadata = open_games, {"name": "go_guess"}

    def reset(self, seed=None, options=None):
        super().reset()
        self.open_games -= 1

    def observe(self, agent):
        return self.at if agent == "a" or self.open_games >= 0 else min(self.at, 1)

    def step(self, action):
        if self.at:
            won = -1 if action == self.at - 1 else 1
            self.rewards, self.terminations = {"a": won, "b": -won}, dict.fromkeys("ab", True)
        self.at, self.agent_selection = 1 + action, "b"


@pytest.mark.filterwarnings("ignore::hf_agents.NotMarkovWarning")
@pytest.mark.parametrize("open_games", [0, 2600])
def test_a_secret_is_refused_whenever_it_shows_and_refutes_the_certificate(open_games, tmp_path):
    agent = SelfPlay(Pennies(open_games), "uniform", horizon=2, reward_range=(-1, 1), seed=0)
    with pytest.raises(ValueError, match="hidden information: where b observes 1"):
        agent.learn(episodes=3000)
    agent.save(tmp_path / "agent.zip")
    for each in (agent, SelfPlay.load(tmp_path / "agent.zip")):
        assert "hidden information" in each.certificate().refuted


def test_the_same_game_with_no_secret_is_certified():
    agent = SelfPlay(Pennies(1000), horizon=2, reward_range=(-1, 1), seed=0).learn(episodes=500)
    found = agent.certificate()
    assert not found.refuted and found.lower <= -1 <= found.upper < 0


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
    with pytest.raises(ValueError, match="before the opponent's reply"):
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
