"""Where episodes end and begin in a log that does not say, and the objective that follows."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pytest

from hf_agents import Agent, Log, certify, estimate, load
from hf_agents._sources.logs.log import log_content
from tests.agents.sources.logs.samples import TERMS, counted, small, where, without

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = "episode", "state", "action", "reward", "next_state", "terminated", "truncated"


def table(rows):
    return {
        name: np.array(column) for name, column in zip(NAMES, zip(*rows, strict=True), strict=False)
    }


def played(step, episodes, limit=lambda rng: math.inf, start=lambda rng: 0):
    """A log of random play. `step` returns the next state, the reward and whether that is an end."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        state, most = start(rng), limit(rng)
        for length in itertools.count(1):
            after, reward, ended = step(state, action := rng.integers(2), rng)
            rows.append(
                (episode, state, action, reward, after, ended, length == most and not ended)
            )
            state = after
            if ended or length == most:
                break
    return table(rows)


def game(state, action, rng):
    """The state spells the moves so far, so most of the final ones are met only once."""
    after = 4 * state + 1 + 2 * action + rng.integers(2)
    return after, float(after > 85 and after % 3 == 0), after > 85


def walk(state, action, rng):
    return state + 2 * action - 1, float(action), False


def asset(state, action, rng):
    """Keeping pays 1 and ends with chance 0.1, so it is worth 10. Selling pays 3."""
    return 0, 1 + 2 * action, bool(action or rng.random() < 0.1)


def ends_in(source, **options):
    return set(log_content(Log(source, **options))[0].terminal_states)


@pytest.mark.parametrize("unnamed", [(), ("episode",)])
@pytest.mark.parametrize("starts", [[0], [1, 2, 3]])
def test_a_game_with_no_flag_is_read_as_with_one(unnamed, starts):
    flagged = played(game, 400, start=lambda rng: rng.choice(starts))
    flagged = {
        name: np.r_[column, column[flagged["episode"] == 0]] for name, column in flagged.items()
    }
    flagged["episode"] = np.cumsum(flagged["terminated"]) - flagged["terminated"]
    log = Log(without(flagged, "terminated", "truncated", *unnamed))
    assert "With no flag, episodes end on entering" in log.reading
    assert counted(Agent(log)) == counted(Agent(flagged))


def test_in_a_shuffled_log_only_a_state_that_is_entered_often_is_an_end():
    columns = without(small(episodes=200)[1], "episode", "terminated", "truncated")
    columns["next_state"][columns["reward"].argmin()] = 99
    columns = where(columns, np.random.default_rng(0).permutation(len(columns["state"])))
    columns["state"][columns["next_state"].argmax() + 1] = columns["state"][0]
    assert ends_in(columns) == {small()[0].goal}
    assert ends_in(columns, columns={"terminated": False}) == set()


def test_a_rare_state_before_a_gap_is_missing_data():
    columns = without(played(game, 300), "episode", "terminated", "truncated")
    once = [s for s in range(21, 85) if (columns["state"] == s).sum() == 1]
    first = columns["state"].tolist().index(once[0])
    gap = where(columns, np.delete(np.arange(len(columns["state"])), [first, first + 1, first + 2]))
    assert once[0] not in ends_in(gap)
    assert len(ends_in(gap)) > 100


def test_the_outcomes_of_a_trial_are_its_ends():
    trial = table([(n, "ill", n % 2, n % 2, ["dead", "cured"][n % 2]) for n in range(40)])
    assert ends_in(trial) == ends_in(without(trial, "episode")) == {"dead", "cured"}


def test_one_unfinished_game_hides_no_end():
    columns = without(played(game, 300), "episode", "terminated", "truncated")
    unfinished = where(columns, np.r_[:2, : len(columns["state"])])
    assert ends_in(unfinished) == ends_in(columns)


@pytest.mark.parametrize("limit", [lambda rng: 4, lambda rng: rng.integers(3, 9)])
def test_a_state_that_only_cuts_reach_is_no_end(limit):
    columns = played(walk, 200, limit)
    assert set(columns["next_state"]) - set(columns["state"])
    assert ends_in(without(columns, "episode", "terminated", "truncated")) == set()
    assert ends_in(without(columns, "terminated")) == set()
    with pytest.raises(ValueError, match="its end or a cut"):
        Log(without(columns, "terminated", "truncated"))


def test_episodes_of_one_length_show_a_time_limit_where_states_recur():
    def wander(state, action, rng):
        return (rng.integers(2), 0, False) if next(steps) % 3 else (rng.integers(2, 999), 0, False)

    steps = itertools.count(1)
    columns = played(wander, 30, lambda rng: 3)
    assert ends_in(without(columns, "episode", "terminated", "truncated")) == set()


def test_ends_are_found_beside_cuts_at_a_time_limit():
    columns = small(cut=4)[1]
    flagless = without(columns, "terminated", "truncated")
    assert counted(Agent(flagless, **TERMS)) == counted(Agent(columns, **TERMS))


def test_a_state_that_an_earlier_log_left_is_no_end():
    columns = played(game, 100)
    shorter = without(where(columns, columns["state"] == 0), "episode", "terminated", "truncated")
    agent = Agent(columns)
    with pytest.raises(ValueError, match="has seen play go on"):
        agent.learn(log=shorter)
    assert agent.num_episodes == 100


def test_a_name_for_the_end_need_not_be_an_observation():
    columns = {"s": [0, 1] * 9, "a": [2, 1] * 9, "r": [0] * 18, "sp": [1, "hole"] * 9}
    assert Agent("FrozenLake-v1").learn(log=columns).num_episodes == 9


def test_where_no_state_recurs_the_horizon_is_the_longest_path(tmp_path):
    rows = [
        (0, "a", 0, 1, "b", 0),
        (0, "b", 0, 0, "-", 1),
        (1, "b", 1, 1, "c", 0),
        (1, "c", 0, 1, "-", 1),
    ]
    Agent(Log(table(rows), initial="a")).save(tmp_path / "agent")
    agent = load(tmp_path / "agent")
    assert "the horizon is its longest path: 3 steps" in str(agent.report())
    assert agent.horizon == 3
    with pytest.raises(ValueError, match="horizon of 3 from its first log"):
        agent.learn(log=table([(2, "a", 0, 0, "a", step == 3) for step in range(4)]))


def test_where_every_episode_terminated_the_value_is_the_total():
    columns, keep = played(asset, 3000), {0: 0}
    assert np.bincount(columns["episode"]).max() < 15
    found = estimate(columns, keep)
    assert found == estimate(columns, keep, horizon=math.inf)
    assert found.low < 10 < found.high
    agent = Agent(columns, reward_range=(0, 3), value_range=(0, 30))
    assert agent.certificate().lower < 10 < agent.certificate().upper
    assert "total until the end. If a bound is infinite, pass horizon=" in str(agent.report())
    with pytest.warns(UserWarning, match="pass horizon="):
        assert certify(columns, keep, reward_range=(0, 3)).upper == math.inf
    assert certify(columns, keep, horizon=50, reward_range=(0, 3)).upper < math.inf


def test_a_time_limit_is_the_horizon_and_other_cuts_need_an_objective():
    limited = played(asset, 500, lambda rng: 3)
    for columns in (limited, where(limited, slice(np.flatnonzero(limited["truncated"])[-1]))):
        assert "the log's time limit: 3 steps" in str(Agent(columns).report())
    with pytest.raises(ValueError, match=r"no one time limit shows.* gamma .* horizon"):
        Agent(played(asset, 500, lambda rng: rng.integers(1, 4)))


def from_vector_env(name, copies, mode="NextStep", **options):
    """A log of every step, and flags for the rows that are real steps."""
    env = gym.make_vec(name, copies, "sync", {"autoreset_mode": mode}, **options)
    rng, rows, real = np.random.default_rng(0), [], []
    states, episodes, over = env.reset(seed=0)[0], np.arange(copies), np.zeros(copies, bool)
    for _ in range(1300):
        actions = rng.integers(env.single_action_space.n, size=copies)
        after, rewards, ended, cut, _ = env.step(actions)
        rows += zip(episodes, states, actions, rewards, after, ended, cut, strict=True)
        real += list(~over | (mode == "SameStep"))
        states, over = after, ended | cut
        episodes = episodes + copies * over
    return table(rows), np.array(real)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("unnamed", [(), ("episode",)])
def test_rows_that_only_reset_are_left_out(copies, unnamed):
    columns, real = from_vector_env("FrozenLake-v1", copies)
    columns = without(columns, *unnamed)
    log, clean = Log(columns), Log(where(columns, real))
    assert "only resets" in log.reading and "only resets" not in clean.reading
    assert counted(Agent(log, gamma=0.9)) == counted(Agent(clean, gamma=0.9))


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_rows_that_may_only_reset_are_refused(name):
    columns, real = from_vector_env(name, 2, max_episode_steps=5)
    with pytest.raises(ValueError, match=r"'autoreset': True.*'autoreset': False"):
        Log(columns)
    assert len(Log(columns, columns={"autoreset": True})) == real.sum()
    assert len(Log(columns, columns={"autoreset": False})) == len(real)
    by_episode = where(columns, columns["episode"].argsort(kind="stable"))
    for hidden in (without(columns, "next_state"), by_episode):
        with pytest.raises(ValueError, match="may only reset a vector environment"):
            Log(hidden)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4"])
def test_an_end_that_shows_the_next_start_loses_no_row(name):
    columns, real = from_vector_env(name, 2, "SameStep", max_episode_steps=9)
    assert len(Log(columns)) == len(Log(without(columns, "next_state"))) == len(real)


def test_nor_does_a_start_that_pays_nothing_and_never_recurs():
    columns = played(game, 200)
    columns["next_state"][columns["terminated"]] = 0
    assert len(Log(columns)) == len(columns["state"])
