"""One random log, written in any form, gives the counts that happened."""

import csv
import datetime
import json
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_agents import Agent, Log, certify, load
from tests.agents.sources.logs.samples import TERMS, counted, small

# How a number from 0 to 4 is spelled in a typed source, and what a text file gives back for it.
LABELS = {
    "numbers": (int, int),
    "words": (lambda i: ["it's", 'a "b"', "x,y;z", "é\tü", "=1+1"][i],) * 2,
    "codes": (lambda i: f"0{i}",) * 2,
    "digits": (lambda i: str(10 * i), lambda i: 10 * i),
    "versions": (lambda i: ["1.1", "1.10", "1.2", "1.20", "2.5"][i], None),
    "large": (lambda i: 2**60 + i,) * 2,
    "float32": (lambda i: np.float32((i + 1) / 10), lambda i: (i + 1) / 10),
    "tiny": (lambda i: float(f"{i + 1}e-05"),) * 2,
    "tuples": (lambda i: (i // 2, i % 2),) * 2,
    "nested": (lambda i: ((i // 2, 7), (i % 2, 8)),) * 2,
    "ragged": (lambda i: ((i // 2, 7), (7,)) if i % 2 else ((i // 2,), (7, 7)),) * 2,
}
HEADERS = {
    "episode": ["episode", "Episode ID", "ep", "traj"],
    "state": ["state", "OBS", "observations", "s"],
    "action": ["action", "Actions", "a"],
    "reward": ["reward", "r", "rewards"],
    "next_state": ["next_state", "NextObs", "sp", "new_state"],
    "terminated": ["terminated", "terminal", "is_terminal"],
    "truncated": ["truncated", "timeout"],
}
CLOCKS = {
    "step": lambda step: step,
    "t": lambda step: step + 1,
    "time": lambda step: 0.25 * step + 0.1,
    "timestamp": lambda step: str(
        datetime.datetime(2024, 1, 9) + datetime.timedelta(hours=7 * step)
    ),
    "date": lambda step: datetime.date(2023, 12, 30) + datetime.timedelta(step),
}
TEXT = {"csv": ",", "semicolons.csv": ";", "tsv": "\t"}
TYPED = "lists", "frame", "indexed frame", "arrow", "parquet", "parts", "jsonl"


def in_form(form, columns, folder):
    path, rows = folder / f"log.{form}", list(zip(*columns.values(), strict=True))
    if form in TEXT:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=TEXT[form]).writerows([columns, *rows])
    elif form == "jsonl":
        records = (dict(zip(columns, row, strict=True)) for row in rows)
        plain = lambda cell: float(cell) if isinstance(cell, np.float32) else str(cell)  # noqa: E731
        path.write_text("\n".join(json.dumps(record, default=plain) for record in records))
    elif form == "parquet":
        pq.write_table(pa.table(columns), path)
    elif form == "parts":
        (path := folder / "parts").mkdir()
        for part, first in enumerate(range(0, len(rows), size := len(rows) // 12 + 1)):
            pq.write_table(pa.table(columns).slice(first, size), path / f"part-{part}.parquet")
    else:
        makers = {
            "lists": dict,
            "frame": pd.DataFrame,
            "indexed frame": lambda c: pd.DataFrame(c).set_index(next(iter(c))),
            "arrow": pa.table,
        }
        return makers[form](columns)
    return path


@settings(max_examples=150)
@given(st.data())
def test_the_counts_are_those_that_happened(data):
    def one_of(options):
        return data.draw(st.sampled_from(list(options)))

    seed, form = data.draw(st.integers(0, 99)), one_of([*TEXT, *TYPED])
    true = {name: column.tolist() for name, column in small(seed, 25, 400)[1].items()}
    kinds = [name for name, (_, read) in LABELS.items() if read or form not in TEXT]
    (state, state_read), (action, action_read) = (LABELS[one_of(kinds)] for _ in range(2))
    if form not in TEXT:
        state_read, action_read = state, action
    numbers = sorted({*true["state"], *true["next_state"]})
    steps = (np.arange(len(true["episode"])) - np.searchsorted(*[true["episode"]] * 2)).tolist()

    columns = {**true, "action": list(map(action, true["action"]))}
    columns["state"] = [state(numbers.index(s) % 5) for s in true["state"]]
    columns["next_state"] = [
        None if end else state(numbers.index(s) % 5)
        for s, end in zip(true["next_state"], true["terminated"], strict=True)
    ]
    if one_of([False, True]):
        columns["episode"] = [f"patient {episode}" for episode in true["episode"]]
    left_out = one_of([(), ("next_state",), ("truncated",), ("next_state", "truncated")])
    columns = {one_of(HEADERS[role]): c for role, c in columns.items() if role not in left_out}
    columns["note"] = [["'til then", 'said "no", twice', "a\nb", "x'"][step % 4] for step in steps]
    orders = {"as played": np.arange(len(steps)), "interleaved": np.argsort(steps, kind="stable")}
    if clock := one_of([None, *CLOCKS]):
        columns[clock] = list(map(CLOCKS[clock], steps))
        orders["newest first"] = orders["as played"][::-1]
        orders["shuffled"] = np.random.default_rng(seed).permutation(len(steps))
    order, names = orders[one_of(orders)], data.draw(st.permutations(list(columns)))
    columns = {name: [columns[name][row] for row in order] for name in names}

    happened = Counter()
    for s, a, reward, after, end, step in zip(
        *(true[name] for name in ("state", "action", "reward", "next_state", "terminated")),
        steps,
        strict=True,
    ):
        s, after = (state_read(numbers.index(each) % 5) for each in (s, after))
        happened[(s, action_read(a)), "end" if end else after, reward] += 1
        happened["start", s, 0] += step == 0

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        log = Log(in_form(form, columns, Path(folder)), repeats="skip")
        assert not said
        Agent(log, **TERMS).save(saved := Path(folder, "agent.zip"))
        agent = load(saved)
        assert counted(agent) == +happened
        assert agent.learn(log=log).num_timesteps == len(steps)

    asked = []
    certify(log, lambda seen: asked.append(seen) or action_read(0), **TERMS)
    assert set(asked) == {pair[0] for pair, *_ in happened if pair != "start"}
    answers = [agent.predict(seen)[0] for seen in asked[::32]]
    assert set(answers) <= {action_read(a) for a in true["action"]}
    assert agent.probabilities(asked[::32]).tolist() == [
        agent.probabilities(seen).tolist() for seen in asked[::32]
    ]
