"""A quick, seeded sample of every benchmark that holds a bound against exact truth."""

import pytest

from benchmarks import logs, soundness, state_bounds, total_soundness

SEEDS = range(10_000, 10_004)


@pytest.mark.parametrize("players", [1, 2])
@pytest.mark.parametrize("term", soundness.TERMS)
def test_certificates_hold_on_random_models(players, term):
    assert not any(soundness.ever_wrong(seed, players, term) for seed in SEEDS)
    assert not any(soundness.certify_is_wrong(seed, players, term) for seed in SEEDS)


@pytest.mark.parametrize("players", [1, 2])
def test_certificates_of_totals_hold(players):
    assert not any(total_soundness.ever_wrong(seed, players) for seed in range(10_000, 10_012))


def test_certify_holds_for_totals():
    assert not any(map(total_soundness.certify_is_wrong, range(10_000, 10_008)))


def test_a_nearly_tight_case_shows_up_a_radius_that_is_too_small():
    assert sum(soundness.coin_ever_wrong(seed, 1) for seed in range(8)) <= 2
    assert sum(soundness.coin_ever_wrong(seed, soundness.SHRINKAGE) for seed in range(8)) > 4


@pytest.mark.parametrize("kind", state_bounds.KINDS)
def test_no_state_is_bounded_wrongly(kind):
    runs = 1 + state_bounds.KINDS[kind][-1] // 30
    assert not any(state_bounds.ever_wrong(seed, kind, (100,)) for seed in range(runs))


@pytest.mark.parametrize("learning", [False, True])
def test_no_bound_from_a_log_is_wrong_on_random_tasks(learning):
    assert not any(logs.errors(seed, learning) for seed in range(5000, 5012))
