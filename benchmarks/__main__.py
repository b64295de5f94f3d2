"""Runs benchmarks, and writes each one's table between its markers in docs/benchmarks.md."""

import importlib
import sys
import time

from benchmarks.common import DOCS

PUBLISHED = [
    "episodes",
    "proofs",
    "soundness",
    "state_bounds",
    "games",
    "paper",
    "endless",
    "drop_in",
    "suite",
    "held_out",
    "horizon",
    "speed",
    "planning",
    "solving",
    "logs",
    "estimates",
    "no_horizon",
    "decisions",
    "limits",
]

for name in sys.argv[1:] or PUBLISHED:
    began = time.perf_counter()
    text = importlib.import_module(f"benchmarks.{name}").run()
    print(f"{name} ({time.perf_counter() - began:.0f} s)\n\n{text}\n", flush=True)
    page = DOCS / "benchmarks.md"
    before, marker, rest = page.read_text("utf-8").partition(f"<!-- {name} -->\n")
    page.write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
