import random

import numpy as np
import pytest

from hf_agents import (
    Agent,
    Learner,
    Plan,
    Policy,
    SelfPlay,
    check_learner,
    duality_gap,
    evaluate,
    solve,
)
from hf_agents._learners.registry import LEARNERS
from tests.support import model


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_meets_the_contract(name):
    assert check_learner(LEARNERS[name]) is None


@pytest.mark.parametrize("name", ["ucbvi", "mvp", "psrl", "ucb-q", "q-learning"])
def test_baselines_learn_with_termination_and_negative_rewards(name):
    for mdp, slack in (
        (model("CliffWalking-v1", max_episode_steps=40), 2),
        (model("hf/NoisyStayAlive-v0"), 0.05),
    ):
        agent = Agent(mdp, name, seed=0).learn(episodes=600)
        assert evaluate(mdp, agent.policy) >= solve(mdp).value - slack


@pytest.mark.parametrize("name", ["nash-vi", "minimax-q"])
def test_game_baselines_find_the_mixed_equilibrium(name):
    duel = model("hf/StayAliveDuel-v0")
    assert duality_gap(duel, SelfPlay(duel, name, seed=0).learn(episodes=20_000).policy) < 0.1


class Favourite(Learner):
    """Recommends the action that it saw last."""

    def __init__(self, task, rng):
        super().__init__(task, rng)
        self.action = 0

    def plan(self, now):
        return Plan(
            Policy(
                np.full((self.task.max_states, self.task.num_actions), 1 / self.task.num_actions)
            )
        )

    def observe(self, batch):
        self.action = 1

    def recommend(self):
        return Policy(np.eye(self.task.num_actions)[[self.action] * self.task.max_states])


class Unseeded(Favourite):
    def plan(self, now):
        return Plan(super().plan(now).policy, steps=random.randint(1, 9), restart=True)


class Amnesiac(Favourite):
    """What it fails to save shows only in how it goes on."""

    def plan(self, now):
        table = np.eye(self.task.num_actions)[[self.action % 2] * self.task.max_states]
        return Plan(Policy(table), episodes=1)

    def observe(self, batch):
        self.action = max(self.action, int(self.task.visits.sum() in range(300, 400)))

    def recommend(self):
        return super().plan(None).policy


class Misshapen(Favourite):
    def recommend(self):
        return Policy([[1]])


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (Favourite, "forgets when saved"),
        (Amnesiac, "forgets when saved"),
        (Unseeded, "self.rng"),
        (Misshapen, "must return a Policy"),
    ],
)
def test_broken_learners_are_caught(cls, message):
    with pytest.raises(AssertionError, match=message):
        check_learner(cls)
