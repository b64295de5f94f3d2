"""The recipes in the docs, held to what is known of their environments."""

import re

import pytest

from hf_agents import SelfPlay
from tests.support import ROOT

DOCS = ROOT / "docs"
PAGE = "".join((DOCS / name).read_text("utf-8") for name in ("environments.md", "safety.md"))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def recipe(package):
    [code] = [
        code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if package in code
    ]
    exec(code, variables := {})
    return variables


def test_sepsis_is_treated_with_admissible_actions():
    agent = recipe("icu_sepsis")["sepsis"]
    assert agent.certificate().lower <= 0.875 <= agent.certificate().upper
    core = agent.env.unwrapped
    for _ in range(20):
        state, info = core.reset()
        mask = [action in info["admissible_actions"] for action in range(25)]
        assert mask[agent.predict(state, action_masks=mask)[0]]
    assert len(agent.learner.task.visits) <= sum(map(len, core.dynamics["admissible_actions"]))


def test_minigrids_goal_is_reached():
    assert sum(reward for *_, reward in recipe("minigrid")["walker"].play()) > 0.9


def test_masas_bridge_is_crossed_safely():
    walker = recipe("masa")["walker"]
    assert walker.certificate().safe
    assert walker.estimate().low > 0.9


def test_openspiel():
    found = recipe("shimmy")
    assert 0 < found["nim"].certificate().lower <= 1 <= found["nim"].certificate().upper
    assert 5 <= len(list(found["crosses"].play())) - 1 <= 9
    for name, message in (("liars_dice", "hidden information"), ("matrix_rps", "move at once")):
        with pytest.raises(ValueError, match=message):
            SelfPlay(found["OpenSpielCompatibilityV0"](game_name=name), horizon=1)
