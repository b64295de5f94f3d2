"""Breaks the certificate on purpose, in a copy of the project, and demands that a test fails.

Name faults as arguments to try only those.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.project.faults import FAULTS

ROOT = Path(__file__).parents[2]


def places_of(piece, root=ROOT):
    """Each file of the source that holds the piece, as often as it does."""
    files = [file for folder in ("hf_agents", "envs") for file in (root / folder).rglob("*.py")]
    return [file for file in files for _ in range(file.read_text("utf-8").count(piece))]


def survives(copy, fault):
    old, new, selection = FAULTS[fault]
    (file,) = places_of(old, copy)
    source, keyword = file.read_text("utf-8"), selection.split()[0]
    tests = [t for t in copy.rglob("test_*.py") if keyword in t.name + t.read_text("utf-8")]
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", "-k", selection, *tests]
    environment = {
        **os.environ,
        "PYTHONPATH": f"{copy}:{copy / 'envs'}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    file.write_text(source.replace(old, new), "utf-8")
    result = subprocess.run(
        command, cwd=copy, env=environment, capture_output=True, text=True, check=False, timeout=600
    )
    file.write_text(source, "utf-8")

    caught = result.returncode == 1 and any(
        word in result.stdout.lower() for word in ("assert", "did not")
    )  # A crash does not count.
    print(
        f"caught: {fault}" if caught else f"SURVIVED: {fault}\n{result.stdout[-600:]}", flush=True
    )
    return not caught


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for folder in ("hf_agents", "envs", "tests", "benchmarks", "examples", "docs"):
            shutil.copytree(
                ROOT / folder, Path(scratch) / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.copy(ROOT / "pyproject.toml", scratch)
        sys.exit(sum(survives(Path(scratch), fault) for fault in sys.argv[1:] or FAULTS))
