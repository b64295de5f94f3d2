"""Labels survive files and other models, and every exported table is read back as its policy."""

import enum
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from hf_agents import (
    Agent,
    FixedOpponent,
    Policy,
    SelfPlay,
    average_reward,
    best_response,
    duality_gap,
    estimate,
    evaluate,
    solve,
)
from hf_envs import Reachability, TabularEnv, TabularGame, TabularMDP
from tests.support import model

PAYS = {"go": 1, "stay": 0, "abort": -5}


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Cell(NamedTuple):
    row: int
    name: str


def one_step(actions, starts="a"):
    start = dict.fromkeys(starts, 1 / len(starts))
    return TabularMDP.from_rules(
        start, lambda s: [] if s == "z" else actions, lambda s, a: [(1, "z", PAYS[a])]
    )


def exported(table, folder):
    table.to_csv(path := folder / "policy.csv")
    return [table, pd.DataFrame(table), path]


def test_a_policy_plays_its_labels_on_another_model(tmp_path):
    old = one_step(["go", "stay"], "bc")
    agent, best = Agent(old, seed=0).learn(episodes=30), solve(old).policy
    best.save(tmp_path / "best")
    for policy in (agent, best, tmp_path / "best.zip"):
        assert evaluate(one_step(["go", "abort"], "c"), policy) == 1
        with pytest.raises(ValueError, match=r"\['go'\], which are no labels"):
            evaluate(one_step(["stay", "abort"], "c"), policy)
    assert (
        evaluate(one_step(["go", "abort"], "ab"), agent) == 1
    )  # It falls back on its best action.
    with pytest.raises(ValueError, match="no action"):
        evaluate(one_step(["go", "abort"], "ab"), best)


@pytest.mark.parametrize(
    "names",
    [
        (Colour.RED, Colour.BLUE),
        (Cell(1, "x"), Cell(0, "=y")),
        (frozenset("ab"), frozenset("bc")),
        (2.5, 0.5),
        ("NA", "007"),
    ],
)
def test_any_labels_survive_a_file_and_a_table(names, tmp_path):
    def outcomes(state, action):
        return [(1, action, action == names[1], 2 * (action == names[1]) + 0.0)]

    mdp = TabularMDP.from_rules(names[0], lambda s: names, outcomes, gamma=0.5)
    best = solve(mdp, cost_limit=1)
    best.policy.save(tmp_path / "best")
    again = Policy.load(tmp_path / "best")
    for table in (best.table(), best.policy.table(), again.table()):
        for form in exported(table, tmp_path):
            assert evaluate(mdp, form) == pytest.approx(0.5, abs=1e-3)
    assert evaluate(mdp, again) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("actions", [3, 40])
def test_a_random_table_without_labels_is_read_back(actions, tmp_path):
    mdp = TabularMDP.from_outcomes(
        [[[(1, 1 - s, a * (s + 1), False)] for a in range(actions)] for s in (0, 1)], 2
    )
    chances = np.zeros((2, actions))
    chances[0, [0, 2]], chances[1, 1] = (0.25, 0.75), 1
    for form in exported(Policy(chances).table(), tmp_path):
        assert evaluate(mdp, form) == pytest.approx(1.5 + 2)


@pytest.mark.parametrize(
    ("space", "shown"),
    [
        (spaces.MultiDiscrete([4, 4]), lambda s: np.array(divmod(s, 4))),
        (
            spaces.Dict(row=spaces.Discrete(4), column=spaces.Discrete(4)),
            lambda s: {"row": s // 4, "column": s % 4},
        ),
    ],
)
def test_an_agents_table_is_read_back_in_any_space(space, shown, tmp_path):
    env = TransformObservation(gym.make("FrozenLake-v1", is_slippery=False), shown, space)
    agent = Agent(env, gamma=0.9, seed=0).learn(episodes=100)
    for form in exported(agent.table(), tmp_path):
        assert estimate(env, form, gamma=0.9, episodes=2).value == pytest.approx(0.9**5)


def pennies():
    """The first player shows 1 or 2 fingers, and the second guesses. A right guess costs that much."""
    return TabularGame.from_rules(
        5, lambda s: [[1, 2], [1, 2]] if s == 5 else [], lambda s, a, b: [(1, 9, -a * (a == b))]
    )


def test_a_games_table_is_read_back(tmp_path):
    matches = TabularGame.from_rules(
        (0, 4),
        lambda s: [[1, 2], [None]][:: 1 - 2 * s[0]] if s[1] > 0 else [],
        lambda s, a, b: [(1, (1 - s[0], s[1] - (a or b)), (1 - 2 * s[0]) * (s[1] <= (a or b)))],
    )
    for game in (pennies(), matches, model("hf/MatrixGame-v0", horizon=1)):
        players = SelfPlay(game, seed=0).learn(episodes=100)
        for table, gap in ((solve(game).table(), 0), (players.table(), duality_gap(game, players))):
            for form in exported(table, tmp_path):
                assert duality_gap(game, form) == pytest.approx(gap, abs=2e-3)


def test_one_players_labels_are_translated():
    assert best_response(pennies(), {5: 1}, "player_0").value == 1
    assert estimate(FixedOpponent(pennies(), {5: 1}, "player_0"), {5: 1}, episodes=2).value == 1


def test_average_reward_keeps_labels():
    mdp = TabularMDP.from_rules(10, lambda s: [10, 20], lambda s, a: [(1, a, a)])
    assert list(average_reward.solve(mdp).policy.table()["action"]) == [20, 20]
    assert average_reward.evaluate(mdp, {10: 10, 20: 10}) == 10


def test_labels_hold_inside_a_wrapper_that_keeps_them():
    mdp = TabularMDP.from_rules(0, lambda s: [] if s else [1, 2], lambda s, a: [(1, 1, 10 * a)])
    speeding = Reachability(TabularEnv(mdp), lambda observation, reward, *_: reward > 15)
    shifted = TransformObservation(TabularEnv(mdp), lambda s: s + 7, spaces.Discrete(9))
    assert estimate(speeding, {0: 1}, episodes=2).value == 0
    assert estimate(shifted, {7: 1}, episodes=2).value == 10


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gym.wrappers.TransformAction(env, int, spaces.Discrete(3)),
        lambda env: TransformObservation(env, int, spaces.Discrete(2)),
        gym.wrappers.FlattenObservation,
    ],
)
def test_a_table_means_the_same_under_a_wrapper_of_observations_or_actions(wrap, tmp_path):
    """Of the actions labelled 1, 2 and 3, only 2 pays."""
    rule = lambda state, action: [(1, 1 - state, float(action == 2))]  # noqa: E731
    env = wrap(TabularEnv(TabularMDP.from_rules(0, lambda _: [1, 2, 3], rule, horizon=5)))
    Agent(env, seed=0).learn(200).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent")
    assert list(agent.table()["action"]) == [2, 2]
    for policy in (agent, agent.table(), agent.policy.table()):
        assert estimate(env, policy, episodes=2).value == 5


def test_a_function_that_expects_labels_is_refused():
    mdp = TabularMDP.from_rules("low", lambda s: [0, 1], lambda s, a: [(1, s, a)], horizon=1)
    assert evaluate(mdp, lambda state: int(state == 0)) == 1
    with pytest.raises(ValueError, match=r"compares it with 'low'.*dict of labels"):
        evaluate(mdp, lambda state: int(state == "low"))


def test_a_log_of_indices_is_still_read_as_one():
    mdp = TabularMDP.from_rules(
        "a", lambda s: [] if s == "z" else ["go", "stay"], lambda s, a: [(1, "z", PAYS[a])]
    )
    log = {"state": [0] * 20, "action": [0, 1] * 10, "reward": [1, 0] * 10, "terminated": [1] * 20}
    assert estimate(log, solve(mdp).policy).value == evaluate(mdp, Agent(log)) == 1
    assert evaluate(mdp, Agent(mdp).learn(log=log)) == 1
