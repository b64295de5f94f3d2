import numpy as np
import pytest
from hypothesis import given, settings

from hf_agents._planning.matrix_game import solve_matrix_game
from hf_agents._planning.robust.correlated import correlated_equilibrium
from tests.support import matrix_value, rngs


def strategies(payoffs):
    rows, columns = payoffs.shape
    x, y = np.empty(rows), np.empty(columns)
    solve_matrix_game(
        np.pad(payoffs * 1.0, (0, 1)), np.empty(rows + columns, int), rows, columns, x, y
    )
    assert min(x.min(), y.min()) >= 0
    assert (x.sum(), y.sum()) == pytest.approx((1, 1))
    return x, y


def awkward_matrix(rng):
    shape = rng.integers(1, 9, 2)
    return [
        rng.normal(size=shape),
        rng.integers(-1, 2, shape),  # Degenerate.
        np.ones(shape),
        rng.integers(0, 2, shape) + 1e-9 * rng.normal(size=shape),  # Nearly degenerate.
        rng.normal(size=shape) * 10.0 ** rng.integers(-6, 1, shape),
        rng.normal(size=(3, 3))[np.ix_(*(rng.integers(3, size=n) for n in shape))],  # Repeats.
    ][rng.integers(6)]


@settings(max_examples=300)
@given(rngs)
def test_agrees_with_highs_at_any_scale(rng):
    payoffs, scale = awkward_matrix(rng), 10.0 ** rng.integers(-100, 100)
    x, y = strategies(scale * (payoffs + rng.choice([0, 1000])))
    secured, conceded = (x @ payoffs).min(), (payoffs @ y).max()
    assert conceded - secured <= 1e-7
    assert secured == pytest.approx(matrix_value(payoffs), abs=1e-6)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e308, 0])
@pytest.mark.parametrize("scale", [1, 1e-320])
def test_strategies_are_distributions_whatever_the_payoffs(odd, scale):
    payoffs = scale * np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], float)
    payoffs[0, 0] = odd
    x, y = strategies(payoffs)
    assert np.isfinite([x, y]).all()


def test_a_game_solved_by_hand():
    payoffs = np.array([[0.75, -0.25], [-0.5, 0.25]])
    x, y = strategies(payoffs)
    assert [*x, *y, x @ payoffs @ y] == pytest.approx([3 / 7, 4 / 7, 2 / 7, 5 / 7, 1 / 28])
    joint = correlated_equilibrium(payoffs, -payoffs).reshape(2, 2)
    assert [*joint.sum(axis=1), *joint.sum(axis=0)] == pytest.approx([*x, *y])


@settings(max_examples=200)
@given(rngs)
def test_nobody_gains_by_leaving_a_correlated_equilibrium(rng):
    upper = awkward_matrix(rng) * 1.0
    lower = upper - rng.random(upper.shape) * rng.integers(2)
    x = correlated_equilibrium(upper, -lower).reshape(upper.shape)
    assert x.sum() == pytest.approx(1)
    assert (x * upper).sum() >= (upper @ x.sum(axis=0)).max() - 1e-7
    assert (x * lower).sum() <= (x.sum(axis=1) @ lower).min() + 1e-7
