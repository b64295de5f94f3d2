"""Write a learner, check it, and compare it with others."""

import numpy as np

from hf_agents import Learner, Plan, Policy, check_learner, compare


class Explorer(Learner):
    """Q-learning that explores by starting hopeful."""

    def __init__(self, task, rng, rate=0.5):
        super().__init__(task, rng)
        self.rate = rate
        self.q = np.ones((task.max_states, task.num_actions))

    def plan(self, now):
        return Plan(self.recommend(), episodes=1, ordered=True)

    def observe(self, batch):
        rows = np.repeat(np.arange(len(batch.counts)), batch.counts)  # Idle steps come merged.
        columns = batch.states, batch.actions, batch.rewards, batch.next_states
        for state, action, reward, after in zip(*(c[rows] for c in columns), strict=True):
            future = 0 if after == -1 else self.q[after].max()
            self.q[state, action] += self.rate * (reward + 0.99 * future - self.q[state, action])

    def recommend(self):
        return Policy(np.eye(self.task.num_actions)[self.q.argmax(axis=1)])

    def state_dict(self):
        return {"q": self.q}

    def load_state_dict(self, state):
        self.q = state["q"]


if __name__ == "__main__":
    check_learner(Explorer)
    print(compare(["hf/DeepSea-v0"], [Explorer, "horizon-free"], episodes=400, seeds=3))
