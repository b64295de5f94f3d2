"""Values, tables and pictures of what was learned."""

import copy
import csv
import io
import re
import warnings

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from matplotlib.quiver import Quiver
from matplotlib.text import Text

from hf_agents import Agent, NotMarkovWarning, Policy, SelfPlay, load, solve
from hf_agents._display.text import rounded, rounded_alike, spreadsheet_safe
from hf_envs import TabularGame, TabularMDP
from tests.support import FIXTURES, UNIT, model, random_arrays, ring

STATES = np.arange(16)
LABELS = ["=1+1", "<b>$x^$", "007", "plain"]


@pytest.fixture(scope="module")
def lake():
    return Agent("FrozenLake-v1", seed=0, **UNIT).learn(episodes=500)


def texts(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [text.get_text() for text in figure.findobj(Text)]


def arrows(figure):
    """{(row, column): (down, across)}"""
    [drawn] = figure.findobj(Quiver)
    columns = (
        np.round(c).astype(int).tolist() for c in (drawn.Y, drawn.X, *np.sign([drawn.V, drawn.U]))
    )
    return {(y, x): (v, u) for y, x, v, u in zip(*columns, strict=True)}


@pytest.mark.parametrize("players", [1, 2])
@pytest.mark.parametrize(
    "terms", [{"horizon": 5}, {"gamma": 0.7}, {"horizon": 5, "gamma": 0.7}, {"horizon": 3000}]
)
def test_estimates_near_the_exact_values(players, terms):
    arrays = random_arrays(np.random.default_rng(1), 3, *(2, 3)[:players])
    truth = (TabularMDP, TabularGame)[players - 1](*arrays, initial=[0.4, 0.3, 0.3], **terms)
    bold = {"learner_kwargs": {"radius": 5}}  # Poor actions too need samples.
    agent = (Agent, SelfPlay)[players - 1](truth, seed=0, **bold).learn(300_000)
    exact = solve(truth)
    for step in (0, 4):
        close = {"abs": 0.1, "rel": 0.05}
        assert agent.values([0, 1, 2], step).estimate == pytest.approx(exact.values(step), **close)
        assert agent.q_values([0, 1, 2], step) == pytest.approx(exact.q_values(step), **close)


def test_a_step_dependent_agent_answers_for_each_step():
    rewards = np.reshape([[0, 1], [5, 2], [3, 4]], (3, 1, 2))
    agent = Agent(TabularMDP(np.ones((3, 1, 2, 1)), rewards), seed=0).learn(episodes=20)
    assert np.allclose([agent.values(0, h) for h in range(4)], np.outer([10, 9, 4, 0], [1, 1, 1]))
    assert agent.q_values(0, 1).tolist() == [9, 6]
    assert (agent.visits(0).sum(), agent.visits(0, 2).sum()) == (60, 20)
    assert [agent.table(h)["action"] for h in range(3)] == [[1], [0], [1]]
    assert solve(agent.learner.task.empirical_model()).value == 10


def test_a_successor_that_a_log_hides_is_no_end():
    episodes = [episode for episode in range(30) for _ in range(2 + episode % 7)]
    rows = {"state": "here", "action": "stay", "reward": 1.0, "terminated": False}
    log = {"episode": episodes, **{name: [cell] * len(episodes) for name, cell in rows.items()}}
    agent = Agent(log, gamma=0.9).learn()
    assert agent.values("here").estimate == pytest.approx(10, abs=1e-3)


def test_a_batch_is_its_observations_one_by_one(lake):
    for method in (lake.q_values, lake.visits, lake.probabilities):
        assert np.array_equal(method(STATES, 7), [method(s, 7) for s in STATES], equal_nan=True)
    assert np.array_equal(np.transpose(lake.values(list(STATES))), list(map(lake.values, STATES)))
    assert type(lake.values(np.int8(3), 1e1).lower) is float
    assert lake.visits(STATES).sum() == lake.num_timesteps
    assert np.isnan(lake.q_values(5)).all()
    cards = Agent("Blackjack-v1", horizon=12, seed=0).learn(episodes=500)
    hands = [(20, 10, 0), (13, 10, 0)]
    stacked = tuple(np.transpose(hands))
    assert np.array_equal(cards.probabilities(stacked), list(map(cards.probabilities, hands)))
    assert np.array_equal(cards.visits(stacked), cards.visits(hands)) and cards.visits(hands).any()


def test_bad_questions_are_refused(lake):
    for call, cause in [
        (lambda: lake.values(16), "outside the observation space"),
        (lambda: lake.values(0, 101), "no step 101"),
        (lambda: lake.q_values(0, 100), "no step 100"),
        (lambda: lake.table(-1), "step must be"),
        (lambda: lake.plot(shape=(3, 3)), "does not fit"),
        (lambda: lake.plot(shape=4), "rows, columns"),
        (lambda: Agent("FrozenLake-v1").plot(), "Learn first"),
        (lambda: Agent("hf/Queue-v0", "ucrl2").values(0), "never ends"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_looking_changes_nothing_and_follows_learning(tmp_path):
    watched, alone = (Agent("FrozenLake-v1", seed=0, **UNIT) for _ in range(2))
    assert watched.values(0) == (0, 0, 100) and not watched.table()["observation"]
    before = watched.learn(episodes=50).values(STATES)
    watched.table()["upper"][:] = watched.values(STATES).upper[:] = -1
    assert np.array_equal(copy.deepcopy(watched).values(STATES), before)
    alone.learn(episodes=50).learn(episodes=50)
    watched.learn(episodes=50).save(tmp_path / "lake")
    assert not np.array_equal(watched.values(STATES), before)
    for other in (alone, load(tmp_path / "lake")):
        assert np.array_equal(other.values(STATES), watched.values(STATES))
    watched.reward_range = (0, 2)
    assert watched.values(5).upper == 200


def test_the_table_agrees_with_the_methods(lake):
    table = lake.table(90)
    seen = table["observation"]
    assert seen == [0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14]
    assert table["action"] == lake.probabilities(seen, 90).argmax(axis=1).tolist()
    assert np.array_equal([table[k] for k in ("lower", "estimate", "upper")], lake.values(seen, 90))
    assert np.array_equal(table["q_2"], lake.q_values(seen, 90)[:, 2])
    assert lake.policy.table(90)["action"] == table["action"]


class Nim(pettingzoo.AECEnv):
    """Take one or two of seven. Whoever takes the last wins, so a multiple of three loses."""

    metadata, possible_agents = {"name": "nim"}, ("first", "second")

    def observation_space(self, agent):
        return gym.spaces.Discrete(8)

    def action_space(self, agent):
        return gym.spaces.Discrete(2, start=1)

    def observe(self, agent):
        return self.heap

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.heap = list(self.possible_agents), "first", 7
        self.rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(3)
        )
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover, self.heap = self.agent_selection, max(self.heap - action, 0)
        [self.agent_selection] = set(self.agents) - {mover}
        if self.heap == 0:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)


def test_a_position_is_an_observation_with_its_mover():
    declared = {"reward_range": (-1, 1), "deterministic_steps": True}
    agent = SelfPlay(Nim(), horizon=7, seed=0, **declared).learn(episodes=300)
    for player, sign in (("first", 1), ("SECOND", -1)):
        lower, estimate, upper = agent.values([3, 4], 2, player=player)
        assert estimate == pytest.approx([-sign, sign]) and (upper - lower).max() < 1e-9
        assert agent.q_values(4, 2, player=player) == pytest.approx([sign, -sign])
    with pytest.raises(ValueError, match="whose move"):
        agent.values(3)
    rows = zip(*map(agent.table().get, ("observation", "player", "action")), strict=True)
    assert {(7, "first", 1), (5, "second", 2), (4, "second", 1)} <= set(rows)


def test_a_board_tells_its_mover():
    agent = SelfPlay("classic/tictactoe-v3", horizon=9, seed=0).learn(episodes=60)
    game = pettingzoo.make("aec", "classic/tictactoe-v3")
    game.reset()
    game.step(4)
    board = game.observe("player_2")
    assert agent.visits(board).tolist() == agent.visits(board, player="player_2").tolist()
    assert agent.visits(board).any() and not agent.visits(board, player="player_1").any()
    assert np.array_equal(np.isnan(agent.q_values(board, 1)), agent.visits(board) == 0)
    assert any("most visited of" in text for text in texts(agent.plot()))


def test_a_game_of_simultaneous_moves_shows_both_strategies():
    pennies = TabularGame(np.ones((1, 2, 2, 1)), [[[3, 0], [0, 1]]], 1)
    agent = SelfPlay(pennies, seed=0).learn(episodes=5000)
    both = {"player_0": 0, "player_1": 0}
    assert agent.values(both) == pytest.approx([0.75] * 3, abs=0.02)
    assert agent.table()["p_player_1_0"] == pytest.approx([0.25], abs=0.02)
    assert sum(bool(re.fullmatch(r"0\.7[3-7]\d?", text)) for text in texts(agent.plot())) >= 2


def test_a_refutation_goes_wherever_values_do(tmp_path):
    env = ring(8)
    env.unwrapped.reward = lambda state, action: float(env.unwrapped.steps % 8 > 3)
    with pytest.warns(NotMarkovWarning):
        agent = Agent(env, reward_range=(0, 1), seed=0).learn(episodes=1000)
    for call in (lambda: agent.values(0), lambda: agent.q_values(0), agent.table, agent.plot):
        with pytest.warns(NotMarkovWarning, match="REFUTED"):
            call()
    with warnings.catch_warnings(action="ignore"):
        agent.table().to_csv(tmp_path / "t.csv")
        shown = str(agent.table()), agent._repr_html_(), " ".join(texts(agent.plot()))
    assert all("REFUTED" in text for text in (*shown, agent.certificate()._repr_html_()))
    assert (tmp_path / "t.csv").read_text("utf-8").splitlines()[0].endswith(",refuted")


def test_users_text_stays_text(tmp_path):
    space = gym.spaces.Text(9, charset="".join(set("".join(LABELS))))
    env = gym.wrappers.TransformObservation(ring(), LABELS.__getitem__, space)
    agent = Agent(env, seed=0).learn(episodes=9)
    agent.table().to_csv(tmp_path / "t.csv")
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert [row["observation"] for row in rows] == ["'007", "'<b>$x^$", "'=1+1", "plain"]
    assert rows[0]["lower"] == "" and float(rows[0]["estimate"]) == agent.values("007").estimate
    assert "&lt;b&gt;$x^$" in agent._repr_html_() and "<b>$" not in agent._repr_html_()
    assert set(LABELS) <= set(texts(agent.plot()))
    assert list(map(spreadsheet_safe, ["TRUE", "Sept2", "market"])) == ["'TRUE", "'Sept2", "market"]


def test_printed_bounds_are_rounded_outwards():
    assert [rounded(0.123456, way) for way in (-1, 0, 1)] == ["0.1234", "0.1235", "0.1235"]
    assert [rounded(-1999.9, way, 3) for way in (-1, 1)] == ["-2000", "-1990"]
    assert (rounded(0.1, 1), rounded(-0.0)) == ("0.1", "0")
    cells = np.array([0.5, 0.61239, 0.7, 2e-5])
    assert rounded_alike(cells, -1) == ["0.5", "0.612", "0.7", "0"]
    assert rounded_alike(cells, 1) == ["0.5", "0.613", "0.7", "0.001"]


def test_the_lake_is_drawn_on_its_map(lake, tmp_path):
    lake.save(tmp_path / "lake")
    ways = [(0, -1), (1, 0), (0, 1), (-1, 0)]
    expected = {
        divmod(s, 4): ways[lake.probabilities(s).argmax()] for s in lake.table()["observation"]
    }
    for figure in (lake.plot(), load(tmp_path / "lake").plot(shape=[4, 4.0])):
        assert arrows(figure) == expected
        assert texts(figure).count("hole") == 8
    assert lake.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_arrows_walk_along_the_cliff():
    agent = Agent("CliffWalking-v1", horizon=50, seed=0).learn(episodes=60)
    ways, cell = arrows(agent.plot()), (3, 0)
    for _ in range(13):
        cell = tuple(np.add(cell, ways[cell]))
    assert cell == (3, 11)


def test_two_numbers_are_a_map_whose_arrows_come_from_the_data():
    dry = gym.make("FrozenLake-v1", is_slippery=False)
    space = gym.spaces.MultiDiscrete([4, 4])
    env = gym.wrappers.TransformObservation(dry, lambda s: np.array(divmod(s, 4)[::-1]), space)
    figure = Agent(env, seed=0).learn(episodes=300).plot()
    ways, cell = arrows(figure), (0, 0)
    for _ in range(6):
        cell = tuple(np.add(cell, ways[cell]))
    assert cell == (3, 3) and "hole" not in texts(figure)


def test_policies_and_older_agents_are_shown():
    policy = Policy([[0.25, 0.75], [0, 0], [1, 0]])
    assert policy.table()["observation"] == [0, 2] and "0.75" in texts(policy.plot())
    for path in (FIXTURES / "v1").glob("*.zip"):
        saved = Policy.load(path) if path.stem == "policy" else load(path)
        assert len(str(saved.table()).splitlines()) > 1 and texts(saved.plot())


def test_a_long_horizon_is_read_at_any_step():
    slow = model("hf/StayAlive-v0").stretch(1e6)
    agent, exact = Agent(slow, seed=0).learn(epsilon=0.2), solve(slow)
    for step in (0, slow.horizon // 2, slow.horizon - 10**6):
        lower, estimate, upper = agent.values(0, step)
        assert lower - 1e-3 <= exact.values(step)[0] <= upper + 1e-3
        assert estimate == pytest.approx(exact.values(step)[0], abs=0.1)
