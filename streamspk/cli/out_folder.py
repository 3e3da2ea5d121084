"""The folder that `index --out` and `export` write to."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import typer

from streamspk.cli.options import tell
from streamspk.cli.results import (
    counted,
)
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.store.index.rows import Recording

Format = StrEnum("Format", "rttm vtt eaf textgrid audacity csv jsonl html")


@dataclass(frozen=True)
class Output:
    """Where and in which format a command exports recordings."""

    folder: Path
    format: Format
    least_confidence: float
    force: bool
    copy_audio: bool = False

    def prepare(self) -> None:
        """Makes the folder, so that a wrong one fails before the work and not after it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self.folder, os.W_OK | os.X_OK):
            raise StreamspkError(f"cannot write to {self.folder}")

    def write(
        self, state: State, rows: Sequence[Recording], only: Collection[int] | None = None
    ) -> bool:
        """Exports what it can, and names what it could not. Says whether that was all."""
        from streamspk.archive.export.destination import Destination

        without_audio = []
        with Destination(state, self.folder, self.force) as out:
            if self.format == Format.html:
                from streamspk.archive.export.site import Site

                site = Site(state, out, self.least_confidence, self.copy_audio)
                site.write(rows)
                without_audio = site.without_audio
                if (home := self.folder / "index.html") not in out.kept:
                    tell(f"Open {home} in a browser.")
            else:
                from streamspk.archive.export.files import export

                written = export(state, rows, out, self.format, self.least_confidence, only)
                tell(f"Wrote {counted(written, 'file')} to {self.folder}.")
        for row in without_audio:
            tell(f"streamspk: no audio for {row.title}: it has moved, changed or cannot be read")
        for path in out.kept:
            tell(f"streamspk: kept {path}: this state did not write it, or it has been edited")
        if out.kept:
            tell("Export to another folder, or let --force replace what was kept.")
        return not (out.kept or without_audio)


def refuse_file_as_folder(out: Path | None, paths: Sequence[Path] = ()) -> None:
    """Raises if --out is meant as stdout, or as the label file of a single recording."""
    if out is None or out.is_dir():
        return
    is_label_file = out.suffix.lower()[1:] in {*Format, "srt", "json", "txt"}
    if out == Path("-") or (is_label_file and len(paths) == 1 and paths[0].is_file()):
        raise typer.BadParameter(
            f"--out is a folder here: `streamspk diarize FILE --out {out}` gives one file's turns"
        )
