"""Reads one person's clips from files and folders, up to a limit."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.files import has_media_suffix, media_files
from streamspk.audio.media import read_chunks
from streamspk.errors import StreamspkError
from streamspk.units import RATE

MAX_AUDIO_S = 600  # of one person at a time; a profile stops improving long before
MIN_SHARE_S = 30
log = logging.getLogger(__name__)


def speaker_folders(folder: Path) -> dict[str, list[Path]]:
    """Each subfolder's name and the recordings below it."""
    if folder.is_file():
        raise StreamspkError(
            f"{folder} is a file: give --name NAME with it,"
            " or a folder with a subfolder for each person"
        )
    entries = [
        entry
        for entry in sorted(folder.iterdir())
        if not entry.name.startswith((".", "__MACOSX", "@eaDir"))
    ]
    people = {entry.name: media_files(entry) for entry in entries if entry.is_dir()}
    if not people:
        raise StreamspkError(
            f"{folder} has no subfolders: make one for each person, or give --name NAME"
        )
    if loose := [entry.name for entry in entries if entry.is_file() and has_media_suffix(entry)]:
        log.warning(
            "%s: left out %d recordings that are in no person's subfolder, such as %r",
            folder,
            len(loose),
            loose[0],
        )
    return people


def read_clips(paths: Sequence[Path]) -> list[Samples]:
    """The audio of files and folders.

    Past MAX_AUDIO_S in all, each file gives an equal share from its start.
    """
    files = [file for path in paths for file in (media_files(path) if path.is_dir() else [path])]
    if not files:
        raise StreamspkError("found no audio or video files")
    clips = []
    left = MAX_AUDIO_S * RATE
    is_cut = False
    for number, file in enumerate(files):
        share = max(left // (len(files) - number), MIN_SHARE_S * RATE)
        parts = [np.zeros(0, np.float32)]
        length = 0
        for chunk in read_chunks(file):
            parts.append(chunk)
            if (length := length + len(chunk)) > share:
                break
        clips.append(np.concatenate(parts)[:share])
        left -= len(clips[-1])
        is_cut |= length > share or (left <= 0 and number + 1 < len(files))
        if left <= 0:
            break
    if is_cut:
        read_s = sum(map(len, clips)) / RATE
        log.warning(
            "%r: that is more audio than enrollment needs; read %.0f s of it",
            str(files[0].parent),
            read_s,
        )
    return clips
