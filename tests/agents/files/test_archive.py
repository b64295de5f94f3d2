import json
import math
import os
import stat
import threading
import zipfile
from collections import Counter, OrderedDict, defaultdict, namedtuple
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hf_agents import Agent, Policy
from hf_agents._files import archive
from hf_agents._learners.baselines.model_free import Uniform
from tests.edits import members_of, write
from tests.support import FIXTURES, ring

SEEDED = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
MARKERS = st.sampled_from(["$array", "$dict", "$tuple", "$float", "$scalar", "$", "0", "nan"])
SCALARS = (
    st.sampled_from(["?", "i1", "u8", "i8", "f2", "f4", "f8"])
    .map(np.dtype)
    .flatmap(arrays.from_dtype)
)
ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | MARKERS | SCALARS
KEYS = MARKERS | ATOMS | st.tuples(ATOMS, ATOMS)
ARRAYS = arrays.arrays(
    arrays.scalar_dtypes() | arrays.array_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=2),
)


def containers(inner):
    dicts = st.dictionaries(KEYS, inner, max_size=3)
    kinds = st.sampled_from([dict, OrderedDict, Counter, lambda d: defaultdict(float, d)])
    lists = st.lists(inner, max_size=3)
    return lists | lists.map(tuple) | dicts | st.builds(lambda kind, d: kind(d), kinds, dicts)


def exactly(value):
    """Equal only for the same types, order and bits."""
    if isinstance(value, dict):
        items = [(exactly(key), exactly(item)) for key, item in value.items()]
        return type(value), getattr(value, "default_factory", None), items
    if isinstance(value, list | tuple):
        return type(value), list(map(exactly, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return type(value), repr(value)


class Keeper(Uniform):
    def __init__(self, task, rng, option=None):
        super().__init__(task, rng)
        self.kept = None

    def state_dict(self):
        return {"kept": self.kept}

    def load_state_dict(self, state):
        self.kept = state["kept"]


def keeping(value):
    agent = Agent(ring(), Keeper)
    agent.learner.kept = value
    return agent


@settings(SEEDED, max_examples=150)
@given(st.recursive(ATOMS | ARRAYS, containers, max_leaves=8))
def test_a_learners_state_and_options_come_back_exactly(tmp_path, value):
    agent = Agent(ring(), Keeper, learner_kwargs={"option": value})
    agent.learner.kept = value
    agent.save(tmp_path / "a.zip")
    Agent.load(tmp_path / "a.zip").save(tmp_path / "a.zip")  # Also through one who lacks the class.
    loaded = Agent.load(tmp_path / "a.zip", learner=Keeper)
    assert (
        exactly(loaded.learner.kept) == exactly(loaded.learner_kwargs["option"]) == exactly(value)
    )
    with zipfile.ZipFile(tmp_path / "a.zip") as file:
        json.loads(file.read("manifest.json"), parse_constant=pytest.fail)


SMALL = st.integers(1, 3)
LEAVES = (
    st.builds(spaces.Discrete, SMALL, start=st.integers(-3, 3))
    | st.builds(spaces.MultiBinary, st.integers(1, 2))
    | st.builds(spaces.MultiDiscrete, st.lists(SMALL, min_size=1, max_size=2))
    | st.builds(
        lambda shape, dtype: spaces.Box(0, 1, shape, dtype),
        st.sampled_from([(), (1,), (1, 2)]),
        st.sampled_from([np.uint8, np.int32, np.int64]),
    )
)
NAMES = [MARKERS, SMALL, SMALL.map(np.int16), st.floats(allow_nan=False), st.tuples(SMALL, MARKERS)]


def nested(inner):
    dicts = st.one_of(st.dictionaries(names, inner, min_size=1, max_size=2) for names in NAMES)
    return dicts.map(spaces.Dict) | st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)


class Noise(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space, self.shown = observations, actions, []
        observations.seed(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], self.np_random.random(), False, False, {}


@settings(SEEDED, max_examples=40)
@given(st.recursive(LEAVES, nested, max_leaves=3), st.recursive(LEAVES, nested, max_leaves=2))
def test_an_agent_of_any_spaces_comes_back(tmp_path, observations, actions):
    env = Noise(observations, actions)
    agent = Agent(env, horizon=3, reward_range=(0, 1), seed=0).learn(episodes=4)
    agent.save(tmp_path / "a")
    agent.policy.save(tmp_path / "p")
    loaded = Agent.load(tmp_path / "a", env)
    assert loaded.certificate() == agent.certificate()
    for policy in (loaded.policy, Policy.load(tmp_path / "p")):
        for seen in env.shown:
            assert np.array_equal(policy.probabilities(seen), agent.policy.probabilities(seen))
        assert exactly(policy.predict(seen, deterministic=True)[0]) == exactly(
            agent.policy.predict(seen, deterministic=True)[0]
        )
    assert loaded.learn(episodes=1).num_episodes == 5


def circular():
    (items := []).append(items)
    return items


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([{1}], r"a set, at .*\['kept'\]\[0\]"),
        ({b"key": 1}, "a bytes"),
        (np.array([None]), "ndarray of object"),
        (np.ma.masked_less([0, 1], 1), "MaskedArray"),
        (np.zeros(1, [(f"field{n}", "i1") for n in range(900)]), "ndarray of void"),
        (np.complex64(1), "complex64"),
        (circular(), "contains itself"),
        ("x" * 10**5, "past the limit"),
        (np.zeros(10**6), "past the limit"),
        ([np.zeros(1)] * 2000, "past the limit"),  # Only with their headers.
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_not_load_is_refused_and_the_old_file_stays(
    tmp_path, monkeypatch, value, message
):
    monkeypatch.setattr(archive, "_MAX_MANIFEST_BYTES", 10**5)
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2 * 10**5)
    keeping("old").save(tmp_path / "a")
    with pytest.raises((TypeError, ValueError), match=message):
        keeping(value).save(tmp_path / "a")
    assert os.listdir(tmp_path) == ["a.zip"]
    assert Agent.load(tmp_path / "a", learner=Keeper).learner.kept == "old"


def test_a_class_that_a_file_cannot_name_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="Point as a plain tuple"):
        keeping(namedtuple("Point", "x y")(1, 2)).save(tmp_path / "a")
    assert Agent.load(tmp_path / "a", learner=Keeper).learner.kept == (1, 2)


def test_version_1_knows_no_later_marker(tmp_path):
    state = {"a": {"$tuple": [1]}, "b": {"$dict": []}, "c": math.inf}
    members = members_of(FIXTURES / "v1" / "agent.zip")
    manifest = json.loads(members["manifest.json"])
    manifest["content"]["learner"] = {"name": "Keeper", "options": {}, "state": {"kept": state}}
    write(tmp_path / "old.zip", {**members, "manifest.json": json.dumps(manifest)})
    assert Agent.load(tmp_path / "old", learner=Keeper).learner.kept == state


@pytest.fixture
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Policy([[0.25, 0.75]])


def is_saved(path):
    return Policy.load(path).probabilities(0).tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    "name",
    ["é" * 125 + ".zip", "n" * 251, "~draft", "-a b\n*.c", ".hidden", os.fsdecode(b"\xff")],
    ids=range(6),
)
def test_any_legal_name_works(policy, name):
    policy.save(name)
    assert is_saved(name)
    assert os.listdir() in ([name], [f"{name}.zip"])


def test_a_link_is_written_through_and_a_mode_is_kept(policy):
    Path("latest").symlink_to("runs/real.zip")
    Policy([[1.0, 0.0]]).save("latest")
    Path("runs/real.zip").chmod(0o640)
    policy.save("latest")
    assert (is_saved("runs/real.zip"), Path("latest").is_symlink()) == (True, True)
    assert stat.S_IMODE(Path("latest").stat().st_mode) == 0o640
    Path("loop.zip").symlink_to("loop.zip")
    with pytest.raises(OSError, match=r"loop\.zip"):
        policy.save("loop.zip")


def test_a_name_without_a_suffix_loads_what_it_saved(policy):
    Policy([[1.0, 0.0]]).save("old.zip")
    Path("old.zip").rename("old")
    Path("notes").write_text("mine")
    for name in ("old", "notes"):
        policy.save(name)
        assert is_saved(name)
    assert Path("notes").read_text() == "mine"


def test_a_pipe_is_written_in_place(policy):
    os.mkfifo("pipe")
    (writer := threading.Thread(target=policy.save, args=["pipe"], daemon=True)).start()
    assert is_saved("pipe")
    writer.join()
    assert (os.listdir(), Path("pipe").is_fifo()) == (["pipe"], True)
