import math

import numpy as np
import pytest

from benchmarks import hard_estimates as hard
from benchmarks.log_families import adverts, inventory, rooms
from hf_agents import Agent, Log, NotMarkovWarning, estimate


def holds(found, truth, width=math.inf):
    return found.low <= truth <= found.high <= found.low + width


def share_that_holds(family, runs):
    return np.mean([holds(*each) for seed in range(runs) for each in family(seed)])


def logged(make, episodes, seed, kind="random"):
    rng = np.random.default_rng(seed)
    family = make(rng)
    return family, family.log(family.behaviour(kind), episodes, rng)


def test_a_trial_has_the_textbook_interval():
    rng = np.random.default_rng(0)
    action = np.arange(8000) % 2
    reward = rng.normal(100 + action, 2)
    log = {"state": 0 * action, "action": action, "reward": reward, "terminated": 1 + 0 * action}
    means = [reward[action == a].mean() for a in (0, 1)]
    found, gain = estimate(log, {0: 0}), estimate(log, {0: 1}, against={0: 0})
    assert (found.value, gain.value) == pytest.approx((means[0], means[1] - means[0]))
    error = 1.96 * 2 / math.sqrt(4000)
    assert (found.high - found.value, gain.high - gain.value) == pytest.approx(
        (error, error * 2**0.5), rel=0.03
    )
    assert estimate(log, {0: 1}, against="Behavior").value == pytest.approx(
        means[1] - reward.mean()
    )


def test_luck_is_taken_out_wherever_a_policy_was_chosen_from_the_log():
    errors = []
    for seed in range(8):
        family, log = logged(adverts, 4000, seed)
        agent, table = Agent(log, gamma=family.gamma), dict(log)
        policy = family.table(agent)
        for against in (None, "behaviour"):
            own = agent.estimate(against)
            assert estimate(log, agent, against=against, gamma=family.gamma) == own
            assert estimate(log, policy, against=against, gamma=family.gamma) == own
        chosen = policy[table["state"], table["action"]] > 0
        means = np.bincount(table["state"], chosen * table["reward"]) / np.bincount(
            table["state"], chosen
        )
        errors.append(
            np.array([agent.estimate().value, family.start @ means]) - family.value(policy)
        )
    corrected, uncorrected = np.mean(errors, axis=0)
    assert abs(corrected) < uncorrected / 3
    assert "too high if" in estimate(log, family.best, gamma=family.gamma).note


@pytest.mark.parametrize(("rows", "steps"), [(1, 1), (8, 1), (3, 5), (30, 5)])
def test_a_placebo_shows_no_benefit(rows, steps):
    assert share_that_holds(lambda seed: hard.no_action_matters(rows, steps, seed), 18) >= 0.88


def test_a_real_effect_still_shows():
    assert all(map(hard.finds_a_real_effect, range(5)))


def test_the_luck_in_a_cost_is_taken_out_too():
    """Every action costs 0.3, but the limit has the policy seek out those that seemed cheaper."""
    held = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        states, actions, costs = (
            rng.integers(40, size=3000),
            rng.integers(4, size=3000),
            rng.random(3000) < 0.3,
        )
        log = hard.one_step_log(states, actions, rng.random(3000), cost=costs * 1.0)
        agent = Agent(log, cost_limit=0.24)
        held += holds(hard.cost_in(agent), 0.3, 0.2)
    assert held >= 5
    assert estimate(log, agent) == agent.estimate()


def test_luck_in_noisy_rewards_is_taken_out_too():
    """All the rewards fall between two powers of two, so the counts keep only their moments."""
    rng, action = np.random.default_rng(0), np.arange(4000) % 20
    log = {"state": np.arange(4000) // 200, "action": action, "reward": rng.normal(100, 3, 4000)}
    assert abs(Agent({**log, "terminated": 1 + 0 * action}).estimate().value - 100) < 0.7


def test_intervals_from_logs_mostly_hold():
    held = []
    for seed in range(15):
        family, log = logged(inventory, 30, seed)
        agent = Agent(log, gamma=family.gamma)
        truth, base = family.value(family.table(agent)), family.value(family.behaviour("random"))
        held += [
            holds(agent.estimate(), truth, 40),
            holds(agent.estimate("behaviour"), truth - base),
        ]
    assert np.mean(held) >= 0.85


def test_a_rare_valuable_action_is_not_shrunk_away():
    scores = []
    for seed in range(4):
        family, log = logged(rooms, 30, seed)
        agent = Agent(log, gamma=family.gamma)
        scores.append(family.value(family.table(agent)) / family.value(family.best))
    assert np.mean(scores) > 0.85


def one_state_log(actions, length):
    steps = np.arange(len(actions)) % length
    return {
        "step": steps,
        "state": np.minimum(steps, 1),
        "action": actions,
        "reward": actions,
        "next_state": 1 + 0 * steps,
        "terminated": steps < 0,
    }


def test_the_behaviour_policys_own_luck_counts_where_episodes_are_truncated():
    held = 0
    for seed in range(20):
        log = one_state_log(np.random.default_rng(seed).integers(2, size=1000), 10)
        found = estimate(log, [1, 1], against="behaviour", gamma=0.9)
        held += found.low <= 5 <= found.high
    assert held >= 17


def test_a_little_missing_data_widens_the_interval_to_what_was_seen():
    states = np.repeat([0, 1], [9700, 300])
    log = hard.one_step_log(states, 1 - states, np.arange(10_000) % 10 == 0)
    found, error = estimate(log, [1, 1]), 1.96 * 0.3 / 100
    assert (found.low, found.high) == pytest.approx((0.097 - error, 0.127 + error), abs=1e-3)
    assert "3.0% of the episodes" in found.note


def test_much_missing_data_needs_a_range():
    log = one_state_log(
        np.random.default_rng(0).integers(2, size=5000) * (np.arange(5000) % 250 > 0), 250
    )
    with pytest.raises(ValueError, match=r"100%.*the action 1 in the state 0.*reward_range"):
        estimate(log, [1, 0])
    found = estimate(log, [1, 0], reward_range=(0, 1))
    assert (found.low, found.high) == (0, 250)
    assert (
        share_that_holds(lambda seed: hard.lacking_actions(0.3, {"value_range": (0, 1)}, seed), 5)
        == 1
    )


def test_states_that_are_all_unique_are_refused_by_their_column():
    rng = np.random.default_rng(0)
    columns = {
        "sex": rng.integers(2, size=500),
        "weight": rng.normal(size=500),
        "action": rng.integers(2, size=500),
    }
    log = Log(
        {**columns, "reward": columns["action"]},
        columns={"state": ["sex", "weight"], "terminated": True},
    )
    for ask in (Agent(log).estimate, lambda: estimate(log, lambda state: 1)):
        with pytest.raises(ValueError, match=r"'weight' has 500 values.*bins"):
            ask()
    assert "no estimate" in str(Agent(log).report())


@pytest.mark.parametrize("tells_successors", [True, False])
def test_cuts_bias_nothing(tells_successors):
    """A customer pays 2 a step from the third on, until leaving with the chance 1/4."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(6000):
        state, over = 0, False
        while not over:
            after, ends = min(state + 1, 2), state == 2 and rng.random() < 0.25
            rows.append((episode, state, rng.integers(2), 2 * (state == 2), ends, after))
            state, over = after, ends or rng.random() < 0.3
    names = ["episode", "state", "action", "reward", "terminated", "next_state"]
    log = dict(zip(names[: 5 + tells_successors], np.transpose(rows), strict=False))
    assert holds(estimate(log, [0] * 3, gamma=0.9), 0.81 * 2 / (1 - 0.9 * 0.75), 0.7)
    assert holds(estimate(log, [0] * 3, against="behaviour", gamma=0.9), 0, 0.5)


def test_the_behaviour_policy_is_worth_what_the_log_earned():
    ((found, truth),) = hard.cut_ab_test(0, steps=50)
    assert holds(found, truth, 0.8)
    assert found.value == pytest.approx(truth, abs=0.1)


def test_a_last_step_with_states_of_its_own_is_not_left_out():
    actions, steps = np.random.default_rng(0).integers(2, size=3000), np.arange(3000) % 3
    rows = {"step": steps, "state": steps, "action": actions, "reward": actions * (steps == 2)}
    agent = Agent({**rows, "terminated": 0 * steps}, horizon=3)
    assert (agent.predict(2)[0], agent.estimate().value) == (1, 1)


def test_a_log_that_is_not_markov_gives_no_estimate():
    steps = np.arange(3000) % 3
    log = {
        "step": steps,
        "state": 0 * steps,
        "action": 0 * steps,
        "reward": 1 + 0 * steps,
        "terminated": steps == 2,
    }
    with pytest.warns(NotMarkovWarning), pytest.raises(ValueError, match="step_dependent=True"):
        estimate(log, [0], horizon=3)
    assert estimate(log, [0], horizon=3, step_dependent=True).value == pytest.approx(3)


def test_the_plain_call_is_estimated_on_a_log_too():
    """Waiting pays 1, and harvesting pays 10 and ends. With four steps, the best is 13."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(300):
        waits = min(rng.geometric(0.3) - 1, 4)
        rows += [(episode, 0, 0, 1, 0, False)] * waits + [(episode, 0, 1, 10, 0, True)] * (
            waits < 4
        )
    names = ["episode", "state", "action", "reward", "next_state", "terminated"]
    found = Agent(dict(zip(names, np.transpose(rows), strict=True)), horizon=4).estimate()
    assert (found.value, found.stateless.value) == pytest.approx((13, 4))


def test_an_agent_keeps_its_objective_and_ranges_on_its_own_log():
    family, log = logged(inventory, 10, 0)
    agent = Agent(log, gamma=0.7, reward_range=family.reward_range)
    assert estimate(log, agent) == agent.estimate() != estimate(log, agent, gamma=0.9)


def test_few_samples_may_have_missed_an_outcome():
    cured = hard.one_step_log(np.zeros(30, int), np.zeros(30, int), np.ones(30))
    assert estimate(cured, [0]).low == pytest.approx(1 - 3 / 30)
    actions = np.arange(2000) < 4
    log = hard.one_step_log(
        0 * actions, 1 * actions, np.random.default_rng(0).normal(1 + actions, 0.1)
    )
    assert holds(estimate(log, [1], reward_range=(-20, 3)), 0.85 * 2 - 0.15 * 20)


def test_a_rare_loop_is_missing_data_and_no_fortune():
    """Every step pays 1. From state 0, action 1 ends sooner, and once led to state 1, which looped."""
    rng, rows = (
        np.random.default_rng(0),
        [(0, 0, 1, 1, False), (0, 1, 0, 1, False), (0, 1, 1, 1, True)],
    )
    for episode in range(1, 1000):
        ends = False
        while not ends:
            action = rng.integers(2)
            rows.append((episode, 0, action, 1, ends := rng.random() < (0.3, 0.5)[action]))
    log = dict(
        zip(["episode", "state", "action", "reward", "terminated"], np.transpose(rows), strict=True)
    )
    assert Agent(log).predict(0)[0] == 0
    assert holds(estimate(log, [1, 0]), 2, 0.4)


def test_episodes_with_unknown_starts_have_no_estimate():
    rows = {"state": [1, 0, 0, 1], "action": [0] * 4, "reward": [1] * 4, "next_state": [0, 1, 1, 0]}
    rows["terminated"] = [1, 0, 0, 1]
    log = {name: np.random.default_rng(0).permutation(column * 20) for name, column in rows.items()}
    with pytest.raises(ValueError, match="initial="):
        estimate(log, [0, 0], gamma=0.5)
    assert estimate(Log(log, initial=0), [0, 0], gamma=0.5).value == pytest.approx(1.5)
