"""Ordinary logs that can be misread: each gets the right value, or a message with the cause."""

import csv
import enum
import re
import resource

import duckdb
import gymnasium as gym
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from hf_agents import Agent, Log, certify, load
from tests.agents.sources.logs.samples import counted, where, without, written

pytestmark = pytest.mark.filterwarnings("error")

N, HALF = 600, {"gamma": 0.5, "reward_range": (0, 1), "value_range": (0, 1)}
COIN, GUESS = np.random.default_rng(0).integers(2, size=(2, N))
BANDIT = {"episode": np.arange(N), "state": COIN, "action": GUESS, "terminated": [True] * N}
BANDIT["reward"] = (COIN == GUESS) * 1
# Intake pays 0 and leads to the ward, which pays 1 and ends. That is worth 0.5.
STEP = np.arange(2 * N) % 2
STAY = {"episode": np.arange(2 * N) // 2, "state": np.where(STEP, "ward", "intake")}
STAY |= {"action": 0 * STEP, "reward": STEP, "terminated": STEP}
NEWEST_FIRST = slice(None, None, -1)


def holds(log, value, width=0.3):
    found = Agent(log, **HALF).certificate()
    return found.lower <= value <= found.upper < found.lower + width


def shown(words, *arguments, **options):
    log = Log(*arguments, **options)
    assert words in log.reading
    return log


def refused(match, *arguments, **options):
    with pytest.raises(ValueError, match=match):
        Log(*arguments, **options)


def test_documented_names_are_silent_and_the_reading_is_shown_and_saved(tmp_path):
    log = Log({**BANDIT, "note": GUESS, "eps": 0.99 ** np.arange(N)})
    assert "state is 'state'" in log.reading
    assert "Ignored: 'note', 'eps'" in log.reading
    Agent(log).save(tmp_path / "agent")
    assert log.reading in str(load(tmp_path / "agent").report())


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("state_before", "state_after"),
        ("obs_t", "obs_t1"),
        ("State From", "State To"),
        ("state_t", "state_t+1"),
    ],
)
def test_a_later_state_is_no_part_of_the_state(before, after):
    tossed = {**without(BANDIT, "state"), before: 0 * COIN, after: COIN}
    assert holds(shown(f"next_state is '{after}'", tossed), 0.5, 0.5)
    assert holds(Log(tossed, columns={"state": before, "next_state": after}), 0.5, 0.5)


def test_a_name_that_nothing_competes_with_is_taken_and_shown():
    shown("reward is 'rewards'", {**without(BANDIT, "reward"), "rewards": COIN})
    shown(
        "state is 'state_x' + 'state_y'",
        {**without(BANDIT, "state"), "state_x": COIN, "state_y": COIN},
    )
    frame = pd.DataFrame(without(STAY, "terminated")).set_index("episode")
    assert holds(shown("episode is 'episode'", frame, columns={"terminated": True}), 0.5)
    assert holds(Log({**without(STAY, "episode"), "eps": 0.99 ** np.arange(2 * N)}), 0.5)


@pytest.mark.parametrize(
    "earlier",
    [
        "prev_state",
        "PreviousObs",
        "prevstate",
        "state_before",
        "start state",
        "current_state",
        "s0",
    ],
)
def test_an_earlier_state_beside_the_state_is_refused_with_both_cures(earlier):
    columns = {**BANDIT, earlier: COIN, "state": np.where(BANDIT["reward"], "cured", "dead")}
    cures = {"state": earlier, "next_state": "state"}, {"state": "state"}
    refused(".*".join(re.escape(f"columns={cure}") for cure in cures), columns)
    assert Agent(Log(columns, columns=cures[0])).predict([0, 1])[0].tolist() == [0, 1]
    shown("state is 'state'", columns, columns=cures[1])
    shown(f"Ignored: '{earlier}'", {**BANDIT, earlier: GUESS, "next_state": GUESS})


@pytest.mark.parametrize(
    "names",
    [
        ["state_x", "state_y", "state_x_after"],
        ["state_prev", "state_now"],
        ["state_0", "state_1"],
        ["state_x", "obs_y"],
        ["state_after"],
    ],
)
def test_parts_of_a_state_that_may_be_outcomes_are_refused(names):
    columns = without(BANDIT, "state") | dict.fromkeys(names, COIN)
    refused(re.escape(f"columns={ {'state': names} }"), columns)
    assert len(Log(columns, columns={"state": names})) == N


def test_a_vague_name_is_a_flag_only_among_short_names():
    rest = {**without(STAY, "episode", "terminated"), "next_state": ["ward"] * 2 * N, "d": STEP}
    refused("'done': 'd'.*'done': None", rest)
    shown("done is 'd'", {**without(rest, "reward"), "r": STEP})
    shown("Ignored: 'd'", {**STAY, "d": 1 - STEP})


def test_with_no_episodes_a_log_that_always_terminates_has_one_step_to_each():
    trial, ends = without(BANDIT, "episode", "terminated"), {"terminated": True}
    refused("each row is a whole episode", trial)
    for columns in (trial, {**trial, "next_state": GUESS}):
        assert counted(Agent(Log(columns, columns=ends))) == counted(Agent(BANDIT))
    stays = {**without(STAY, "episode", "terminated"), "next_state": np.where(STEP, "home", "ward")}
    refused("rows lead to each other", stays, columns=ends)


class Cell(gym.Env):
    observation_space = gym.spaces.Dict(row=gym.spaces.Discrete(2), col=gym.spaces.Discrete(2))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {"row": 0, "col": 1}, {}

    def step(self, action):
        return {"row": 0, "col": 1}, float(action), True, False, {}


def test_columns_fill_a_dict_by_name():
    rest = {**without(BANDIT, "state"), "reward": (GUESS != COIN) * 1}
    parts = {"state_row": COIN, "state_col": 1 - COIN}
    log = Log(rest | parts, columns={"state": list(parts)})
    online = Agent(Cell(), horizon=1, reward_range=(0, 1)).learn(log=log)
    table = {"state_row": [0, 1], "state_col": [1, 0], "action": [1, 0]}
    for policy in (online, Agent(log), table):
        assert certify(Cell(), policy, episodes=50, horizon=1, return_range=(0, 1)).lower > 0.5

    unnamed = Log(rest | {"x": COIN, "y": 1 - COIN}, columns={"state": ["x", "y"]})
    with pytest.raises(ValueError, match="cannot be matched to the keys"):
        Agent(Cell(), horizon=1).learn(log=unnamed)
    with pytest.raises(ValueError, match="from the columns"):
        Agent(unnamed).predict({"row": 0, "col": 1})
    with pytest.raises(ValueError, match=r"which of the keys \['col', 'row'\]"):
        Agent(Cell(), horizon=1).learn(log={**rest, "state": [(1, 0)] * N})


def test_a_second_log_may_have_its_columns_in_another_order():
    parts = {**without(BANDIT, "state"), "x": COIN, "y": COIN + 5}
    first, second = (
        Log(where({k: np.asarray(c) for k, c in parts.items()}, rows), columns={"state": names})
        for rows, names in ((slice(300), ["x", "y"]), (slice(300, None), ["y", "x"]))
    )
    assert Agent(first).learn(log=second).table()["observation"] == [(0, 5), (1, 6)]


@pytest.mark.parametrize(
    "times",
    [
        STEP / 2 + 0.25,
        np.where(STEP, "2024-01-10 09:00", "2024-01-09 23:00"),
        np.where(STEP, "2024-01-09T08:00:00Z", "2024-01-09T09:00:00+02:00"),
        np.where(STEP, "10:00", "9:30"),
        np.datetime64("2024-01-01") + STEP,
    ],
)
def test_a_log_that_is_newest_first_is_put_in_order(times, tmp_path):
    columns = where({**without(STAY, "terminated"), "when": times}, NEWEST_FIRST)
    for source in (columns, written(tmp_path / "a.csv", columns)):
        for role in ("step", "time"):
            assert holds(Log(source, columns={role: "when", "terminated": True}), 0.5)
    columns["time"] = columns.pop("when")
    assert holds(shown("put in the order of time", {**columns, "terminated": 1 - STEP}), 0.5)


def test_a_clock_that_cannot_order_the_rows_is_named():
    overnight = {**without(STAY, "terminated"), "time": np.where(STEP, "01:00", "23:00")}
    with pytest.raises(ValueError, match="not in the order of time"):
        Log(overnight, columns={"terminated": True})
    dates = {"date": ["01/02/24"] * 2 * N}
    assert holds(shown("date cannot be read", STAY | dates), 0.5)
    refused(
        "row 1 .* date is no number",
        without(STAY, "terminated") | dates,
        columns={"terminated": True},
    )
    assert holds(shown("not that of time", {**STAY, "time": 9.5 - STEP}), 0.5)
    assert holds(Log({**STAY, "step": STEP, "time": 9.5 - STEP}), 0.5)
    skipping = {**STAY, "step": STEP * (1 + (STAY["episode"] == 7))}
    refused("row 16 .* skips after row 15", skipping)
    assert holds(Log(skipping, columns={"step": None, "time": "step"}), 0.5)
    tied = {"episode": [0] * 3, "state": [*"abc"], "a": [0] * 3, "r": [0] * 3, "date": [9, 9, 8]}
    with pytest.raises(ValueError, match="date is the same as in row 1"):
        Log(tied, columns={"terminated": True})


def test_a_late_first_row_is_no_start():
    extract = where({**STAY, "step": STEP}, (STEP == 1) | (STAY["episode"] % 2 == 0))
    for columns in (extract, without(extract, "episode")):
        refused("row 3 .* begins at a later step than 0", columns)
        log = shown("no sample of the start", columns, columns={"step": "step"})
        assert holds(log, 0.5)
        assert Agent(log, **HALF).report().figures["log_return"] == 0.5
    assert counted(Agent({**STAY, "step": np.arange(2 * N)})) == counted(Agent(STAY))


def test_a_count_over_a_run_loses_no_start_and_invents_none():
    rounds = {**BANDIT, "step": np.arange(N) ** 2 // 3000}
    refused("only a time", rounds)
    assert counted(Agent(Log(rounds, columns={"step": None, "time": "step"}))) == counted(
        Agent(BANDIT)
    )
    rollouts = {**without(STAY, "episode"), "next_state": ["ward"] * 2 * N}
    log = shown("not that of step", {**rollouts, "step": np.arange(2 * N) % 25})
    assert counted(Agent(log)) == counted(Agent(STAY))


def test_other_flags_of_done_still_mark_cuts():
    log = shown(
        "done is 'dones'", {**without(STAY, "episode"), "terminated": 0 * STEP, "dones": STEP}
    )
    assert Agent(log).num_episodes == N


def test_what_only_looks_like_a_number_is_not_taken_for_one(tmp_path):
    with pytest.raises(ValueError, match=r"reward is '\(1.00\)'"):
        Log({**BANDIT, "reward": ["(1.00)"] * N})
    workers = {**BANDIT, "episode": [f"{n // 20}_{n % 20}" for n in range(N)]}
    assert counted(Agent(written(tmp_path / "a.csv", workers))) == counted(Agent(BANDIT))


def test_a_policy_table_is_matched_by_name_and_lists_a_pair_once():
    parts = {**without(BANDIT, "state"), "x": COIN, "y": 1 - COIN}
    log, table = Log(parts, columns={"state": ["x", "y"]}), {"state_y": [1, 0], "state_x": [0, 1]}
    assert certify(log, {**table, "action": [0, 1]}, **HALF).lower > 0.6
    by_step = {"state": [0] * 4, "action": [0, 1] * 2, "probability": [0.9, 0.1, 0.1, 0.9]}
    with pytest.raises(ValueError, match="a second probability"):
        certify(BANDIT, by_step, **HALF)


def test_steps_show_where_episodes_begin():
    columns = {**without(STAY, "episode", "terminated"), "step": STEP}
    assert counted(Agent(Log(columns, columns={"terminated": True}))) == counted(Agent(STAY))


def test_done_at_a_time_limit_shows_in_a_shuffled_buffer():
    step = np.random.default_rng(0).permutation(np.arange(N) % 4)
    buffer = {"step": step, "s": step % 2, "a": 0 * step, "r": 0 * step, "sp": 1 - step % 2}
    with pytest.raises(ValueError, match="exactly 4 steps"):
        Log({**buffer, "done": step == 3})


class Dose(enum.Enum):
    LOW, HIGH = "low", "high"


@pytest.mark.parametrize(
    "labels",
    [
        ("1.1", "1.10"),
        (" 2", "3"),
        (2**63 + 1, -1),
        (2**60 + 1, 0.5),
        (np.float32(0.1), np.float32(0.2)),
        ((1,), (2,)),
        (("a", 1), ("b", 2)),
        (((1, 2), (3,)), ((1,), (2, 3))),
        ({"x": 1, "y": 2}, {"x": 2, "y": 1}),
        tuple(Dose),
    ],
)
def test_labels_come_back_as_they_went_in(labels):
    spelled = {name: [labels[i] for i in BANDIT[name]] for name in ("state", "action")}
    agent = Agent({**BANDIT, **spelled})
    answers = [agent.predict(label)[0] for label in labels]
    assert (answers, list(map(repr, answers))) == (list(labels), list(map(repr, labels)))
    batch = agent.predict(list(labels))[0]
    assert [tuple(a) if isinstance(a, np.ndarray) else a for a in batch] == list(labels)
    matching = certify({**BANDIT, **spelled}, lambda s: labels[labels.index(s)], **HALF)
    assert matching.lower > 0.6


def test_a_label_is_found_however_a_file_printed_it(tmp_path):
    floats = np.array([0.1, 1e-5], np.float32)
    columns = {**BANDIT, "state": floats[COIN]}
    typed, text = Agent(columns), Agent(written(tmp_path / "a.csv", columns))
    for agent in (typed, text):
        assert [agent.predict(s)[0] for s in (*floats, 0.1, 1e-5, "1e-05")] == [0, 1, 0, 1, 1]
    with pytest.raises(ValueError, match="equal those of an earlier log"):
        typed.learn(log=written(tmp_path / "b.csv", without(columns, "episode")))


@pytest.mark.parametrize("codes", [("1.1", "1.10"), ("250", "250.0"), ("3.0", "3.00")])
def test_two_codes_that_are_one_number_never_merge(codes, tmp_path):
    columns = {**BANDIT, "state": [codes[i] for i in COIN]}
    first, second = sorted(codes, key=columns["state"].index)
    refused(
        f"both '({first}|{second})' and '({first}|{second})'", written(tmp_path / "a.csv", columns)
    )
    refused(
        "one number or two codes",
        {**BANDIT, "state": [[float(codes[0]), codes[1]][i] for i in COIN]},
    )


def test_one_label_may_be_padded_or_of_another_type(tmp_path):
    padded = {**BANDIT, "state": [f"{s}{' ' * (n % 2)}" for n, s in enumerate(COIN)]}
    mixed = {**BANDIT, "state": [(int, str)[n % 2](s) for n, s in enumerate(COIN)]}
    for source in (written(tmp_path / "a.csv", padded), mixed):
        assert Agent(source).predict([0, 1])[0].tolist() == [0, 1]


def test_labels_that_look_alike_stay_apart_with_a_warning():
    with pytest.warns(UserWarning, match="'Mild' and 'mild' look alike"):
        agent = Agent({**BANDIT, "state": np.where(COIN, "mild", "Mild")})
    assert agent.predict(["Mild", "mild"])[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("separator", "paid"), [(";", "0,5"), (";", "1"), (",", "0,5"), ("\t", "1,0")]
)
def test_where_a_file_has_decimal_commas_its_labels_have_them_too(separator, paid, tmp_path):
    prices = np.array(["1,0", "2,50"])
    columns = {**BANDIT, "state": prices[COIN], "action": prices[GUESS]}
    columns["reward"] = np.where(BANDIT["reward"], paid, "0")
    agent = Agent(written(tmp_path / "a.csv", columns, delimiter=separator))
    assert [agent.predict(state)[0] for state in (1, 2.5, "1,0", "2,5")] == [1, 2.5, 1, 2.5]


@pytest.mark.parametrize(("separator", "paid"), [(",", "1"), (";", "0.5")])
def test_elsewhere_a_comma_in_a_label_is_text(separator, paid, tmp_path):
    cells = np.array(["1,1", "1,10"])
    columns = {**BANDIT, "state": cells[COIN], "action": cells[GUESS]}
    columns["reward"] = np.where(BANDIT["reward"], paid, "0")
    for source in (columns, written(tmp_path / "a.csv", columns, delimiter=separator)):
        assert Agent(source).predict(cells)[0].tolist() == cells.tolist()


@pytest.mark.parametrize("gap", ["NA", " NA", "NULL", "\\N", "#N/A", "#DIV/0!", "None"])
@pytest.mark.parametrize(("name", "row"), [("action", 3), ("state", 500), ("episode", 500)])
def test_an_unquoted_word_for_a_gap_is_missing(gap, name, row, tmp_path):
    columns = {**BANDIT, name: np.where(np.arange(N) == row, gap, BANDIT[name])}
    refused(
        f"row {row + 1} .*{name} is missing.* in double quotes",
        written(tmp_path / "a.csv", columns),
    )


def test_a_quoted_word_for_a_gap_is_a_label_also_in_the_saved_table(tmp_path):
    columns = {**BANDIT, "action": np.where(GUESS, "NA", "go").tolist()}
    for source in (columns, written(tmp_path / "a.csv", columns, quoting=csv.QUOTE_ALL)):
        agent = Agent(source)
        assert agent.predict(1)[0] == "NA"
    agent.table().to_csv(tmp_path / "policy.csv")
    assert certify(columns, tmp_path / "policy.csv", **HALF).lower > 0.6


def test_a_word_for_a_gap_may_follow_an_end(tmp_path):
    columns = {**STAY, "next_state": np.where(STEP, "NA", "ward")}
    assert counted(Agent(written(tmp_path / "a.csv", columns))) == counted(Agent(STAY))


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_predict_gives_an_action_for_each_row_of_a_frame(table):
    parts = {**without(BANDIT, "state"), "band": np.where(COIN, "old", "young"), "sex": COIN + 5}
    agent = Agent(Log(parts, columns={"state": ["sex", "band"]}))
    for frame in (table(parts), table({"Band": parts["band"], "sex": parts["sex"] * 1.0})):
        assert agent.predict(frame)[0].tolist() == COIN.tolist()
    for rows in (1, 2):
        assert agent.predict(table(parts)[:rows])[0].tolist() == COIN[:rows].tolist()
    assert agent.probabilities(table(parts)).argmax(axis=1).tolist() == COIN.tolist()
    with pytest.raises(ValueError, match="one column 'sex'"):
        agent.predict(table({"band": ["old"], "age": [5]}))
    with pytest.raises(ValueError, match="Row 2 of the table lacks"):
        agent.predict(table({"band": ["old", None], "sex": [6, 6]}))
    for frame in (table(BANDIT), table({"ward": COIN})):
        assert Agent(BANDIT).predict(frame)[0].tolist() == COIN.tolist()


def test_a_frame_fills_the_observations_of_an_environment():
    log = Log({**BANDIT, "row": COIN, "col": 1 - COIN}, columns={"state": ["row", "col"]})
    agent = Agent(Cell(), horizon=1).learn(log=log)
    assert agent.predict(pd.DataFrame({"row": [0, 1], "col": [1, 0]}))[0].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["state", "action", "reward", "episode"])
def test_gaps_are_gaps_in_every_source(name):
    values, gap = BANDIT[name], np.arange(N) == 6
    masked = np.ma.array(values, mask=gap)
    columns = masked, np.where(gap, np.nan, values), pd.array(masked.tolist(), "Int64")
    for column in (
        *columns,
        masked.tolist(),
        [pd.NaT if v is None else v for v in masked.tolist()],
    ):
        with pytest.raises(ValueError, match=f"row 7 .*{name} is missing"):
            Log({**BANDIT, name: column})


def test_large_integers_survive_a_gap_beside_them():
    ids = 2**60 + 1 + STEP
    after = pd.array([2**60 + 2, None] * N, "Int64")
    assert holds(pd.DataFrame({**STAY, "state": ids, "next_state": after}), 0.5)


def test_a_quote_counts_wherever_it_first_appears(tmp_path):
    columns = {name: np.tile(column, 50) for name, column in without(BANDIT, "episode").items()}
    columns["note"] = np.array(["ok"] * 50 * N, object)
    columns["note"][[100, 5000, 29_000]] = "'til then", "the parents'", "late, but well"
    assert len(Log(written(tmp_path / "a.csv", columns))) == 50 * N


def test_other_files_are_never_taken_for_environments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    duckdb.from_df(pd.DataFrame(BANDIT)).write_parquet("parts", partition_by=["action"])
    for source in ("parts", "parts/*/*.parquet"):
        assert counted(Agent(source)) == counted(Agent(BANDIT))
    pd.DataFrame({**BANDIT, "state": COIN > 0}).to_parquet("flags", partition_cols=["state"])
    assert certify("flags", lambda state: 1 if state else 0, **HALF).lower > 0.6
    (tmp_path / "log.xlsx").write_bytes(b"PK\x03\x04\xff\xfe")
    (tmp_path / "log.json").write_text("[1]")
    for name in ("log.xlsx", "log.json"):
        with pytest.raises(ValueError, match="Save it as CSV"):
            Agent(name)
    with pytest.raises(FileNotFoundError, match="no file gone"):
        Agent("gone.xlsx")


def test_a_full_disk_leaves_the_old_table_and_picture(tmp_path):
    agent = Agent({**BANDIT, "state": np.arange(N)})
    writers = {"a.csv": agent.table().to_csv, "a.png": Agent(BANDIT).plot().savefig}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for name, write in writers.items():
        write(path := tmp_path / name)
        whole = path.read_bytes()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                write(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == whole
