"""Finds one person's speech in the clips that were given for their enrollment."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamspk import tuning
from streamspk.arrays import Samples
from streamspk.diarization.offline import Diarization, VoiceTurn, diarize
from streamspk.diarization.pipeline import Pipeline
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BLOCK_SAMPLES
from streamspk.model.recogniser import Recogniser
from streamspk.times import clock
from streamspk.units import RATE

_GAP_SAMPLES = 5 * BLOCK_SAMPLES  # between two clips: longer than any pause within a turn


class Rival(NamedTuple):
    """A second voice with about as much speech. Each voice is heard well from its time on."""

    clip: int  # counted from 0
    seconds: float
    at_s: float
    kept_at_s: float


@dataclass(frozen=True)
class Cleaned:
    """The speech that was kept of each clip, and what was left out."""

    clips: list[Samples]
    kept_s: float
    non_speech_s: float
    other_voices_s: float
    rival: Rival | None = None
    sources: Sequence[int] = ()  # for each clip, which of those given it is of


def clean_clips(recogniser: Recogniser, clips: Sequence[Samples], at: int | None = None) -> Cleaned:
    """Keeps the voice that is heard most in the clips together, or at a sample of the first.

    Speech that another voice overlaps is left out.

    A clip that lacks that voice gives its own main one, unless that is clearly someone else: the
    same person on another day, or in another mood, is the point of giving several clips.
    """
    total = sum(map(len, clips))
    starts = np.cumsum([0, *(len(clip) + _gap_after(clip) for clip in clips)]).tolist()
    found = diarize(Pipeline(recogniser), _with_gaps(clips))
    if not found.turns:
        return Cleaned([], 0.0, total / RATE, 0.0)
    by_clip = [_turns_in(found, start, len(c)) for start, c in zip(starts, clips, strict=False)]
    speech = sum(map(_speech_by_voice, by_clip), Counter[int]())
    main = (
        max(speech, key=speech.__getitem__, default=0) if at is None else _voice_at(by_clip[0], at)
    )
    kept = {}
    spoken = 0
    for source, (start, clip, turns) in enumerate(zip(starts, clips, by_clip, strict=False)):
        voice = _wanted_voice(recogniser, found, _speech_by_voice(turns), main)
        sure = (turn for turn in turns if turn.membership >= tuning.MIN_KEPT_MEMBERSHIP)
        is_kept = _covered((turn[:2] for turn in sure if turn.voice == voice), 0, len(clip))
        is_kept &= ~_covered(found.overlaps, start, len(clip))
        spoken += int(_covered((turn[:2] for turn in turns), 0, len(clip)).sum())
        if is_kept.any():
            kept[source] = clip[is_kept]
    kept_samples = sum(map(len, kept.values()))
    return Cleaned(
        list(kept.values()),
        kept_s=kept_samples / RATE,
        non_speech_s=(total - spoken) / RATE,
        other_voices_s=(spoken - kept_samples) / RATE,
        rival=_rival(by_clip, speech, main) if at is None else None,
        sources=list(kept),
    )


def _covered(spans: Iterable[tuple[int, int]], first: int, length: int) -> NDArray[np.bool_]:
    """Which of the samples from `first` on lie in a span."""
    is_covered = np.zeros(length, np.bool_)
    for start, end in spans:
        is_covered[max(start - first, 0) : max(end - first, 0)] = True
    return is_covered


def _gap_after(clip: Samples) -> int:
    return _GAP_SAMPLES + -len(clip) % BLOCK_SAMPLES


def _with_gaps(clips: Sequence[Samples]) -> Iterator[Samples]:
    for clip in clips:
        yield clip
        yield np.zeros(_gap_after(clip), np.float32)


def _turns_in(found: Diarization, start: int, length: int) -> list[VoiceTurn]:
    """The turns of the clip that lies there, in its own time."""
    return [
        turn._replace(start=max(turn.start - start, 0), end=min(turn.end - start, length))
        for turn in found.turns
        if turn.start < start + length and turn.end > start
    ]


def _speech_by_voice(turns: Sequence[VoiceTurn]) -> Counter[int]:
    speech = Counter[int]()
    for turn in turns:
        speech[turn.voice] += turn.end - turn.start
    return speech


def _voice_at(turns: Sequence[VoiceTurn], at: int) -> int:
    for turn in reversed(turns):  # of two at once, the one that began last
        if turn.start <= at < turn.end:
            return turn.voice
    raise StreamspkError(f"nobody speaks at {clock(at, 1)}")


def _wanted_voice(
    recogniser: Recogniser, found: Diarization, speech: Counter[int], main: int
) -> int:
    """Which voice to keep of one clip, given each one's speech in it."""
    if not speech or speech[main] >= tuning.MIN_MAIN_SHARE * speech.total():
        return main
    own = max(speech, key=speech.__getitem__)
    llr = recogniser.across(found.voiceprints[own][None], found.voiceprints[main][None]).item()
    return own if llr > tuning.OTHER_PERSON_LLR else main


def _rival(by_clip: Sequence[Sequence[VoiceTurn]], speech: Counter[int], main: int) -> Rival | None:
    """A voice that shares a clip with the main one, and has nearly as much speech."""
    for voice, samples in speech.most_common(2):
        if voice == main or samples < tuning.RIVAL_SHARE * speech[main]:
            continue
        for clip, turns in enumerate(by_clip):
            longest = {t.voice: t for t in sorted(turns, key=lambda turn: turn.end - turn.start)}
            if voice in longest and main in longest:
                at_s, kept_at_s = (_early_in(longest[who]) for who in (voice, main))
                return Rival(clip, samples / RATE, at_s, kept_at_s)
    return None


def _early_in(turn: VoiceTurn) -> float:
    """A time that is surely within the turn, even when printed to a tenth of a second."""
    return round(turn.start / RATE + 0.2, 1)
