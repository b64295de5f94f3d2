import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings

from hf_agents import Policy, best_response, duality_gap, evaluate, solve
from hf_agents._planning.exact import finite_horizon
from hf_envs import TabularMDP
from tests.support import induction, matrix_value, model, random_model, rngs


@given(rngs)
def test_mdps_against_plain_induction(rng):
    mdp, transitions, rewards = random_model(rng, 7)
    best, table = solve(mdp), rng.dirichlet(np.ones(mdp.num_actions), (7, mdp.num_states))
    assert best.value == pytest.approx(induction(transitions, rewards, 7)[0])
    assert evaluate(mdp, best.policy) == pytest.approx(best.value)
    expected = induction(transitions, rewards, 7, lambda q, h: (q * table[h]).sum(axis=1))
    assert evaluate(mdp, table) == pytest.approx(expected[0])


@settings(max_examples=15)
@given(rngs)
def test_games_against_highs(rng):
    game, *arrays = random_model(rng, 3, players=2)
    best = solve(game)
    expected = induction(*arrays, 3, lambda q, _: np.array([matrix_value(stage) for stage in q]))
    assert best.value == pytest.approx(expected[0], abs=1e-7)
    assert duality_gap(game, best.policy) < 1e-8

    x, y = (rng.dirichlet(np.ones(size), (3, game.num_states)) for size in game.num_actions)
    conceded = induction(*arrays, 3, lambda q, h: np.einsum("sab,sb->sa", q, y[h]).max(axis=1))[0]
    secured = induction(*arrays, 3, lambda q, h: np.einsum("sab,sa->sb", q, x[h]).min(axis=1))[0]
    assert duality_gap(game, {"player_0": x, "player_1": y}) == pytest.approx(conceded - secured)
    reply = best_response(game, x, "player_0")
    assert -reply.value == pytest.approx(secured)
    assert evaluate(game, {"player_0": x, "player_1": reply.policy}) == pytest.approx(secured)


def test_a_best_response_knows_the_step():
    game = model("hf/MatrixGame-v0", payoffs=np.eye(2) / 2, horizon=2)
    assert best_response(game, np.eye(2)[:, None], "player_1").value == 1


def test_the_optimal_policy_wastes_no_steps():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    policy, (observation, _) = solve(TabularMDP.from_gymnasium(env)).policy, env.reset()
    for _ in range(6):
        observation, reward, *_ = env.step(policy.predict(observation)[0])
    assert reward == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve(gym.make("FrozenLake-v1")), "model_of"),
        (lambda: solve(model("hf/Queue-v0")), "no horizon"),
        (lambda: solve(model("FrozenLake-v1"), 0), "tolerance"),
        (lambda: evaluate(model("FrozenLake-v1"), Policy([[1]])), "16 states"),
        (
            lambda: evaluate(model("hf/StayAlive-v0"), [np.eye(2), np.eye(2)[::-1]]),
            "covers 2 steps",
        ),
        (lambda: duality_gap(model("hf/StayAliveDuel-v0"), np.eye(2)), "dict"),
        (lambda: duality_gap(model("hf/StayAlive-v0"), {}), "TabularGame"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@given(rngs)
def test_plain_backward_induction_agrees_with_the_sweep(rng):
    mdp, *_ = random_model(rng, int(rng.choice([1, 5, 300])))
    small = solve(mdp)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finite_horizon, "_SMALL_WORK", 0)
        swept = solve(mdp)
        halfway = swept.values(mdp.horizon // 2)
    assert small.values(mdp.horizon // 2) == pytest.approx(halfway)
    assert small.value == pytest.approx(swept.value)
    assert evaluate(mdp, small.policy) == pytest.approx(swept.value)
