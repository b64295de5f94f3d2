import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.utils import BaseParallelWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env as check_sb3

from benchmarks.games import TIC_TAC_TOE, can_be_beaten
from hf_agents import (
    Agent,
    FixedOpponent,
    Policy,
    SelfPlay,
    StateLimitError,
    best_response,
    duality_gap,
)
from hf_agents._learners.learner import problem_of
from tests.support import model

PLAYERS = ("player_0", "player_1")


class Rigged(BaseParallelWrapper):
    """A matrix game whose rewards and observations pass through functions."""

    def __init__(self, rewards=lambda r: r, views=lambda o: o):
        super().__init__(pettingzoo.make("parallel", "hf/MatrixGame-v0", horizon=3))
        self.rewrite, self.views = rewards, views

    def observation_space(self, agent):
        return gym.spaces.Discrete(2)

    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return self.views(observations), self.rewrite(rewards), *rest


@pytest.fixture(scope="module")
def tic_tac_toe():
    return SelfPlay("classic/tictactoe_v3", seed=0, **TIC_TAC_TOE).learn(episodes=8000)


@pytest.mark.parametrize("factor", [1, 1e6])
def test_the_certificate_brackets_what_each_side_guarantees(factor):
    duel = model("hf/StayAliveDuel-v0").stretch(factor)
    agent = SelfPlay(duel, seed=0).learn(epsilon=0.1)
    secured, conceded = (best_response(duel, agent.policy, player).value for player in PLAYERS)
    assert agent.certificate().lower < -secured <= 1 / 28 + 1e-3
    assert 1 / 28 - 1e-3 <= conceded < agent.certificate().upper <= agent.certificate().lower + 0.1


def test_the_first_player_maximises():
    game = model("hf/MatrixGame-v0", payoffs=[[0.1, 0.2, 0.3], [0.8, 0.5, 0.9]], horizon=1)
    agent = SelfPlay(game, seed=0).learn(epsilon=0.05)
    assert agent.certificate().lower <= 0.5 <= agent.certificate().upper
    assert [agent.probabilities(0, player=p).argmax() for p in PLAYERS] == [1, 1]


def test_soccer_is_learned():
    game = model("hf/Soccer-v0", size=(2, 4), horizon=20)
    assert duality_gap(game, SelfPlay(game, seed=0).learn(episodes=15_000).policy) < 0.1


@pytest.mark.parametrize("kind", ["parallel", "aec"])
def test_rock_paper_scissors_is_played_simultaneously_and_sampled(kind):
    env = pettingzoo.make(kind, "classic/rps-v2")
    agent = SelfPlay(env, reward_range=(-1, 1), seed=0).learn(episodes=300)
    observation = dict.fromkeys(PLAYERS, np.array(3))
    moves = [
        agent.predict(observation, deterministic=True, player="player_1")[0] for _ in range(600)
    ]
    assert agent.horizon == 15
    assert np.bincount(moves) / 600 == pytest.approx([1 / 3] * 3, abs=0.07)
    assert agent.certificate().lower < 0 < agent.certificate().upper


def test_tic_tac_toe_becomes_unbeatable(tic_tac_toe):
    assert not can_be_beaten(tic_tac_toe, 0)
    assert not can_be_beaten(tic_tac_toe, 1)
    assert can_be_beaten(SelfPlay("classic/tictactoe-v3", **TIC_TAC_TOE), 0)
    assert tic_tac_toe.learner.task.num_states <= 4520
    assert len(tic_tac_toe.learner.task.visits) <= 16_167  # The legal moves.


def test_an_unseen_position_gets_a_legal_move():
    env = pettingzoo.make("aec", "classic/tictactoe-v3")
    agent, state = SelfPlay(env, seed=0, **TIC_TAC_TOE).learn(episodes=2), None
    env.reset()
    while not any(env.terminations.values()):
        observation = env.observe(env.agent_selection)
        action, state = agent.predict(observation, state, player=env.agent_selection)
        assert observation["action_mask"][action]
        env.step(action)


def test_connect_four_stops_at_the_limit():
    agent = SelfPlay("classic/connect_four-v3", horizon=42, max_states=500, seed=0)
    with pytest.raises(StateLimitError, match="raise max_states"):
        agent.learn(episodes=1000)
    assert agent.num_timesteps >= 500


def test_a_constant_sum_is_accepted():
    env = Rigged(lambda rewards: {player: reward + 1 for player, reward in rewards.items()})
    certificate = SelfPlay(env, reward_range=(0, 2), seed=0).learn(episodes=3000).certificate()
    assert 2 < certificate.lower <= 3 <= certificate.upper < 4


def test_secrets_in_an_unknown_game_are_refused():
    rng = np.random.default_rng(0)
    game = Rigged(views=lambda seen: {**seen, "player_1": rng.integers(2)})
    agent = SelfPlay(game, horizon=1, reward_range=(-1, 1))
    with pytest.raises(ValueError, match="hidden information"):
        agent.learn(50)
    with pytest.warns(UserWarning, match="a certificate does not apply"):
        assert "hidden information" in agent.certificate().refuted


def three_players():
    env = Rigged()
    env.possible_agents = ["a", "b", "c"]
    return env


def continuous():
    env = Rigged()
    env.action_space = lambda _: gym.spaces.Box(0, 1)
    return env


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: SelfPlay(Rigged(lambda r: dict.fromkeys(r, r["player_0"]))).learn(90),
            "not zero-sum",
        ),
        (lambda: SelfPlay(three_players()), "this one has 3"),
        (lambda: SelfPlay(continuous()), "continuous"),
        (lambda: SelfPlay("classic/tictactoe-v3", "mg-full"), "horizon=N"),
        (lambda: SelfPlay("classic/leduc_holdem-v4"), "hidden information"),
        (lambda: SelfPlay("classic/texas_holdem_v4"), "hidden information"),
        (lambda: SelfPlay("FrozenLake-v1"), "use Agent"),
        (lambda: SelfPlay("hf/MatrixGame-v0").predict(0, player="bob"), "player_0, player_1"),
        (lambda: SelfPlay("hf/MatrixGame-v0").predict(0), "whose move"),
        (lambda: FixedOpponent("hf/MatrixGame-v0", [[1, 0, 0]], "bob"), "Unknown player"),
        (lambda: FixedOpponent("hf/MatrixGame-v0", [[1, 0]], "player_0"), "2 actions"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fixed_opponent_is_exploited_step_by_step():
    game = model("hf/MatrixGame-v0", payoffs=np.eye(2) / 2, horizon=2)
    env = FixedOpponent(game, Policy(np.eye(2)[:, None]), "player_1")
    check_env(env, skip_render_check=True)
    check_sb3(env)
    assert env.observation_space == gym.spaces.MultiDiscrete([1, 3])
    assert Agent(env, reward_range=(0, 0.5), seed=0).learn(epsilon=0.1).certificate().lower >= 0.9

    steady = FixedOpponent(game, [[1, 0]], "player_0")
    assert steady.observation_space == gym.spaces.Discrete(1)
    steady.reset()
    assert steady.step(0)[1] == -0.5


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_fixed_opponents_in_pettingzoos_games(tic_tac_toe):
    env = FixedOpponent("classic/tictactoe-v3", tic_tac_toe, "player_1")
    check_env(env, skip_render_check=True)
    challenger = Agent(env, seed=0).learn(episodes=300)
    assert problem_of(challenger.learner.task).counts.reward_span == (-1, 0)

    rock = FixedOpponent("classic/rps-v2", lambda _: 0, "player_0")
    check_env(rock, skip_render_check=True)
    PPO("MultiInputPolicy", rock, n_steps=64).learn(64)
    assert Agent(rock, seed=0).learn(episodes=20).predict(rock.reset()[0])[0] == 1


def test_a_stepped_game_agrees_with_its_model():
    env = pettingzoo.make("aec", "hf/MatrixGame-v0", payoffs=[[-9, 2, 3], [8, 5, 9]], horizon=1)
    agent = SelfPlay(env, reward_range=(-9, 9), seed=0).learn(
        episodes=600, callback=lambda *_: True
    )
    assert 0 < agent.certificate().lower <= 5 <= agent.certificate().upper


def test_a_limit_on_turns_is_visible():
    def first_free(observation):
        return observation["action_mask"].argmax()

    env = FixedOpponent("classic/tictactoe-v3", first_free, "player_2", horizon=2)
    env.reset()
    observation, _, terminated, *_ = env.step(4)
    assert (observation["step"], terminated) == (2, True)
