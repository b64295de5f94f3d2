import io
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest

from hf_agents import Agent, Policy, SelfPlay, evaluate, explore
from hf_agents._files import archive
from hf_agents._learners.baselines.model_free import QLearning
from hf_agents._learners.learner import problem_of
from tests.support import FIXTURES, UNIT, model, ring


@pytest.fixture
def saved(tmp_path):
    Agent("FrozenLake-v1", seed=0, **UNIT).learn(episodes=60).save(tmp_path / "lake")
    return tmp_path / "lake.zip"


def table(policy, states=16):
    return np.array([[policy.probabilities(s, h) for s in range(states)] for h in (0, 7, 19, 99)])


def rewritten(path, change):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as file:
        for name, content in {**members, "manifest.json": json.dumps(manifest)}.items():
            file.writestr(name, content)
    return path


def replacing_array(place, array):
    def change(manifest, members):
        np.save(
            buffer := io.BytesIO(),
            array(np.load(io.BytesIO(members[name := place(manifest["content"])["$array"]]))),
        )
        members[name] = buffer.getvalue()

    return change


def test_an_agent_comes_back_exactly(tmp_path):
    agent = Agent(model("FrozenLake-v1"), seed=0, **UNIT).learn(epsilon=0.5)
    agent.save(tmp_path / "new" / "agent.v1")
    agent.policy.save(tmp_path / "policy")
    loaded, alone = Agent.load(str(tmp_path / "new" / "agent.v1")), Policy.load(tmp_path / "policy")
    assert loaded.certificate() == agent.certificate()
    assert (loaded.num_timesteps, loaded.get_env()) == (agent.num_timesteps, None)
    for policy in (loaded.policy, alone):
        assert np.array_equal(table(policy), table(agent.policy))
        assert np.array_equal(policy.predict(np.arange(16))[0], agent.predict(np.arange(16))[0])


def test_self_play_comes_back_exactly(tmp_path):
    agent = SelfPlay(game := model("hf/RandomGame-v0"), seed=0).learn(episodes=200)
    agent.save(tmp_path / "game")
    loaded = SelfPlay.load(tmp_path / "game", game)
    assert loaded.certificate() == agent.certificate()
    for player, policy in agent.policy.items():
        assert np.array_equal(table(loaded.policy[player], 5), table(policy, 5))
    assert loaded.learn(episodes=5).num_episodes == 205


@pytest.mark.parametrize("origin", ["loaded", "explored", "reconnected", "reseeded"])
def test_earlier_samples_are_never_drawn_again(origin, tmp_path):
    """Replaying a seed would count the same samples twice, and so narrow the certificate falsely."""
    draws = []

    def noisy():
        env = ring(reward=lambda *_: draws.append(env.np_random.random()) or 0)
        return env

    if origin == "explored":
        agent = Agent(noisy(), seed=0, exploration=explore(noisy(), epsilon=0.5, seed=0))
    elif origin == "reseeded":
        agent = Agent(noisy(), seed=0)
        for _ in range(2):
            agent.env.reset(seed=0)
            agent.learn(30)
    else:
        (agent := Agent(noisy(), seed=0).learn(30)).save(tmp_path / "agent")
        agent = Agent.load(tmp_path / "agent") if origin == "loaded" else agent
        agent.set_env(noisy())
    if origin != "reseeded":
        del draws[agent.learner.task.visits.sum() :]  # The check of the environment counts nothing.
    agent.learn(30)
    assert len(set(draws)) == len(draws) >= 60


def test_a_users_learner_is_never_imported(tmp_path):
    class Mine(QLearning):
        pass

    agent = Agent(ring(), Mine, reward_range=(0, 1), seed=0).learn(200)
    agent.save(tmp_path / "mine")
    without_class = Agent.load(tmp_path / "mine", ring())
    assert without_class.certificate() == agent.certificate()
    with pytest.raises(ValueError, match="learner=Mine"):
        without_class.learn(5)
    without_class.save(tmp_path / "again")
    resumed = Agent.load(tmp_path / "again", ring(), learner=Mine)
    assert np.array_equal(resumed.learner._q, agent.learner._q)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(version=archive.VERSION + 1), "Upgrade hf-agents"),
        (lambda manifest, _: manifest.update(format="other"), "not saved by hf-agents"),
        (lambda manifest, _: manifest.update(kind="SelfPlay"), "SelfPlay.load"),
        (lambda manifest, _: manifest["content"].pop("counts"), "damaged"),
        (replacing_array(lambda c: c["counts"]["pair"], lambda a: a + 999), "counts do not match"),
        (
            replacing_array(lambda c: c["policies"][0]["choices"], lambda a: a + 9),
            "policy is inconsistent",
        ),
        (
            replacing_array(lambda c: c["counts"]["pair"], lambda a: a.astype(object)),
            "allow_pickle",
        ),
    ],
)
def test_strange_files_are_refused(saved, change, message):
    with pytest.raises(ValueError, match=message):
        Agent.load(rewritten(saved, change))


def test_truncated_foreign_and_oversized_files_are_refused(saved, monkeypatch):
    whole = saved.read_bytes()
    np.savez(foreign := io.BytesIO(), data=[1])
    for content in (b"", whole[:-30], whole[:200] + bytes(50) + whole[250:], foreign.getvalue()):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, truncated"):
            Agent.load(saved)
    saved.write_bytes(whole)
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="past the limit"):
        Agent.load(saved)


def test_a_sound_file_is_not_called_damaged_when_memory_runs_out(saved, monkeypatch):
    monkeypatch.setattr(np.lib.format, "read_array", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(ValueError, match=r"lake\.zip needs more memory") as refusal:
        Agent.load(saved)
    assert "is damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Taxi-v4", "observation spaces"),
        (
            gym.make("FrozenLake-v1", is_slippery=False),
            "transitions, rewards or start states differ",
        ),
        (gym.make("FrozenLake-v1", max_episode_steps=50), "time limit"),
        (None, "no environment"),
    ],
)
def test_another_environment_is_refused(saved, env, message):
    with pytest.raises(ValueError, match=message):
        Agent.load(saved, env).learn(1)


def test_other_options_are_refused_where_the_model_is_unknown():
    agent = Agent("Blackjack-v1", horizon=21)
    agent.set_env(gym.make("Blackjack-v1", max_episode_steps=30))
    with pytest.raises(ValueError, match="its natural is True, not False"):
        agent.set_env(gym.make("Blackjack-v1", natural=True))


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before, agent = saved.read_bytes(), Agent.load(saved)
    monkeypatch.setattr(np, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        agent.save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


# The first now uses that all its states were found. The second bets less on its old grid of stakes.
MOVED_BOUNDS = {
    ("v1", "model_free"): [0.0041101122571944385, 98.91961891896165],
    ("v2", "agent"): [0.6232936698943377, 0.9435502049214555],
}


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4"])
def test_files_of_every_format_still_open(version):
    """The fixtures are never regenerated: they stand for what users have saved."""
    expected = json.loads((FIXTURES / version / "expected.json").read_text())
    policy = Policy.load(FIXTURES / version / "policy.zip")
    assert evaluate(model("FrozenLake-v1"), policy) == pytest.approx(expected.pop("policy"))
    for name, facts in expected.items():
        cls = SelfPlay if facts["game"] else Agent
        agent = cls.load(FIXTURES / version / f"{name}.zip", facts["env"])
        assert agent.learner.task.visits.sum() == agent.num_timesteps == facts["timesteps"]
        player = {"player": facts["player"]} if facts["game"] else {}
        assert (
            agent.probabilities(facts["observation"], **player).tolist() == facts["probabilities"]
        )
        if facts["bounds"]:
            bounds = MOVED_BOUNDS.get((version, name), facts["bounds"])
            assert [agent.certificate().lower, agent.certificate().upper] == pytest.approx(bounds)
        if "cost_upper" in facts:
            assert agent.certificate().cost_upper == pytest.approx(facts["cost_upper"])
        if "improvement_lower" in facts:
            least = agent.report().figures["improvement_lower"]
            assert least == pytest.approx(facts["improvement_lower"])
        if facts["env"]:  # One that learned from a log has none to go on with.
            assert agent.learn(20).num_timesteps == facts["timesteps"] + 20


@pytest.mark.parametrize(
    ("file", "unspent"), [("v1/agent", "rollouts"), ("v2/logged", "frequencies")]
)
def test_an_earlier_agent_spends_its_delta_only_once(file, unspent, tmp_path):
    Agent.load(FIXTURES / f"{file}.zip").save(tmp_path / "agent")
    split = problem_of(Agent.load(tmp_path / "agent").learner.task).split
    assert getattr(split, unspent) == 0 and sum(split) == pytest.approx(1)


def test_an_agent_from_before_shared_samples_resumes_with_the_plain_table():
    agent = Agent.load(FIXTURES / "blackjack-v3.zip", "Blackjack-v1").learn(300)
    with pytest.raises(ValueError, match="plain table"):
        agent.structure()


def test_rollouts_without_stakes_get_no_second_bet():
    agent = Agent.load(FIXTURES / "v2/agent.zip", "FrozenLake-v1")
    earlier = [each for each in problem_of(agent.learner.task).data.rollouts if each.episodes]
    before = [(each.episodes, 0) for each in earlier]
    agent.learn(epsilon=0.2)
    assert before and [(each.episodes, each.reward.highest_stake) for each in earlier] == before
