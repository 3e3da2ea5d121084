"""The work on one file. It touches no state, so it can run in any process on any machine."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from streamspk.archive.indexing.outcome import IndexedChannel, Outcome
from streamspk.archive.indexing.outline import Outline
from streamspk.archive.indexing.scan import digest_of
from streamspk.arrays import Samples
from streamspk.audio.channels.copies import without_copies
from streamspk.audio.channels.mixer import Mixer
from streamspk.audio.channels.programmes import listed
from streamspk.audio.containers import NoAudioError, NotMediaError
from streamspk.audio.files import has_media_suffix
from streamspk.audio.media import Media
from streamspk.diarization.offline import diarize
from streamspk.diarization.pipeline import Pipeline
from streamspk.errors import StreamspkError
from streamspk.speaker_count import ANY_COUNT, SpeakerCount
from streamspk.store.index.rows import File, StoredTurn
from streamspk.units import RATE

_REPORT_EVERY_S = 0.25


@dataclass(frozen=True, slots=True)
class Task:
    """A file to index."""

    file: File
    channel_mode: str  # "auto", "mix" or "apart"
    named: bool  # given by itself, not found in a folder
    keeps_erasure: bool = False  # its erased voices stay so, unless they are enrolled by now
    count: SpeakerCount = ANY_COUNT


@dataclass(frozen=True, slots=True)
class Advance:
    """How far the work on a file has come. `share` is an estimate."""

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


class _Passes:
    """Reads a file once for each recording that it holds, and reports progress as it goes."""

    def __init__(self, pipeline: Pipeline, task: Task, report: Callable[[Advance], object]) -> None:
        self.media: Media  # of the latest pass
        self.mixer: Mixer
        self.total = 1  # how many passes there will be, as far as is known
        self._done = 0
        self._pipeline = pipeline
        self._file = task.file
        self._count = task.count
        self._report = report
        self._audio_s = 0.0
        self._reported = time.monotonic()

    def diarize(
        self, channel: int, mixed_from: tuple[int, ...], covered: Sequence[int] = ()
    ) -> IndexedChannel:
        """Diarizes all the speech on some channels, but not where they copy the `covered` ones."""
        with self._reading(mixed_from, covered) as chunks:
            mix = self._diarized(channel, mixed_from, chunks)
        self._done += 1
        return mix

    def diarize_if_one_programme(self) -> IndexedChannel | None:
        """Diarizes the file's mix. From where it seems to hold several programmes, only listens."""
        with self._reading((), ()) as chunks:
            is_whole = True

            def while_one_programme() -> Iterator[Samples]:
                nonlocal is_whole
                for chunk in chunks:
                    is_whole = is_whole and len(self.mixer.programmes()) == 1
                    if is_whole:
                        yield chunk

            mix = self._diarized(0, (), while_one_programme())
        return mix if is_whole else None

    @contextmanager
    def _reading(
        self, mixed_from: tuple[int, ...], covered: Sequence[int]
    ) -> Iterator[Iterator[Samples]]:
        def watched() -> Iterator[Samples]:
            blocks = self.media.blocks()
            if covered:
                blocks = (without_copies(block, covered) for block in blocks)
            for chunk in self.mixer.chunks(blocks):
                self._audio_s += len(chunk) / RATE
                if (now := time.monotonic()) - self._reported > _REPORT_EVERY_S:
                    self._reported = now
                    share = (self._done + self.media.share_read) / self.total
                    self._report(Advance(self._file, self._audio_s, share))
                yield chunk

        with Media(self._file.path) as self.media:
            self.mixer = self.media.mixer(mixed_from)
            yield watched()

    def _diarized(
        self, channel: int, mixed_from: tuple[int, ...], chunks: Iterator[Samples]
    ) -> IndexedChannel:
        outline = Outline()

        def outlined() -> Iterator[Samples]:
            for chunk in chunks:
                outline.push(chunk)
                yield chunk

        # One channel of several, or a further programme, may have only some of the file's people.
        is_part = channel and self.media.channels > 1
        count = self._count._replace(min=1) if is_part else self._count
        found = diarize(self._pipeline, outlined(), count)
        turns = [
            StoredTurn(turn.start, turn.end, turn.voice, turn.membership) for turn in found.turns
        ]
        return IndexedChannel(
            channel,
            found.samples,
            turns,
            found.voiceprints,
            outline.levels,
            mixed_from,
            self.mixer.describe(),
            outline.detail,
        )


def _each_programme(passes: _Passes) -> list[IndexedChannel]:
    if mix := passes.diarize_if_one_programme():
        return [mix]
    survey = passes.mixer
    programmes = survey.programmes()
    if len(programmes) == 1:
        return [passes.diarize(0, ())]
    passes.total = len(programmes)
    heard = []
    covered: tuple[int, ...] = ()
    for channels in programmes:
        found = passes.diarize(channels[0] if covered else 0, channels, covered)
        covered += channels
        others = survey.others(channels)
        own = found.mixing or f"{listed(channels)} used"
        heard.append(replace(found, mixing=f"{own}; another programme on {listed(others)}"))
    return heard


def _each_channel(passes: _Passes) -> list[IndexedChannel]:
    """Only the first pass tells how many channels there are: more can appear midway."""
    heard = [passes.diarize(1, (1,))]
    passes.total = passes.media.channels
    heard += [passes.diarize(number, (number,)) for number in range(2, passes.total + 1)]
    return heard if passes.total > 1 else [replace(heard[0], channel=0)]


def _diarize_file(pipeline: Pipeline, task: Task, report: Callable[[Advance], object]) -> Outcome:
    """Diarizes each of a file's programmes, each of its channels, or the mix of them all."""
    passes = _Passes(pipeline, task, report)
    match task.channel_mode:
        case "apart":
            heard = _each_channel(passes)
        case "mix":
            heard = [passes.diarize(0, ())]
        case _:
            heard = _each_programme(passes)
    media = passes.media
    status = "partial" if media.damage else "done"
    return Outcome(
        task.file, status, media.damage, heard, media.channels, media.aired, digest_of(task.file)
    )
