import numpy as np
import pytest

from hf_agents._certificates import shares
from tests.agents.certificates.test_confidence import problem_with

SPLITS = [value for value in vars(shares).values() if isinstance(value, shares.Shares)]


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("declared", [7000, 10**12])
def test_all_the_shares_sum_to_no_more_than_delta(split, declared):
    problem, costs = problem_with([], 7000, declared), []
    if split.balls:
        costs += [*np.concatenate(shares.ball_costs(problem, split))]
    if split.returns:
        costs += 2 * [shares.return_cost(0.05, split)]
    assert 0.7 * 0.05 < np.exp(-np.array(costs)).sum() <= 0.05 * (1 + 1e-9)
