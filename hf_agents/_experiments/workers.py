"""Spreads runs over local processes or a Dask cluster, and yields each record as it comes.

A worker that dies takes other runs with it. So the runs that may have killed it are repeated one at a
time, and a run is marked as failed only if it kills a worker then too.
"""

import copy
import pickle
import pkgutil
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
import pettingzoo

from hf_agents._experiments.rows import Record
from hf_agents._experiments.runs import Run, execute, failure

Finished = Iterator[tuple[Run, Record]]
# Pickled environment specs, each with the position of its registry.
Specs = list[tuple[int, bytes]]

_DIED = "Its worker died: it was killed, crashed, or ran out of memory."


def locally(runs: list[Run], jobs: int) -> Finished:
    """Run in `jobs` processes of this machine, or for one job in this process."""
    from joblib import Parallel, delayed, effective_n_jobs

    if (jobs := effective_n_jobs(jobs)) == 1:
        yield from ((run, execute(run)) for run in runs)
        return
    specs, unfinished = _registered_specs(), dict(enumerate(runs))

    def finish(numbers: list[int]) -> Finished:
        calls = (delayed(_numbered)(n, _pickled(runs[n]), specs) for n in numbers)
        for number, record in Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls):
            yield unfinished.pop(number), record

    while unfinished:
        with suppress(BrokenExecutor):
            yield from finish(list(unfinished))
        for suspect in list(unfinished)[:jobs]:  # Runs start in order, so these were under way.
            try:
                yield from finish([suspect])
            except BrokenExecutor:
                yield unfinished.pop(suspect), failure(_DIED)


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
    specs = _registered_specs()

    def submit(run: Run) -> Any:
        return client.submit(partial(_execute_pickled, _pickled(run), specs), pure=False)

    def record_of(future: Any) -> Record | None:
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


def _registries() -> tuple[dict[str, Any], ...]:
    return gym.registry, pettingzoo.parallel_registry, pettingzoo.aec_registry


def _registered_specs() -> Specs:
    """Pickle every registered spec, since a function or an environment may make another by its id."""
    specs = []
    for position, registry in enumerate(_registries()):
        for spec in map(copy.copy, list(registry.values())):
            with suppress(Exception):  # Only a run that needs this id should fail for it.
                # A worker has another `__main__`, so a class from this one is pickled by value.
                if str(spec.entry_point).startswith("__main__:"):
                    object.__setattr__(spec, "entry_point", pkgutil.resolve_name(spec.entry_point))
                specs.append((position, cloudpickle.dumps(spec)))
    return specs


def _pickled(run: Run) -> bytes:
    try:
        return cloudpickle.dumps(run)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"{run.entry.name} on {run.scenario.name} cannot be sent to a worker: {error}. Pass a "
            "function that makes the environment, or use jobs=1."
        ) from None


def _execute_pickled(run: bytes, specs: Specs) -> Record:
    """In a worker, register the caller's environments and then execute the run."""
    for position, pickled in specs:
        with suppress(Exception):  # Its module may not be installed here.
            spec = pickle.loads(pickled)
            _registries()[position][spec.id] = spec
    try:
        return execute(pickle.loads(run))
    except Exception as error:
        return failure(f"The worker cannot read this run: {error!r}")


def _numbered(number: int, run: bytes, specs: Specs) -> tuple[int, Record]:
    return number, _execute_pickled(run, specs)
