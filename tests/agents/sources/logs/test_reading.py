import duckdb
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from hf_agents import Agent, Log
from hf_agents._sources.logs.log import log_content
from tests.agents.sources.logs.samples import TERMS, small, where, without, written

pytestmark = pytest.mark.filterwarnings("error:Check how")

_, CLEAN = small(episodes=40, cut=400)
HEAD = "episode,state,action,reward,next_state,terminated\n"


def content(source, **options):
    rows, _ = log_content(Log(source, **options))
    columns = rows.states[rows.codes], rows.actions[rows.codes], rows.successors[rows.codes]
    return [column.tolist() for column in (*columns, rows.rewards, rows.edges)]


def renamed(*names):
    return dict(zip(names, CLEAN.values(), strict=False))


def test_the_clean_form_is_read_as_it_is():
    states, actions, successors, rewards, edges = content(CLEAN)
    labels = log_content(Log(CLEAN))[0].state_labels
    assert [labels[s] for s in states] == CLEAN["state"].tolist()
    assert [s < 0 for s in successors] == CLEAN["terminated"].tolist()
    assert (actions, rewards) == (CLEAN["action"].tolist(), CLEAN["reward"].tolist())
    assert np.diff(edges).tolist() == np.bincount(CLEAN["episode"]).tolist()


STEPS = np.arange(len(CLEAN["episode"])) - CLEAN["episode"].searchsorted(CLEAN["episode"])
FORMS = {
    "short names": renamed("ep", "s", "a", "r", "sp", "done"),
    "spaced names": renamed("Episode ID", " OBS", "Actions", "Reward ", "NextState", "Is Terminal"),
    "no next state": without(CLEAN, "next_state"),
    "no episodes": without(CLEAN, "episode"),
    "neither": without(CLEAN, "episode", "next_state"),
    "interleaved": where(CLEAN, STEPS.argsort(kind="stable")),
    "interleaved, with no next state": without(
        where(CLEAN, STEPS.argsort(kind="stable")), "next_state"
    ),
    "named episodes": {**CLEAN, "episode": [f"p{e}" for e in CLEAN["episode"]]},
    "yes and no": {**CLEAN, "terminated": np.where(CLEAN["terminated"], "Yes", "no")},
    "yes and nothing": {**CLEAN, "terminated": np.where(CLEAN["terminated"], "TRUE", "")},
    "no state after the end": {
        **CLEAN,
        "next_state": np.where(CLEAN["terminated"], np.nan, CLEAN["next_state"]),
    },
    "labels": {
        **CLEAN,
        **{name: [f"=é {x}" for x in CLEAN[name]] for name in ("state", "action", "next_state")},
    },
    "tuples": {
        **CLEAN,
        **{name: [("a", int(x)) for x in CLEAN[name]] for name in ("state", "next_state")},
    },
    "several columns": {
        **without(CLEAN, "state", "next_state"),
        **{
            f"{name}_{axis}": part
            for name in ("state", "next_state")
            for axis, part in zip("xy", np.divmod(CLEAN[name], 2), strict=True)
        },
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_source_gives_the_same_rows(form, tmp_path):
    columns = FORMS[form]
    sources = [
        {name: list(column) for name, column in columns.items()},
        pd.DataFrame(columns),
        written(tmp_path / "a [1].csv", columns),
        str(written(tmp_path / "a.TSV", columns, delimiter="\t")),
    ]
    assert [content(source) for source in sources] == [content(CLEAN)] * len(sources)


def test_files_as_spreadsheets_write_them(tmp_path):
    halves = {**CLEAN, "reward": CLEAN["reward"] / 2, "note": ["a\nb"] * len(STEPS)}
    text = written(tmp_path / "a.csv", halves, delimiter=";", lineterminator="\n").read_text()
    text = "\ufeffVisits;;;;;;;\n\n" + text.replace(".", ",").replace('"\n', '"\n;;;;;;;\n  \n', 1)
    (tmp_path / "b.csv").write_text(text, "utf-8")
    duckdb.sql("FROM CLEAN").write_parquet(str(tmp_path / "c.parquet"))
    assert content(tmp_path / "b.csv") == content(halves)
    assert content(tmp_path / "c.parquet") == content(CLEAN)


def test_other_names_and_ends_can_be_given():
    columns = renamed("Patient", "ward", "drug", "outcome")
    names = {"episode": "patient", "state": ["ward"], "action": "drug", "reward": "outcome"}
    assert content(columns, columns={**names, "terminated": True}) == content(CLEAN)
    assert content(columns, columns={**names, "terminated": False})[2].count(-2) == 40


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "0,a,x,0,b,0\n0,b,x,,c,1", "row 2 .* reward is missing"),
        (HEAD + "0,a,x,0,b,0\n0,b,x,n/a,c,1", "row 2 .* missing.* Dropping .* filling .* bias"),
        (HEAD + "0,a,x,0,b,0\n0,b,x,high,c,1", "row 2 .* 'high'"),
        (HEAD + '0,a,x,"1,000",b,0\n0,b,x,0,c,1', "row 1 .* decimals or thousands"),
        (HEAD + '0,a,x,0.5,b,0\n0,b,x,"0,5",c,1', "row 2 .* decimals or thousands"),
        (HEAD + "0,a,x,0,b,0\n0,b,x,0,5,c,1", "row 2 .* more cells"),
        (
            HEAD + "0,a,x,0,b,0\n1,a,x,0,b,1\n0,c,x,0,c,1",
            "row 1 .* 'b', but row 3 goes on from 'c'",
        ),
        (HEAD + "0,a,x,0,b,1\n0,a,x,0,b,1", "row 2 .* duplicated"),
        (HEAD + "0,a,x,0,b,0\n0,b,x,0,c,maybe", "row 2 .* 'maybe'"),
        (HEAD + "0,a,x,0,b,0\n0,b,x,0,c,", "row 2 .* terminated is empty"),
        (HEAD + "0,a,x,0,b,0\n,b,x,0,c,1", "row 2 .* episode is missing"),
        (HEAD + "0,a,x,0,b,0\n0,b,,,,1", "row 2 .* action is missing"),
        (HEAD, "no rows"),
        ("episode,s,a,r\n0,a,x,0\n0,b,x,1", "row 2 .* its end or a cut"),
        ("episode,t,s,a,r,done\n0,1,a,x,0,0\n0,0,b,x,1,1", "row 1 .* over .* order of t"),
        (
            "episode,step,s,a,r,done\n0,0,a,x,0,0\n0,1,b,x,1,0\n0,1,b,x,1,1",
            "row 3 .* does not grow",
        ),
        ("s,a,r\na,x,0\nb,x,1", "Add a column next_state"),
        ("s,a,r,sp\na,x,0,b\nb,x,1,", "row 2 .* next state is missing"),
        ("s,a,r,sp\n" + "a,x,0,b\n" * 9 + "a,y,1,\na,x,0,b", "row 10 .* next state is missing"),
        ("s;a;r;done\na;1,5;0;1\na;1.000;1;1", "'1.000' in a may mark thousands"),
        ("state,obs,a,r,sp\na,a,x,0,b", "More than one column"),
        ("where,a,r,sp\na,x,0,b", "holds the state"),
    ],
)
def test_what_is_broken_or_ambiguous_is_named(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        Log(tmp_path / "a.csv")


def test_done_at_a_time_limit_is_not_taken_for_an_end():
    _, columns = small(cut=3)
    done = {**without(columns, "terminated"), "done": columns["terminated"] | columns["truncated"]}
    assert content(done) == content(columns)
    with pytest.raises(ValueError, match="exactly 3 steps"):
        Log(without(done, "truncated"))


def test_answers_are_in_the_logs_own_labels(tmp_path):
    columns = {"s": ["007", "7", "7"], "a": ["2", "10", "10"], "r": [1, 0, 0], "done": [1, 1, 1]}
    typed, text = (Agent(each, **TERMS) for each in (columns, written(tmp_path / "a.csv", columns)))
    assert [typed.predict(state)[0] for state in ("007", 7, 7.0, "never")] == [
        "2",
        "10",
        "10",
        "10",
    ]
    assert text.predict(["007", np.int8(7)])[0].tolist() == [2, 10]
    assert text.probabilities("007").tolist() == [1, 0]
    with pytest.raises(ValueError, match="tuples of 2 labels"):
        Agent(FORMS["tuples"], **TERMS).predict(3)


@pytest.mark.filterwarnings("ignore:`")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1"])
def test_a_minari_dataset(name, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, buffers, rows = gym.make(name), [], []
    for episode in range(10):
        seen, steps = [env.reset(seed=episode)[0]], []
        while not (steps and any(steps[-1][2:])):
            after, *outcome, _ = env.step(action := (episode + len(steps)) % 2)
            rows.append((episode, seen[-1], action, outcome[0], after, *outcome[1:]))
            seen.append(after)
            steps.append((action, *outcome))
        stacked = tuple(np.transpose(seen)) if isinstance(after, tuple) else seen
        buffers.append(
            EpisodeBuffer(episode, None, None, stacked, *map(list, zip(*steps, strict=True)))
        )
    dataset = minari.create_dataset_from_buffers("own/test-v0", buffers, env=env)
    assert content(dataset) == content(dict(zip(CLEAN, zip(*rows, strict=True), strict=True)))
    assert Agent(dataset, gamma=0.9).learn().predict(seen[0])[0] in (0, 1)


@pytest.mark.parametrize("late_label", [False, True])
def test_a_glimpse_of_a_long_file_hides_nothing(late_label, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_agents._sources.logs.queried_tables._GLIMPSE", 250)
    columns = small(episodes=400)[1]
    columns["action"][-1] += 7 * late_label
    assert content(written(tmp_path / "a.csv", columns)) == content(columns)
