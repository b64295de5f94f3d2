"""Every example in the README, the docs and examples/ runs."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from hf_agents._cli.app import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Each script, what it prints, and the range that this must lie in.
EXAMPLES = {
    "drop_in": (r"Mean return: (\S+)", 0.6, 0.85),
    "self_play": (r"Duality gap: (\S+)", 0, 0.1),
    "own_learner": (r"horizon-free +(\d+)", 1, 100),
    "sepsis_log": (r"True survival: (\S+)", 0.82, 0.88),  # The clinicians reach 0.782.
    "two_policies": (r"pairs of episodes: (\S+)", 0.1, 500),
    "mountain_car": (r"Mean return: (\S+)", 90, 100),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page):
    text, variables = page.read_text("utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python" and not re.search("icu_sepsis|minigrid|shimmy|masa", code):
            exec(code, variables)  # Those packages are optional, and test_recipes.py runs theirs.
        for line in re.findall(r"^hf-agents (.*)", code.replace("\\\n", ""), re.MULTILINE):
            with pytest.raises(SystemExit) as exit_:
                main(shlex.split(line))
            assert exit_.value.code == 0, line
    for link, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        target = page.parent / (link or page.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), f"{link}#{anchor}"


@pytest.mark.parametrize(
    "script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem
)
def test_an_example_learns(script, capsys):
    pattern, low, high = EXAMPLES[script.stem]
    runpy.run_path(str(script), run_name="__main__")
    assert low <= float(re.search(pattern, capsys.readouterr().out)[1]) <= high


def test_make_demo_runs_the_readmes_command():
    readme, makefile = ((ROOT / name).read_text("utf-8") for name in ("README.md", "Makefile"))
    assert re.findall(r"^hf-agents learn .*", readme, re.MULTILINE) == re.findall(
        r"hf-agents .*", makefile
    )
