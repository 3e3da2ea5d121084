"""The command, but an indexing worker reports progress on its third file for ever."""

import itertools
import runpy
import time

from streamspk.archive.indexing import pool
from streamspk.archive.indexing.work import Advance, index_file

if __name__ == "__main__":
    numbers = itertools.count(1)

    def stuck(pipeline, task, report):
        if next(numbers) == 3:
            while True:
                report(Advance(task.file, 0, 0))
                time.sleep(0.05)
        return index_file(pipeline, task, report)

    pool.index_file = stuck
    runpy.run_module("streamspk", run_name="__main__")
