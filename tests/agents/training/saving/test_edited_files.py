import json
import random
import re

import pytest

from hf_agents import Agent, Policy, SelfPlay, StateLimitError, load
from tests.edits import edits, members_of, write
from tests.support import FIXTURES

VERSION_1 = FIXTURES / "v1"
FACTS = json.loads((VERSION_1 / "expected.json").read_text())
# What a well-formed file can still say of its environment, which only that can contradict.
DISAGREEMENTS = "does not match the one|time limit|cannot import|_range|max_states|came with"


def some_edits(path, count):
    found = list(edits(members_of(path)))
    return random.Random(0).sample(found, min(count, len(found)))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("kind", [Agent, SelfPlay, Policy])
def test_any_edit_is_refused_by_name(tmp_path, kind):
    cls, env = (SelfPlay, "hf/StayAliveDuel-v0") if kind is SelfPlay else (Agent, "hf/DeepSea-v0")
    agent = cls(env, seed=0).learn(50)
    (agent.policy if kind is Policy else agent).save(path := tmp_path / "mine.zip")
    write(path, dict(reversed(members_of(path).items())))
    assert isinstance(kind.load(path), kind)  # Zipping it anew is no edit.
    for what, members in some_edits(path, 300):
        write(path, members)
        try:
            outcome = kind.load(path)
        except ValueError as error:
            outcome = error
        assert "mine.zip" in str(outcome), what


def test_any_changed_byte_is_refused_by_name_or_is_harmless(tmp_path):
    Policy([[0.25, 0.75]]).save(path := tmp_path / "mine.zip")
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert Policy.load(path).probabilities(0).tolist() == [0.25, 0.75]
        except ValueError as error:
            assert "mine.zip" in str(error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["self_play", "staged", "model_free", "endless"])
def test_an_edited_file_of_version_1_is_refused_by_name_or_works(tmp_path, name):
    refused, facts = 0, FACTS[name]
    for what, members in some_edits(VERSION_1 / f"{name}.zip", 120):
        write(path := tmp_path / "mine.zip", members)
        try:
            agent = load(path)
        except ValueError as error:
            assert "mine.zip" in str(error), what
            refused += 1
            continue
        try:
            agent.set_env(facts["env"])
            before = agent.num_timesteps
            assert agent.learn(10).report().figures["timesteps"] == before + 10, what
            agent.save(path)
        except (ValueError, StateLimitError) as error:
            assert re.search(DISAGREEMENTS, str(error)), what
    assert 60 < refused < 120
