"""Runs files through a Dask scheduler's workers. Only this process writes the index."""

import logging
import pickle
import time
import warnings
import zlib
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from distributed import Client, KilledWorker, wait

from streamspk.archive.indexing.outcome import Outcome
from streamspk.archive.indexing.work import Advance, Task, index_file
from streamspk.diarization.pipeline import Pipeline
from streamspk.errors import StreamspkError

CONNECT_S = 10
_POLL_S = 2

log = logging.getLogger(__name__)


def _unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


def run_on_cluster(
    pipeline: Pipeline, tasks: Sequence[Task], address: str
) -> Generator[Outcome | Advance, None, None]:
    """One outcome for each task. Dask gives a lost worker's files to another, but not for ever."""
    try:
        client = Client(address, timeout=CONNECT_S)
    except (OSError, ValueError) as error:
        raise StreamspkError(f"no Dask scheduler answers at {address}") from error
    with client:
        # A task, not scattered data: the scheduler can make it again if its holders are lost.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            shared = client.submit(_unpack, zlib.compress(pickle.dumps(pipeline), 1), pure=False)
        waiting = deque(tasks)
        running = dict[Any, tuple[Task, str]]()
        threads = None
        while waiting or running:
            try:
                had = threads
                threads = Counter(client.nthreads())
                if not threads and (had is None or had):
                    log.warning("waiting for a worker to join %s", address)
                # One file for each free thread: Dask suspects every task that a dead worker held.
                free = threads - Counter(worker for _, worker in running.values())
                for worker in islice(free.elements(), len(waiting)):
                    task = waiting.popleft()
                    future = client.submit(
                        index_file,
                        shared,
                        task,
                        pure=False,
                        workers=[worker],
                        allow_other_workers=True,
                    )
                    running[future] = task, worker
                if not running:
                    time.sleep(_POLL_S)
                    continue
                done = wait(list(running), _POLL_S, return_when="FIRST_COMPLETED").done
            except TimeoutError:
                continue
            except (OSError, RuntimeError, CancelledError) as error:
                raise StreamspkError(f"lost the Dask scheduler at {address}") from error
            for future in done:
                yield _outcome(future, running.pop(future)[0], address)


def _outcome(future: Any, task: Task, address: str) -> Outcome:
    try:
        outcome: Outcome = future.result()
    except KilledWorker:
        return Outcome(task.file, "failed", "each worker that took it died")
    except CancelledError as error:
        raise StreamspkError(f"lost the Dask scheduler at {address}") from error
    except Exception as error:
        raise StreamspkError(f"a Dask worker cannot run this streamspk: {error!r}") from error
    return outcome
