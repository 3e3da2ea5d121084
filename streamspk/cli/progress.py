"""Shows how `index` is getting on: a bar on a terminal, a line a minute in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from streamspk.archive.indexing.batch import Summary
from streamspk.archive.indexing.outcome import Outcome
from streamspk.archive.indexing.work import Advance, Task
from streamspk.cli.options import tell
from streamspk.cli.results import counted
from streamspk.times import clock
from streamspk.units import RATE, to_samples

if TYPE_CHECKING:
    from rich.progress import Progress

_DRAW_EVERY_S = 0.1
_LOG_EVERY_S = 60.0
_BAR_CELLS = 24


def _start_bar() -> Progress:
    """A bar with one task. It has no thread to redraw it, since workers are forked meanwhile."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bar = Progress(
        BarColumn(_BAR_CELLS),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=1)
    bar.start()
    bar.console.show_cursor()  # a run that is killed could not give it back
    return bar


class IndexProgress:
    """Observes one batch. Files count by their size, since their lengths are not known yet."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._bar: Progress | None = None
        self._files = 0
        self._bytes = 0
        self._done_files = 0
        self._done_bytes = 0
        self._done_s = 0.0
        self._in_hand: dict[str, Advance] = {}
        self._began = time.monotonic()
        self._shown = self._began

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def __call__(self, step: Sequence[Task] | Advance | Outcome) -> None:
        now = time.monotonic()
        if isinstance(step, Advance):
            self._in_hand[step.file.path] = step
        elif isinstance(step, Outcome):
            self._in_hand.pop(step.file.path, None)
            self._done_files += 1
            self._done_bytes += step.file.size
            self._done_s += sum(heard.samples for heard in step.heard) / RATE
            if step.status in ("failed", "partial"):
                self._clear()
                tell_problem(step.status, step.file.path, str(step.note))
        else:
            self._files = len(step)
            self._bytes = sum(task.file.size for task in step)
            self._began = now
            return
        interval_s = _DRAW_EVERY_S if self._on_terminal else _LOG_EVERY_S
        if now - self._shown >= interval_s:
            self._shown = now
            self._show(now - self._began)

    def _show(self, spent_s: float) -> None:
        in_hand = self._in_hand.values()
        done_bytes = self._done_bytes + sum(step.share * step.file.size for step in in_hand)
        share = done_bytes / max(self._bytes, 1)
        speed = (self._done_s + sum(step.audio_s for step in in_hand)) / spent_s
        left = clock(to_samples(spent_s * (1 - share) / share)) if share else "?"
        files = f"{self._done_files:,}/{self._files:,} files"
        text = f"{share:.0%}  {files}  {speed:,.0f}x real time  {left} left"
        if self._on_terminal:
            self._bar = self._bar or _start_bar()
            self._bar.update(self._bar.task_ids[0], completed=share, description=text, refresh=True)
        else:
            tell(text)

    def _clear(self) -> None:
        """Takes the bar off the terminal, until the next step draws it again."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def conclude(self, summary: Summary) -> None:
        """Sums the batch up."""
        self._clear()
        indexed = f"Indexed {counted(summary.indexed, 'file')}"
        if summary.indexed:
            speed = summary.audio_s / (time.monotonic() - self._began)
            length = clock(to_samples(summary.audio_s))
            indexed += f", {length} of audio, at {speed:,.0f}x real time"
        counts = {
            "of them only in part": len(summary.partial),
            "unchanged": summary.unchanged,
            "moved": summary.moved,
            "failed": len(summary.failed),
            "passed over as not audio": summary.passed_over,
        }
        others = [f"{count:,} {what}" for what, count in counts.items() if count]
        tell("; ".join([indexed, *others]) + ".")
        if summary.corrections_aside:
            corrections = counted(summary.corrections_aside, "correction")
            tell(f"Left aside {corrections} whose audio is no longer at that time.")
        if summary.without_air_time:
            files = counted(summary.without_air_time, "file")
            tell(f"The pattern of air times does not fit {files}.")


def tell_problem(status: str, path: str, cause: str) -> None:
    tell(f"{status}: {path}: {cause}")
