"""Models from rules, from OpenSpiel and from Storm."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pyspiel
import pytest
from hypothesis import given

from benchmarks import rules
from hf_agents import Agent, SelfPlay, certify, compare, duality_gap, evaluate, solve
from hf_envs import TabularGame, TabularMDP
from hf_envs._open_spiel import GameRules
from tests.support import exit_code, induction, random_arrays, rngs

LABELS = [
    lambda i: i,
    lambda i: 10 - 3 * i,
    lambda i: f"s{i}",
    lambda i: (i, "x"),
    lambda i: frozenset(range(i)),
    lambda i: [None, 0.5, (), "a", b"b"][i],
]


@given(rngs)
def test_any_labels_and_any_containers_give_the_same_model(rng):
    (moves, rewards), start = random_arrays(rng, 4, 3), rng.dirichlet(np.ones(4))
    states, actions = ([*map(LABELS[rng.integers(len(LABELS))], range(n))] for n in (4, 3))
    listed, row = (list, tuple, iter)[rng.integers(3)], (list, tuple)[rng.integers(2)]

    def outcomes(state, action):
        s, a = states.index(state), actions.index(action)
        halves = [row((moves[s, a, t] / 2, states[t], rewards[s, a])) for t in [*range(4)] * 2]
        return listed([*halves, (0, "never", 5)])

    mdp = TabularMDP.from_rules(
        dict(zip(states, start, strict=True)),
        lambda _: listed(rng.permutation(np.fromiter(actions, object))),
        outcomes,
        3,
    )
    q = rewards + moves @ induction(moves, rewards, 2)
    best, table = solve(mdp), solve(mdp).table()
    assert best.value == pytest.approx(start @ q.max(axis=1)) and set(mdp.states) == set(states)
    assert [best.action(state) for state in states] == [actions[a] for a in q.argmax(axis=1)]
    assert table["value"] == pytest.approx([q[states.index(s)].max() for s in table["state"]])
    assert solve(mdp, minimize=True).value == pytest.approx(-start @ induction(moves, -rewards, 3))
    first = dict.fromkeys(states, actions[1])
    assert evaluate(mdp, first) == pytest.approx(
        start @ induction(moves, rewards, 3, lambda q, _: q[:, 1])
    )


def test_the_gambler_plays_boldly_and_is_an_environment_like_any_other():
    mdp = TabularMDP.from_rules(*rules.gambler(goal=8))
    best = solve(mdp)
    assert (best.value, best.values()[2]) == pytest.approx((0.4, 0.16))
    assert (best.action(4), best.action(np.int64(2)), best.action(8)) == (4, 2, None)
    assert best.policy.table()["action"][3] == 4 and best.policy.plot()
    assert evaluate(mdp, best.table()) == pytest.approx(0.4) == solve(mdp.stretch(100)).value
    agent = Agent(mdp, seed=0).learn(episodes=3000)
    assert agent.table()["action"][agent.table()["observation"].index(4)] == 4 and agent.plot()
    assert compare(mdp, ["psrl"], episodes=20, seeds=1).rows[-1]["suboptimality"] < 0.4
    assert certify(mdp, {4: 4}, episodes=200, seed=0).upper < 0.6
    with pytest.warns(UserWarning, match="index of a state"):
        evaluate(mdp, lambda _: 0)


def test_car_rental_and_pig_have_their_known_values():
    rental = solve(TabularMDP.from_rules(*rules.car_rental(5), gamma=0.9))
    assert rental.action([5, 0]) > 0 and rental.policy.plot()
    # The second player of Pig to 2 gets a turn only if the first rolls a 1.
    assert solve(TabularGame.from_rules(*rules.pig(2))).value == pytest.approx(6 / 7)
    game = TabularGame.from_rules(*rules.pig(10))
    best = solve(game)
    assert best.value == pytest.approx(solve(TabularGame.from_rules(*rules.pig(10), 300)).value)
    assert best.action((0, 0, 0, 0)) == ("roll", None) and duality_gap(game, best.policy) < 1e-8
    assert solve(game, minimize=True).value == pytest.approx(0)


def test_a_fourth_item_is_a_cost():
    mdp = TabularMDP.from_rules("a", lambda s: ["x"], lambda s, a: [(1, s, 1, 1)], 2)
    assert mdp.costs.tolist() == [[1]]


def one(outcomes, actions=lambda state: ["go"], start="here", cls=TabularMDP, **options):
    return lambda: cls.from_rules(start, actions, outcomes, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (one(lambda s, a: [(0.5, s, 0)]), "state 'here', action 'go' sum to 0.5"),
        (one(lambda s, a: []), "state 'here', action 'go' sum to 0"),
        (one(lambda s, a: [(1, s, math.nan)]), "state 'here', action 'go' a reward that is NaN"),
        (
            one(lambda s, a: [(1, "b", 0)] if s == "here" else [(1, [s], 0)]),
            "state 'b' with the action 'go'.*hashable",
        ),
        (one(lambda s, a: [(1, s)]), "state 'here' with the action 'go'.*chance, next_state"),
        (one(lambda s, a: (1, s, 0)), "state 'here' with the action 'go'.*chance, next_state"),
        (one(lambda s, a: [("x", 1, 0)]), "state 'here' with the action 'go'.*numbers"),
        (one(lambda s, a: 1 / 0), "state 'here' with the action 'go'.*ZeroDivisionError"),
        (one(None, actions=lambda s: {}[s]), "state 'here', .*KeyError"),
        (one(None, actions=lambda s: "go"), "not the text"),
        (one(None, actions=lambda s: []), "has no actions"),
        (one(None, start=[0]), "not hashable"),
        (one(None, start={"x": 3, "y": 4}), "dict of chances"),
        (one(None, actions=lambda s: [[1], []], cls=TabularGame), r"\[None\] for one who waits"),
        (one(lambda s, a: [(1, s + 1, 0)], start=0, max_states=1e3), "max_states=1,000"),
    ],
)
def test_bad_rules_are_explained(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def by_search(state):
    """The value of an OpenSpiel position, from its whole tree."""
    if state.is_terminal():
        return state.returns()[0]
    if state.is_chance_node():
        return sum(p * by_search(state.child(a)) for a, p in state.chance_outcomes())
    return (max, min)[state.current_player()](
        by_search(state.child(a)) for a in state.legal_actions()
    )


@pytest.mark.parametrize(
    "name",
    [
        "nim(pile_sizes=1;2;3)",
        "pig(winscore=3,horizon=5,diceoutcomes=3)",
        "dots_and_boxes(num_rows=1,num_cols=2)",
    ],
)
def test_open_spiel_games_have_the_value_of_their_tree(name):
    game = pyspiel.load_game(name)
    assert solve(TabularGame.from_open_spiel(game)).value == pytest.approx(
        by_search(game.new_initial_state())
    )


def test_positions_that_only_look_alike_are_kept_apart(monkeypatch):
    """With no text, tic-tac-toe's positions would differ only in which cells are taken."""
    game = pyspiel.load_game("mnk(m=3,n=2,k=3)")
    merged = TabularGame.from_open_spiel(game)
    key = GameRules.key
    monkeypatch.setattr(GameRules, "key", lambda *both: ("?", *key(*both)[1:]))
    apart = TabularGame.from_open_spiel(game)
    assert apart.num_states > 4 * merged.num_states
    assert solve(apart).value == by_search(game.new_initial_state())


def test_simultaneous_moves_and_chance():
    game = TabularGame.from_open_spiel("goofspiel(num_cards=3)")
    best = solve(game)
    assert best.value == pytest.approx(0, abs=1e-6) and duality_gap(game, best.policy) < 1e-6
    assert SelfPlay(game, seed=0).learn(episodes=50).certificate().upper >= 0


def test_self_play_and_the_play_command(tmp_path, capsys, monkeypatch):
    game = TabularGame.from_open_spiel("nim(pile_sizes=1;2)")
    agent = SelfPlay(game, seed=0).learn(epsilon=0.01)
    assert agent.certificate().lower == pytest.approx(solve(game).value)
    agent.save(path := str(tmp_path / "nim.zip"))
    assert exit_code(["play", path]) == 0 and "return 1" in capsys.readouterr().out
    monkeypatch.setattr("builtins.input", lambda prompt: prompt.split("(")[1].split()[0].strip(","))
    assert (
        exit_code(["play", path, "--as", "player_1"]) == 0 and "You lose" in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("kuhn_poker", "hidden"),
        ("matrix_pd", "zero-sum"),
        ("catch", "1 players"),
        ("chequers", "cannot load"),
    ],
)
def test_other_games_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        TabularGame.from_open_spiel(name)


def prism_text(rng):
    lines = ["mdp", "module m", "s : [0..5] init 0;"]
    for state, action in itertools.product(range(6), range(2)):
        if action == 0 or rng.random() < 0.7:
            moves = " + ".join(f"0.5:(s'={to})" for to in rng.choice(rng.integers(6, size=2), 2))
            lines.append(f"[a{action}] s={state} -> {moves};")
    paid = [
        f"[a{a}] s={s} : {rng.integers(3)};"
        for s in range(6)
        for a in range(2)
        if rng.random() < 0.5
    ]
    labels = [
        f'label "{name}" = s={rng.integers(6)} | s={rng.integers(3, 9)};'
        for name in ("goal", "bad")
    ]
    return "\n".join([*lines, "endmodule", *labels, 'rewards "r"', *paid, "s=1 : 1;", "endrewards"])


@pytest.mark.parametrize("seed", range(25))
def test_values_agree_with_storms(seed, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    (tmp_path / "m.prism").write_text(prism_text(np.random.default_rng(seed)))
    program = stormpy.parse_prism_program(str(tmp_path / "m.prism"))
    model = stormpy.build_model(program)
    read = functools.partial(TabularMDP.from_storm, model, target="goal")
    for kind, path, mdp in (
        ("P", 'F "goal"', read()),
        ("P", '!"bad" U "goal"', read(avoid="BAD")),
        ("P", 'F<=3 "goal"', read(horizon=3)),
        ('R{"r"}', 'F "goal"', read(reward="r")),
        ('R{"r"}', "C<=4", read(target=None, reward="r", horizon=4)),
    ):
        for aim in ("min", "max"):
            [formula] = stormpy.parse_properties(f"{kind}{aim}=? [{path}]", program)
            result, best = stormpy.model_checking(model, formula), solve(mdp, minimize=aim == "min")
            truth = [result.get_value(state) for state in range(model.nr_states)]
            assert best.values() == pytest.approx(truth, rel=1e-4, abs=1e-6), (kind, aim, path)
            assert best.value == pytest.approx(truth[0], rel=1e-4, abs=1e-6)
            assert evaluate(mdp, best.policy) == pytest.approx(best.value)


def test_a_solutions_table_means_the_same_in_every_form(tmp_path):
    def outcomes(state, action):
        return [(1, (state[0] + 1, "x"), float(action == state[0]))]

    mdp = TabularMDP.from_rules((0, "x"), lambda state: [-1, 0, 1] * (state[0] < 2), outcomes)
    (table := solve(mdp).table()).to_csv(tmp_path / "policy.csv")
    for form in (table, dict(table), pd.DataFrame(table), tmp_path / "policy.csv"):
        assert evaluate(mdp, form) == 2


def guessing(order, names=("low", "high")):
    def outcomes(state, action):
        if state == "start":
            return [(0.5, names[i], 0) for i in order]
        return [(1, None, float(action == names.index(state)))]

    return TabularMDP.from_rules("start", lambda state: [0, 1] if state else [], outcomes)


def test_the_order_of_the_outcomes_does_not_renumber_the_states():
    assert evaluate(guessing([1, 0]), solve(guessing([0, 1])).policy) == 1
    with pytest.raises(ValueError, match="numbered differently"):
        evaluate(guessing([0, 1], ("a", "b")), solve(guessing([0, 1])).policy)


def test_labels_that_could_be_taken_for_indices_are_warned_of():
    with pytest.warns(UserWarning, match="index of a state"):
        evaluate(guessing([0, 1]), lambda state: int(state == "high"))
    walk = TabularMDP.from_rules(1, lambda s: [1] * (s < 4), lambda s, a: [(1, s + a, 1)])
    with pytest.warns(UserWarning, match="index of a state"):
        Agent(walk).learn(episodes=2).values(3)


def test_rules_in_another_librarys_form_are_not_misread():
    with pytest.raises(ValueError, match="a list for each player"):
        TabularGame.from_rules(0, lambda s: ["heads", "tails"], lambda s, a, b: [(1, 0, 0)])
    with pytest.warns(UserWarning, match="fourth item is its cost"):
        TabularMDP.from_rules(0, lambda s: [0], lambda s, a: [(1, 0, -1, True)])


def test_a_game_that_understates_its_length_is_not_cut_short():
    game = pyspiel.load_game("hex(board_size=2,swap=True)")

    def uniform_value(position):
        if position.is_terminal():
            return position.returns()[0]
        return np.mean([uniform_value(position.child(a)) for a in position.legal_actions()])

    built = TabularGame.from_open_spiel(game)
    uniform = [mask / mask.sum(axis=1, keepdims=True) for mask in built.legal]
    found = evaluate(built, {"player_0": uniform[0], "player_1": uniform[1]})
    assert found == pytest.approx(uniform_value(game.new_initial_state()))
