import numpy as np
import pytest
from hypothesis import given
from scipy import optimize, special

from hf_agents import Agent, SelfPlay, certify, evaluate, solve
from hf_agents._bounds.sets.direction import narrowed, spread_to_cell_edges
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.split import MDP
from hf_agents._learners.learner import problem_of
from hf_agents._planning.robust.limits import Limits
from hf_agents._planning.robust.sweep import sweep
from hf_envs import TabularMDP
from tests.agents.bounds.problems import balls_of, bandit, hidden, problem_with
from tests.support import model, rngs


def of_rewards(rewards):
    """One pair that ends the episode, with many states declared so that its whole ball is wide."""
    rows = [(0, reward, -1, 1) for reward in rewards]
    return problem_with(rows, 1, 10**18, starts=[0], split=MDP, horizon=1)


@given(rngs)
def test_the_radius_pays_for_the_mixture_over_stakes(rng):
    """The best stake's wealth, less what the radius adds to ln(1/δ'), is below the mixture's."""
    n = rng.integers(1, 300)
    x = rng.choice([0, 1, rng.random()], n, p=rng.dirichlet([0.3] * 3))
    problem = of_rewards(x)
    sets, log_inv_delta = balls_of(problem), UnionBound.of(problem).optimum()
    regret = (
        n * narrowed(sets, np.full(2, np.inf), problem.counts, log_inv_delta).radii[0]
        - log_inv_delta[0]
    )
    stakes = np.sin(np.linspace(0, np.pi / 2, 4001)[1::2]) ** 2  # Even in Beta(1/2, 1/2).
    mean = rng.uniform(0.01, 0.99)
    wealth = np.log1p(stakes[:, None] * (mean - x) / (1 - mean)).sum(axis=1)
    assert special.logsumexp(wealth) - np.log(len(stakes)) >= wealth.max() - regret


@given(rngs)
def test_merged_rewards_bound_what_the_samples_themselves_would(rng):
    x = rng.uniform(*np.sort(rng.random(2)), 200)
    problem = of_rewards(x)
    sets = spread_to_cell_edges(problem.counts).with_balls(np.array([0.05]))
    found = sweep(sets, problem.arena, 1, Limits(1.0), 0).values[0]
    dual = optimize.minimize_scalar(
        lambda nu: nu - np.exp(np.log(nu - x).mean() - 0.05), bounds=(1, 99)
    )
    assert dual.fun - 1e-9 <= found <= dual.fun + 0.07


def test_it_never_bounds_a_policy_that_the_data_chose():
    """Of 300 equal arms, the luckiest has the lower bound of its whole ball."""
    agent = Agent(bandit(*[[(0.5, 0), (0.5, 1)]] * 300), "uniform", seed=0).learn(episodes=60_000)
    evidence = Evidence(problem_of(agent.learner.task))
    assert (evidence.for_side(0).radii < evidence.for_side(1).radii)[:-1].all()
    assert evidence.for_side(1) is evidence.for_any_policy
    game = SelfPlay("hf/RandomGame-v0", seed=0).learn(episodes=2000)
    evidence = Evidence(problem_of(game.learner.task))
    assert evidence.for_side(0) is evidence.for_side(1) is evidence.for_any_policy


def test_many_outcomes_cost_no_more_episodes():
    garnet = model("hf/Garnet-v0")
    agent = Agent(garnet, seed=0).learn(epsilon=0.5)
    assert agent.certificate().lower <= evaluate(garnet, agent.policy)
    assert solve(garnet).value <= agent.certificate().upper
    assert agent.num_episodes < 10_000


@pytest.mark.parametrize("reached", [1e-4, 0])
def test_an_unseen_outcome_may_lead_to_a_state_never_found(reached):
    """Unless all are found: state 1 pays 1 for ever."""
    start = [1, 0] if reached else [0.999, 0.001]
    mdp = TabularMDP([[[1 - reached, reached]], [[0, 1]]], [[0], [1]], 50, initial=start)
    agent = Agent(hidden(mdp), reward_range=(0, 1), seed=0).learn(episodes=60)
    assert agent.learner.task.num_states == 1
    least = 49 * 50 / 2 * np.log(1 / 0.05) / 3000
    assert agent.certificate().upper >= least
    assert agent.values(0).upper >= least  # Uncertainty about the start plays no part here.


def test_certify_bounds_a_given_mixed_policy_from_both_sides():
    garnet, uniform = model("hf/Garnet-v0").stretch(1000), np.full((50, 4), 0.25)
    certificate = certify(garnet, uniform, episodes=100_000, seed=0)
    assert certificate.lower <= evaluate(garnet, uniform) <= certificate.upper
    assert certificate.gap < 1.5
