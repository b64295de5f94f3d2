import os
import signal
import subprocess
import sys
import threading
import time

import dask
import pytest
from distributed import LocalCluster

from hf_agents import Learner, Plan, Policy, compare
from tests.support import ring


def learners():
    """Local classes, which travel by value."""

    class Slow(Learner):
        def plan(self, now):
            time.sleep(0.05)  # Long enough to be at work when another dies.
            return Plan(self.recommend(), episodes=1)

        def recommend(self):
            return Policy([[1.0, 0.0]] * self.task.num_states)

    class Dies(Slow):
        def observe(self, batch):
            os.kill(os.getpid(), signal.SIGKILL)

    class Exits(Slow):
        def observe(self, batch):
            sys.exit(3)

    return [Dies, Slow, Exits]


def failures(comparison):
    return {standing.learner: standing.failed for standing in comparison.ranking}


def test_a_dead_local_worker_fails_only_its_run(tmp_path):
    comparison = compare("hf/DeepSea-v0", learners(), episodes=3, seeds=2, jobs=2, out=tmp_path)
    assert failures(comparison) == {"Dies": 2, "Slow": 0, "Exits": 2}
    assert (tmp_path / "results.csv").read_text().count("Its worker died") == 2
    assert len(list(tmp_path.glob("runs/*"))) == 2


def test_a_cluster_clears_the_run_that_shared_a_dead_worker():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
    ):
        address = cluster.scheduler_address
        comparison = compare("hf/DeepSea-v0", learners()[:2], episodes=9, seeds=1, cluster=address)
    assert failures(comparison) == {"Dies": 1, "Slow": 0}


SCRIPT = """
import gymnasium as gym, pettingzoo
from gymnasium.envs.toy_text import FrozenLakeEnv
from hf_agents import compare

class Lake(FrozenLakeEnv):
    pass

def rows(jobs):
    envs = {"id": "named-v0", "inside": lambda: gym.make("Given-v0"), "game": "mine/duel-v0"}
    found = compare(envs, "uniform", episodes=2, seeds=1, jobs=jobs).rows
    return [{**row, "seconds": 0} for row in found]

if __name__ == "__main__":
    duel = lambda **_: pettingzoo.make("parallel", "hf/StayAliveDuel-v0")
    pettingzoo.register("parallel", "mine/duel-v0", duel)
    gym.register("Named-v0", "__main__:Lake", max_episode_steps=20)
    for limit in (20, 6):  # Workers outlive a call, and must not keep its registrations.
        gym.register("Given-v0", Lake, max_episode_steps=limit)
        assert rows(2) == rows(1), rows(2)
"""


def test_workers_know_the_ids_that_the_script_registered(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr


def test_what_cannot_be_sent_is_named():
    def locked(lock=threading.Lock()):  # noqa: B008
        return ring()

    with pytest.raises(TypeError, match="uniform on locked cannot be sent"):
        compare([locked], "uniform", episodes=1, seeds=1, jobs=2)
