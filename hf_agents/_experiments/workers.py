"""Spreads runs over local processes or a Dask cluster, and yields each record as it comes."""

import pickle
import sys
from collections.abc import Iterator
from typing import Any

from hf_agents._experiments.runs import Run, execute

Finished = Iterator[tuple[Run, dict[str, Any]]]


def _numbered(number: int, run: Run) -> tuple[int, dict[str, Any]]:
    return number, execute(run)


def locally(runs: list[Run], jobs: int) -> Finished:
    from joblib import Parallel, delayed

    parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    for number, record in parallel(delayed(_numbered)(*each) for each in enumerate(runs)):
        yield runs[number], record


def on_cluster(runs: list[Run], address: str) -> Finished:
    """The scheduler gives the runs of a lost worker to another."""
    try:
        import cloudpickle
        from distributed import Client, as_completed
    except ImportError:
        raise ValueError(
            "A cluster needs Dask. Install hf-agents with its [cluster] extra."
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one, or use jobs instead."
        ) from None

    for module in {getattr(run.entry.learner, "__module__", "hf_agents") for run in runs}:
        if not module.startswith("hf_agents"):  # The workers may not have the user's file.
            cloudpickle.register_pickle_by_value(sys.modules[module])
    with client:
        futures = {
            client.submit(_unpickled, cloudpickle.dumps(run), pure=False): run for run in runs
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                record = future.result()
            except Exception as error:  # For instance, the run kills each worker that takes it.
                record = {"checkpoints": [], "exact": None, "error": repr(error)}
            yield futures[future], record


def _unpickled(run: bytes) -> dict[str, Any]:
    return execute(pickle.loads(run))
