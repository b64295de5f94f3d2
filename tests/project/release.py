"""Installs the project as users would, outside the checkout: `release.py wheel | git | lowest`."""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
MAIN_JOB = "learn FrozenLake-v1 --reward-range 0 1 --value-range 0 1 --epsilon 0.1 --seed 0 --json"


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def install(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "venv")
    for requirement in requirements:
        run(folder / "venv/bin/pip", "install", "-q", *requirement)
    return folder / "venv/bin"


def run_main_job_read_only(folder, requirement):
    programs = install(folder, [requirement])
    # Root ignores permissions unless it gives up that power.
    humbly = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (
        os.getuid() == 0
    )
    run("chmod", "-R", "a-w", folder / "venv")
    try:
        environment = {"HOME": str(folder), "PATH": os.environ["PATH"]}
        command = *humbly, programs / "hf-agents", *MAIN_JOB.split(), "--plot", "bounds.png"
        report = json.loads(
            run(*command, cwd=folder, env=environment, stdout=subprocess.PIPE).stdout
        )
    finally:
        run("chmod", "-R", "u+w", folder / "venv")
    assert report["lower"] <= report["policy_value"] <= report["optimal_value"] <= report["upper"]
    assert report["gap"] <= 0.1
    assert not list((folder / "venv").rglob("*.nbi")), "The installation was written to."
    assert list((folder / ".cache").rglob("*.nbi")), "Nothing was cached."
    print(f"The main job runs from {requirement}.")


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT)
    run_main_job_read_only(folder, next(folder.glob("*.whl")))


def git(folder):
    run_main_job_read_only(folder, f"git+{ROOT.as_uri()}")


def lowest(folder):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    pins = [
        r.replace(">=", "==") for r in project["dependencies"] + extras["sb3"] + extras["cluster"]
    ]
    masa = ["--no-deps", "masa-safe-rl==0.3.6"]
    programs = install(folder, ["torch==2.13.0"], masa, [*pins, "-e", f"{ROOT}[dev]"])
    run(programs / "pytest", "-q", "-n", 2, "--dist", "worksteal", *sys.argv[2:], cwd=ROOT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"wheel": wheel, "git": git, "lowest": lowest}[sys.argv[1]](Path(scratch))
