"""Regret on tasks that never end."""

from functools import partial

import numpy as np

from benchmarks.common import model, over_seeds, table
from hf_agents import Agent
from hf_agents._learners.learner import problem_of
from hf_agents.average_reward import learn_diameter, solve
from hf_envs._models import model_table

LEARNERS = {"ucrl2": ("ucrl2", {}), "ebf": ("ebf", {})}


def regrets(mdp, learners):
    """Each step is charged its mean reward: the noise of 1e6 rewards would drown a small regret."""
    outcomes = model_table(mdp).outcomes
    means = np.bincount(outcomes.pairs, outcomes.probabilities * outcomes.rewards)
    losses = solve(mdp).gain - means.reshape(mdp.num_states, -1)

    def regret(learner, options, seed):
        task = Agent(mdp, learner, seed=seed, learner_kwargs=options).learn(1e6).learner.task
        return task.visits @ [losses[pair] for pair in problem_of(task).index.pair_names()]

    return {
        name: np.median(over_seeds(partial(regret, *entry), 10)) for name, entry in learners.items()
    }


def run():
    river = regrets(model("hf/EndlessRiverSwim-v0"), LEARNERS)
    informed = {**LEARNERS, "ebf, told that the span is at most 1": ("ebf", {"span": 1})}
    near, far = (regrets(model("hf/RemoteCorner-v0", diameter=d), informed) for d in (10, 1000))
    estimates = over_seeds(
        lambda s: learn_diameter(model("hf/EndlessRiverSwim-v0", size=3), 3e6, s), 10
    )
    rows = [(f"Six-state river: regret of {name}", regret) for name, regret in river.items()]
    rows.append(("… ebf over ucrl2", river["ebf"] / river["ucrl2"]))
    for name in informed:
        rows.append(
            (
                f"Remote corner, diameter 10 and 1,000: regret of {name}",
                f"{near[name]:,.0f} and {far[name]:,.0f}",
            )
        )
        rows.append(("… their ratio", far[name] / near[name]))
    within = (np.abs(np.array(estimates) - 40 / 7) <= 1).sum()
    return table(
        [
            *rows,
            ("`learn_diameter` on the three-state river: seeds of 10 within 1 of 40/7", within),
        ]
    )
