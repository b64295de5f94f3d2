import numpy as np
import pytest

from hf_agents._certificates import shares
from tests.agents.certificates.problems import problem_with


@pytest.mark.parametrize("split", shares.SPLITS)
@pytest.mark.parametrize("declared", [7000, 10**12])
def test_all_the_shares_sum_to_no_more_than_delta(split, declared):
    """Each cost is listed once for every event that it pays for."""
    problem = problem_with([], 7000, declared, split=split)
    events = [*shares.ball_costs(problem), shares.closing_costs(problem)]
    given = shares.given_costs(problem, problem.num_pairs if problem.offline else None)
    for costs in (shares.optimum_costs(problem), given, given):
        events += [np.tile(costs[:-1], problem.horizon), costs[-1:]]
    events += [[shares.trial_cost(problem, number) for number in range(1, 1000)]]
    held_out = shares.held_out_costs(problem)
    events += len(shares._SEAMS) * [np.tile(held_out[:-1], problem.horizon), held_out[-1:]]
    events += [shares.portfolio_costs(problem), [shares.logger_cost(problem)]]
    if shares.SPLITS[split].returns:
        events += [2 * [shares.return_cost(0.05, split)]]
    spent, choices = np.exp(-np.concatenate(events)).sum(), []
    for limit in range(1000 if problem.offline else 1):  # All of that again, for each time limit.
        problem.experience.logged.time_limit = limit
        choices.append(np.exp(-shares._choice_cost(problem)))
    assert (
        (0 if problem.offline else 0.7 * 0.05)
        < spent * sum(choices) / choices[0]
        <= 0.05 * (1 + 1e-9)
    )


def test_a_logs_crowd_shares_one_whole_in_the_order_of_discovery():
    parts = np.exp([-shares._last_cost(crowd) for crowd in range(1, 100_000)])
    assert (np.diff(parts) < 0).all() and 0.99 < parts.sum() <= 1


def test_the_shares_of_a_logs_splits_and_of_its_fixed_policy_are_spent_in_full():
    """A lone state pays as the first of its crowd, so the rest of that crowd's whole is added back."""
    for split, costs, events, share in (
        ("log", shares.held_out_costs, len(shares._SEAMS), 0.55),
        ("fixed on log", lambda problem: shares.given_costs(problem, 1), 2, 0.95),
    ):
        pair, start = np.exp(-costs(problem := problem_with([], 1, split=split)))
        spent = events * (pair * problem.horizon * np.exp(shares._last_cost(1)) + start)
        assert spent == pytest.approx(0.05 * share * 3 / 4)
