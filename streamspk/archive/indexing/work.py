"""The work on one file. It touches no state, so it can run in any process on any machine."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from streamspk.archive.indexing.outcome import IndexedChannel, Outcome
from streamspk.archive.indexing.outline import Outline
from streamspk.archive.indexing.scan import digest_of
from streamspk.arrays import Samples
from streamspk.audio.containers import NoAudioError, NotMediaError
from streamspk.audio.files import has_media_suffix
from streamspk.audio.media import Media
from streamspk.diarization.offline import diarize
from streamspk.diarization.pipeline import Pipeline
from streamspk.errors import StreamspkError
from streamspk.store.index.rows import File, StoredTurn
from streamspk.units import RATE

_REPORT_EVERY_S = 0.25


@dataclass(frozen=True, slots=True)
class Task:
    """A file to index."""

    file: File
    apart: bool  # each channel by itself
    named: bool  # given by itself, not found in a folder


@dataclass(frozen=True, slots=True)
class Advance:
    """How far the work on a file has come. `share` rests on the length that the file states."""

    file: File
    audio_s: float
    share: float


def index_file(
    pipeline: Pipeline, task: Task, report: Callable[[Advance], object] = lambda _: None
) -> Outcome:
    """Diarizes a file. Whatever is wrong with the file is in the outcome, and is not raised."""
    try:
        return _diarize_file(pipeline, task, report)
    except NotMediaError as error:
        expected = task.named or (
            has_media_suffix(task.file.path) and not isinstance(error, NoAudioError)
        )
        return Outcome(task.file, "failed" if expected else "passed over", str(error))
    except StreamspkError as error:
        return Outcome(task.file, "failed", str(error))
    except BrokenPipeError:
        raise  # nobody is waiting for the outcome any more
    except OSError as error:
        return Outcome(task.file, "failed", error.strerror or str(error))
    except Exception as error:
        return Outcome(task.file, "failed", f"{type(error).__name__}: {error}")


def _diarize_file(pipeline: Pipeline, task: Task, report: Callable[[Advance], object]) -> Outcome:
    """Diarizes a file's mix or each of its channels, reporting progress as it reads."""
    heard: list[IndexedChannel] = []
    channels = [0]
    audio_s = 0.0
    reported = time.monotonic()

    def watched(media: Media, channel: int, outline: Outline) -> Iterator[Samples]:
        nonlocal audio_s, reported
        for chunk in media.chunks(channel or None):
            outline.push(chunk)
            audio_s += len(chunk) / RATE
            if (now := time.monotonic()) - reported > _REPORT_EVERY_S:
                reported = now
                share = audio_s / media.expected_s / len(channels) if media.expected_s else 0
                report(Advance(task.file, audio_s, min(share, 1)))
            yield chunk

    while len(heard) < len(channels):
        with Media(task.file.path) as media:
            if not heard and task.apart and media.channels > 1:
                channels = list(range(1, media.channels + 1))
            channel = channels[len(heard)]
            outline = Outline()
            aired = media.aired
            found = diarize(pipeline, watched(media, channel, outline))
        turns = [
            StoredTurn(turn.start, turn.end, turn.voice, turn.membership) for turn in found.turns
        ]
        heard.append(
            IndexedChannel(channel, found.samples, turns, found.voiceprints, outline.levels)
        )
    status = "partial" if media.damage else "done"
    return Outcome(
        task.file, status, media.damage, heard, media.channels, aired, digest_of(task.file)
    )
