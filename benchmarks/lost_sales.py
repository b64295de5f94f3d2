"""Average reward on Zipkin's (2008) inventory with lost sales, beside relative value iteration."""

import numpy as np
from scipy import stats

from benchmarks.common import seconds, table
from hf_agents import average_reward
from hf_agents._planning.exact.known_model import KnownModel
from hf_envs import TabularMDP

PENALTY, DEMAND = 4, stats.poisson(5)
# For each lead time: the most stock on hand and on order, the largest order, and any published cost.
INSTANCES = {1: (20, 10, ""), 2: (25, 10, 4.4), 3: (28, 10, ""), 4: (45, 10, 4.73), 6: (30, 7, "")}


def inventory(lead_time, capacity, most_ordered):
    """A state is the stock and the orders on their way. Each step is charged its expected cost."""
    demands = np.arange(100)
    costs = [
        DEMAND.pmf(demands) @ np.maximum(n - demands, PENALTY * (demands - n)) for n in range(99)
    ]
    left = [[DEMAND.sf(n - 1), *DEMAND.pmf(range(n - 1, -1, -1))] for n in range(capacity + 1)]

    def outcomes(state, order):
        stock, arriving, *later = *state, order
        return [(p, (n + arriving, *later), costs[stock]) for n, p in enumerate(left[stock])]

    def orders(state):
        return range(min(capacity - sum(state), most_ordered) + 1)

    return TabularMDP.from_rules((0,) * lead_time, orders, outcomes)


def relative_value_iteration(mdp, precision=1e-6):
    bias, moves = np.zeros(mdp.legal.num_states), mdp.moves[:, :-1]
    while True:
        changes = np.minimum.reduceat(mdp.rewards + moves @ bias, mdp.legal.first[:-1]) - bias
        if np.ptp(changes) < precision:
            return changes.mean()
        bias += changes - changes[0]


def row(lead_time):
    *limits, published = INSTANCES[lead_time]
    model, gains = inventory(lead_time, *limits), []
    mdp = KnownModel(model).mdp
    ours = seconds(lambda: gains.append(average_reward.solve(model, minimize=True).gain))
    plain = seconds(lambda: gains.append(relative_value_iteration(mdp)))
    return [lead_time, model.num_states, gains[0], published, abs(gains[0] - gains[1]), ours, plain]


def run():
    row(1), row(3)  # These compile.
    header = ["Lead time", "States", "Least cost", "Published", "Difference from iteration"]
    return table(map(row, INSTANCES), [*header, "`solve`, s", "Iteration, s"])
