"""Scores the engine on recordings with reference labels, and finds a safe confidence setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from streamspk.audio.files import media_files
from streamspk.diarization.offline import VoiceTurn
from streamspk.errors import StreamspkError
from streamspk.evaluation.timelines import Span, Tally, tally
from streamspk.labels.rttm import read_rttm
from streamspk.names import label, name_key
from streamspk.scoring.decision import VoiceMatch
from streamspk.spans import without_self_overlap

SETTINGS = (*(step / 100 for step in range(50, 100, 2)), 0.99, 0.995, 0.999, 0.9999)


@dataclass(frozen=True)
class ScoredRecording:
    """A recording's reference and the engine's turns."""

    reference: Sequence[Span]
    turns: Sequence[VoiceTurn]
    matches: Mapping[int, VoiceMatch]
    enrolled: frozenset[str]  # the `name_key` of every enrolled name

    def tally_at(self, least_confidence: float) -> Tally:
        found = []
        for turn in self.turns:
            naming = self.matches[turn.voice].naming(least_confidence, turn.membership)
            found.append(Span(turn.start, turn.end, name_key(label(naming.speaker, turn.voice))))
        found = without_self_overlap(found, lambda span: span.label)
        return tally(self.reference, found, self.enrolled.__contains__)


def _rttm_beside(audio: Path) -> Path | None:
    for suffix in (".rttm", ".RTTM"):
        for path in (Path(f"{audio}{suffix}"), audio.with_suffix(suffix)):
            if path.exists():
                return path
    return None


def with_references(paths: Sequence[Path]) -> tuple[dict[Path, list[Span]], list[Path]]:
    """The recordings that have an RTTM file beside them, with its spans; and the others."""
    found = {}
    unlabelled = []
    files = (file for path in paths for file in (media_files(path) if path.is_dir() else [path]))
    for audio in files:
        audio.stat()  # a missing file is an error, not one without labels
        rttm = _rttm_beside(audio)
        if rttm is None:
            unlabelled.append(audio)
            continue
        segments = read_rttm(rttm)
        if len({segment.recording for segment in segments}) > 1:
            raise StreamspkError(f"{rttm} labels several recordings: give each its own file")
        found[audio] = [
            Span(segment.start, segment.end, name_key(segment.speaker)) for segment in segments
        ]
    if not found:
        raise StreamspkError(
            "found no recording with a reference beside it, such as show.wav with show.rttm"
        )
    return found, unlabelled


def figures_at(recordings: Sequence[ScoredRecording], least_confidence: float) -> dict[str, float]:
    """The figures of all the recordings together, at that setting."""
    return Tally.sum([recording.tally_at(least_confidence) for recording in recordings]).figures()


def safe_setting(figures: Mapping[float, Mapping[str, float]], wrong_name: float) -> float | None:
    """The lowest setting that names someone and, like all above it, keeps within `wrong_name`%."""
    safe = None
    for setting in sorted(figures, reverse=True):
        if figures[setting]["wrong_name"] > wrong_name:
            break
        if figures[setting]["named"]:
            safe = setting
    return safe
