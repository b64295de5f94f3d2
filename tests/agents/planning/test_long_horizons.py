import numpy as np
import pytest
from hypothesis import given, settings

from hf_agents import SelfPlay, duality_gap, evaluate, solve
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._core.layout import Arena
from hf_agents._learners.learner import problem_of
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.on_counts import plan_for
from hf_agents._planning.robust import blocks
from hf_agents._planning.robust.backup import backups_of
from hf_agents._planning.robust.limits import Limits
from hf_agents._planning.robust.stage import stages_of
from hf_agents._planning.robust.sweep import STEPWISE, sweep
from hf_envs import TabularGame, TabularMDP
from tests.support import induction, model, random_arrays, random_model, rngs

HORIZON = 6000


def awkward_model(rng, players):
    """Mixing, deterministic, periodic or absorbing; and sometimes slow."""
    size, actions, style = rng.integers(2, 6), rng.integers(1, 4, players), rng.integers(4)
    transitions, rewards = random_arrays(rng, size, *actions)
    if style == 1:
        transitions = np.eye(size)[transitions.argmax(axis=-1)]
    elif style == 2:
        transitions = np.zeros_like(transitions)
        transitions[np.arange(size), ..., (np.arange(size) + 1) % size] = 1
    factor, cls = rng.choice([1, 1, 300]), (TabularMDP, TabularGame)[players - 1]
    return cls(
        transitions, rewards, HORIZON // factor, terminal=[size - 1] * int(style == 3)
    ).stretch(factor)


@pytest.mark.parametrize("players", [1, 2])
@settings(max_examples=80)
@given(rng=rngs)
def test_blocks_bound_what_stepping_gives(players, rng):
    known, side = KnownModel(awkward_model(rng, players)), rng.integers(2)
    radii = 10 ** rng.uniform(-9, -3, len(known.arena.joint.actions))
    sets = known.sets.with_balls(radii) if rng.random() < 0.6 else known.sets
    if sets is not known.sets and rng.random() < 0.5:
        rates = np.append(np.full(len(radii), 10 ** rng.uniform(-3, 0)), 1)
        sets = sets._replace(least_rates=rates * rng.uniform(0.9, 1, len(rates)), most_rates=rates)
    problem = sets, known.arena, HORIZON, Limits(1.0, rng.choice([np.inf, 3.0, 1000.0])), side
    coarse = sweep(*problem)
    fine = sweep(*problem, coarse.held, STEPWISE)
    # Both search for the same duals only roughly, so stepping can itself be a little loose.
    centres = sweep(sets.with_balls(1e-20 * radii), *problem[1:], coarse.held, STEPWISE)
    looseness = 0 if sets is known.sets else 0.02 * np.abs(fine.values - centres.values).max()
    assert (coarse.values + coarse.rounding + looseness >= fine.values - 1e-9).all()
    best = sweep(*problem, None, STEPWISE).values
    assert (coarse.values - best).max() <= 0.03 * np.abs(best).max() + 8


@pytest.mark.parametrize("solver", ["zero", "wild", "broken", "sound"])
@given(rng=rngs)
def test_a_block_is_a_bound_whatever_the_solver_does(solver, rng):
    """Called from Python, the inner kernels run uncompiled, so their solver can be replaced."""
    mdp, transitions, rewards = random_model(rng, 40)
    size, arena = mdp.num_states, Arena.full(mdp.num_states, (mdp.num_actions, 1))
    sets, start = KnownModel(mdp).sets, rng.uniform(-1, 0, size)
    work = backups_of(sets, np.append(arena.joint.owners(), size), 1)
    system = blocks.system_of(size, rewards.size, len(sets.rewards))
    block = blocks.Block(
        work, stages_of(arena, 0), system, np.zeros(0), Limits(100.0), 5, 40, 1e-6, 0.0
    )

    def solve_badly(system, _):
        system.delta[:] = rng.normal(size=size) * (solver != "zero")
        if solver == "broken":
            system.delta[rng.integers(size)] = np.nan

    with pytest.MonkeyPatch.context() as patch:
        if solver != "sound":
            patch.setattr(blocks, "_solve", solve_badly)
        reached = np.append(start, [0, 0])
        blocks.advance(block, reached.copy(), 40, True, reached)
    values = start
    for step in range(1, 41):
        values = (rewards + transitions @ values).max(axis=1)
        assert (start + (reached[:size] - start) * step / 40 >= values - 1e-9).all()


def test_slopes_that_start_too_low_are_lifted_by_the_residual(monkeypatch):
    """The reward is two moves away, so at first the backup barely rises in state 0."""
    chain = np.array([[[0.9, 0.1]], [[0, 1.0]]])
    mdp, arena = TabularMDP(chain, [[0], [1]], 50), Arena.full(2, (1, 1))
    work = backups_of(KnownModel(mdp).sets, np.arange(3), 1)
    block = blocks.Block(
        work,
        stages_of(arena, 0),
        blocks.system_of(2, 2, 4),
        np.zeros(0),
        Limits(9.0),
        5,
        50,
        1e-6,
        0.0,
    )
    monkeypatch.setattr(blocks, "_solve", lambda *_: None)
    blocks.advance(block, np.zeros(4), 50, True, reached := np.zeros(4))
    assert reached[0] >= induction(chain, np.array([[0], [1]]), 50)[0]


def test_backups_and_runs_grow_like_the_logarithm():
    lake = model("FrozenLake-v1")
    short, long = (
        KnownModel(lake.stretch(factor)).finite.sweep(0, None, 0.01) for factor in (1e2, 1e8)
    )
    assert long.backups < 2 * short.backups < 1000
    assert len(long.free.starts) < 50


def test_short_uniform_blocks_do_not_crowd_out_long_ones():
    agent = SelfPlay(model("hf/StayAliveDuel-v0").stretch(1e6), seed=0).learn(episodes=300)
    problem = problem_of(agent.learner.task)
    assert plan_for(problem, Evidence(problem).for_any_policy, 0).backups < 1000


def test_exact_tools_at_a_hundred_million_steps():
    endless_lake = model("FrozenLake-v1", max_episode_steps=1e8)
    best = solve(endless_lake)
    assert best.value == pytest.approx(14 / 17, abs=1e-3)
    assert evaluate(endless_lake, best.policy) == pytest.approx(14 / 17, abs=2e-3)
    assert solve(model("hf/StayAlive-v0", horizon=1).stretch(1e8), 1e-4).value == pytest.approx(
        1 - np.exp(-0.5), abs=1e-4
    )
    duel = model("hf/StayAliveDuel-v0").stretch(1e6)
    assert solve(duel).value == pytest.approx(1 / 28, abs=1e-3)
    assert duality_gap(duel, solve(duel).policy) <= 2e-3
    assert duality_gap(
        duel, dict.fromkeys(["player_0", "player_1"], np.full((2, 2), 0.5))
    ) == pytest.approx(0.25, abs=1e-3)


def test_a_value_that_grows_with_the_horizon():
    def river(horizon):
        return solve(model("hf/RiverSwim-v0", size=3, horizon=horizon)).value

    assert river(10**6) - river(1000) == pytest.approx(999_000 * 56 / 65, abs=1e-3)


def test_what_cannot_be_proven_says_how_near_it_came():
    cycle = TabularMDP([[[0, 1]], [[1, 0]]], [[1], [0]], 1e9)
    with pytest.raises(ArithmeticError, match="only within"):
        solve(cycle)
    assert solve(cycle, tolerance=1000).value == pytest.approx(5e8, abs=1000)
