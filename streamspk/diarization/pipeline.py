"""Everything that the two engines are run with."""

from collections.abc import Sequence

from streamspk.diarization.change_detection import ChangeDetector
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.decision import LEAST_CONFIDENCE
from streamspk.scoring.roster import Enrolled


class Pipeline:
    """A recogniser, the enrolled speakers and the settings. Streams share it; it can be pickled.

    A subclass may detect changes in another way, by overriding the last two members.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        speakers: Sequence[Enrolled] = (),
        least_confidence: float = LEAST_CONFIDENCE,
    ) -> None:
        self.recogniser = recogniser
        self.roster = recogniser.roster(speakers)
        self.least_confidence = least_confidence

    def new_change_detector(self) -> ChangeDetector:
        return ChangeDetector(self.recogniser.model)

    @property
    def diarization_id(self) -> str:
        """Pipelines with one such id find the same turns and voices in the same audio."""
        recogniser = self.recogniser
        return f"{recogniser.id}-{recogniser.calibration_id}-{recogniser.model.segmentation_id}"
