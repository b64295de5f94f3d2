"""Ordinary logs that can be misread: each gets the right value, or a message with the cause."""

import enum
import resource

import duckdb
import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from hf_agents import Agent, Log, certify, load
from tests.agents.logs.samples import counted, where, without, written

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


def doubted(match, *arguments, **options):
    with pytest.warns(UserWarning, match=match) as said:
        log = Log(*arguments, **options)
    assert len(said) == 1
    return log


def test_documented_names_are_silent_and_the_reading_is_shown_and_saved(tmp_path):
    log = Log({**BANDIT, "note": GUESS, "eps": 0.99 ** np.arange(N)})
    assert "state is 'state'" in log.reading
    assert "Ignored: 'note', 'eps'" in log.reading
    Agent(log).save(tmp_path / "agent")
    assert log.reading in str(load(tmp_path / "agent").report())


@pytest.mark.parametrize(
    ("before", "after"),
    [("state_before", "state_after"), ("obs_t", "obs_t1"), ("State From", "State To")],
)
def test_a_later_state_is_no_part_of_the_state(before, after):
    tossed = {**without(BANDIT, "state"), before: 0 * COIN, after: COIN}
    assert holds(doubted(f"next_state is '{after}'", tossed), 0.5, 0.5)
    assert holds(Log(tossed, columns={"state": before, "next_state": after}), 0.5, 0.5)


def test_what_is_inferred_is_stated_with_the_columns_that_confirm_it():
    plurals = {"rewards" if name == "reward" else name: c for name, c in BANDIT.items()}
    doubted("columns={'reward': 'rewards'}", plurals)
    doubted("state is 'state'", {**BANDIT, "prev_state": GUESS})
    frame = pd.DataFrame(without(STAY, "terminated")).set_index("episode")
    assert holds(doubted("episode is 'episode'", frame, columns={"terminated": True}), 0.5)
    assert holds(Log({**without(STAY, "episode"), "eps": 0.99 ** np.arange(2 * N)}), 0.5)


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
    with pytest.warns(UserWarning, match=r"\['col', 'row'\] in that order"):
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
    assert holds(doubted("put in the order of time", {**columns, "terminated": 1 - STEP}), 0.5)


def test_a_clock_that_cannot_order_the_rows_is_named():
    overnight = {**without(STAY, "terminated"), "time": np.where(STEP, "01:00", "23:00")}
    with pytest.raises(ValueError, match="not in the order of time"):
        Log(overnight, columns={"terminated": True})
    doubted("not checked against date", {**STAY, "date": ["01/02/24"] * 2 * N})
    assert holds(doubted("time does not grow", {**STAY, "time": 9.5 - STEP}), 0.5)
    doubted("time does not grow", {**STAY, "step": STEP, "time": 9.5 - STEP})
    skipping = {**STAY, "step": STEP * (1 + (STAY["episode"] == 7))}
    doubted("Row 16 is taken to follow row 15", skipping)
    tied = {"episode": [0] * 3, "state": [*"abc"], "a": [0] * 3, "r": [0] * 3, "date": [9, 9, 8]}
    with pytest.raises(ValueError, match="date is the same as in row 1"):
        Log(tied, columns={"terminated": True})


def test_a_late_first_row_is_no_start():
    extract = where({**STAY, "step": STEP}, (STEP == 1) | (STAY["episode"] % 2 == 0))
    for columns in (extract, without(extract, "episode")):
        log = doubted("In 300 of the 600 episodes", columns)
        assert holds(log, 0.5)
        assert Agent(log, **HALF).report().figures["log_return"] == 0.5
    assert counted(Agent({**STAY, "step": np.arange(2 * N)})) == counted(Agent(STAY))


def test_a_count_over_a_run_loses_no_start_and_invents_none():
    rounds = doubted("seems to run on", {**BANDIT, "step": np.arange(N) ** 2 // 3000})
    assert counted(Agent(rounds)) == counted(Agent(BANDIT))
    rollouts = {**without(STAY, "episode"), "next_state": ["ward"] * 2 * N}
    log = doubted("does not grow", {**rollouts, "step": np.arange(2 * N) % 25})
    assert counted(Agent(log)) == counted(Agent(STAY))


def test_other_flags_of_done_still_mark_cuts():
    log = doubted(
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


def test_states_that_are_never_left_are_named():
    columns = {
        **without(STAY, "episode", "terminated"),
        "next_state": np.where(STEP, "home", "ward"),
    }
    assert "terminated" in doubted(r"\['home'\] are entered and never left", columns).reading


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
    with pytest.warns(UserWarning, match="taken in before"):
        typed.learn(log=tmp_path / "a.csv")


def test_two_spellings_in_a_column_never_merge_in_silence(tmp_path):
    columns = {**BANDIT, "state": np.where(COIN, "1.1", "1.10")}
    doubted(r"'1\.10?' and '1\.10?' are taken for one", written(tmp_path / "a.csv", columns))
    doubted("are taken for one", {**BANDIT, "state": [[3, "3"][i] for i in COIN]})


@pytest.mark.parametrize("gap", ["NA", "NULL", "\\N", "#N/A"])
def test_a_word_that_may_be_a_gap_draws_a_warning_in_a_text_file(gap, tmp_path):
    columns = {**BANDIT, "action": np.where(GUESS, gap, "go")}
    doubted("missing value", written(tmp_path / "a.csv", columns))
    assert Agent(columns).predict(1)[0] == gap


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


def test_a_copy_of_a_plain_log_is_passed_over_or_doubted():
    trial = {**BANDIT, "state": 0 * COIN, "action": 0 * COIN, "terminated": np.ones(N)}
    agent, renumbered = Agent(trial), {**trial, "episode": N + np.arange(N)}
    with pytest.warns(UserWarning, match="not counted again"):
        assert agent.learn(log=renumbered).num_episodes == N
    with pytest.warns(UserWarning, match="if it is a copy"):
        agent.learn(log={**renumbered, "reward": np.sort(trial["reward"])})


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
