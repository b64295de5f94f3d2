import ast
import pkgutil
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


MODULES = {
    ".".join(path.with_suffix("").parts[path.parts.index(package) :]): path
    for package, folder in (("hf_agents", ROOT / "hf_agents"), ("hf_envs", ROOT / "envs"))
    for path in (each.relative_to(ROOT) for each in folder.rglob("*.py"))
}


def modules_in(package):
    return {name for name in MODULES if name.startswith(f"{package}.")}


def imported_by(modules):
    """The project's modules that these name in an import, also inside a function."""
    trees = (ast.parse((ROOT / MODULES[name]).read_text("utf-8")) for name in modules)
    imports = [
        node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)
    ]
    names = {f"{node.module}.{each.name}" for node in imports for each in node.names}
    return (names | {node.module for node in imports}) & MODULES.keys()


def needed_by(package):
    """All that a package imports, directly or not."""
    found = modules_in(package)
    while more := imported_by(found) - found:
        found |= more
    return found


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    later = tuple(f"hf_agents.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    assert not [name for name in needed_by(f"hf_agents.{layer}") if name.startswith(later)]


def test_the_environments_need_nothing_of_the_agents():
    assert not needed_by("hf_envs") & modules_in("hf_agents")


def test_the_drivers_know_only_the_learners_interface():
    of_learners = needed_by("hf_agents._sources.drivers") & modules_in("hf_agents._learners")
    assert of_learners == {"hf_agents._learners.learner"}


def test_no_learner_can_reach_an_environment_or_its_model():
    readers = {"hf_envs._environments", "hf_agents._planning.exact.known_model"}
    assert readers <= MODULES.keys() and not readers & needed_by("hf_agents._learners")


def test_robust_planning_does_not_need_the_exact_solvers():
    assert not needed_by("hf_agents._planning.robust") & modules_in("hf_agents._planning.exact")


def test_the_commands_use_no_private_code_but_that_for_files_display_and_notices():
    private = imported_by(modules_in("hf_agents._cli")) - {"hf_agents._core.notices"}
    assert {name.split(".")[1] for name in private if "._" in name} <= {
        "_cli",
        "_files",
        "_display",
    }


def test_the_folders_of_the_tests_mirror_the_source():
    for folder in {path.parent for path in (ROOT / "tests/agents").rglob("*.py")}:
        layer, *inner = folder.relative_to(ROOT / "tests/agents").parts or [""]
        assert not layer or ROOT.joinpath("hf_agents", f"_{layer}", *inner).is_dir(), folder


def test_the_package_imports_without_docstrings():
    assert (
        subprocess.run([sys.executable, "-OO", "-c", "import hf_agents"], check=False).returncode
        == 0
    )


def test_everything_else_is_private():
    for package, public in ((hf_agents, ["assumptions", "average_reward"]), (hf_envs, [])):
        names = [module.name for module in pkgutil.iter_modules(package.__path__)]
        assert [name for name in names if not name.startswith("_")] == public
