import numpy as np
from hypothesis import given

from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.graph import Graph
from hf_envs import TabularMDP
from tests.support import rngs


@given(rngs)
def test_components_and_reachability_against_the_transitive_closure(rng):
    moves = rng.multinomial(2, rng.dirichlet(np.full(9, 0.05), (9, 3))) / 2
    graph = Graph(KnownModel(TabularMDP(moves, np.zeros((9, 3)))).mdp)
    allowed = rng.random((9, 3)) < 0.5
    steps = np.eye(9) + moves.sum(axis=1, where=allowed[..., None])
    leads_to = np.linalg.matrix_power(steps, 9) > 0

    labels, order, bounds = graph.components(allowed.ravel())
    assert np.array_equal(labels[:-1, None] == labels[:-1], leads_to & leads_to.T)
    assert (labels[:-1, None] >= labels[:-1])[leads_to].all()
    assert np.array_equal(labels[order], np.arange(len(bounds) - 1).repeat(np.diff(bounds)))
    assert np.array_equal(graph.reaching(np.array([0]), allowed.ravel())[:-1], leads_to[:, 0])
