import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hf_agents import Agent
from hf_agents._agents.base import agent_state
from hf_agents._display.text import outward
from tests.support import ROOT

FIELDS = """episodes timesteps seconds lower upper gap delta
policy_value optimal_value duality_gap stopped_by"""


def test_learn_reports_in_words_and_plots(run):
    output = run("learn hf/StayAlive-v0 --epsilon 0.1 --seed 0 --plot out/bounds.png")
    assert 0 < float(output.split("the policy is within ")[1].split()[0]) <= 0.1
    assert "the policy's value is 1.0000 and the optimum is 1.0000" in output
    assert Path("out/bounds.png").read_bytes().startswith(b"\x89PNG")


def test_json_has_every_field(run):
    report = json.loads(run("learn Taxi-v4 --steps 1e2 --seed 0 --json"))
    always = [name for name in report if not name.startswith("stateless")]
    assert always == [*FIELDS.split(), "estimate", "estimate_low", "estimate_high"]
    assert (report["timesteps"], report["duality_gap"], report["stopped_by"]) == (
        100,
        None,
        "steps",
    )
    game = json.loads(
        run("""self-play hf/MatrixGame-v0 --env-kwargs '{"horizon": 2}' --epsilon 1 --json""")
    )
    assert game["lower"] <= game["optimal_value"] <= game["upper"]
    assert game["duality_gap"] <= game["gap"] <= 1


def test_bounds_are_rounded_outward():
    assert (outward(0.12349, -1), outward(0.12341, 1), outward(-1e-9, 1)) == (
        "0.1234",
        "0.1235",
        "0.0000",
    )


def test_save_resume_and_play(run):
    run("learn Taxi-v4 --reward-range -10 20 --episodes 50 --save taxi.zip --seed 0")
    assert "Stopped after 100 episodes" in run(
        "learn Taxi-v4 --resume taxi.zip --episodes 50 --save taxi.zip"
    )
    shown = run("play taxi.zip --seed 0 --episodes 2")
    assert "+---------+" in shown
    assert shown.count("reward 20") == 2
    assert "cannot change" in run("learn Taxi-v4 --resume taxi.zip --episodes 1 --horizon 9", 2)
    assert "does not match" in run("learn FrozenLake-v1 --resume taxi.zip --episodes 1", 2)


def test_games_and_stretched_models_are_made_again_from_the_file(run):
    run("self-play classic/tictactoe-v3 --horizon 9 --reward-range -1 1 --episodes 20 --save game")
    assert "Episode 1: return" in run("play game")
    run("self-play hf/StayAliveDuel-v0 --stretch 1e6 --episodes 20 --save duel")
    assert (
        json.loads(run("self-play hf/StayAliveDuel-v0 --resume duel --episodes 20 --json"))[
            "timesteps"
        ]
        > 1e7
    )
    assert "both alive" in run("play duel --steps 3")


def test_play_imports_nothing_that_a_file_names(run):
    agent = Agent("FrozenLake-v1")
    agent_state(agent).env_identity.recipe["id"] = "this:FrozenLake-v1"
    agent.save("strange")
    assert "Pass --env" in run("play strange", 2)
    assert "Episode 1" in run("play strange --env FrozenLake-v1")


def test_staged_and_endless_learners(run):
    assert "evaluate" in run("learn hf/StayAlive-v0 --learner mdp-full --epsilon 0.3")
    assert "against the optimal 0.8572" in run(
        "learn hf/EndlessRiverSwim-v0 --learner ebf --steps 1e4"
    )


def test_inspect(run):
    facts = json.loads(run("inspect hf/StayAlive-v0 --json"))
    assert (
        facts["total_boundedness"],
        facts["expected_boundedness"],
        facts["good_conditioned"],
    ) == (False, True, True)
    assert "--value-range: 0.0000 1.0000" in run("inspect hf/StayAlive-v0")
    assert "2 by 2" in run("inspect hf/StayAliveDuel-v0")
    assert "Diameter: 10" in run("inspect hf/RemoteCorner-v0")


def test_compare_takes_a_users_class(run):
    Path("my_learner.py").write_text((ROOT / "examples" / "own_learner.py").read_text())
    output = run(
        "compare hf/StayAlive-v0 hf/DeepSea-v0 --learners psrl my_learner:Explorer "
        "--episodes 5 --seeds 2 --out r"
    )
    assert output.count("Explorer") == 2
    assert Path("r/results.csv").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn CartPole-v1 --learner psrl --episodes 1", "DiscretizeObservation"),
        ("learn Nope-v0 --episodes 1", "Cannot make"),
        ("learn Taxi-v4 --episodes many", "episodes must be"),
        ("learn Taxi-v4 --episodes 1 --env-kwargs {is_rainy:True}", "JSON object"),
        ("""learn Taxi-v4 --episodes 1 --env-kwargs '{"wet": 1}'""", "does not take"),
        ("""learn hf/DeepSea-v0 --episodes 1 --env-kwargs '{"wet": 1}'""", "It takes: size"),
        ("learn Taxi-v4 --episodes 1 --reward-range 0 1", "outside reward_range"),
        ("learn Blackjack-v1 --horizon 9 --episodes 1 --plot a.png", "Declare reward_range"),
        ("learn FrozenLake-v1 --episodes 1e12 --plot a.docx", "Cannot draw"),
        ("learn FrozenLake-v1 --episodes 1e12 --save /dev/null/a.zip", "Cannot write"),
        ("learn FrozenLake-v1 --episodes 1 --stretch 1e12", "past the limit"),
        ("learn Blackjack-v1 --episodes 1 --stretch 10", "known model"),
        ("learn FrozenLake-v1 --episodes 1 --resume missing.zip", "No such file"),
        (
            "self-play classic/connect_four-v3 --horizon 42 --episodes 99 --max-states 50",
            "max_states",
        ),
        ("self-play FrozenLake-v1 --episodes 1", "hf-agents learn"),
        ("inspect Blackjack-v1", "does not expose"),
    ],
)
def test_bad_input_exits_with_2(run, line, message):
    assert message in run(line, 2)


def test_ctrl_c_reports_and_saves(tmp_path):
    line = "learn FrozenLake-v1 --value-range 0 1 --epsilon 0.001 --json --save lake"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [sys.executable, "-m", "hf_agents", *line.split()], preexec_fn=heed_interrupts, **pipes
    ) as process:
        assert "gap" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=200)
    report = json.loads(output)
    assert (process.returncode, report["stopped_by"], "Traceback" in errors) == (
        130,
        "interrupt",
        False,
    )
    assert Agent.load(tmp_path / "lake").certificate().gap == report["gap"]


def test_the_commands_load_without_matplotlib():
    script = "import sys, hf_agents._cli.app; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_no_output_takes_the_place_of_another(run):
    line = "learn hf/StayAlive-v0 --episodes 5"
    assert "its own file" in run(f"{line} --save same.png --plot ./same.png", 2)
    assert "is a folder" in run(f"{line} --save .", 2)


def test_the_first_learner_may_follow_an_equals_sign(run):
    table = run("compare hf/StayAlive-v0 --learners=psrl uniform --episodes 2 --seeds 1")
    assert "psrl" in table
    assert "uniform" in table


def test_declarations_are_flags_and_a_run_that_stops_short_says_why(run):
    line = "self-play classic/rps-v2 --reward-range -1 1 --epsilon 0.01 --episodes 30 --seed 0"
    assert "outcomes never seen" in run(f"{line} --return-range -15 15 --save rps")
    exact = json.loads(
        run(f"{line} --resume rps --deterministic-steps --min-probability 1/1 --json")
    )
    assert exact["gap"] < 1e-9
    assert "The gap is" not in run(f"{line} --resume rps --min-probability 1")
