"""Fits a network to the counts, and finds by cross-validation how many samples it is worth.

The network is a prior for each pair's own counts: the pair's true distribution is taken to be drawn
from a Dirichlet process around the network's. Its weight is chosen by how well a network that was
fitted without some pairs predicts their samples. Where it is wrong, the weight falls to nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln

from hf_agents._core.compiled import padded
from hf_agents._core.layout import END, START
from hf_agents._data.problem import Problem
from hf_agents._learners.fitted.network import Network, Steps
from hf_agents._policies.components import Components, hashes_of

_WEIGHTS = 2.0 ** np.arange(-6, 11)  # Those to choose from, in samples.
_TRIAL_WEIGHT = 4  # What is assumed while the weight is not yet known.
_HELD_OUT, _MOST_ROWS = 0.25, 12_000
_LEAST_GAIN = 5  # In nats on the held-out samples, over a model in which nothing has parents.
_REPEATS = (
    20  # Samples that repeat a pair, and all its outcome too, before steps seem deterministic.
)
_TOLERANCE = 2  # The highest weight is taken that is within this many nats of the likeliest.
# Under a lower weight the network is plainly wrong in places, as at the walls of a maze. A planner seeks
# out just those places, so the weight is lowered again, in proportion.
_TRUSTED = 64
# The prior probability that one pair does not follow the network, and the network's weight there.
_EXCEPTIONS, _EXCEPTIONAL_WEIGHT = 0.01, 0.25


class Fitted(NamedTuple):
    """A network, with its weight in samples. `states` has the digits of the discovered states."""

    network: Network
    weight: float
    states: np.ndarray
    actions: np.ndarray

    def shares(self, problem: Problem) -> np.ndarray:
        """The network's share in each pair's distribution, beside the pair's own samples.

        A pair that keeps doing what the network does not expect is taken to be an exception.
        """
        steps, visits = _steps_of(problem, self.states, self.actions), problem.counts.visits
        logs, weights = (
            self.network.log_chances(steps),
            (self.weight, min(self.weight, _EXCEPTIONAL_WEIGHT)),
        )
        usual, exceptional = (_log_likelihoods(steps, logs, each) for each in weights)
        excepted = expit(padded(exceptional - usual, len(visits)) + np.log(_EXCEPTIONS)) * (
            visits > 1
        )
        usual, exceptional = (each / (visits + each) for each in weights)
        return usual + excepted * (exceptional - usual)


def fit(problem: Problem, components: Components, rng: np.random.Generator) -> Fitted | None:
    """Return None if the counts show no structure."""
    states, action_radices = components.digits(problem.index.vectors()), _action_radices(problem)
    ranks = np.arange(problem.num_actions)
    actions = np.transpose(np.unravel_index(ranks, action_radices)).astype(np.int16, order="C")
    steps = _steps_of(problem, states, actions)
    lots = rng.random(problem.num_pairs)[steps.pairs] * max(len(steps.pairs) / _MOST_ROWS, 1)
    training, held = steps.where((lots > _HELD_OUT) & (lots < 1)), steps.where(lots <= _HELD_OUT)
    if not (len(training.pairs) and len(held.pairs)):
        return None

    def network_of(own: Steps, weight: float) -> Network:
        return Network(own, _discounted(own, weight), components.radices, action_radices)

    trial = network_of(training, _TRIAL_WEIGHT)
    logs = trial.log_chances(held)
    if _gain(training, held, logs, trial.rewards(held)) < _LEAST_GAIN:
        return None
    held = held._replace(pairs=np.unique(held.pairs, return_inverse=True)[1])  # Spares empty bins.
    likelihoods = np.array([_log_likelihoods(held, logs, each).sum() for each in _WEIGHTS])
    weight = _WEIGHTS[likelihoods >= likelihoods.max() - _TOLERANCE].max()
    if _seems_deterministic(steps):  # One sample then says all, however well the network predicts.
        weight = _WEIGHTS[0]
    network = network_of(steps.where(lots < 1), weight)
    return Fitted(network, float(weight * min(weight / _TRUSTED, 1)), states, actions)


def _seems_deterministic(steps: Steps) -> bool:
    outcomes = np.unique(np.c_[steps.pairs, hashes_of(steps.successors), steps.ended], axis=0)
    pairs = len(np.unique(steps.pairs))
    return len(outcomes) == pairs and steps.counts.sum() - pairs >= _REPEATS


def _action_radices(problem: Problem) -> np.ndarray:
    return np.array(problem.index.actions[0].radices)


def _steps_of(problem: Problem, states: np.ndarray, actions: np.ndarray) -> Steps:
    entries = problem.counts.entries[problem.counts.entries["pair"] != START]
    pairs, ended = entries["pair"], entries["successor"] == END
    owners, played = problem.layout.owners()[pairs], problem.arena.joint.actions[pairs]
    successors = states[np.where(ended, owners, entries["successor"])]
    totals = (entries[name] for name in ("count", "reward", "scatter"))
    return Steps(pairs, states[owners], actions[played], successors, ended, *totals)


def _discounted(steps: Steps, weight: float) -> np.ndarray:
    """What each row tells of other pairs. Under a weight of 0, all of a pair's samples count as one."""
    visits = np.bincount(steps.pairs, steps.counts)[steps.pairs]
    return steps.counts * (weight + 1) / (weight + visits)


def _log_likelihoods(steps: Steps, log_chances: np.ndarray, weight: float) -> np.ndarray:
    """For each pair, the log-probability of its samples under the Dirichlet process."""
    priors = weight * np.exp(log_chances)
    repeats = gammaln(priors + steps.counts) - gammaln(priors + 1)
    visits = np.bincount(steps.pairs, steps.counts)
    outcomes = np.bincount(steps.pairs, np.log(weight) + log_chances + repeats)
    return outcomes - gammaln(weight + visits) + gammaln(weight)


def _gain(training: Steps, held: Steps, log_chances: np.ndarray, rewards: np.ndarray) -> float:
    """How much likelier the held-out steps are than by each digit's frequency and the median reward.

    Errors in rewards are taken to be Laplacian, so that a few large ones do not hide all the rest.
    """
    weights, own = _discounted(held, 0), _discounted(training, 0)
    plain = _log_frequencies(training.ended, own, held.ended)
    for seen, shown in zip(training.successors.T, held.successors.T, strict=True):
        plain += ~held.ended * _log_frequencies(seen, own * ~training.ended, shown)
    errors = [
        weights @ np.sqrt((held.rewards - each) ** 2 + held.scatters / held.counts)
        for each in (np.median(training.rewards), rewards)
    ]
    floor = 1e-3 * errors[0] + 1e-20
    by_rewards = weights.sum() * max(np.log((errors[0] + floor) / (errors[1] + floor)), 0)
    return float(weights @ (log_chances - plain) + by_rewards)


def _log_frequencies(seen: np.ndarray, weights: np.ndarray, shown: np.ndarray) -> np.ndarray:
    size = int(max(seen.max(), shown.max())) + 1
    counts = np.bincount(seen, weights, size) + 0.5 / size
    return np.log(counts / counts.sum())[shown.astype(np.int64)]
