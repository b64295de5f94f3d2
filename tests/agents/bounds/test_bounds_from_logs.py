"""The bounds from a log, against exact truth and against the mathematics behind them."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate

from benchmarks.logged_tasks import Task
from hf_agents import Agent, Log, NotMarkovWarning, certify
from hf_agents._agents.base import agent_state
from hf_agents._bounds.candidates import candidates_for, lower_bound
from hf_agents._bounds.improvement import average_at_least
from hf_agents._bounds.sets.portfolios import portfolio_balls, portfolio_regret
from hf_agents._bounds.union_bound import UnionBound
from hf_envs._labels import label_log_prior
from tests.agents.bounds.problems import support_in, tally_of
from tests.agents.sources.logs.samples import TERMS, small, where, without


def problem_of(source, **terms):
    return agent_state(Agent(source, **{**TERMS, **terms})).problem


def pulls(actions, rewards):
    return {
        "s": np.zeros(len(actions)),
        "a": actions,
        "r": rewards,
        "terminated": np.ones(len(actions)),
    }


def test_a_long_log_proves_an_improvement():
    task = Task(5001)
    log = Log(task.log(behaviour := task.softened(), 10_000))
    agent = Agent(log, **TERMS).learn()
    figures = agent.report().figures
    assert task.value(behaviour) < figures["lower"] <= task.value(task.table(agent))
    assert figures["log_return"] == pytest.approx(task.value(behaviour), abs=0.01)
    fixed, chosen = (certify(log, task.best, fixed_in_advance=f, **TERMS) for f in (True, False))
    assert chosen.lower < fixed.lower < task.value(task.best) < fixed.upper < chosen.upper


def test_the_luckiest_of_many_actions_is_not_flattered():
    rng, actions = np.random.default_rng(0), np.arange(6000) % 300
    columns = pulls(actions, rewards := rng.integers(2, size=6000))
    luckiest = np.bincount(actions, rewards).argmax()
    assert Agent(columns, delta=0.9, **TERMS).certificate().lower <= 0.5
    assert certify(columns, {0: luckiest}, delta=0.9, **TERMS).lower <= 0.5


def test_only_later_episodes_bound_what_the_first_ones_chose():
    problem = problem_of(pulls(np.zeros(192), np.arange(192) < 64))
    [held_out] = problem.data.candidates
    assert held_out.episodes == 64
    assert lower_bound(problem, held_out) <= 0


def test_a_log_that_is_sorted_by_outcome_does_not_flatter_the_policy():
    rewards = np.sort(np.random.default_rng(0).integers(2, size=3100))
    assert Agent(pulls(0 * rewards, rewards), **TERMS).certificate().lower <= 0.5


def test_a_held_out_bound_serves_no_other_policy():
    problem = problem_of(small(episodes=1000)[1])
    [held_out] = problem.data.candidates
    early = held_out.policy_on(problem.index, np.zeros(problem.num_states, np.int32))
    assert lower_bound(problem, held_out) > 0.1
    assert candidates_for(problem, early) == [held_out]
    assert candidates_for(problem, early._replace(choices=1 - early.choices)) == []


@pytest.mark.parametrize("limit", [False, True])
def test_cuts_that_hide_a_successor_select_nothing(limit):
    """Each step ends and pays with chance 0.3. Keeping only the last rows that ended would say more."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(4000):
        length, cut = rng.geometric(0.3), 2 if limit else rng.integers(1, 4)
        rows += [(episode, 0, 0, t + 1 == length, t + 1 == length) for t in range(min(length, cut))]
    log = Log(
        dict(zip(("episode", "s", "a", "r", "terminated"), zip(*rows, strict=True), strict=True))
    )
    terms, value = {**TERMS, "gamma": 0.5}, 0.3 / (1 - 0.5 * 0.7)
    agent = Agent(log, **terms)
    for found in (agent.certificate(), certify(log, {0: 0}, fixed_in_advance=True, **terms)):
        assert found.lower < value < found.upper < found.lower + (0.2 if limit else 0.4)
        assert not found.refuted
    assert agent.report().figures["log_upper"] > value


def test_a_hidden_successor_is_no_second_outcome_and_leaves_the_support_unknown():
    columns = {
        "episode": [0, 0, 1],
        "s": [0, 1, 0],
        "a": [0] * 3,
        "r": [0, 1, 0],
        "terminated": [0, 1, 0],
    }
    found = Agent(Log(columns, initial=0), deterministic_steps=True, **TERMS).certificate()
    assert found.lower <= 0.95 <= found.upper
    problem = problem_of(columns, deterministic_steps=True)
    assert support_in(problem).uniform.tolist() == [False, False, True, False]


def test_the_regret_of_a_portfolio_is_at_most_as_stated():
    rng, stakes = np.random.default_rng(0), np.linspace(0, 1, 2001)
    for odds in [np.eye(2)[[0] * 9], *rng.exponential(size=(20, 9, 2)) ** 3]:

        def wealth(b, odds=odds):
            return np.prod(odds @ [b, 1 - b], axis=0)

        mixed = integrate.quad(wealth, 0, 1, weight="alg", wvar=(-0.5, -0.5))[0] / math.pi
        assert math.log(wealth(stakes).max() / mixed) <= portfolio_regret(9, 2) + 1e-9


def test_a_portfolios_budget_is_its_formula():
    """One pair, which has ended with the reward 1 nine times."""
    problem = problem_of(pulls([0] * 9, [1] * 9))
    budget = portfolio_balls(
        tally_of(problem), problem.counts.sizes, UnionBound.of(problem).sets()
    )[1][1]
    share = 0.05 * 0.28 * (3 / 4) * 2000 / (2002 * 2003)
    prior = (1 / 2) * (1 / 3) * (1 / 4)  # Of one outcome, which is the end, at that level.
    assert budget == pytest.approx(-math.log(share * prior * math.comb(18, 9) / 4**9))


def test_the_code_on_labels_sums_to_at_most_one():
    texts = [
        "".join(each) for n in (1, 2) for each in itertools.product(map(chr, range(128)), repeat=n)
    ]
    tuples = itertools.product(range(-30, 30), repeat=2)
    for labels, share in ((range(-5000, 5000), 1 / 2), (tuples, 1 / 4), ([None, *texts], 1 / 8)):
        assert sum(math.exp(label_log_prior(label)) for label in labels) <= share


def test_shares_do_not_depend_on_the_order_of_labels_and_pay_for_what_was_inferred():
    columns = small(cut=5)[1]
    plain = UnionBound.of(problem_of(columns)).sets()
    assert len(set(plain[:-1])) == 1
    limited = UnionBound.of(problem_of(without(columns, "next_state"))).sets()
    assert limited - plain == pytest.approx(math.log(3 * 5 * 6))
    guessed = UnionBound.of(problem_of(columns, gamma=None)).sets()
    assert guessed - plain == pytest.approx(math.log(5 * 6))
    ended = small(cut=400)[1]
    asked, inferred = (
        UnionBound.of(problem_of(ended, gamma=None, horizon=each)).sets()
        for each in (math.inf, None)
    )
    assert inferred - asked == pytest.approx(math.log(6))


def test_the_average_of_drifting_means_is_bounded():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(300):
        means = np.where(np.arange(200) < rng.integers(200), 0.1, 0.9)
        bound = average_at_least(1.0 * (rng.random(200) < means), 1, math.log(10))
        wrong += bound > means.mean()
        assert bound > means.mean() - 0.25
    assert wrong <= 30


def test_a_hidden_step_is_refuted_and_can_be_declared():
    step = np.arange(3000) % 3
    columns = {
        "s": 0 * step,
        "a": 0 * step,
        "r": step == 0,
        "terminated": 0 * step,
        "truncated": step == 2,
    }
    columns["sp"], terms = 0 * step, {"reward_range": (0, 1), "horizon": 3}
    with pytest.warns(NotMarkovWarning):
        assert "depends on the step" in Agent(columns, **terms).certificate().refuted
    with pytest.warns(NotMarkovWarning):
        assert certify(columns, {0: 0}, **terms).refuted
    for found in (
        Agent(columns, step_dependent=True, **terms).certificate(),
        certify(without(columns, "sp"), {0: 0}, step_dependent=True, **terms),
    ):
        assert 0.8 < found.lower <= 1 <= found.upper < 1.2 and not found.refuted


@pytest.mark.parametrize(
    "false",
    [
        {"reward_range": (0, 0.5)},
        {"value_range": (0, 0.1)},
        {"return_range": (0, 0.5)},
        {"deterministic_steps": True},
    ],
)
def test_a_log_is_held_against_the_declarations(false):
    with pytest.raises(ValueError, match=next(iter(false))):
        Agent(small(episodes=2000)[1], **{**TERMS, **false}).learn().certificate()


def test_a_small_log_keeps_its_caution_whatever_is_declared():
    """On these, plain planning or a policy from the first episodes is far worse."""
    for seed in (1000, 1043, 1268, 1287):
        task = Task(seed)
        log, base = task.log(behaviour := task.softened(), 50), task.value(behaviour)
        gain = task.value(task.table(Agent(log, **TERMS))) - base
        assert gain > 0.7 * (task.value(task.best) - base)


def test_loose_rows_give_a_policy_and_with_a_start_a_certificate():
    task, columns = small(episodes=2000)
    loose = without(where(columns, columns["state"].argsort()), "episode")
    agent = Agent(loose, **TERMS).learn()
    assert task.value(task.table(agent)) > 0.95 * task.value(task.best)
    assert "There is no certificate" in str(agent.report())
    with pytest.raises(ValueError, match="initial"):
        agent.certificate()
    for initial in (0, {"0": 1.0}, np.eye(5)[0]):
        found = Agent(Log(loose, initial=initial), **TERMS).certificate()
        assert 0.2 < found.lower <= task.value(task.best) <= found.upper
