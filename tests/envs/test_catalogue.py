import gymnasium as gym
import numpy as np
import pytest

from hf_agents import assumptions, solve
from hf_envs._models import model_table
from tests.support import model


def test_the_inventory_has_its_known_optimum_and_ranges():
    mdp = model("hf/Inventory-v0")
    assert solve(mdp).value == pytest.approx(83.398, abs=5e-4)
    assert mdp.reward_range == (-27, 80)
    low, high = assumptions.tightest_value_range(mdp)
    assert -72 < low < high < 127


def test_each_pair_of_a_garnet_has_twenty_successors_and_one_reward():
    outcomes = model_table(model("hf/Garnet-v0", instance_seed=3)).outcomes
    successors, rewards = outcomes.successors.reshape(200, 20), outcomes.rewards.reshape(200, 20)
    assert all(len(set(row)) == 20 for row in successors)
    assert (np.ptp(rewards, axis=1) == 0).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"size": 1e9}) for name in ("StayAlive", "RiverSwim", "Queue", "Garnet")),
        ("DeepSea", {"size": 1e200}),
        ("RandomMDP", {"size": 1000, "num_actions": 100_001}),
        ("RandomGame", {"num_actions": 1e5}),
        ("Soccer", {"size": (100, 100)}),
        ("Inventory", {"capacity": 1e6}),
        ("SeasonalInventory", {"horizon": 1e8}),
    ],
)
def test_an_absurd_size_is_refused(name, options):
    with pytest.raises(ValueError, match="past the limit"):
        model(f"hf/{name}-v0", **options)


def test_machines_fail_with_their_neighbours_and_a_reboot_is_sure():
    ring, star = (
        gym.make("hf/SysAdmin-v0", size=5, topology=t).unwrapped for t in ("ring", "star")
    )
    up = np.array([1, 0, 1, 1, 0])
    assert ring.chances(up, 4) == pytest.approx([0.72, 0.05, 0.845, 0.845, 1])
    assert star.chances(up, 5) == pytest.approx([0.845, 0.05, 0.97, 0.97, 0.05])


def test_a_job_moves_on_to_the_next_queue_and_one_too_many_is_turned_away():
    network = gym.make("hf/QueueNetwork-v0", capacity=2).unwrapped
    events = np.array([1, 0, 0, 0, 0, 1])  # A service at queue 0, and an arrival at queue 2.
    queues, reward = network.outcome(np.array([1, 0, 2, 0]), [0, 1], events)
    assert (queues.tolist(), reward) == ([0, 1, 2, 0], -13)
