import numpy as np
import pytest
from hypothesis import given

from hf_agents import Policy
from hf_agents._core.layout import ActionSets, Arena, Layout
from hf_agents._data.counts import ROW, Counts, batch_of, reward_moments
from hf_agents._planning.robust.sets import successor_counts
from hf_agents._policies.policy import policy_table
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import product
from tests.support import rngs


def random_table(rng, *shape):
    table = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    pure = np.eye(shape[-1])[table.argmax(axis=-1)]
    return np.where(rng.random((*shape[:-1], 1)) < 0.5, table, pure)


def as_table(policy, steps, states):
    return np.array([[policy.probabilities(s, h) for s in range(states)] for h in range(steps)])


@given(rngs)
def test_a_table_is_kept_as_runs(rng):
    table = np.repeat(random_table(rng, 2, 6, 3), 50, axis=0)
    policy = Policy(table)
    assert len(policy_table(policy).strategy.starts) == 2
    assert as_table(policy, 100, 6) == pytest.approx(table)


@given(rngs)
def test_the_product_of_two_sides(rng):
    first, second, arena = (
        random_table(rng, 4, 3, 2),
        random_table(rng, 3, 3),
        Arena.full(3, (2, 3)),
    )
    joint = product(
        arena, policy_table(Policy(first)).strategy, policy_table(Policy(second)).strategy
    )
    expected = np.einsum("hsa,sb->hsab", first, second).reshape(4, 3, 6)
    assert as_table(Policy(PolicyTable(joint, arena.joint, 6)), 4, 3) == pytest.approx(expected)


@given(rngs)
def test_kernels_and_predict_drop_illegal_actions_alike(rng):
    policy, legal = Policy(random_table(rng, 2, 4, 4)), rng.random((4, 4)) < 0.5
    legal[np.arange(4), rng.integers(4, size=4)] = True
    sets = ActionSets(np.append(0, legal.sum(axis=1).cumsum()), legal.nonzero()[1].copy())
    expected = [
        [policy_table(policy).probabilities(s, h, legal[s]) for s in range(4)] for h in range(2)
    ]
    assert as_table(
        Policy(PolicyTable(policy_table(policy).on(sets), sets, 4)), 2, 4
    ) == pytest.approx(np.array(expected))


def test_the_state_carries_each_episodes_step():
    policy = Policy(np.eye(3)[:, None].repeat(2, axis=1))
    actions, state = policy.predict([0, 1], None, [True, True])
    assert actions.tolist() == [0, 0]
    actions, state = policy.predict(np.array([0, 1]), state, np.array([False, True]))
    assert actions.tolist() == [1, 0]
    action, _ = policy.predict(np.array(1), (np.array([2]),))
    assert (action, type(action)) == (2, np.int64)
    assert policy.predict(0, (np.array([3]),))[0] == 0  # Past the horizon.


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Policy([0, 1, 1]), "np.eye"),
        (lambda: Policy([[0.5, 0.6]]), "sum to 1"),
        (lambda: Policy([[1]]).predict(1), "outside the observation space"),
        (lambda: Policy([[1]]).predict(0.5), "outside the observation space"),
        (lambda: Policy([[1]]).predict(0, action_masks=[0]), "allows no action"),
        (lambda: Policy([[1]]).probabilities(0, -1), "step must be"),
    ],
)
def test_misuse_is_explained(use, message):
    with pytest.raises(ValueError, match=message):
        use()


@given(rngs)
def test_counts_agree_with_dense_sums(rng):
    layout = Layout((2, 1))
    layout.extend(Arena.full(5, (2, 1)))
    rows, counts = np.zeros(300, ROW), Counts(layout)
    rows["pair"], rows["next_state"] = rng.integers(10, size=300), rng.integers(-1, 5, 300)
    rows["reward"], rows["count"] = rng.normal(size=300).round(1), rng.integers(1, 10**12, 300)
    for part in np.split(rows, 3):
        counts.add(batch_of(part, np.array([1, 1, 4]), 0, layout))
    expected = np.zeros((11, 6))
    np.add.at(expected, (rows["pair"], rows["next_state"]), rows["count"])
    expected[-1, [1, 4]] = 6, 3
    assert np.array_equal(successor_counts(counts), expected)
    own = rows[rows["pair"] == 3]
    mean = np.average(own["reward"], weights=own["count"])
    variance = np.average((own["reward"] - mean) ** 2, weights=own["count"])
    assert [moment[3] for moment in reward_moments(counts)] == pytest.approx([mean, variance])
