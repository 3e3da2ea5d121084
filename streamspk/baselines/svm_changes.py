"""Changes of speaker from SVM posteriors, as the nodes of a Viterbi lattice (Prasad et al., section 5)."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.baselines.speaker_svms import WINDOW_CELLS, SpeakerSvms, fit_speaker_svms
from streamspk.diarization.change_detection import LOOKAHEAD_CELLS, Boundary, ChangeFinder, Finder
from streamspk.model.extractor import CHANGE, SPEECH, Cells, whole_clip
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.fusion import VECTOR
from streamspk.tuning import TRACEBACK_CELLS, ChangeSettings

_SWITCH_COST = 6.0
_VERDICT = (
    3.0  # log odds of a change added where the best path switches, and taken off where it stays
)


class SvmFinder(ChangeFinder):
    """A Viterbi search over the enrolled speakers and "someone else" revises the recent odds of a change.

    Pauses, and changes between two strangers, are found as they are without it.
    """

    def __init__(
        self, svms: SpeakerSvms, width: int, scale: ScoreCalibration, settings: ChangeSettings
    ) -> None:
        super().__init__(width, scale, settings)
        self._svms = svms
        self._window: deque[tuple[int, Floats]] = deque(maxlen=WINDOW_CELLS)
        self._detected: deque[tuple[int, float]] = deque(maxlen=TRACEBACK_CELLS)
        self._paths = np.zeros(len(svms.biases) + 1)
        self._entered = np.full(
            len(self._paths), -TRACEBACK_CELLS
        )  # the cell of each path's last switch

    def scan(self, cells: Cells, first: int, stop: int, voices: Floats) -> Boundary | None:
        for row in range(first, stop):
            if cells.odds[row, SPEECH] > 0:
                self._advance(cells.prints[row, VECTOR:].copy())
            self._detected.append((self.now - LOOKAHEAD_CELLS, cells.odds[row, CHANGE]))
            if boundary := super().scan(cells, row, row + 1, voices):
                return boundary
        return None

    def _advance(self, vector: Floats) -> None:
        self._window.append((self.now, vector))
        entry = -_SWITCH_COST  # from the leading path, whose score is kept at zero
        self._entered[self._paths < entry] = self._window[len(self._window) // 2][0]
        posteriors = self._svms.log_posteriors(np.sum([vector for _, vector in self._window], 0))
        self._paths = np.maximum(self._paths, entry) + posteriors
        leader = int(self._paths.argmax())
        self._paths -= self._paths[leader]
        stays = _VERDICT * (leader < len(self._paths) - 1 and leader == posteriors.argmax())
        change_odds = self._memory[-1]
        entered = int(self._entered[leader])
        for cell, odds in self._detected:
            verdict = _VERDICT if abs(cell - entered) <= 1 else -stays * (cell > entered)
            change_odds[cell % len(change_odds)] = odds + verdict


def svm_finder(recogniser: Recogniser, people: Iterable[Sequence[Samples]]) -> Callable[[], Finder]:
    """Trains on each enrolled person's clips. The result makes a finder for each stream, and can be pickled."""
    model = recogniser.model
    vectors = (whole_clip(model, np.concatenate(clips)).prints[:, VECTOR:] for clips in people)
    svms = fit_speaker_svms(vectors, model.cohort)
    return partial(SvmFinder, svms, model.width, model.scales.change, recogniser.settings.changes)
