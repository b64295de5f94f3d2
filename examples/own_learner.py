"""Write three kinds of learner, check them, and compare them with the default."""

import numpy as np

from hf_agents import Learner, OptimisticLearner, Plan, Policy, check_learner, compare, solve


class Hoeffding(OptimisticLearner):
    """Supplies only an exploration bonus, and uses the baselines' counts and planner."""

    def bonus(self, visits, now):
        return 0.01 * np.sqrt(self.log_term(now) / visits)


class RMax(Learner):
    """Solves the empirical model, in which an untried action pays 1 for ever."""

    def plan(self, now):
        optimistic = solve(self.task.empirical_model(untried=1))
        return Plan(optimistic.policy, visits=np.maximum(self.task.visits, 1))

    def recommend(self):
        return solve(self.task.empirical_model()).policy


class Explorer(Learner):
    """Q-learning that explores by optimistic initial values, with a table of its own."""

    def __init__(self, task, rng, rate=0.5):
        super().__init__(task, rng)
        self.rate = rate
        self.q = np.ones((0, task.num_actions))

    def table(self):
        """The table, with a row for each state found so far."""
        if new := self.task.num_states - len(self.q):
            self.q = np.pad(self.q, [(0, new), (0, 0)], constant_values=1)
        return self.q

    def plan(self, now):
        return Plan(self.recommend(), episodes=1, ordered=True)

    def observe(self, batch):
        q = self.table()
        rows = np.repeat(np.arange(len(batch.counts)), batch.counts)  # Self-loops come merged.
        columns = batch.states, batch.actions, batch.rewards, batch.next_states
        for state, action, reward, after in zip(*(c[rows] for c in columns), strict=True):
            future = 0 if after == -1 else q[after].max()
            q[state, action] += self.rate * (reward + 0.99 * future - q[state, action])

    def recommend(self):
        return Policy(np.eye(self.task.num_actions)[self.table().argmax(axis=1)])

    def state_dict(self):
        return {"q": self.q}

    def load_state_dict(self, state):
        self.q = state["q"]


if __name__ == "__main__":
    learners = [Hoeffding, RMax, Explorer]
    for learner in learners:
        check_learner(learner)
    print(compare(["hf/DeepSea-v0"], [*learners, "horizon-free"], episodes=400, seeds=3))
