import math

import numpy as np
import pandas as pd
import pytest

from hf_agents import average_reward
from hf_envs import TabularMDP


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


@pytest.mark.parametrize("best", [("wait", None), (), ("", 0)])
def test_an_action_with_an_empty_part_reads_back(best, tmp_path):
    shop = TabularMDP.from_rules(
        "s", lambda _: [best, ("ship", 3)], lambda _, a: [(1, "s", a == best)]
    )
    (table := average_reward.solve(shop).table()).to_csv(path := tmp_path / "policy.csv")
    assert [average_reward.evaluate(shop, form) for form in (table, path)] == [1, 1]
