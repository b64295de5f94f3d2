import math
from dataclasses import replace

import numpy as np
import pytest

from hf_agents import Agent, SelfPlay, assumptions, duality_gap, evaluate, explore, solve
from hf_agents._learners.learner import problem_of
from hf_agents._learners.paper.boxes import Boxes
from hf_agents._learners.paper.constants import constants_for
from hf_agents._learners.paper.exploration import ReferenceModel
from hf_envs import TabularMDP
from tests.support import model

ALIVE, LAKE, DUEL = (
    model(name) for name in ("hf/StayAlive-v0", "FrozenLake-v1", "hf/StayAliveDuel-v0")
)
PAPER = {"preset": "paper"}


def test_the_papers_constants():
    task = Agent(ALIVE, delta=0.1).learner.task
    published = constants_for(problem_of(task), "Paper", 0.1, 1 / 4, {})
    assert (published.repeats, published.evaluation_repeats, published.known_count) == (5, 8, 1420)
    assert (published.learning_episodes, published.exploration_episodes) == (800, 40_960)
    assert published.trigger_factor * published.known_count == pytest.approx(4.6e6, rel=0.01)
    assert (
        constants_for(problem_of(task), "paper", 0.1, 1 / 4, {"known_count": 1e1}).known_count == 10
    )


@pytest.mark.parametrize(
    ("mdp", "generative", "budget"),
    [
        (ALIVE, False, 1_879_200),
        (ALIVE, True, 36_180),
        (LAKE, False, 1.98e15),
        (LAKE, True, 4_610_880),
    ],
)
def test_the_papers_budgets(mdp, generative, budget):
    agent = Agent(mdp, "mdp-full", delta=0.1, learner_kwargs={**PAPER, "generative": generative})
    assert agent.learner.episodes_needed(0.1) == pytest.approx(budget, rel=1e-3)


def test_an_unreachable_budget_needs_a_cap(capsys):
    agent = Agent("FrozenLake-v1", "mdp-full", delta=0.1, learner_kwargs=PAPER, seed=0)
    with pytest.raises(ValueError, match=r"1\.98e\+15 episodes"):
        agent.learn(epsilon=0.1)
    assert agent.learn(epsilon=0.1, episodes=20).num_episodes == 20
    assert "budget of 1.98e+15" in capsys.readouterr().err
    assert agent.certificate().lower <= evaluate(LAKE, agent.policy)


def test_the_papers_boxes():
    task = Agent(ALIVE, "uniform", seed=0).learn(episodes=20_000).learner.task
    n, entries = task.visits[0], problem_of(task).counts.entries
    p = entries["count"][(entries["pair"] == 0) & (entries["successor"] == 0)].sum() / n
    sets = Boxes(
        problem_of(task), problem_of(task).counts, np.array([False, True]), 3.0, 1.0
    ).for_rewards(0)
    width = 5 * math.sqrt(p * 3 / n) + 5 * 3 / n
    assert (sets.probabilities[0], sets.rooms[0]) == pytest.approx((p - width, 2 * width))
    assert sets.bonuses[:2] == pytest.approx([0.5 + 10 * 3 / n, 0])
    assert sets.successors[sets.offsets[1] : sets.offsets[2]].tolist() == [1]  # Omitted: the end.


def test_the_reference_model_solves_both_discounted_problems():
    line = TabularMDP(np.eye(3)[[[0, 1], [0, 2], [1, 2]]], np.zeros((3, 2)), 50)
    task = Agent(line, "uniform", seed=0).learn(2000).learner.task
    reference = ReferenceModel(problem_of(task).counts, 5, 0.5)
    route, u = reference.reaching(2, forced_pair=1)
    assert (route[:2].tolist(), u) == ([1, 1], 0.25)
    assert reference.reaching(2, forced_pair=0)[1] == 0
    loop, v = reference.revisiting(1)
    assert (loop[:2].tolist(), v) == ([1, 0], pytest.approx(1 / (1 - 0.25)))
    assert ReferenceModel(problem_of(task).counts, 10**6, 0.5).revisiting(1)[1] == 1


@pytest.mark.parametrize(
    "options", [{}, {"seek_steps": 60, "revisit_steps": 10}, {"generative": True}]
)
def test_exploration_is_good_conditioned(options):
    found = explore(LAKE, epsilon=0.1, seed=0, **options)
    assert assumptions.is_good_conditioned(LAKE, found.omitted, found.counts, 0.1)
    if "generative" in options:
        assert (found.episodes, set(found.counts.values())) == (64, {100})


def test_agents_start_from_an_exploration():
    found = explore("FrozenLake-v1", epsilon=0.1, seed=0)
    for learner in ("horizon-free", "rbucbi", "mdp-full"):
        agent = Agent("FrozenLake-v1", learner, exploration=found, seed=0).learn(10)
        assert agent.learner.task.visits.sum() == sum(found.counts.values()) + 10
    assert evaluate(LAKE, Agent(LAKE, exploration=found).policy) > 0.5
    with pytest.raises(ValueError, match="does not match"):
        Agent("Taxi-v4", exploration=found)


def test_rbucbi_values_an_omitted_pair_at_nothing():
    mdp = TabularMDP([[[1], [1]]], [[1, 0.25]], 1)
    found = explore(mdp, epsilon=0.1, seed=0, episodes=1)
    assert found.omitted == {(0, 0), (0, 1)}
    found._problem = replace(found._problem, omitted=np.array([True, False]))
    assert (
        evaluate(mdp, Agent(mdp, "rbucbi", exploration=found, seed=0).learn(epsilon=0.5).policy)
        == 0.25
    )
    assert evaluate(mdp, Agent(mdp, "rbucbi", seed=0).learn(episodes=500).policy) == 1


@pytest.mark.parametrize(
    ("mdp", "options"),
    [
        (ALIVE.with_noise("bernoulli"), {}),
        (LAKE, {}),
        (ALIVE, {**PAPER, "generative": True, "repeats": 3}),
    ],
)
def test_mdp_full_returns_its_best_candidate(mdp, options):
    agent = Agent(mdp, "mdp-full", seed=0, learner_kwargs=options).learn(epsilon=0.1)
    stages, value = agent.learner.stages, evaluate(mdp, agent.policy)
    assert value >= solve(mdp).value - 0.1
    assert [stage.name for stage in stages[:4]] == ["explore", "learn", "explore", "evaluate"]
    assert sum(stage.episodes for stage in stages) == agent.num_episodes
    assert max(agent.learner.scores) == pytest.approx(value, abs=0.15)
    assert agent.certificate().lower <= value


@pytest.mark.parametrize("learner", ["rbucbi", "mg-full"])
def test_games(learner):
    agent = SelfPlay(DUEL, learner, seed=0).learn(epsilon=0.1)
    gap = duality_gap(DUEL, agent.policy)
    assert gap <= 0.1
    if learner == "mg-full":
        assert -max(agent.learner.scores) == pytest.approx(gap, abs=0.1)


def test_a_staged_run_survives_saving_at_any_point(tmp_path):
    agent = SelfPlay(DUEL, "mg-full", seed=0, learner_kwargs={"repeats": 2})
    while agent.learner.status() != "finished":
        agent.learn(epsilon=0.3, episodes=333).save(tmp_path / "staged")
        before, agent = agent.learner.stages, SelfPlay.load(tmp_path / "staged", DUEL)
        assert agent.learner.stages == before
    assert sum(stage.episodes for stage in before) == agent.num_episodes
    assert duality_gap(DUEL, agent.policy) <= 0.3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Agent(LAKE, "mdp-full", learner_kwargs={"preset": "fast"}), "practical, paper"),
        (lambda: Agent(LAKE, "rbucbi", learner_kwargs={"n0": 3}), "Unknown constant.*known_count"),
        (lambda: explore("FrozenLake-v1", epsilon=0.1, generative=True), "sampled at any state"),
        (lambda: explore(LAKE, epsilon=0.1, preset="paper"), "out of reach"),
        (
            lambda: Agent(ALIVE, "mdp-full").learn(9, epsilon=0.1).learn(epsilon=0.2),
            "cannot change",
        ),
        (lambda: SelfPlay(DUEL.stretch(1e6), "mg-full"), "use horizon-free"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
