import itertools
import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import optimize, sparse, special, stats

from hf_agents import Agent, average_reward, compare
from hf_agents._data.counts import Batch
from hf_agents._learners.endless.ebf import Trips, confidence_region, tightened
from hf_agents._learners.endless.epochs import Estimates
from hf_agents._planning.exact import average_reward as solvers
from hf_agents._planning.exact.average_reward import rough_policy
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.robust.extended import (
    Region,
    extended_value_iteration,
)
from hf_envs import TabularEnv, TabularMDP
from tests.support import model, random_arrays, ring, rngs

RIVER = model("hf/EndlessRiverSwim-v0", size=3)
CYCLE = TabularMDP([[[0, 1]], [[1, 0]]], [[1], [0]], None)


def test_the_three_state_river():
    best = average_reward.solve(RIVER)
    assert [best.gain, *best.bias, best.diameter] == pytest.approx(
        [56 / 65, 0, 28 / 13, 64 / 13, 40 / 7]
    )
    assert average_reward.evaluate(RIVER, best.policy) == pytest.approx(56 / 65)
    assert average_reward.evaluate(RIVER, [[1, 0], [0, 1], [0, 1]]) == pytest.approx(0.05)


@given(rngs)
def test_the_gain_is_that_of_the_linear_program(rng):
    """A ring of first actions keeps the model communicating; the others are often deterministic."""
    transitions, rewards = random_arrays(rng, 5, 3)
    transitions = np.eye(5)[transitions.argmax(axis=2)] if rng.random() < 0.7 else transitions
    transitions[:, 0] = np.roll(np.eye(5), 1, axis=1)
    best = average_reward.solve(known := TabularMDP(transitions, rewards, None))
    flows = np.vstack([(transitions - np.eye(5)[:, None]).reshape(15, 5).T, np.ones(15)])
    assert best.gain == pytest.approx(
        -optimize.linprog(-rewards.ravel(), A_eq=flows, b_eq=np.eye(6)[5]).fun
    )
    assert best.gain + best.bias == pytest.approx((rewards + transitions @ best.bias).max(axis=1))

    actions = rough_policy(KnownModel(known).mdp, 1e-9)
    assert average_reward.evaluate(known, np.eye(3)[actions]) == pytest.approx(best.gain)


def lost_sales(capacity, penalty=4):
    """An inventory whose orders take three steps. A state is the stock and two orders on their way."""
    chances = stats.binom.pmf(range(9), 8, 0.4).tolist()

    def outcomes(state, order):
        stock, next_order, last_order = state
        for demand, chance in enumerate(chances):
            cost = max(stock - demand, penalty * (demand - stock))
            yield chance, (max(stock - demand, 0) + next_order, last_order, order), -cost

    return TabularMDP.from_rules((0, 0, 0), lambda s: range(capacity + 1 - sum(s)), outcomes)


def test_a_large_model_is_solved_and_evaluated_without_a_factorisation(monkeypatch):
    inventory = lost_sales(16)
    with monkeypatch.context() as patch:
        patch.setattr(solvers, "_FEW_STATES", math.inf)
        exact = average_reward.solve(inventory)
    monkeypatch.setattr(solvers, "_FEW_STATES", 10)
    monkeypatch.delattr(solvers, "gain_and_bias")
    best = average_reward.solve(inventory)
    assert best.gains == pytest.approx(exact.gains, abs=1e-9)
    assert best.bias == pytest.approx(exact.bias, abs=1e-7)
    assert average_reward.evaluate(inventory, best.policy) == pytest.approx(exact.gain, abs=1e-9)


@pytest.mark.parametrize("bonus", [0, 1e-6, 1])
def test_large_classes_keep_their_own_gains(bonus):
    """Two copies of one model, of which the second pays a bonus. A third action is ruinous."""
    transitions, rewards = random_arrays(np.random.default_rng(0), 300, 3)
    rewards[:, 2] = -1e12
    gain = average_reward.solve(TabularMDP(transitions, rewards)).gain
    both = sparse.block_diag([transitions.reshape(-1, 300)] * 2, "csr")
    best = average_reward.solve(TabularMDP(both, np.vstack([rewards, rewards + bonus])))
    assert best.gains == pytest.approx(np.repeat([gain, gain + bonus], 300), abs=1e-9)


@given(rngs)
def test_iteration_and_policy_iteration_agree_on_any_model(rng):
    """Most of these models are periodic, or have several classes."""
    moves = rng.multinomial(2, rng.dirichlet(np.full(6, 0.05), (6, 2))) / 2
    mdp = TabularMDP(moves, rng.integers(-2, 3, size=(6, 2)), initial=np.full(6, 1 / 6))
    exact = average_reward.solve(mdp)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solvers, "_FEW_STATES", 0)
        best = average_reward.solve(mdp)
    assert best.gains == pytest.approx(exact.gains, abs=1e-8)
    assert average_reward.evaluate(mdp, best.policy) == pytest.approx(exact.gain, abs=1e-8)


def test_a_periodic_model():
    assert average_reward.solve(CYCLE).gain == 0.5
    region = Region.ball(np.arange(3), np.array([1.0, 0]), np.eye(2)[::-1].copy(), np.zeros(2))
    assert extended_value_iteration(region, 1e-9)[1] == pytest.approx(0.5)


@pytest.mark.parametrize("diameter", [10, 1000])
def test_the_corner_recedes_while_the_span_stays(diameter):
    best = average_reward.solve(model("hf/RemoteCorner-v0", diameter=diameter))
    assert (best.diameter, best.bias.max()) == pytest.approx((diameter, 2 / 3))


def test_the_queue_admits_only_while_short():
    admitted = average_reward.solve(model("hf/Queue-v0")).policy.predict(np.arange(5))[0].tolist()
    assert admitted == sorted(admitted, reverse=True) != [admitted[0]] * 5


def test_projection():
    """From u = 0, the first iterate is Proj(0, 5, 1) = (0, 2, 1), whose top is reported as the gain."""
    region = Region.ball(np.arange(4), np.array([0.0, 5, 1]), np.eye(3), np.zeros(3))
    assert extended_value_iteration(region._replace(gaps=2 - 2 * np.eye(3)), 9)[1] == 2
    assert tightened(np.array([[0, 1, 9], [9, 0, 1], [9, 9, 0.0]]), 9)[0, 2] == 2
    assert tightened(np.array([[0, 1], [-2, 0.0]]), 7).tolist() == [[0, 7], [7, 0]]


def test_trips_do_not_overlap():
    states, trips = np.array([0, 0, 2, 1, 1, 0, 1]), Trips()
    columns = states, states, np.arange(7.0), states, np.ones(7, int), np.arange(7), states
    trips.add(Batch(*columns, np.zeros(0), 0), 3)
    counts, differences = trips.differences(3)
    # The mean reward is 3. Trips 0→1 hold steps 0-2 and 5; the trip 1→0 holds steps 3-4.
    assert (counts[0, 1], differences[0, 1]) == (3, pytest.approx(((6 - 2) - (-1)) / 3))


def test_trips_measure_the_bias():
    rng, states, trips = np.random.default_rng(0), [0], Trips()
    upstream = np.cumsum([[0.6, 0.4, 0], [0.05, 0.6, 0.35], [0, 0.05, 0.95]], axis=1).tolist()
    for uniform in rng.random(1_000_000).tolist():
        states.append((uniform > upstream[states[-1]][0]) + (uniform > upstream[states[-1]][1]))
    states, ones = np.array(states), np.ones(len(states), int)
    trips.add(Batch(states, ones, (states == 2) * 1.0, states, ones, ones, ones, ones, 0), 3)
    assert trips.differences(3)[1][0] == pytest.approx([0, 28 / 13, 64 / 13], abs=0.25)


@pytest.mark.parametrize("seed", range(6))
def test_projection_is_a_near_relaxation_of_the_papers_search(seed):
    """On two states: a grid over h, with one linear program for each pair's range of p·h."""
    rng, span, L, n = np.random.default_rng(seed), 1.0, math.log(40), 10.0 ** (4 + seed % 3)
    p, rewards = rng.dirichlet([6, 6], 4), rng.uniform(0.2, 0.6, 4)
    rate, best = L / n, -np.inf
    box = np.minimum(
        2 * np.sqrt(p * rate) + 3 * rate + 4 * rate**0.75, math.sqrt(14 * 2 * rate) / 2
    )

    def extreme(pair, h, sign):
        slack = (
            2 * math.sqrt(p[pair] @ (h - p[pair] @ h) ** 2 * rate)
            + 12 * span * rate
            + 10 * span * rate**0.75
        )
        limits = {
            "A_ub": [h, -h],
            "b_ub": [p[pair] @ h + slack, slack - p[pair] @ h],
            "A_eq": [[1, 1]],
            "b_eq": [1],
        }
        bounds = np.clip([p[pair] - box[pair], p[pair] + box[pair]], 0, 1).T
        return rewards[pair] - sign * optimize.linprog(-sign * h, bounds=bounds, **limits).fun

    for difference in np.linspace(-0.5, 0.5, 41):
        h = np.array([0, difference])
        highest = np.reshape([extreme(pair, h, 1) for pair in range(4)], (2, 2)).max(axis=1) - h
        best = max(best, highest.min())

    estimates = Estimates(np.array([0, 2, 4]), np.full(4, n), p, rewards, np.zeros(4), 2)
    region = confidence_region(estimates, span * (1 - np.eye(2)), span, L)
    assert best - 1e-6 <= extended_value_iteration(region, 1e-9)[1] <= best + 0.015


def test_ebf_has_less_regret_than_ucrl2_and_both_find_the_optimum():
    ebf, ucrl2 = compare(
        ["hf/EndlessRiverSwim-v0"], ["ucrl2", "ebf"], total_timesteps=1e6, seeds=2
    ).ranking
    assert (ebf.learner, ebf.suboptimality, ucrl2.suboptimality) == (
        "ebf",
        pytest.approx(0),
        pytest.approx(0),
    )
    assert 0 < ebf.regret < ucrl2.regret / 2


def test_the_diameter_is_learned():
    assert average_reward.learn_diameter(RIVER, 3e6, seed=0) == pytest.approx(40 / 7, abs=1)
    assert average_reward.learn_diameter(ring().unwrapped, 600, seed=0) == 3
    assert (
        average_reward.learn_diameter(TabularMDP(np.eye(2)[:, None], [[0], [0]], None), 100)
        == math.inf
    )


def test_an_unknown_environment_is_learned_by_stepping():
    env = gym.wrappers.TransformReward(TabularEnv(RIVER), lambda reward: 10 * reward - 5)
    assert Agent(env, "ebf", seed=0).learn(20_000).predict([0, 1, 2])[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: average_reward.solve(model("FrozenLake-v1")), "never terminates"),
        (lambda: average_reward.learn_diameter("FrozenLake-v1", 1000), "no time limit"),
        (lambda: Agent("hf/Queue-v0"), "gamma.*horizon.*ebf or ucrl2"),
        (lambda: Agent("FrozenLake-v1", "ebf"), "learners that fit are: horizon-free"),
        (lambda: Agent("hf/Queue-v0", "ebf").learn(episodes=5), "no meaning"),
        (lambda: Agent("hf/Queue-v0", "ucrl2").certificate(), "no certificate"),
        (
            lambda: Agent(model("hf/StayAlive-v0", horizon=None), "ebf").learn(99),
            "ended an episode",
        ),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_agrawal_and_jias_concentration_bounds_fail():
    """Zhang & Ji's two counter-examples: the L1 distance from a uniform p on 1000 outcomes."""
    rng, S, n = np.random.default_rng(0), 1000, 100
    a, b = n / S, n - n / S
    dirichlet_mean = (
        2
        * S
        * math.exp(a * math.log(a) + b * math.log(b) - special.betaln(a, b) - (n + 1) * math.log(n))
    )
    cases = [
        (rng.multinomial(n, np.full(S, 1 / S), 400) / n, 2 * (1 - 1 / S) ** n, 1.8095842942, 20),
        (rng.dirichlet(np.full(S, a), 400), dirichlet_mean, 1.5102270869, 40),
    ]
    for samples, mean, published, odds in cases:
        distances = np.abs(samples - 1 / S).sum(axis=1)
        assert mean == pytest.approx(published)
        assert distances.mean() == pytest.approx(mean, abs=0.005)
        assert distances.min() > 2 * math.sqrt(2 * math.log(odds) / n)


def small_shop(sign):
    """A stock of up to four, with a lead time of two."""

    def outcomes(state, order):
        return [
            (
                1 / 3,
                (max(state[0] - d, 0) + state[1], order),
                sign * max(state[0] - d, 4 * (d - state[0])),
            )
            for d in range(3)
        ]

    return TabularMDP.from_rules((0, 0), lambda state: range(5 - sum(state)), outcomes)


def test_minimising_costs_is_maximising_their_negatives():
    costs = small_shop(1)
    least, most = average_reward.solve(costs, minimize=True), average_reward.solve(small_shop(-1))
    assert least.gain == pytest.approx(-most.gain) and least.gain < average_reward.solve(costs).gain
    assert least.gain == pytest.approx(average_reward.evaluate(costs, least.policy))
    assert least.bias == pytest.approx(most.bias.max() - most.bias)
    table = least.table()
    assert [least.action(state) for state in table["state"]] == table["action"]
    assert least.action([0, 0]) == most.action((0, 0)) > 0


def test_tuple_states_export_as_a_column_each_and_read_back(tmp_path):
    costs = small_shop(1)
    best = average_reward.solve(costs, minimize=True)
    best.table().to_csv(path := tmp_path / "orders.csv")
    assert [*pd.read_csv(path)] == ["state_0", "state_1", "action", "gain", "bias"]
    for form in (path, best.table(), pd.DataFrame(best.table()), pd.read_csv(path)):
        assert average_reward.evaluate(costs, form) == pytest.approx(best.gain)


@pytest.mark.parametrize(
    "states",
    [
        [(0, np.float32(part)) for part in (0.1, 0.5, 0.3)],
        [(0, -math.inf), (0, 1), (0, math.inf)],
        [-math.inf, 0.5, math.inf],
        ["  ", "X ", " X"],
    ],
)
def test_odd_floats_and_padded_text_read_back(states, tmp_path):
    def outcomes(state, action):
        place = states.index(state)
        return [(1, states[place - 1], action == "abc"[place])]

    cycle = TabularMDP.from_rules(states[0], lambda _: [*"abc"], outcomes)
    (table := average_reward.solve(cycle).table()).to_csv(path := tmp_path / "policy.csv")
    assert [average_reward.evaluate(cycle, form) for form in (table, path)] == pytest.approx([1, 1])


@pytest.mark.parametrize("size", [400, 2000])
def test_a_river_so_long_that_a_poor_policys_bias_overflows(size):
    # Swimming on, the chain is seven times as often in each state as in the one before.
    assert average_reward.solve(model("hf/EndlessRiverSwim-v0", size=size)).gain == pytest.approx(
        6 / 7, abs=1e-9
    )


@pytest.mark.parametrize("penalty", [1e9, 1e15, 1e20])
def test_a_huge_penalty_that_is_never_paid_hides_no_gain(penalty):
    moves = np.eye(3)[[[1, 2, 0], [1, 1, 1], [2, 2, 2]]]
    fork = TabularMDP(moves, [[1, 0, -penalty], [1, 1, 1], [1.00001] * 3])
    assert average_reward.solve(fork).gain == pytest.approx(1.00001, abs=1e-12)


def test_a_long_fair_game_of_ruin():
    def outcomes(purse, action):
        if purse in (0, 1000):
            return [(1, purse, purse / 1000)]
        return [(0.5, purse + 1, 0), (0.5, purse - 1, 0)] if action == "bet" else [(1, 0, 0)]

    ruin = TabularMDP.from_rules(300, lambda s: ["bet", "quit"][: 1 + (0 < s < 1000)], outcomes)
    assert average_reward.solve(ruin).gain == pytest.approx(0.3, abs=1e-9)


def grid_with_pits(penalty):
    def outcomes(cell, move):
        if cell in [(5, 5), (10, 12), (17, 8), (24, 24)]:
            return [(1, (0, 0), 1 if cell == (24, 24) else -penalty)]
        ahead = tuple(min(max(x + step, 0), 24) for x, step in zip(cell, move, strict=True))
        return [(0.8, ahead, 0), (0.2, cell, 0)]

    return TabularMDP.from_rules((0, 0), lambda _: [(0, 1), (1, 0), (0, -1), (-1, 0)], outcomes)


@pytest.mark.parametrize("penalty", [1e2, 1e9, 1e300])
def test_avoidable_pits_change_no_gain_where_rewards_are_sparse(penalty):
    best = average_reward.solve(grid := grid_with_pits(penalty))
    earned = average_reward.evaluate(grid, best.policy)
    assert [best.gain, earned] == pytest.approx([1 / (48 / 0.8 + 1)] * 2, rel=1e-8)


def test_a_penalty_that_overflows_is_refused():
    with pytest.raises(ArithmeticError, match="huge penalty"):
        average_reward.solve(grid_with_pits(np.finfo(float).max))


def exact_gains(moves, rewards):
    """The best gains of any deterministic policy, from repeated squares of its lazy chain."""
    states, best = np.arange(len(moves)), -np.inf
    for actions in itertools.product(range(moves.shape[1]), repeat=len(moves)):
        limit = (moves[states, actions] + np.eye(len(moves))) / 2
        for _ in range(30):
            limit = limit @ limit
            limit /= limit.sum(axis=1, keepdims=True)
        best = np.maximum(best, limit @ rewards[states, actions])
    return best


@pytest.mark.parametrize("few_states", [0, 500])
@given(rng=rngs)
def test_states_with_a_huge_penalty_blur_no_other_gain(few_states, rng):
    moves = rng.multinomial(2, np.full(5, 0.2), (5, 2)) / 2
    rewards = rng.integers(-2, 9, (5, 2)) * rng.integers(2, size=(5, 2)) / 1000
    rewards[rng.random(5) < 0.3] = -1e9
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solvers, "_FEW_STATES", few_states)
        gains = average_reward.solve(TabularMDP(moves, rewards)).gains
    assert gains == pytest.approx(exact_gains(moves, rewards), rel=1e-8, abs=1e-10)


@pytest.mark.parametrize("absorbing", [False, True])
def test_a_gain_of_zero_needs_no_factorisation(absorbing, monkeypatch):
    moves, rewards = random_arrays(np.random.default_rng(0), 40, 2)
    if absorbing:
        moves[0], rewards = np.eye(40)[0], -np.abs(rewards) * np.arange(40)[:, None]
    else:
        rewards = rewards - average_reward.solve(TabularMDP(moves, rewards)).gain
    monkeypatch.setattr(solvers, "_FEW_STATES", 10)
    monkeypatch.delattr(solvers, "_gains_and_bias")
    best = average_reward.solve(mdp := TabularMDP(moves, rewards))
    assert best.gain == average_reward.evaluate(mdp, best.policy) == pytest.approx(0, abs=1e-12)


def test_a_rare_loss_is_exact_to_its_own_size():
    """The queue is at each length nine times as often as at the next, and loses a job when full."""
    moves = 0.9 * np.eye(30, k=-1) + 0.1 * np.eye(30, k=1)
    moves[0, 0], moves[-1, -1] = 0.9, 0.1
    for order in (slice(None), slice(None, None, -1)):
        queue = TabularMDP(moves[order, order][:, None], np.eye(30)[-1, order, None])
        assert average_reward.solve(queue).gain == pytest.approx(8 / 9**30, rel=1e-8, abs=0)


@pytest.mark.parametrize("best", [("wait", None), (), ("", 0)])
def test_an_action_with_an_empty_part_reads_back(best, tmp_path):
    shop = TabularMDP.from_rules(
        "s", lambda _: [best, ("ship", 3)], lambda _, a: [(1, "s", a == best)]
    )
    (table := average_reward.solve(shop).table()).to_csv(path := tmp_path / "policy.csv")
    assert [average_reward.evaluate(shop, form) for form in (table, path)] == [1, 1]


def test_a_long_game_of_ruin_with_a_worse_bet():
    def outcomes(purse, chance):
        if purse in (0, 600):
            return [(1, purse, purse / 600)]
        return [(chance, purse + 1, 0), (1 - chance, purse - 1, 0)]

    ruin = TabularMDP.from_rules(300, lambda _: [0.49, 0.5], outcomes)
    assert average_reward.solve(ruin).gain == pytest.approx(0.5, abs=1e-9)


def test_a_huge_penalty_that_is_seldom_paid_hides_no_small_saving():
    """Service costs energy, and only a full queue costs more. The best speed rises at a threshold."""
    lengths = np.arange(520)

    def cost(length, speed):
        return 0.01 * speed**2 + 1e9 * (length == 519)

    def outcomes(length, speed):
        moves = (0.3, min(length + 1, 519)), (speed, max(length - 1, 0)), (0.7 - speed, length)
        return [(*move, cost(length, speed)) for move in moves]

    def mean_cost(speeds):
        weights = special.softmax(np.log(np.append(1, 0.3 / speeds[1:])).cumsum())
        return weights @ cost(lengths, speeds)

    queue = TabularMDP.from_rules(0, lambda _: [0.15, 0.25, 0.35], outcomes)
    least = min(mean_cost(np.where(lengths < threshold, 0.25, 0.35)) for threshold in lengths)
    assert average_reward.solve(queue, minimize=True).gain == pytest.approx(least, rel=1e-6)


def test_a_huge_penalty_that_is_seldom_paid_needs_no_factorisation(monkeypatch):
    moves = 0.7 * np.eye(30, k=-1) + 0.3 * np.eye(30, k=1)
    moves[0, 0], moves[-1, -1] = 0.7, 0.3
    costs = np.append(np.arange(29), 1e9)
    monkeypatch.setattr(solvers, "_FEW_STATES", 10)
    monkeypatch.delattr(solvers, "_gains_and_bias")
    gain = average_reward.solve(TabularMDP(moves[:, None], costs[:, None])).gain
    assert gain == pytest.approx(np.average(costs, weights=(3 / 7) ** np.arange(30)), rel=1e-9)


def test_a_better_loop_that_a_vast_penalty_hides_is_not_passed_over():
    """Staying in state 1 pays 6, but the bias there is too large to show that this beats 5."""
    moves = {0: [(0, 5), (1, 1)], 1: [(3, 7), (1, 6), (2, 4)], 2: [(3, 3)], 3: [(0, -1e100)]}
    mdp = TabularMDP.from_rules(0, moves.get, lambda _, move: [(1, *move)])
    with pytest.raises(ArithmeticError, match="huge penalty"):
        average_reward.solve(mdp)
