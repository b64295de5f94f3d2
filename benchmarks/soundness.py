"""How often the certificate is ever wrong, against exact truth, with the model hidden."""

import warnings
from functools import partial
from unittest import mock

import numpy as np

from benchmarks import total_soundness
from benchmarks.common import over_seeds, table, told_only
from hf_agents import best_response, certify, duality_gap, evaluate, solve
from hf_agents._bounds import certifier
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._bounds.union_bound import UnionBound
from hf_agents.assumptions import tightest_value_range
from hf_envs import TabularGame, TabularMDP
from hf_envs._models import PLAYERS, model_table

CHECKS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)
TERMS = (
    "reward_range",
    "value_range",
    "return_range",
    "min_probability",
    "deterministic_steps",
    "gamma",
    "step_dependent",
)
RUNS = 100
SHRINKAGE = 8


def random_model(rng, players, term):
    size, actions = rng.integers(2, 7), tuple(rng.integers(1, 4, players))
    horizon = rng.integers(1, 12)
    shape = (horizon,) * (term == "step_dependent") + (size, *actions)
    transitions = rng.dirichlet(np.full(size, rng.choice([0.1, 1])), shape)
    rewards = rng.uniform(-1, 1, transitions.shape) * (rng.random(transitions.shape) < 0.6)
    if term == "deterministic_steps":
        transitions = np.eye(size)[transitions.argmax(axis=-1)]
    elif term == "min_probability":  # Chances in eighths, or in two-hundredths.
        parts = rng.choice([8, 200])
        transitions = rng.multinomial(parts, transitions) / parts
    elif rng.random() < 0.5:  # The last state becomes rare.
        transitions[..., -1] = rng.uniform(0, 0.01, shape)
        transitions[..., 0] += 1e-3
        transitions /= transitions.sum(axis=-1, keepdims=True)
    rare = transitions[..., -1] <= 0.01  # There, its rewards are 100 times as large.
    rewards[..., -1][rare] = 100 * rng.choice([-1, -1, 1], rare.sum())
    options = {
        "initial": rng.multinomial(8, np.ones(size) / size) / 8,
        "terminal": [size - 1] * rng.integers(2),
    }
    timing = {"gamma": rng.choice([0.5, 0.9])} if term == "gamma" else {"horizon": horizon}
    model = (TabularMDP, TabularGame)[players - 1](transitions, rewards, **timing, **options)
    noise = rng.choice(["none", "bernoulli", "uniform"])
    exact = noise == "none" or term in ("min_probability", "deterministic_steps")
    return model if exact else model.with_noise(noise)


def tightest(model, term):
    """The declaration, as tight as is true."""
    outcomes, starts = model_table(model).outcomes, model.initial[model.initial > 0]
    if term == "value_range":
        return {term: np.add(tightest_value_range(model), (-1e-9, 1e-9))}
    if term == "return_range":
        return {term: (-best_return(model, -1), best_return(model, 1))}
    if term == "min_probability":
        return {term: min(outcomes.probabilities.min(), starts.min())}
    return {term: True} if term == "deterministic_steps" else {}


def best_return(model, sign):
    table, most = model_table(model), np.zeros(model.num_states)
    pairs, _, successors, rewards, terminated, spreads, _ = table.outcomes
    for _ in range(model.horizon):
        totals, most = (
            sign * rewards + spreads + most[successors] * ~terminated,
            np.full(len(most), -np.inf),
        )
        np.maximum.at(most, pairs // table.width, totals)
    return most[model.initial > 0].max() + 1e-9


def is_wrong(model, agent):
    certificate = agent.certificate()
    if isinstance(model, TabularMDP):
        secured, conceded = evaluate(model, agent.policy), solve(model).value
    else:
        secured = -best_response(model, agent.policy, "player_0").value
        conceded = best_response(model, agent.policy, "player_1").value
    return certificate.lower > secured + 1e-9 or certificate.upper < conceded - 1e-9


def ever_wrong(seed, players, term="value_range", delta=0.05):
    """Whether any of a run's certificates is wrong. A budget of steps may stop in mid-episode."""
    rng = np.random.default_rng([seed, players, TERMS.index(term)])
    model = random_model(rng, players, term)
    declared = {"reward_range": model.reward_range, **tightest(model, term)}
    agent, epsilon = told_only(model, declared, seed, delta=delta), rng.choice([None, 1e-3, 0.3])
    unit = rng.choice(["episodes", "total_timesteps"])
    for more in np.diff(CHECKS, prepend=0):
        try:
            if is_wrong(model, agent.learn(epsilon=epsilon, **{unit: more})):
                return True
        except ValueError:  # A true declaration was found false.
            return True
    return False


def certify_is_wrong(seed, players, term, delta=0.05):
    """Whether `certify` misses a random policy's value, or in a game its duality gap."""
    rng = np.random.default_rng([seed, players, TERMS.index(term), 1])
    model = random_model(rng, players, term)
    tables = [rng.dirichlet(np.ones(n), model.num_states) for n in np.ravel(model.num_actions)]
    policy = dict(zip(PLAYERS, tables, strict=True)) if players == 2 else tables[0]
    truth = (evaluate, duality_gap)[players - 1](model, policy)
    declared = {} if (players, term) == (2, "return_range") else tightest(model, term)
    episodes = rng.choice(CHECKS[:-1])
    found = certify(model, policy, episodes=episodes, delta=delta, seed=seed, **declared)
    return not found.lower - 1e-9 <= truth <= found.upper + 1e-9


def coin_ever_wrong(seed, shrinkage):
    """Whether any of 60 certificates for a fair coin is wrong. This is a nearly tight case."""
    coin = TabularMDP.from_outcomes([[[(0.5, 0, 0, True), (0.5, 0, 1, True)]]], 1)
    agent = told_only(coin, {"reward_range": (0, 1)}, seed, delta=0.5)

    of_rollouts = UnionBound.rollouts

    class Shrunk(Evidence):
        def for_side(self, side):
            sets = super().for_side(side)
            return sets._replace(radii=sets.radii / shrinkage)

    with (
        mock.patch.object(certifier, "checked_evidence", Shrunk),
        mock.patch.object(UnionBound, "rollouts", lambda *at: of_rollouts(*at) / shrinkage),
        warnings.catch_warnings(action="ignore"),
    ):
        for more in np.geomspace(1, 1000, 60).astype(int):
            certificate = agent.learn(episodes=more, epsilon=0.02).certificate()
            if not certificate.lower <= 0.5 <= certificate.upper:
                return True
    return False


def wrong_runs(is_wrong):
    return [
        sum(over_seeds(partial(is_wrong, players=players, delta=delta), RUNS))
        for players in (1, 2)
        for delta in (0.05, 0.5)
    ]


def run():
    rows = []
    for term in TERMS:
        rows.append([f"`{term}`", *wrong_runs(partial(ever_wrong, term=term))])
    rows.append(["No horizon", *wrong_runs(total_soundness.ever_wrong)])
    header = ["With", "MDPs, delta 0.05", "MDPs, 0.5", "Games, 0.05", "Games, 0.5"]
    true, shrunk = (
        sum(over_seeds(lambda s, k=k: coin_ever_wrong(s, k), RUNS)) for k in (1, SHRINKAGE)
    )
    given = sum(over_seeds(lambda s: certify_is_wrong(s, 1 + s % 2, TERMS[s % 7], 0.5), 7 * RUNS))
    totals = sum(over_seeds(partial(total_soundness.certify_is_wrong, delta=0.5), 3 * RUNS))
    tight = [
        (f"`certify` at delta = 0.5: runs of {7 * RUNS} wrong", given),
        (f"… and of {3 * RUNS} with no horizon", totals),
        (f"A fair coin at delta = 0.5: runs of {RUNS} ever wrong", true),
        (f"… with every radius {SHRINKAGE} times too small, which must fail", shrunk),
    ]
    return f"{table(rows, header)}\n\n{table(tight)}"
