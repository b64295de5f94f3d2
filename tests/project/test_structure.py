import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hf_agents
import hf_envs

ROOT = Path(__file__).parents[2]
LAYERS = [
    "_core",
    "_files",
    "_display",
    "_policies",
    "_data",
    "_planning",
    "_estimates",
    "_bounds",
    "_learners",
    "_sources",
    "_training",
    "_evaluation",
    "_agents",
    "_experiments",
    "_cli",
]


def imported(folder):
    text = "".join(path.read_text("utf-8") for path in folder.rglob("*.py"))
    return set(re.findall(r"^\s*(?:from|import) (hf_\w+(?:\.\w+)*)", text, re.MULTILINE))


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    later = tuple(f"hf_agents.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    assert not [name for name in imported(ROOT / "hf_agents" / layer) if name.startswith(later)]


def test_the_world_and_the_learners_do_not_know_each_other():
    assert not [name for name in imported(ROOT / "envs") if name.startswith("hf_agents")]
    of_learners = {
        name for name in imported(ROOT / "hf_agents/_sources/drivers") if "_learners" in name
    }
    assert of_learners == {"hf_agents._learners.learner"}
    by_learners = imported(ROOT / "hf_agents/_learners")
    of_the_world = {name for name in by_learners if name.startswith("hf_envs")}
    assert of_the_world == {"hf_envs._inputs", "hf_envs._models"}  # For `Task.empirical_model`.
    assert "hf_agents._planning.exact.known" not in by_learners


def test_robust_planning_does_not_need_the_exact_solvers():
    assert not [name for name in imported(ROOT / "hf_agents/_planning/robust") if ".exact" in name]


def test_the_command_line_learns_and_certifies_through_the_public_interface_alone():
    private = {name for name in imported(ROOT / "hf_agents/_cli") if "._" in name}
    private.remove("hf_agents._core.waits")
    assert {name.split(".")[1] for name in private} == {"_cli", "_files", "_display", "_estimates"}


def test_the_package_imports_without_docstrings():
    assert (
        subprocess.run([sys.executable, "-OO", "-c", "import hf_agents"], check=False).returncode
        == 0
    )


def test_everything_else_is_private():
    for package, public in ((hf_agents, ["assumptions", "average_reward"]), (hf_envs, [])):
        names = [module.name for module in pkgutil.iter_modules(package.__path__)]
        assert [name for name in names if not name.startswith("_")] == public
