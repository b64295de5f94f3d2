"""Exact answers where a model forbids actions, depends on the step, or is badly scaled."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings

from hf_agents import (
    Policy,
    assumptions,
    average_reward,
    best_response,
    certify,
    duality_gap,
    evaluate,
    solve,
)
from hf_envs import TabularGame, TabularMDP
from hf_envs._models import unrolled, with_horizon
from tests.support import induction, matrix_value, model, random_arrays, random_model, rngs


def seasons(rng, steps, *sizes):
    return map(np.array, zip(*(random_arrays(rng, *sizes) for _ in range(steps)), strict=True))


def some_legal(rng, *shape):
    return (rng.random(shape) < 0.5) | np.eye(shape[-1], dtype=bool)[
        rng.integers(shape[-1], size=shape[:-1])
    ]


@given(rngs)
def test_step_dependent_mdps_against_plain_induction(rng):
    (transitions, rewards), legal = seasons(rng, 5, 4, 3), some_legal(rng, 5, 4, 3)
    mdp = TabularMDP(transitions, rewards, gamma=0.8, legal=legal, terminal=[3])
    table = rng.random((5, 4, 3)) * legal
    table /= table.sum(axis=2, keepdims=True)
    best, values, played, alive = solve(mdp), np.zeros(4), np.zeros(4), np.arange(4)[:, None] < 3
    for step in reversed(range(5)):
        q = np.where(
            legal[step], alive * (rewards[step] + 0.8 * transitions[step] @ values), np.nan
        )
        values = np.nanmax(q, axis=1)
        played = (alive * table[step] * (rewards[step] + 0.8 * transitions[step] @ played)).sum(1)
        assert best.q_values(step) == pytest.approx(q, nan_ok=True)
        assert best.values(step) == pytest.approx(values)
    assert (best.value, evaluate(mdp, best.policy)) == pytest.approx((values[0],) * 2)
    assert evaluate(mdp, table) == pytest.approx(played[0])
    shorter = TabularMDP(transitions[:2], rewards[:2], gamma=0.8, legal=legal[:2], terminal=[3])
    assert solve(with_horizon(mdp, 2)).value == pytest.approx(solve(shorter).value)


@settings(max_examples=10)
@given(rngs)
def test_step_dependent_games_with_legal_actions_against_highs(rng):
    transitions, rewards = seasons(rng, 3, 3, 3, 4)
    rows, columns = some_legal(rng, 3, 3), some_legal(rng, 3, 4)
    game, values = TabularGame(transitions, rewards, legal=(rows, columns)), np.zeros(3)
    best = solve(game)
    for step in reversed(range(3)):
        q = rewards[step] + transitions[step] @ values
        values = np.array([matrix_value(q[s][rows[s]][:, columns[s]]) for s in range(3)])
        assert best.values(step) == pytest.approx(values, abs=1e-7)
    assert duality_gap(game, best.policy) < 1e-8
    assert best_response(game, best.policy, "player_0").values(1) == pytest.approx(-best.values(1))


@pytest.mark.parametrize("players", [1, 2])
@given(rng=rngs)
def test_unrolling_changes_no_answer(players, rng):
    plain, *_ = random_model(rng, 4, players)
    best, omitted = solve(plain), [(1, 0 if players == 1 else (0, 0))]
    assert solve(unrolled(plain)).q_values(1) == pytest.approx(best.q_values(1), abs=1e-7)
    for ask in (
        lambda each: evaluate(each, best.policy),
        lambda each: solve(each.auxiliary(omitted)).value,
        lambda each: assumptions.omitted_reach(each, omitted),
        assumptions.tightest_value_range,
    ):
        assert ask(unrolled(plain)) == pytest.approx(ask(plain), abs=1e-7)


def test_a_seasonal_inventory_orders_with_the_season():
    assert solve(model("hf/SeasonalInventory-v0", amplitude=0)).value == pytest.approx(83.398, 1e-5)
    policy = solve(model("hf/SeasonalInventory-v0", horizon=24)).policy
    assert policy.probabilities(0, 3).argmax() > policy.probabilities(0, 9).argmax()


def test_values_at_any_step_of_a_long_horizon():
    best = solve(model("FrozenLake-v1").stretch(1e6))
    shorter = solve(model("FrozenLake-v1", max_episode_steps=20).stretch(1e6))
    assert best.values(8e7)[0] == pytest.approx(shorter.value, abs=1e-3)
    assert best.q_values(10**8 - 1)[14] == pytest.approx(np.array([0, 1, 1, 1]) / 3e6)
    assert not best.values(10**8).any()
    with pytest.raises(ValueError, match="no step"):
        best.q_values(10**8)


def test_a_reply_has_values_at_each_step():
    game = model("hf/MatrixGame-v0", payoffs=np.eye(2), horizon=3)
    reply = best_response(game, np.array([[1, 0], [0, 1], [0.25, 0.75]])[:, None], "player_1")
    assert reply.q_values(1).tolist() == [[0.75, 1.75]]


@pytest.mark.parametrize("horizon", [3, 10**8, None])
@pytest.mark.parametrize("penalty", [-np.inf, -1e12])
def test_a_huge_penalty_forbids_an_action(penalty, horizon):
    left, eaten = np.indices((4, 4))
    rewards = np.where(eaten <= left, eaten**0.5, penalty)
    cake = TabularMDP(np.eye(4)[(left - eaten).clip(min=0)], rewards, horizon, initial=3)
    best = solve(cake)
    assert (best.value, evaluate(cake, best.policy)) == pytest.approx((3, 3), abs=1e-3)


def test_a_doomed_state_does_not_blur_the_choices_elsewhere():
    mdp = TabularMDP(np.eye(2)[[[0, 0], [1, 1]]], [[0, 0.01], [-1e12, -1e12]], 10)
    assert evaluate(mdp, solve(mdp).policy) == pytest.approx(0.1)


@pytest.mark.parametrize("options", [{"horizon": 10}, {"gamma": 0.9}, {"horizon": 10, "steps": 10}])
@pytest.mark.parametrize("big", [1e6, 3e8, 1e15])
def test_ruinous_moves_do_not_spoil_an_equilibrium(big, options):
    payoffs = np.array([[2, -1, big], [-1, 1, big], [-big, -big, 0]])
    game = TabularGame(
        np.ones((1, 3, 3, 1)), [payoffs], options.get("horizon"), gamma=options.get("gamma", 1)
    )
    best = solve(unrolled(game) if "steps" in options else game)
    assert (best.value, best.values()[0]) == pytest.approx((2, 2), abs=1e-6)
    for policy in best.policy.values():
        assert policy.probabilities(0) == pytest.approx([0.4, 0.6, 0], abs=1e-6)


@given(rngs)
def test_payoffs_of_every_size_give_an_equilibrium(rng):
    payoffs = rng.normal(size=(4, 4)) * 10.0 ** rng.choice([0, 0, 0, 5, 10], (4, 4))
    best = solve(TabularGame(np.ones((1, 4, 4, 1)), [payoffs], 1))
    x, y = (policy.probabilities(0) for policy in best.policy.values())
    ends = (x @ payoffs).min(), (payoffs @ y).max()
    assert ends == pytest.approx((best.value,) * 2, rel=1e-6, abs=1e-5)


LINE = np.eye(4)[[[1, 0], [2, 1], [3, 2], [3, 3]]], [[1, 0]] * 4  # Walk on for 1, or stay.


def test_one_action_for_each_state():
    mdp = TabularMDP(*LINE, 3, reward_range=(0, 1))
    assert evaluate(mdp, [0, 0, 1, 0]) == evaluate(mdp, np.array([0.0, 0, 1, 0])) == 2
    assert evaluate(mdp, [[1] * 4, [1] * 4, [0] * 4]) == 1
    bounds = certify(mdp, [0, 0, 1, 0], episodes=300, seed=0)
    assert 1.5 < bounds.lower <= 2 <= bounds.upper
    with pytest.raises(ValueError, match="whole numbers from 0 to 1"):
        evaluate(mdp, [0, 2, 0, 0])


def test_a_row_of_zeros_is_an_error_only_where_play_arrives(tmp_path):
    table = [[1, 0], [1, 0], [0, 0], [0, 0]]
    assert evaluate(TabularMDP(*LINE, 2), table) == evaluate(TabularMDP(*LINE, terminal=2), table)
    Policy(table).save(tmp_path / "policy")
    for call in (
        lambda: evaluate(TabularMDP(*LINE, 3), Policy.load(tmp_path / "policy")),
        lambda: evaluate(TabularMDP(*LINE, gamma=0.5), table),
        lambda: certify(TabularMDP(*LINE, 3), table, episodes=50),
        lambda: Policy(table).predict(2),
    ):
        with pytest.raises(ValueError, match=r"state 2.* all zeros"):
            call()
    by_step = np.eye(3, 4)[:, :, None] * [1, 0]
    assert evaluate(TabularMDP(*LINE, 3), by_step) == 3
    with pytest.raises(ValueError, match="state 1 at step 1"):
        evaluate(TabularMDP(*LINE, 3), by_step[[0, 0, 2]])


def test_an_illegal_action_is_an_error_only_where_play_arrives():
    mdp = TabularMDP(*LINE, 9, legal=[[1, 1], [1, 1], [0, 1], [1, 1]])
    assert evaluate(mdp, [0, 1, 0, 0]) == 1
    with pytest.raises(ValueError, match="state 2 at step 2, and there it plays an illegal"):
        evaluate(mdp, [0, 0, 0, 0])
    assert assumptions.tightest_value_range(TabularMDP([[[1], [1]]], [[1, -np.inf]], 2)) == (1, 2)


@given(rngs)
def test_the_gain_of_a_weakly_communicating_model(rng):
    transitions, rewards = random_arrays(rng, 4, 2)
    transitions[2:, :, :2] = 0  # Nothing leads back to the first two states.
    transitions = (transitions + np.array([0, 0, 0.1, 0.1])) / (
        transitions.sum(2, keepdims=True) + 0.2
    )
    legal, states = some_legal(rng, 4, 2), np.arange(4)
    mdp = TabularMDP(transitions, rewards, legal=legal)
    gains = [
        (np.linalg.matrix_power(transitions[states, a], 4096) @ rewards[states, a])[0]
        for a in itertools.product(*map(np.flatnonzero, legal))
    ]
    best = average_reward.solve(mdp)
    assert (best.gain, average_reward.evaluate(mdp, best.policy)) == pytest.approx([max(gains)] * 2)
    q = mdp.rewards + transitions @ best.bias
    assert (q.max(axis=1), best.diameter) == (pytest.approx(best.gain + best.bias), np.inf)


@pytest.mark.parametrize(("staying", "gains"), [(0.5, [1, 1]), (2, [2, 1])])
def test_a_loop_that_can_be_left_for_good_has_its_own_gain(staying, gains):
    best = average_reward.solve(TabularMDP(np.eye(2)[[[0, 1], [1, 1]]], [[staying, 0], [0, 1]]))
    assert (best.gain, best.gains.tolist()) == (gains[0], gains)


@given(rngs)
def test_the_gains_of_any_model_are_the_best_of_all_policies(rng):
    moves = rng.multinomial(2, rng.dirichlet(np.full(4, 0.1), (4, 2))) / 2
    rewards, start, states = rng.integers(4, size=(4, 2)), rng.dirichlet(np.ones(4)), np.arange(4)

    def gains(policy):
        lazy = (np.eye(4) + moves[states, policy]) / 2
        return np.linalg.matrix_power(lazy, 2**12) @ rewards[states, policy]

    truth = np.max([gains(policy) for policy in itertools.product(range(2), repeat=4)], axis=0)
    best = average_reward.solve(mdp := TabularMDP(moves, rewards, initial=start))
    assert best.gains == pytest.approx(truth)
    assert best.gain == pytest.approx(start @ truth) == average_reward.evaluate(mdp, best.policy)


@given(rngs)
def test_stationary_legal_actions_against_plain_induction(rng):
    (transitions, rewards), legal = random_arrays(rng, 4, 3), some_legal(rng, 4, 3)
    truth = induction(transitions, np.where(legal, rewards, -np.inf), 5)
    mdp = TabularMDP(transitions * legal[..., None], rewards, 5, legal=legal)
    assert solve(mdp.with_noise("bernoulli")).values() == pytest.approx(truth)
