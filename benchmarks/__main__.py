"""Runs benchmarks, and writes each one's table between its markers in docs/benchmarks.md."""

import argparse
import importlib
import time

from benchmarks.common import DOCS

PUBLISHED = [
    "episodes",
    "proofs",
    "soundness",
    "state_bounds",
    "games",
    "paper",
    "published",
    "endless",
    "drop_in",
    "exploring",
    "suite",
    "held_out",
    "continuous",
    "against_zoo",
    "factored",
    "horizon",
    "speed",
    "planning",
    "solving",
    "lost_sales",
    "networks",
    "logs",
    "estimates",
    "no_horizon",
    "decisions",
    "costs",
    "rules",
    "limits",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help="By default, all that are published.")
parser.add_argument("--qvbs", metavar="FOLDER", help="Of the models that the benchmark qvbs reads.")
arguments = parser.parse_args()

for name in arguments.names or PUBLISHED + ["qvbs"] * bool(arguments.qvbs):
    began, folder = time.perf_counter(), [arguments.qvbs] * (name == "qvbs")
    text = importlib.import_module(f"benchmarks.{name}").run(*folder)
    print(f"{name} ({time.perf_counter() - began:.0f} s)\n\n{text}\n", flush=True)
    page = DOCS / "benchmarks.md"
    before, marker, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
    page.write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
