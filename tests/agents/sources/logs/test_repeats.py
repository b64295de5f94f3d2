"""Episodes that may have been counted are refused, and nothing is dropped because of its outcome."""

import numpy as np
import pytest

from hf_agents import Agent, Log, certify, load
from tests.agents.sources.logs.samples import TERMS, small, where, without, written

pytestmark = pytest.mark.filterwarnings("error")

TASK, COLUMNS = small(episodes=400)
MORE = TASK.log(TASK.uniform, 100, 400)
GROWN = {name: np.append(COLUMNS[name], MORE[name]) for name in MORE}


def batch(rng, states, actions, chance):
    rewards = rng.random(len(actions)) < chance
    return {"state": states, "action": actions, "reward": rewards, "terminated": [1] * len(actions)}


@pytest.mark.parametrize(
    "copy",
    [
        COLUMNS,
        without(COLUMNS, "episode", "next_state"),
        {**COLUMNS, "episode": 999 - COLUMNS["episode"]},
        where(COLUMNS, COLUMNS["episode"] % 3 == 0),
        without(where(COLUMNS, COLUMNS["state"].argsort()), "episode"),
    ],
)
def test_no_episode_is_counted_twice(copy, tmp_path):
    Agent(COLUMNS, **TERMS).save(tmp_path / "agent")
    agent, file = load(tmp_path / "agent"), written(tmp_path / "log.csv", copy)
    before = agent.certificate()
    with pytest.raises(ValueError, match=r'repeats="skip".*repeats="count"'):
        agent.learn(log=file)
    assert agent.learn(log=Log(file, repeats="skip")).certificate() == before
    counted = agent.learn(log=Log(file, repeats="count")).num_timesteps
    assert counted == len(COLUMNS["state"]) + len(copy["state"])


@pytest.mark.parametrize("unnamed", [(), ("episode",)])
def test_of_a_log_that_has_grown_only_the_new_part_need_count(unnamed):
    agent, grown = Agent(without(COLUMNS, *unnamed), **TERMS), without(GROWN, *unnamed)
    with pytest.raises(ValueError, match="repeats"):
        agent.learn(log=grown)
    agent.learn(log=Log(grown, repeats="skip"))
    assert (agent.num_episodes, agent.num_timesteps) == (500, len(GROWN["state"]))


@pytest.mark.parametrize("name", [int, "patient {}".format])
def test_numbers_that_recur_are_refused_whatever_their_outcomes(name):
    first, fresh = (
        {**columns, "episode": list(map(name, columns["episode"]))}
        for columns in (COLUMNS, TASK.log(TASK.uniform, 100, 399))
    )
    agent = Agent(first, **TERMS)
    with pytest.raises(ValueError, match="numbers of 1 of the log's episodes"):
        agent.learn(log=fresh)
    assert agent.learn(log=Log(fresh, repeats="skip")).num_episodes == 499


def test_the_positions_of_a_log_with_no_numbers_are_no_numbers(tmp_path):
    Agent(without(TASK.log(TASK.uniform, 50), "episode"), **TERMS).save(tmp_path / "agent")
    agent = load(tmp_path / "agent").learn(log=COLUMNS)
    assert agent.learn(log=without(MORE, "episode")).num_episodes == 550


ROSTER = np.random.default_rng(1).integers(4, size=(2, 100))


@pytest.mark.parametrize(
    ("states", "actions", "chance"),
    [
        ([0] * 6, [0, 1] * 3, 0.5),
        ([0] * 400, [0] * 200 + [1] * 200, 0.002),
        (np.arange(200) // 2, [0, 1] * 100, 0.003),
        (np.arange(80) // 40, [0, 1] * 40, np.repeat([0.01, 0.99], 40)),
        (*ROSTER, 0.005),
    ],
)
def test_batches_that_are_equal_by_chance_all_count(states, actions, chance):
    rng = np.random.default_rng(0)
    batches = [batch(rng, states, actions, chance) for _ in range(30)]
    assert len({each["reward"].tobytes() for each in batches}) < 30
    agent = Agent(batches[0])
    for each in batches[1:]:
        agent.learn(log=Log(each, repeats="skip"))
    assert agent.num_episodes == 30 * len(actions)


def test_a_copy_shows_by_its_outcomes_or_by_its_random_choices():
    rng = np.random.default_rng(0)
    coins = batch(rng, [0] * 100, [0, 1] * 50, 0.5)
    amounts = {**batch(rng, range(30), [0] * 30, 0), "reward": rng.random(30)}
    sure = batch(rng, *ROSTER, ROSTER[0] > ROSTER[1])
    for columns in (coins, amounts, sure):
        with pytest.raises(ValueError, match="equal those of an earlier log"):
            Agent(columns).learn(log=columns)


def test_a_policy_is_fixed_in_advance_of_other_episodes_with_the_same_numbers():
    agent, fresh = Agent(COLUMNS, **TERMS), TASK.log(TASK.uniform, 400)
    found = certify(fresh, agent, fixed_in_advance=True, **TERMS)
    assert found.lower <= TASK.value(TASK.table(agent)) <= found.upper
    for seen in (GROWN, {**COLUMNS, "episode": 999 - COLUMNS["episode"]}):
        with pytest.raises(ValueError, match="learned from this log"):
            certify(seen, agent, fixed_in_advance=True, **TERMS)


def test_any_other_word_for_repeats_is_refused():
    with pytest.raises(ValueError, match='"skip" or "count"'):
        Log(COLUMNS, repeats="drop")
