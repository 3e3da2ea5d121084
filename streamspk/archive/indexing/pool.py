"""Runs files through worker processes on this machine.

A file that kills or stalls its worker costs only itself.
"""

import multiprocessing
import os
import signal
import time
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from streamspk.archive.indexing.outcome import Outcome
from streamspk.archive.indexing.work import Advance, Task, index_file
from streamspk.diarization.pipeline import Pipeline

STALL_S = 900  # without a chunk of audio; the last pass over a long recording also has to fit in
_TICK_S = 1.0


def usable_cores() -> int:
    """How many cores this process may run on. macOS has no affinity, so there it is all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Worker:
    """A worker process. It is forked, so it shares the loaded model and imports nothing again."""

    def __init__(self, pipeline: Pipeline, others: Sequence["_Worker"]) -> None:
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        inherited = [self.pipe, *(other.pipe for other in others)]
        self._process = context.Process(
            target=_serve, args=(pipeline, theirs, inherited), daemon=True
        )
        self._process.start()
        theirs.close()
        self.silent_s = 0.0

    def give(self, task: Task) -> None:
        self.task = task
        with suppress(OSError):  # if it has died, the next read will tell
            self.pipe.send(task)

    def stop(self) -> str:
        """Gives the way in which the process ended."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        code = self._process.exitcode or 0
        if code >= 0:
            return f"status {code}"
        return signal.strsignal(-code) or f"signal {-code}"


def _serve(pipeline: Pipeline, pipe: Connection, inherited: Sequence[Connection]) -> None:
    """A worker's loop: takes tasks from the pipe, and sends back progress and outcomes."""
    # With these closed, the parent's death shows here as a closed pipe.
    for end in inherited:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(index_file(pipeline, pipe.recv(), pipe.send))


def run_here(
    pipeline: Pipeline, tasks: Sequence[Task], jobs: int
) -> Generator[Outcome | Advance, None, None]:
    """One outcome for each task, in the order that they finish."""
    waiting = deque(tasks)
    workers = list[_Worker]()
    looked = time.monotonic()
    try:
        while waiting or workers:
            while waiting and len(workers) < jobs:
                workers.append(_Worker(pipeline, workers))
                workers[-1].give(waiting.popleft())
            ready = wait([worker.pipe for worker in workers], _TICK_S)
            # At most a tick or two count, so that time spent suspended is no stall.
            passed_s = min(time.monotonic() - looked, 2 * _TICK_S)
            looked = time.monotonic()
            for worker in list(workers):
                if worker.pipe not in ready:
                    worker.silent_s += passed_s
                    if worker.silent_s > STALL_S:
                        workers.remove(worker)
                        worker.stop()
                        yield Outcome(
                            worker.task.file, "failed", f"reading it stalled for {STALL_S} s"
                        )
                    continue
                try:
                    message = worker.pipe.recv()
                    worker.silent_s = 0
                except (EOFError, OSError):
                    workers.remove(worker)
                    yield Outcome(worker.task.file, "failed", f"its worker died: {worker.stop()}")
                    continue
                if isinstance(message, Outcome) and waiting:
                    worker.give(waiting.popleft())
                elif isinstance(message, Outcome):
                    workers.remove(worker)
                    worker.stop()
                yield message
    finally:
        for worker in workers:
            worker.stop()
