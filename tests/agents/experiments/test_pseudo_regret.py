import json

import numpy as np
import pytest

from benchmarks.published import PRINTED, river_swim
from hf_agents import Agent, Learner, Plan, Policy, compare, evaluate, solve
from hf_agents._experiments.rows import runs_of
from hf_envs import TabularMDP
from hf_envs._models import unrolled
from tests.agents.bounds.problems import hidden
from tests.support import exit_code, model, random_arrays


class Coin(Learner):
    suits = ("mdp", "discounted", "total")

    def plan(self, now):
        return Plan(self.recommend())

    def recommend(self):
        return Policy(np.full((self.task.num_states, 2), 0.5))


ARRAYS = random_arrays(np.random.default_rng(0), 3, 2)


@pytest.mark.parametrize(
    "mdp",
    [
        TabularMDP(*ARRAYS, 5),
        TabularMDP(*ARRAYS, 5, gamma=0.5),
        TabularMDP(*ARRAYS, gamma=0.7),
        TabularMDP(ARRAYS[0], -np.abs(ARRAYS[1]), terminal=[2]),
        TabularMDP(*ARRAYS, 3).stretch(30),
        unrolled(TabularMDP(*ARRAYS, 4)),
    ],
)
def test_its_mean_is_the_policys_shortfall_and_it_never_falls(mdp):
    rows = compare(mdp, Coin, episodes=5000, seeds=1).rows
    shortfall = solve(mdp).value - evaluate(mdp, np.full((3, 2), 0.5))
    assert rows[-1]["pseudo_regret"] / 5000 == pytest.approx(shortfall, rel=0.04)
    assert (np.diff([0, *(row["pseudo_regret"] for row in rows)]) >= 0).all()


def test_it_is_unknown_without_a_model_and_in_a_game():
    for env in (hidden(TabularMDP(*ARRAYS, 5)), model("hf/StayAliveDuel-v0")):
        found = compare(env, "horizon-free", episodes=3, seeds=1)
        assert found.ranking[0].pseudo_regret is None and "pseudo" not in str(found)


def test_a_folder_from_before_pseudo_regret_resumes(tmp_path):
    options = {"episodes": 20, "seeds": 2, "out": tmp_path}
    first = compare("hf/RiverSwim-v0", "psrl", **options)
    assert "pseudo-regret" in str(first) and len(tuple(first.ranking[0])) == 9
    old, other = sorted((tmp_path / "runs").iterdir())
    old.write_text(
        json.dumps({k: v for k, v in json.loads(old.read_text()).items() if k != "pseudo_regrets"})
    )
    other.unlink()
    resumed = compare("hf/RiverSwim-v0", "psrl", **options)
    assert [row["regret"] for row in resumed.rows] == [row["regret"] for row in first.rows]
    assert "pseudo-regret" not in str(resumed)


def test_psrl_as_printed_leads_ucrl2_on_river_swim():
    learners = {"psrl": ("psrl", PRINTED), "ucrl2": "ucrl2", "ucbvi": ("ucbvi", PRINTED)}
    found = compare({"river": river_swim()}, learners, total_timesteps=10_000, seeds=2)
    psrl, ucrl2, ucbvi = (
        runs[0][-1]["pseudo_regret"] for runs in runs_of(found.rows)["river"].values()
    )
    assert psrl < 300 and min(ucrl2, ucbvi) > 1000


@pytest.mark.parametrize(("name", "options"), [("psrl", PRINTED), ("ucrl2", {})])
def test_they_learn_a_task_that_terminates_and_has_negative_rewards(name, options):
    exit_or_stay = TabularMDP.from_outcomes([[[(1, 0, -1, False)], [(1, 0, -1, True)]]], 5)
    agent = Agent(exit_or_stay, name, seed=0, learner_kwargs=options).learn(episodes=3000)
    assert agent.num_timesteps < 1.5 * 3000 and evaluate(exit_or_stay, agent.policy) == -1


def test_as_printed_takes_no_tuning_and_no_discount(capsys):
    with pytest.raises(ValueError, match="own constants"):
        Agent("hf/RiverSwim-v0", "ucbvi", learner_kwargs={**PRINTED, "scale": 1})
    with pytest.raises(ValueError, match="needs a horizon"):
        Agent("hf/RiverSwim-v0", "psrl", gamma=0.9, learner_kwargs=PRINTED)
    line = [
        "compare",
        "hf/RiverSwim-v0",
        "--learners",
        "psrl",
        "--episodes",
        "3",
        "--learner-kwargs",
    ]
    assert exit_code([*line, '{"PSRL": {"as_printed": true}}']) == 0
    assert exit_code([*line, '{"as_printed": true}']) == 2
