"""One policy, written in every form, is the same policy to every caller."""

import json
import sys
import types

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings

from hf_agents import (
    Agent,
    FixedOpponent,
    Log,
    Policy,
    SelfPlay,
    average_reward,
    best_response,
    certify,
    duality_gap,
    estimate,
    evaluate,
    solve,
)
from hf_agents._cli.app import main
from hf_envs import TabularEnv, TabularGame, TabularMDP
from tests.support import induction, random_arrays, rngs

PLAYERS = "player_0", "player_1"


class Network:
    def __init__(self, answer):
        self.answer = answer

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.answer(observation), None


def forms_of(table, folder, state_in=lambda observation: observation):
    """By name. The forms that name one action are there only if the table is deterministic."""
    rows = [(s, a, p) for (s, a), p in np.ndenumerate(table) if p]
    frame = pd.DataFrame(rows, columns=["State", "action", "probability"])
    frame.to_csv(folder / "policy.csv", index=False)
    Policy(table).save(folder / "saved")
    forms = {
        "Policy": Policy(table),
        "array": table,
        "lists": table.tolist(),
        "dict of dicts": {s: dict(enumerate(row)) for s, row in enumerate(table)},
        "dict of lists": dict(enumerate(table.tolist())),
        "DataFrame": frame,
        "columns": frame.to_dict("list"),
        "csv": str(folder / "policy.csv"),
        "saved": folder / "saved.zip",
        "saved without a suffix": str(folder / "saved"),
        "function of probabilities": lambda seen: table[state_in(seen)],
        "function of dicts": lambda seen: dict(enumerate(table[state_in(seen)])),
    }
    if (table.max(axis=1) == 1).all():
        actions = table.argmax(axis=1)
        forms |= {
            "actions": actions,
            "dict": dict(enumerate(actions)),
            "dict of text": {str(s): str(a) for s, a in enumerate(actions)},
            "function": lambda seen: actions[state_in(seen)],
            "tensor": lambda seen: torch.tensor(actions[state_in(seen)]),
            "predict": Network(lambda seen: actions[[state_in(seen)]]),
        }
    return forms


def random_table(rng, size, actions):
    mixed = rng.dirichlet(np.ones(actions), size)
    return mixed if rng.random() < 0.5 else np.eye(actions)[mixed.argmax(axis=1)]


@settings(max_examples=8)
@given(rng=rngs)
def test_every_form_has_the_same_value_and_the_same_certificates(rng, tmp_path_factory):
    size, actions = rng.integers(3, 6), rng.integers(2, 4)
    arrays, table = random_arrays(rng, size, actions), random_table(rng, size, actions)
    mdp, endless = TabularMDP(*arrays, 4), TabularMDP(*arrays)
    truth = induction(*arrays, 4, lambda q, _: (q * table).sum(axis=1))[0]
    log = {name: rng.integers(n, size=300) for name, n in (("s", size), ("a", actions), ("r", 2))}
    log["terminated"] = np.ones(300)

    def answers(policy):
        played = certify(mdp, policy, episodes=30, return_range=(-4, 4), seed=0)
        logged = certify(log, policy, reward_range=(0, 1))
        exact = evaluate(mdp, policy), average_reward.evaluate(endless, policy)
        return *exact, played.lower, played.upper, logged.lower, logged.upper

    expected = answers(table)
    assert expected[0] == pytest.approx(truth)
    for name, form in forms_of(table, tmp_path_factory.mktemp("forms")).items():
        assert answers(form) == pytest.approx(expected), name


@settings(max_examples=4)
@given(rng=rngs)
def test_every_form_is_the_same_opponent(rng, tmp_path_factory):
    game = TabularGame(*random_arrays(rng, 3, 2, 2), 4)
    first, table = random_table(rng, 3, 2), random_table(rng, 3, 2)

    def answers(policy):
        env, both = (
            FixedOpponent(game, policy, "player_1"),
            dict(zip(PLAYERS, (first, policy), strict=True)),
        )
        env.reset(seed=0)
        played = [env.step(0)[1] for _ in range(4)]
        replied = best_response(game, policy, "player_1").value
        return *played, replied, evaluate(game, both), duality_gap(game, both)

    forms = forms_of(table, tmp_path_factory.mktemp("forms"), lambda seen: seen["player_1"])
    for name, form in forms.items():
        assert answers(form) == pytest.approx(answers(table)), name


def test_an_agent_its_file_and_its_policy_agree(tmp_path):
    mdp = TabularMDP(*random_arrays(np.random.default_rng(0), 4, 2), 5)
    game = TabularGame(*random_arrays(np.random.default_rng(0), 3, 2, 2), 4)
    for model, kind in ((mdp, Agent), (game, SelfPlay)):
        (agent := kind(model, seed=0).learn(episodes=20)).save(tmp_path / "agent")
        for form in (agent, tmp_path / "agent.zip"):
            assert evaluate(model, form) == evaluate(model, agent.policy)


@pytest.mark.parametrize("form", ["csv", "saved", "dict", "function", "predict", "array"])
def test_the_command_line_takes_files_and_names(form, tmp_path, monkeypatch, capsys):
    table = np.eye(4)[[0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]]
    given = forms_of(table, tmp_path)[form]
    monkeypatch.setitem(sys.modules, "my_policies", types.SimpleNamespace(best=given))
    name = str(given) if form in ("csv", "saved") else "my_policies:best"
    flags = "--episodes 40 --return-range 0 1 --seed 0 --json"
    with pytest.raises(SystemExit, match="0"):
        main(["certify", name, "FrozenLake-v1", *flags.split()])
    expected = certify("FrozenLake-v1", table, episodes=40, return_range=(0, 1), seed=0)
    assert json.loads(capsys.readouterr().out)["lower"] == expected.lower > 0


@pytest.mark.parametrize("states", ["AB", "as", ("action", "state")])
def test_a_dict_by_state_is_never_taken_for_columns(states):
    log = {"s": [*states] * 500, "a": [*"xxyy"] * 250, "r": [1, 0, 0, 1] * 250, "done": [1] * 1000}
    assert certify(log, dict(zip(states, "xy", strict=True)), reward_range=(0, 1)).lower > 0.8


def test_a_policy_may_lack_only_the_states_that_it_cannot_reach():
    mdp = TabularMDP(np.eye(3)[[[0, 1], [1, 2], [2, 2]]], [[1, 0], [0, 0], [0, 0]], 3)
    assert evaluate(mdp, {0: 0}) == evaluate(mdp, lambda state: [0][state]) == 3
    with pytest.raises(ValueError, match="state 1 at step 1, and there it has no action"):
        evaluate(mdp, {0: 1})
    with pytest.raises(ValueError, match="no action in the state 1"):
        certify(gym.Wrapper(TabularEnv(mdp)), {0: 1}, episodes=1, return_range=(0, 3))


def test_a_random_function_has_no_exact_value():
    rng, mdp = np.random.default_rng(0), TabularMDP([[[1], [1]]], [[0, 1]], 1)
    with pytest.raises(ValueError, match="is random"):
        evaluate(mdp, lambda _: int(rng.random() < 0.1))


def test_a_policy_from_a_log_is_never_fixed_in_advance_of_it(tmp_path):
    log = {"s": [0] * 200, "a": [0, 1] * 100, "r": [0, 1] * 100, "done": [1] * 200}
    (agent := Agent(log, gamma=0.9)).save(tmp_path / "agent")
    for form in (agent, agent.policy, tmp_path / "agent.zip"):
        with pytest.raises(ValueError, match="has learned from this log"):
            certify(log, form, reward_range=(0, 1), fixed_in_advance=True)


def test_look_alikes_of_other_forms_are_read_as_what_they_are():
    coin = TabularMDP(np.ones((1, 2, 1)), [[0, 1]], 1)

    class Own:
        policy = {0: 0}  # noqa: RUF012

        def predict(self, observation, **_):
            return 1, None

    for policy in (Own(), pd.Series([1]), pd.DataFrame([[0.0, 1.0]])):
        assert evaluate(coin, policy) == 1


@pytest.mark.parametrize(
    "names", [["state_2", "state_1", "state_0"], ["visits", "b", "c"], ["visits"]]
)
def test_a_logs_exported_table_reads_back_whatever_its_columns_are_called(names, tmp_path):
    *parts, actions = np.random.default_rng(0).integers(3, size=(len(names) + 1, 900))
    columns = {"action": actions, "reward": 1.0 * (actions == parts[0]), "terminated": [True] * 900}
    columns |= {"episode": range(900), **dict(zip(names, parts, strict=True))}
    log = Log(columns, columns={"state": names})
    Agent(log).table().to_csv(tmp_path / "policy.csv")
    assert estimate(log, tmp_path / "policy.csv").value == pytest.approx(1)


@pytest.mark.parametrize("parts", [(None, 1), ("X ", " X"), ("1.1", "1.10"), (1, "1"), (True, 2.5)])
def test_odd_components_of_a_state_read_back(parts, tmp_path):
    def outcomes(state, action):
        return [(1, (parts[state[1] == 0], state[1] + 1), state[1] == action)]

    known = TabularMDP.from_rules((parts[0], 0), lambda s: [0, 1] * (s[1] < 2), outcomes)
    (table := solve(known).table()).to_csv(tmp_path / "policy.csv")
    assert evaluate(known, table) == evaluate(known, tmp_path / "policy.csv") == pytest.approx(2)


def test_states_that_differ_only_in_their_outer_spaces_are_kept_apart(tmp_path):
    class FindTheCross(gym.Env):
        observation_space, action_space = gym.spaces.Text(2, charset="X "), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.board = ["X ", " X"][self.np_random.integers(2)]
            return self.board, {}

        def step(self, action):
            return self.board, float(self.board[action] == "X"), True, False, {}

    table = Agent(FindTheCross(), horizon=1, seed=0).learn(40).table()
    table.to_csv(tmp_path / "policy.csv")
    for form in ({"X ": 0, " X": 1}, table, tmp_path / "policy.csv"):
        assert estimate(FindTheCross(), form, horizon=1, episodes=30, seed=0).value == 1
