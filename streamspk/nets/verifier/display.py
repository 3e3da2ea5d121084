"""Shows on a terminal how fetching a verifier is getting on. Elsewhere it shows nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, ProgressColumn, TextColumn


def _bar(*columns: ProgressColumn) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def downloading(name: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar. Gives the function that takes the bytes so far, and the total if it is known."""
    if not _on_terminal():
        yield lambda done, total: None
        return
    with _bar(DownloadColumn()) as bar:
        bar.console.show_cursor()  # a run that is killed could not give it back
        task = bar.add_task(f"Downloading the verifier {name}", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def preparing(name: str) -> Iterator[None]:
    """A bar without an end."""
    if not _on_terminal():
        yield
        return
    with _bar() as bar:
        bar.console.show_cursor()
        bar.add_task(f"Preparing {name} for this machine, once", total=None)
        yield
