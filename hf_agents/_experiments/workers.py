"""Spreads runs over local processes or a Dask cluster, and yields each record as it comes.

A worker that dies takes other runs with it, so a run is marked as failed only if it kills a worker
that it has to itself.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from typing import Any

import cloudpickle

from hf_agents._experiments.runs import Run, execute, failure
from hf_agents._experiments.shipping import Specs, execute_packed, packed, registered

Finished = Iterator[tuple[Run, dict[str, Any]]]

_DIED = "Its worker died: it was killed, crashed, or ran out of memory."


def locally(runs: list[Run], jobs: int) -> Finished:
    from joblib import Parallel, delayed, effective_n_jobs

    if (jobs := effective_n_jobs(jobs)) == 1:
        yield from ((run, execute(run)) for run in runs)
        return
    specs, unfinished = registered(), dict(enumerate(runs))
    calls = (delayed(_numbered)(number, packed(run), specs) for number, run in enumerate(runs))
    try:
        for number, record in Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls):
            yield unfinished.pop(number), record
    except BrokenExecutor:
        yield from _in_separate_pools(list(unfinished.values()), jobs, specs)


def _numbered(number: int, run: bytes, specs: Specs) -> tuple[int, dict[str, Any]]:
    return number, execute_packed(run, specs)


def _in_separate_pools(runs: list[Run], jobs: int, specs: Specs) -> Finished:
    """Run each worker as a pool of its own, since one worker's death ends its whole pool."""
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    threads = str(max(cpu_count() // jobs, 1))
    limits = {f"{library}_NUM_THREADS": threads for library in ("OMP", "OPENBLAS", "MKL")}
    pools = [ProcessPoolExecutor(1, env=limits) for _ in range(jobs)]
    waiting = iter(runs)
    busy: dict[Future, tuple[Run, int]] = {}

    def start_next(slot: int) -> None:
        if (run := next(waiting, None)) is None:
            return
        try:
            future = pools[slot].submit(execute_packed, packed(run), specs)
        except BrokenExecutor:
            pools[slot] = ProcessPoolExecutor(1, env=limits)
            future = pools[slot].submit(execute_packed, packed(run), specs)
        busy[future] = run, slot

    try:
        for slot in range(jobs):
            start_next(slot)
        while busy:
            future = wait(busy, return_when=FIRST_COMPLETED).done.pop()
            run, slot = busy.pop(future)
            start_next(slot)
            died = isinstance(future.exception(), BrokenExecutor)
            yield run, failure(_DIED) if died else future.result()
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def on_cluster(runs: list[Run], address: str) -> Finished:
    """Run on Dask, whose scheduler retries a lost worker's runs until they have killed a few workers."""
    try:
        from distributed import Client, KilledWorker, as_completed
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
    specs = registered()

    def submit(run: Run) -> Any:
        return client.submit(partial(execute_packed, packed(run), specs), pure=False)

    def record_of(future: Any) -> dict[str, Any] | None:
        """The run's record, or None if the scheduler gave it up because its workers died."""
        try:
            return future.result()
        except KilledWorker:
            return None
        except Exception as error:  # For instance, the scheduler has gone.
            return failure(repr(error))

    with client:
        futures, suspects = {submit(run): run for run in runs}, []
        for future in as_completed(futures, loop=client.loop):
            run, record = futures.pop(future), record_of(future)
            future.release()  # Or else the scheduler would run it again when its worker dies.
            if record is None:
                suspects.append(run)
            else:
                yield run, record
        for run in suspects:
            yield run, record_of(submit(run)) or failure(_DIED)
