import errno
import json
import os
import shlex
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from hf_agents import Agent
from hf_agents._cli.app import main

LEARN = "learn hf/StayAlive-v0 --episodes 5 --json"
COMPARE = "compare hf/StayAlive-v0 --learners uniform --episodes 2 --seeds 1"


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Gives the status, the output and the errors of a command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def outcome(line):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        return stopped.value.code, *capsys.readouterr()

    return outcome


def fill_the_disk(monkeypatch, after):
    allowed = iter(range(after))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)


def test_every_path_expands_a_tilde(call):
    assert call(f"{LEARN} --save=~/a --plot=~/p.png")[0] == 0
    assert call(f"{LEARN} --resume=~/a --save=~draft.zip")[0] == 0
    assert call("play ~/a --steps 1")[0] == call(f"{COMPARE} --out=~/r")[0] == 0
    assert sorted(os.listdir()) == ["home", "~draft.zip"]
    assert set(os.listdir("home")) >= {"a.zip", "p.png", "r"}


def test_links_and_long_names_are_written_and_too_long_a_name_is_refused_first(call):
    Path("latest").symlink_to(long := "a" * 251 + ".zip")
    assert call(f"{LEARN} --save latest")[0] == 0
    assert Agent.load(long).num_episodes == 5
    status, output, errors = call(f"{LEARN} --save a{long}")
    assert (status, output, "too long" in errors) == (2, "", True)


@pytest.mark.filterwarnings("always")
def test_a_failed_save_loses_nothing_else(call, monkeypatch):
    call(f"{LEARN} --save a.zip")
    full = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr("numpy.save", Mock(side_effect=full))
    status, output, errors = call(
        f"{LEARN} --resume a.zip --save a.zip --plot p.png --checkpoint-seconds 1e-9"
    )
    assert (status, json.loads(output)["episodes"]) == (2, 10)
    assert "Learning goes on" in errors
    assert "Error: Cannot write a.zip: No space left" in errors
    assert (sorted(os.listdir()), Agent.load("a.zip").num_episodes) == (["a.zip", "p.png"], 5)


@pytest.mark.filterwarnings("always")
def test_a_comparison_is_printed_though_it_cannot_be_written(call, monkeypatch):
    fill_the_disk(monkeypatch, after=1)
    status, output, errors = call(f"{COMPARE} --out r")
    assert (status, "uniform" in output, "Wrote" in output) == (2, True, False)
    assert "Error: Cannot write r/results.csv" in errors


def test_sigterm_reports_and_saves(call, monkeypatch):
    learn, before = Agent.learn, signal.getsignal(signal.SIGTERM)

    def terminated(*arguments, **options):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)  # Some schedulers signal the process, then its group.
        return learn(*arguments, **options)

    monkeypatch.setattr(Agent, "learn", terminated)
    status, output, _ = call("learn hf/StayAlive-v0 --episodes 1e12 --json --save a")
    report = json.loads(output)
    assert (status, report["stopped_by"]) == (143, "interrupt")
    assert Agent.load("a").num_timesteps == report["timesteps"] > 0
    assert call(COMPARE)[0] == 143
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.mark.parametrize(
    ("flag", "text", "refused"),
    [
        ("--env-kwargs", '{"is_slippery": "False"}', True),
        ("--env-kwargs", '{"is_slippery": false}', False),
        ("--learner-kwargs", '{"deep": [{"is_slippery": "True"}]}', True),
    ],
)
def test_a_quoted_boolean_is_refused(call, flag, text, refused):
    status, _, errors = call(f"learn FrozenLake-v1 --episodes 0 {flag} '{text}'")
    assert status == (2 if refused else 0)
    assert (f"In {flag}, is_slippery is the quoted text" in errors) == refused
