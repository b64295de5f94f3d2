import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

from hf_agents import Agent, Log, Policy, SelfPlay, StateLimitError, certify, evaluate, solve
from hf_agents._cli.app import main
from hf_agents._sources.logs import numbering
from hf_envs import TabularEnv, TabularMDP
from tests.agents.bounds.problems import bandit
from tests.agents.sources.logs.samples import TERMS, small, without, written

TASK, COLUMNS = small(episodes=400)
FLAGS = ["--gamma", "0.95", "--reward-range", "0", "1", "--value-range", "0", "1"]
TABLE = [
    [
        [(p, s, float(s == TASK.goal), s == TASK.goal) for s, p in enumerate(row) if p]
        for row in state
    ]
    for state in TASK.chances
]
MODEL = TabularMDP.from_outcomes(TABLE, None, gamma=0.95)


def online():
    return Agent(TabularEnv(MODEL), seed=0, **TERMS)


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_:
        main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    return out if exit_.value.code == 0 else err


@pytest.mark.parametrize("terms", [{}, {"horizon": 6}, {"horizon": 6, "step_dependent": True}])
def test_an_agent_and_its_policy_are_saved_whole(terms, tmp_path):
    columns = TASK.log(np.tile([0.3, 0.7], (5, 1)), 400)
    labels = {name: [f"w{x}" for x in columns[name]] for name in ("state", "action", "next_state")}
    agent = Agent({**columns, **labels}, **TERMS, **terms).learn()
    agent.save(tmp_path / "agent")
    agent.policy.save(tmp_path / "policy")
    loaded, policy = Agent.load(tmp_path / "agent"), Policy.load(tmp_path / "policy")
    assert loaded.certificate() == agent.certificate() and str(loaded.report()) == str(
        agent.report()
    )
    assert loaded.predict("never")[0] == policy.predict("never")[0] == "w1"
    assert "gap is" in loaded.explain()


@pytest.mark.parametrize(
    "terms", [{"gamma": 0.95}, {"horizon": 4}, {"horizon": 4, "step_dependent": True}]
)
def test_the_policy_can_be_evaluated_and_played(terms):
    model = TabularMDP.from_outcomes(TABLE, terms.get("horizon"), gamma=terms.get("gamma", 1))
    agent = Agent(small(episodes=3000)[1], reward_range=(0, 1), value_range=(0, 1), **terms)
    value, found = evaluate(model, agent.policy), agent.certificate()
    played = certify(model, agent, episodes=500, seed=0)
    assert 0 < found.lower <= value <= found.upper and played.lower <= value <= played.upper


def test_a_policy_keeps_the_meaning_of_actions_that_the_log_lacks():
    model, value = bandit([(1, 0)], [(0.5, 0), (0.5, 1)], [(1, 1)]), 0.5
    agent = Agent({"s": [0], "a": [1], "r": [1], "done": [1]})
    found = certify(model, agent, episodes=300, seed=0)
    assert (
        evaluate(model, agent.policy) == pytest.approx(value) and found.lower < value < found.upper
    )


def test_every_form_of_a_policy_gets_the_same_bounds(tmp_path):
    log, actions = Log(COLUMNS), TASK.best.argmax(axis=1)
    table = {"State": range(5), "Action": actions}
    forms = [
        actions,
        TASK.best,
        Policy(TASK.best),
        dict(enumerate(actions)),
        table,
        written(tmp_path / "p.csv", table),
    ]
    forms += [actions.__getitem__, TASK.best.__getitem__]
    assert len({certify(log, form, **TERMS) for form in forms}) == 1
    mixed = {"state": np.arange(10) // 2, "action": np.arange(10) % 2, "probability": [0.5] * 10}
    assert certify(log, mixed, **TERMS) == certify(log, TASK.uniform, **TERMS)


def test_what_a_log_cannot_say_of_a_policy_is_left_open():
    for policy, warning in ((lambda _: "other", "unlogged actions"), ({"x": 0}, "no action")):
        with pytest.warns(UserWarning, match=warning):
            assert certify(COLUMNS, policy, **TERMS).gap == pytest.approx(1)
    with pytest.raises(ValueError, match="random"):
        certify(COLUMNS, lambda _, rng=np.random.default_rng(0): rng.integers(2), **TERMS)  # noqa: B008
    with pytest.raises(ValueError, match="learned from this log"):
        certify(COLUMNS, Agent(COLUMNS, **TERMS), fixed_in_advance=True, **TERMS)


def test_a_head_start_narrows_the_certificate():
    agent, best = online().learn(log=COLUMNS), TASK.value(TASK.best)
    found = agent.certificate()
    assert (agent.num_episodes, agent.num_timesteps) == (400, len(COLUMNS["state"]))
    assert found.lower <= best <= found.upper and found.gap < 0.6
    assert agent.learn(episodes=2000).certificate().gap < found.gap and agent.num_episodes == 2400


def test_a_log_that_does_not_fit_the_environment_changes_nothing():
    agent = online()
    faults = {
        "outside the action space": {**COLUMNS, "action": COLUMNS["action"] + 1},
        "outside reward_range": {**COLUMNS, "reward": COLUMNS["reward"] * 2},
        "select by outcome": without(small(cut=3)[1], "next_state"),
    }
    for message, columns in faults.items():
        with pytest.raises(ValueError, match=message):
            agent.learn(log=columns)
    assert agent.num_timesteps == agent.learner.task.num_states == 0


def test_a_head_start_keeps_to_the_masks():
    taxi = Agent("Taxi-v4", seed=0)
    rows = {"s": [1], "a": [0], "r": [-1], "sp": [101], "terminated": [0]}
    with pytest.raises(ValueError, match="mask forbids"):
        taxi.learn(log={**rows, "a": [1]})
    assert taxi.learn(log=rows).visits(1).tolist() == [1, 0, 0, 0, 0, 0]
    assert taxi.learn(episodes=100).num_episodes == 101
    with pytest.raises(ValueError, match="masks its actions"):
        Agent(TransformReward(gym.make("Taxi-v4"), abs), seed=0).learn(log=rows)


def test_at_the_environments_time_limit_every_row_of_that_step_is_left_out():
    columns = without(small(cut=3)[1], "next_state")
    agent = Agent(TabularMDP.from_outcomes(TABLE, 3)).learn(log=columns)
    assert agent.learner.task.visits.sum() == np.minimum(np.bincount(columns["episode"]), 2).sum()


def test_states_of_several_parts_reach_an_environment():
    columns = {"s": [(20, 10, False)] * 9, "a": [0] * 9, "r": [1] * 9, "done": [1] * 9}
    agent = Agent("Blackjack-v1", horizon=10, seed=0).learn(log=columns)
    assert agent.learner.task.visits.tolist() == [9, 0]
    assert agent.learn(episodes=20).predict((20, 10, 0))[0] == 0


def test_what_needs_an_environment_is_refused():
    agent = Agent(COLUMNS, **TERMS)
    for call in (
        lambda: agent.learn(episodes=5),
        lambda: agent.set_env(MODEL),
        lambda: Agent(COLUMNS, "psrl"),
    ):
        with pytest.raises(ValueError, match=r"learn\(log="):
            call()
    with pytest.raises(TypeError, match="Agent"):
        SelfPlay(COLUMNS)
    with pytest.raises(StateLimitError, match="bins"):
        Agent(COLUMNS, max_states=2)


def test_a_log_may_have_as_many_pairs_as_the_limit_and_no_more(monkeypatch):
    pairs = Agent(COLUMNS).learner.task.visits.size
    monkeypatch.setattr(numbering, "MAX_PAIRS", pairs)
    Agent(COLUMNS)
    monkeypatch.setattr(numbering, "MAX_PAIRS", pairs - 1)
    with pytest.raises(StateLimitError, match=f"more than {pairs - 1} pairs"):
        Agent(COLUMNS)


def test_the_commands(tmp_path, capsys):
    log, saved = written(tmp_path / "visits.csv", COLUMNS), tmp_path / "agent.zip"
    policy = written(
        tmp_path / "policy.csv", {"state": range(5), "action": TASK.best.argmax(axis=1)}
    )
    saved.write_text("old")
    text = run(capsys, "learn", log, *FLAGS, "--save", saved)
    assert all(each in text for each in ("mean return", "improvement", "help most", "duplicated"))
    figures = json.loads(run(capsys, "learn", log, *FLAGS, "--json"))
    assert figures["lower"] == Agent.load(saved).certificate().lower
    figures = json.loads(
        run(capsys, "certify", policy, log, *FLAGS, "--fixed-in-advance", "--json")
    )
    assert figures["lower"] == certify(log, TASK.best, fixed_in_advance=True, **TERMS).lower
    assert "duplicated" in run(capsys, "certify", saved, log, *FLAGS)
    more = written(tmp_path / "more.csv", TASK.log(TASK.uniform, 10, 400))
    assert "410 episodes" in run(capsys, "learn", more, "--resume", saved)
    assert "--repeats skip" in run(capsys, "learn", log, "--resume", saved)
    assert "800 episodes" in run(capsys, "learn", log, "--resume", saved, "--repeats", "count")
    fall = written(tmp_path / "fall.csv", {"s": [0, 1], "a": [2, 1], "r": [0, 0], "done": [0, 1]})
    assert "6 episodes" in run(capsys, "learn", "FrozenLake-v1", "--log", fall, "--episodes", 5)
    lake = written(tmp_path / "lake.csv", {"state": range(16), "action": [1] * 16})
    assert "between" in run(
        capsys, "certify", lake, "FrozenLake-v1", "--return-range", 0, 1, "--episodes", 50
    )
    assert "no action" in run(
        capsys,
        "certify",
        written(lake, {"s": [0], "a": [1]}),
        "FrozenLake-v1",
        "--return-range",
        0,
        1,
        "--episodes",
        50,
    )
    step = np.arange(3000) % 3
    written(
        log,
        {
            "s": 0 * step,
            "a": 0 * step,
            "r": 1 * (step == 0),
            "sp": 0 * step,
            "done": 0 * step,
            "truncated": step == 2,
        },
    )
    assert "REFUTED" in run(
        capsys,
        "certify",
        written(policy, {"s": [0], "a": [0]}),
        log,
        "--reward-range",
        0,
        1,
        "--horizon",
        3,
    )


@pytest.mark.parametrize(
    "terms", [{"gamma": 0.95}, {"horizon": 4}, {"horizon": 4, "step_dependent": True}]
)
@pytest.mark.parametrize("initial", [None, 0])
def test_each_state_is_shown_with_true_bounds(terms, initial):
    model = TabularMDP.from_outcomes(TABLE, terms.get("horizon"), gamma=terms.get("gamma", 1))
    log = Log(without(small(episodes=2000, cut=9)[1], "next_state"), initial=initial)
    agent = Agent(log, reward_range=(0, 1), value_range=(0, 1), **terms)
    table, best = agent.table(), solve(model).values()
    states = table["observation"]
    assert (table["lower"] <= best[states]).all() and (best[states] <= table["upper"]).all()
    assert agent.values(0).upper == table["upper"][0] <= 1 + 1e-9
    assert None not in agent.policy.table()["observation"]
    assert agent.plot(shape=(1, 5)).axes


def test_labels_stay_text_in_a_spreadsheet_and_come_back(tmp_path):
    columns = {
        "s": ["=1+1", "@x", "'=a", -2],
        "a": ["+a", "-b", "+a", "-b"],
        "r": [1] * 4,
        "done": [1] * 4,
    }
    agent = Agent(columns, **TERMS)
    agent.table().to_csv(path := tmp_path / "policy.csv")
    assert "\n'=1+1,'+a," in path.read_text()
    assert certify(columns, path, **TERMS) == certify(columns, agent, **TERMS)
    assert "There is no certificate" in str(
        Agent({**columns, "done": [0] * 4, "sp": [0] * 4}, **TERMS).report()
    )
    assert Agent({**columns, "done": [0] * 4, "sp": [0] * 4}, **TERMS).values(-2).estimate >= 1


def test_merging_the_rows_of_a_long_log_changes_no_count(monkeypatch):
    whole = Agent(COLUMNS, **TERMS).certificate()
    monkeypatch.setattr("hf_agents._sources.logs.intake._TESTED", 0)
    assert Agent(COLUMNS, **TERMS).certificate() == whole
