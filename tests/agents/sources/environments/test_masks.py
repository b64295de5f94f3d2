import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from hf_agents import Agent, FixedOpponent, Policy, SelfPlay, certify
from tests.random_envs import RandomModel, Rounds, Scripted, Turns

ONE, THREE, SQUARE = spaces.Discrete(1), spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 2])


def offering(actions, info=None, method=None):
    env = Scripted(ONE, [0], actions, info)
    if method is not None:
        env.action_masks = lambda: method
    return env


def played(env):
    Agent(env, "uniform", horizon=1, seed=0).learn(60)
    return sorted({tuple(np.ravel(action).tolist()) for action in env.unwrapped.played})


@pytest.mark.parametrize(
    ("env", "legal"),
    [
        (offering(THREE, {"admissible_actions": [3, 1]}), [(1,), (3,)]),
        (offering(THREE, {"admissible_actions": {2}}), [(2,)]),
        (gym.Wrapper(offering(THREE, method=[False, True, True])), [(2,), (3,)]),
        (offering(THREE, {"action_mask": [1, 1, 0]}, method=[0, 1, 1]), [(2,)]),
        (offering(SQUARE, {"admissible_actions": [(0, 1), 2]}), [(0, 1), (1, 0)]),
        (offering(SQUARE, {"action_mask": ([0, 1], [1, 1])}), [(1, 0), (1, 1)]),
        (offering(SQUARE, method=np.array([0, 1, 1, 1])), [(1, 0), (1, 1)]),
    ],
)
def test_just_the_legal_actions_are_played(env, legal):
    assert played(env) == legal


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (offering(SQUARE, {"action_mask": np.array([0, 1, 1, 1])}), "could flag each action, or"),
        (offering(spaces.MultiBinary(2), {"action_mask": [0, 1, 1, 1]}), "could flag"),
        (offering(THREE, {"action_mask": [0, -np.inf, 0]}), "more than 0 and 1"),
        (offering(THREE, {"admissible_actions": [True, True]}), "holds flags"),
        (offering(THREE, {"admissible_actions": [0]}), "outside the action space"),
        (
            gym.wrappers.TransformAction(offering(THREE, method=[1, 1, 0]), lambda a: 4 - a, THREE),
            "method of its own",
        ),
    ],
)
def test_a_mask_with_no_sure_meaning_is_refused(env, message):
    with pytest.raises(ValueError, match=message):
        played(env)


def test_an_empty_mask_is_not_an_end():
    env = Scripted(spaces.Discrete(2), [0, 1], info={"action_mask": [0, 0]}, reward=lambda _: 1)
    with pytest.warns(UserWarning, match="allowed no action"):
        agent = Agent(env, horizon=2, reward_range=(0, 1), seed=0).learn(episodes=300)
    assert 1.5 < agent.certificate().lower <= 2 <= agent.certificate().upper


@pytest.mark.parametrize("game", [Rounds, Turns])
@pytest.mark.parametrize("form", [Policy, lambda table: lambda seen: table[state_in(seen)]])
def test_certify_does_not_mend_an_illegal_move(game, form):
    model = RandomModel(0)
    legal = np.array([model.mask(state) / 2 for state in model.table])
    options = {"episodes": 40, "reward_range": (0, 1), "seed": 0}
    assert certify(game(model), dict.fromkeys("ab", form(legal)), **options).episodes == 40
    with pytest.raises(ValueError, match="illegal action"):
        certify(game(model), {"a": form(legal), "b": form(np.full((6, 3), 1 / 3))}, **options)


def state_in(seen):
    return seen["a"] if isinstance(seen, dict) else seen


@pytest.mark.parametrize("declared", ["reward_range", "return_range"])
def test_a_learned_policy_is_refused_where_its_move_is_illegal(declared):
    policy = Agent(offering(THREE, method=[1, 0, 0]), horizon=1).learn(5).policy
    with pytest.raises(ValueError, match="illegal action 1"):
        certify(
            offering(THREE, method=[0, 1, 1]), policy, episodes=9, horizon=1, **{declared: (0, 1)}
        )


def test_a_fixed_opponent_may_not_play_illegal_moves():
    with pytest.raises(ValueError, match="illegal action"):
        Agent(FixedOpponent(Turns(RandomModel(0)), np.full((6, 3), 1 / 3), "b"), seed=0).learn(50)


def test_a_mask_from_inside_an_action_wrapper_is_not_taken_for_its_own():
    env = offering(THREE, {"action_mask": [1, 1, 0]})
    with pytest.raises(ValueError, match="TransformAction changes the actions"):
        played(gym.wrappers.TransformAction(env, lambda action: 4 - action, THREE))
    assert played(gym.wrappers.TransformAction(env, int, THREE)) == played(env)
    mirrored = gym.wrappers.TransformAction(env, lambda action: 4 - action, THREE)
    mirrored.action_masks = lambda: [0, 1, 1]
    assert played(mirrored) == played(env)


def test_an_unseen_simultaneous_position_gets_a_legal_move():
    view = spaces.Dict(action_mask=spaces.MultiBinary(3))
    (game := Rounds(RandomModel(0))).observation_space = lambda _: view
    agent, views = (
        SelfPlay(game),
        {"a": {"action_mask": [0, 0, 1]}, "b": {"action_mask": [0, 1, 0]}},
    )
    assert {
        (agent.predict(views, player="a")[0], agent.predict(views, player="b")[0]) for _ in range(9)
    } == {(2, 1)}
