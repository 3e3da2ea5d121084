"""Change detection steered by the enrolled speakers' SVMs (Prasad et al., section 5)."""

import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.baselines.speaker_svms import WINDOW_CELLS, SpeakerSvms, fit_speaker_svms
from streamspk.diarization.change_detection import LOOKAHEAD_CELLS, Boundary, ChangeDetector
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.background import Model
from streamspk.model.extractor import Cells, whole_clip
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.roster import Enrolled
from streamspk.scoring.voiceprint import Part
from streamspk.tuning import MAX_PIECE_CELLS

_SWITCH_COST = 6.0
_VERDICT = 3.0  # log odds of a change: added where the best path switches, taken off where it stays


class SvmChangeDetector(ChangeDetector):
    """A Viterbi search over the enrolled speakers and "someone else" revises the odds of a change.

    Pauses, and changes between two strangers, are found as they are without it.
    """

    def __init__(self, model: Model, svms: SpeakerSvms) -> None:
        super().__init__(model)
        self._svms = svms
        self._window: deque[tuple[int, Floats]] = deque(maxlen=WINDOW_CELLS)  # cell, embedding
        self._net_odds: deque[tuple[int, float]] = deque(maxlen=MAX_PIECE_CELLS)  # cell, odds
        self._paths = np.zeros(len(svms.biases) + 1)
        self._last_switches = np.full(len(self._paths), -MAX_PIECE_CELLS)  # a cell for each path

    def scan(self, cells: Cells, first: int, stop: int) -> Boundary | None:
        for row in range(first, stop):
            if cells.speech_odds[row] > 0:
                self._advance(Part(cells.embeddings[row]).vector.copy())
            self._net_odds.append((self.now - LOOKAHEAD_CELLS, cells.change_odds[row]))
            if boundary := super().scan(cells, row, row + 1):
                return boundary
        return None

    def _advance(self, embedding: Floats) -> None:
        """One Viterbi step, after which the recent odds of a change are revised."""
        self._window.append((self.now, embedding))
        cells, embeddings = zip(*self._window, strict=True)
        entry = -_SWITCH_COST  # from the leading path, whose score is kept at zero
        self._last_switches[self._paths < entry] = cells[len(cells) // 2]
        posteriors = self._svms.log_posteriors(np.sum(embeddings, 0))
        self._paths = np.maximum(self._paths, entry) + posteriors
        leader = int(self._paths.argmax())
        self._paths -= self._paths[leader]
        is_sure = leader < len(self._paths) - 1 and leader == posteriors.argmax()
        switch = int(self._last_switches[leader])
        for cell, odds in self._net_odds:
            if abs(cell - switch) <= 1:
                self.revise(cell, odds + _VERDICT)
            else:
                self.revise(cell, odds - _VERDICT if is_sure and cell > switch else odds)


class SvmPipeline(Pipeline):
    """The pipeline of the setting `svm_changes`. `clips` holds each speaker's enrollment audio."""

    def __init__(
        self,
        recogniser: Recogniser,
        speakers: Sequence[Enrolled],
        least_confidence: float,
        clips: Iterable[Sequence[Samples]],
    ) -> None:
        super().__init__(recogniser, speakers, least_confidence)
        model = recogniser.model
        cells = (whole_clip(model, np.concatenate(own)) for own in clips)
        self.svms = fit_speaker_svms((Part(c.embeddings).vector for c in cells), model.cohort)

    def new_change_detector(self) -> ChangeDetector:
        return SvmChangeDetector(self.recogniser.model, self.svms)

    @cached_property
    def diarization_id(self) -> str:
        profiles = b"".join(speaker.profile.to_bytes() for speaker in self.roster.speakers)
        return f"{super().diarization_id}-{zlib.crc32(profiles)}"
