"""Models from rules, from OpenSpiel and from Storm."""

import functools
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyspiel
import pytest
from hypothesis import given

from benchmarks import rules
from hf_agents import Agent, SelfPlay, certify, compare, duality_gap, evaluate, solve
from hf_envs import TabularGame, TabularMDP
from hf_envs._open_spiel import POSITIONAL_GAMES, HistoryRules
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
    with pytest.raises(ValueError, match="labels are other numbers"):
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


def uniform_return(position):
    """The mean return of uniform play from an OpenSpiel position, from its whole tree."""
    if position.is_terminal():
        return position.returns()[0]
    if position.is_chance_node():
        return sum(p * uniform_return(position.child(a)) for a, p in position.chance_outcomes())
    return np.mean([uniform_return(position.child(a)) for a in position.legal_actions()])


def uniform_value(game):
    uniform = [mask / mask.sum(axis=1, keepdims=True) for mask in game.legal]
    return evaluate(game, {"player_0": uniform[0], "player_1": uniform[1]})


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


def lock(code, digits, name="lock"):
    """The first player wins by dialling the code. The text shows only how many digits were dialled."""
    kinds = pyspiel.GameType
    rules = kinds.Dynamics.SEQUENTIAL, kinds.ChanceMode.DETERMINISTIC
    rules += kinds.Information.PERFECT_INFORMATION, kinds.Utility.ZERO_SUM
    kind = kinds(name, name, *rules, kinds.RewardModel.TERMINAL, 2, 2, *[False] * 4)

    class Dial(pyspiel.State):
        def current_player(self):
            return pyspiel.PlayerId.TERMINAL if self.is_terminal() else 0

        def _legal_actions(self, player):
            return list(range(digits))

        def _apply_action(self, action):
            pass

        def is_terminal(self):
            return len(self.history()) == len(code)

        def returns(self):
            return [1.0, -1.0] if self.history() == code else [0.0, 0.0]

        def __str__(self):
            return str(len(self.history()))

    class Lock(pyspiel.Game):
        def new_initial_state(self):
            return Dial(self)

    return Lock(kind, pyspiel.GameInfo(digits, 0, 2, -1.0, 1.0, 0.0, len(code)), {})


@pytest.mark.parametrize("name", ["lock", "nim"])
def test_positions_are_merged_just_where_their_futures_agree(name):
    game = TabularGame.from_open_spiel(lock([2, 1, 3, 0, 2], 4, name))
    assert solve(game).value == 1
    assert game.num_states == 1 + 2 * 4 + 1  # On the way, the dial is either right so far or not.
    with pytest.raises(ValueError, match="max_states=1,000 histories"):
        TabularGame.from_open_spiel(lock([2, 1, 3, 0, 2], 4, name), max_states=1000)


def test_a_game_may_be_longer_than_pythons_stack():
    assert solve(TabularGame.from_open_spiel(lock([0] * 1100, 1))).value == 1


SMALL_VERSIONS = {
    "breakthrough": "rows=3,columns=2",
    "clobber": "rows=2,columns=4",
    "connect_four": "rows=3,columns=3,x_in_row=3",
    "dots_and_boxes": "num_rows=1,num_cols=2",
    "gomoku": "size=2,dims=2,connect=2",
    "goofspiel": "num_cards=3",
    "havannah": "board_size=2,swap=True",
    "hex": "num_rows=2,num_cols=3",
    "markov_soccer": "horizon=3",
    "mnk": "m=3,n=2,k=3",
    "nim": "pile_sizes=1;2;4",
    "pig": "winscore=4,horizon=7,diceoutcomes=3",
    "tic_tac_toe": "",
    "y": "board_size=3",
}


@pytest.mark.parametrize("name", sorted(POSITIONAL_GAMES))
def test_the_looks_of_a_positional_game_decide_its_future(name):
    game = pyspiel.load_game(f"{name}({SMALL_VERSIONS[name]})")
    start = game.new_initial_state()
    if name == "tic_tac_toe":  # It has no small version, so the centre and a corner are taken.
        game = SimpleNamespace(new_initial_state=lambda: start.child(4).child(0))
    rules, limited = HistoryRules(game, 10**5), name in ("markov_soccer", "pig")
    layer, futures = set(rules.start), {}
    while layer:
        futures = {} if limited else futures  # There the number of moves matters too.
        assert all(futures.setdefault(state[:3], state) == state for state in layer)
        moves = [(s, *m) for s in layer if s[2] for m in itertools.product(*rules.actions(s))]
        layer = {after for move in moves for _, after, _ in rules.outcomes(*move)}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("markov_soccer", {"grid": "B..\n.AO", "horizon": 3}),
        ("markov_soccer", {"grid": "B..\n.AO", "horizon": 4}),
        ("pig", {"winscore": 4, "diceoutcomes": 3, "horizon": 6}),
        ("oshi_zumo", {"coins": 2, "size": 1, "horizon": 4}),
    ],
)
def test_a_limit_on_moves_is_kept_to_the_move(name, options):
    game = pyspiel.load_game(name, options)
    assert uniform_value(TabularGame.from_open_spiel(game)) == pytest.approx(
        uniform_return(game.new_initial_state())
    )


@pytest.mark.parametrize("name", ["chess", "backgammon", "connect_four", "hex"])
def test_a_huge_game_is_refused_without_enumerating_it(name, monkeypatch):
    monkeypatch.delattr("hf_envs._open_spiel.PositionRules")
    monkeypatch.delattr("hf_envs._open_spiel.HistoryRules")
    with pytest.raises(ValueError, match="more than max_states=10,000"):
        TabularGame.from_open_spiel(name, max_states=10_000)


def test_a_game_that_just_fits_is_not_refused():
    assert TabularGame.from_open_spiel("tic_tac_toe", max_states=5478).num_states == 5478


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


def test_several_initial_states_need_a_stated_start(tmp_path):
    stormpy = pytest.importorskip("stormpy")
    (tmp_path / "m.prism").write_text(
        "dtmc module m s:[0..3]; [] s<2 -> (s+1)/4:(s'=2) + (3-s)/4:(s'=3); endmodule "
        'init s<2 endinit label "goal" = s=2;'
    )
    model = stormpy.build_model(stormpy.parse_prism_program(str(tmp_path / "m.prism")))
    read = functools.partial(TabularMDP.from_storm, model, target="goal")
    with pytest.raises(ValueError, match=r"2 initial states, \[0, 1\].*initial=0"):
        read()
    values = [solve(read(initial=start)).value for start in (0, 1, [0.2, 0.8, 0, 0])]
    assert values == pytest.approx([0.25, 0.5, 0.45])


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
    with pytest.raises(ValueError, match="it has no action"):
        evaluate(guessing([0, 1], ("a", "b")), solve(guessing([0, 1])).policy)


def test_a_label_is_not_taken_for_an_index():
    walk = TabularMDP.from_rules(1, lambda s: [1] * (s < 4), lambda s, a: [(1, s + a, 1)])
    agent = Agent(walk).learn(episodes=2)
    with pytest.raises(ValueError, match=r"3 is a label.*np.int64\(2\)"):
        agent.values(3)
    assert agent.values(np.int64(2)).estimate == pytest.approx(1)


def test_rules_in_another_librarys_form_are_not_misread():
    with pytest.raises(ValueError, match="a list for each player"):
        TabularGame.from_rules(0, lambda s: ["heads", "tails"], lambda s, a, b: [(1, 0, 0)])
    with pytest.raises(ValueError, match="fourth item is its cost"):
        TabularMDP.from_rules(0, lambda s: [0], lambda s, a: [(1, 0, -1, True)])


def test_a_game_that_understates_its_length_is_not_cut_short():
    game = pyspiel.load_game("hex(board_size=2,swap=True)")
    assert uniform_value(TabularGame.from_open_spiel(game)) == pytest.approx(
        uniform_return(game.new_initial_state())
    )
