"""`hf-agents show`, and a person's game against a saved agent."""

import csv
import io
import sys
from pathlib import Path

import numpy as np

from hf_agents import Agent, SelfPlay
from tests.support import UNIT


def test_show_prints_draws_and_writes(run):
    agent = Agent("FrozenLake-v1", seed=0, **UNIT).learn(episodes=100)
    agent.save("lake")
    agent.policy.save("policy")
    output = run("show lake --step 9e1 --plot out/lake.SVG --csv out/lake.csv")
    assert str(agent.table(90)) in output and "Certificate" in output
    assert "<svg" in Path("out/lake.SVG").read_text("utf-8")
    rows = csv.DictReader(Path("out/lake.csv").read_text("utf-8").splitlines())
    assert [float(row["upper"]) for row in rows] == agent.table(90)["upper"].tolist()
    assert str(agent.policy.table()) in run("show policy.zip --plot p.png --shape 4 4")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_show_refuses_before_it_writes(run):
    Agent("FrozenLake-v1", seed=0).learn(episodes=5).save("lake")
    Path("notes.zip").write_text("no archive")
    saved = Path("lake.zip").read_bytes()
    for line, cause in [
        ("lake --csv lake.zip", "named twice"),
        ("lake --csv a.png --plot a.png", "named twice"),
        ("lake --plot a.doc", "Cannot draw"),
        ("lake --step 100 --csv a.csv", "no step 100"),
        ("lake --shape 4 4", "Add --plot"),
        ("notes.zip", "damaged"),
        ("absent", "No such file"),
    ]:
        assert cause in run(f"show {line}", 2)
    assert Path("lake.zip").read_bytes() == saved and not list(Path().glob("a.*"))


def test_a_person_plays_a_saved_game(run, monkeypatch):
    SelfPlay("classic/tictactoe-v3", horizon=9, seed=0).learn(episodes=30).save("game")
    for player in ("player_1", "PLAYER_2"):
        monkeypatch.setattr(sys, "stdin", io.StringIO("nine\n" + "0\n1\n2\n3\n4\n5\n6\n7\n8\n"))
        output = run(f"play game --as {player} --seed 0")
        assert "'nine' is not a legal move" in output and "You are X" in output
        board = np.array([line.split()[:3] for line in output.splitlines()[-5:-2]])
        lines = {"".join(line) for line in (*board, *board.T, np.diag(board), np.diag(board[::-1]))}
        verdict = "You win: 1 to" if "XXX" in lines else "You lose" if "OOO" in lines else "A draw"
        assert output.splitlines()[-1].startswith(verdict)
    monkeypatch.setattr(sys, "stdin", io.StringIO("4\n"))
    assert run("play game --as player_1").endswith("You left the game.\n")
    assert "player_1 or player_2" in run("play game --as white", 2)
    SelfPlay("classic/rps-v2", seed=0).learn(episodes=2).save("rps")
    assert "take turns" in run("play rps --as player_0", 2)
