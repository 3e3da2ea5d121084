"""Shows how `index` is getting on: a bar on a terminal, a line a minute in a log."""

import shutil
import sys
import time
from collections.abc import Sequence
from typing import Self

from streamspk.archive.indexing.batch import Summary
from streamspk.archive.indexing.outcome import Outcome
from streamspk.archive.indexing.work import Advance, Task
from streamspk.cli.options import tell
from streamspk.cli.results import counted
from streamspk.times import clock
from streamspk.units import RATE, to_samples

_DRAW_EVERY_S = 0.1
_LOG_EVERY_S = 60.0
_BAR_CELLS = 24


class IndexProgress:
    """The observer of one batch. Files count by their size, since their lengths are not known beforehand."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._files = self._bytes = self._done_files = self._done_bytes = 0
        self._done_s = 0.0
        self._in_hand: dict[str, Advance] = {}
        self._began = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def __call__(self, step: Sequence[Task] | Advance | Outcome) -> None:
        if isinstance(step, Advance):
            self._in_hand[step.file.path] = step
        elif isinstance(step, Outcome):
            self._in_hand.pop(step.file.path, None)
            self._done_files += 1
            self._done_bytes += step.file.size
            self._done_s += sum(heard.samples for heard in step.heard) / RATE
            if step.status in ("failed", "partial"):
                self._draw("")
                tell_problem(step.status, step.file.path, str(step.note))
        else:
            self._files = len(step)
            self._bytes = sum(task.file.size for task in step)
            self._began = time.monotonic()
            return
        if (now := time.monotonic()) - self._shown >= (
            _DRAW_EVERY_S if self._on_terminal else _LOG_EVERY_S
        ):
            self._shown = now
            (self._draw if self._on_terminal else tell)(self._line(now - self._began))

    def _line(self, spent_s: float) -> str:
        in_hand = self._in_hand.values()
        share = (self._done_bytes + sum(step.share * step.file.size for step in in_hand)) / max(
            self._bytes, 1
        )
        speed = (self._done_s + sum(step.audio_s for step in in_hand)) / spent_s
        left = clock(to_samples(spent_s * (1 - share) / share)) if share else "?"
        bar = ("#" * round(_BAR_CELLS * share)).ljust(_BAR_CELLS, "-")
        text = f"{share:.0%}  {self._done_files:,}/{self._files:,} files  {speed:,.0f}x real time  {left} left"
        return f"[{bar}] {text}" if self._on_terminal else text

    def _draw(self, line: str) -> None:
        if self._on_terminal:
            width = shutil.get_terminal_size().columns
            print(f"\r{line[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)

    def conclude(self, summary: Summary) -> None:
        self._draw("")
        spent_s = time.monotonic() - self._began
        parts = [f"Indexed {counted(summary.indexed, 'file')}"]
        if summary.indexed:
            parts[0] += (
                f", {clock(to_samples(summary.audio_s))} of audio, at {summary.audio_s / spent_s:,.0f}x real time"
            )
        counts = {
            "of them only in part": len(summary.partial),
            "unchanged": summary.unchanged,
            "moved": summary.moved,
            "failed": len(summary.failed),
            "passed over as not audio": summary.passed_over,
        }
        tell(
            "; ".join(parts + [f"{count:,} {what}" for what, count in counts.items() if count])
            + "."
        )
        if summary.corrections_aside:
            tell(
                f"Left aside {counted(summary.corrections_aside, 'correction')} whose audio is no longer at that time."
            )
        if summary.without_air_time:
            tell(
                f"The pattern of air times does not fit {counted(summary.without_air_time, 'file')}."
            )


def tell_problem(status: str, path: str, cause: str) -> None:
    tell(f"{status}: {path}: {cause}")
