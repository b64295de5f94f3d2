"""How often a bound on a total with no horizon is wrong, against exact truth.

The models have free loops, traps, rewards of both signs, and policies that never end.
"""

import contextlib
import math
import warnings

import numpy as np

from benchmarks.common import told_only
from hf_agents import best_response, certify, evaluate, solve
from hf_agents._core.objectives import NeverEndsError
from hf_agents._planning.exact.infinite_horizon import NotFiniteError
from hf_envs import TabularGame, TabularMDP
from hf_envs._ranges import possible_ranges

CHECKS = (3, 30, 300, 2000)


def random_model(rng, players):
    """Rewards on the way are differences of a potential, less any toll, so that no loop gains."""
    size, actions = rng.integers(3, 7), tuple(rng.integers(1, 4, players))
    transitions = rng.multinomial(4, rng.dirichlet(np.full(size, 0.2), (size, *actions))) / 4
    potential = rng.integers(-1, 2, size) * (rng.random(size) < rng.choice([0, 0.4]))
    tolls = rng.random((size, *actions, 1)) < rng.choice([0, 0.3, 1])
    rewards = (potential.reshape(-1, *[1] * (players + 1)) - potential - tolls) * (players == 1)
    rewards = rewards + np.zeros_like(transitions)
    rewards[..., -1] = rng.integers(rng.choice([-4, 0]), 5, (size, *actions)) / 2
    return (TabularMDP, TabularGame)[players - 1](transitions, rewards, terminal=[size - 1])


def some_declarations(model, rng):
    """A random choice among those that are true."""
    true = {"min_probability": 0.25, "return_range": possible_ranges(model).return_range}
    if isinstance(model, TabularMDP):
        with contextlib.suppress(NotFiniteError):
            true["value_range"] = -math.inf, solve(model).values().max() + 1e-9
    return {name: value for name, value in true.items() if rng.random() < 0.65}


def total(compute, sign=1):
    """A total with no value counts as the worst."""
    try:
        return sign * compute()
    except NotFiniteError:
        return -sign * math.inf


def ever_wrong(seed, players, delta=0.05):
    rng = np.random.default_rng([seed, players])
    model = random_model(rng, players)
    declared = {"reward_range": model.reward_range, **some_declarations(model, rng)}
    floor = (declared.get("return_range") or (-math.inf,))[0]
    with contextlib.suppress(NeverEndsError):
        agent, epsilon = (
            told_only(model, declared, seed, delta=delta),
            rng.choice([None, 0.01, 0.3]),
        )
        for more in np.diff(CHECKS, prepend=0):
            found = agent.learn(30 * more, episodes=more, epsilon=epsilon).certificate()
            if players == 1:
                secured = total(lambda: evaluate(model, agent.policy))
                conceded = total(lambda: solve(model).value)
            else:
                secured = -best_response(model, agent.policy, "player_0").value
                conceded = best_response(model, agent.policy, "player_1").value
            if found.lower > max(secured, floor) + 1e-9 or found.upper < conceded - 1e-9:
                return True
    return False


def certify_is_wrong(seed, delta=0.05):
    """For a random policy, which is deterministic in most states and so may never end."""
    rng = np.random.default_rng([seed, 3])
    model = random_model(rng, 1)
    policy = (
        rng.multinomial(2, rng.dirichlet(np.full(model.num_actions, 0.2), model.num_states)) / 2
    )
    declared, truth = some_declarations(model, rng), total(lambda: evaluate(model, policy))
    floor = (declared.get("return_range") or possible_ranges(model).return_range or (-math.inf,))[0]
    with contextlib.suppress(NeverEndsError), warnings.catch_warnings(action="ignore"):
        episodes = rng.choice(CHECKS[:-1])
        found = certify(model, policy, episodes=episodes, delta=delta, seed=seed, **declared)
        return found.lower > max(truth, floor) + 1e-9 or found.upper < truth - 1e-9
    return False
