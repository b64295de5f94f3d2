import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from scipy import optimize, sparse, special, stats

from hf_agents import average_reward
from hf_agents._planning.exact import average_reward as solvers
from hf_agents._planning.exact.average_reward import rough_policy
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.robust.extended import (
    Region,
    extended_value_iteration,
)
from hf_envs import TabularMDP
from tests.support import model, random_arrays, rngs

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
