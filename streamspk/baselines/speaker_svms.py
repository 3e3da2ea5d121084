"""Linear SVMs that tell the enrolled speakers apart on short windows of the engine's supervectors."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.special

from streamspk.arrays import Floats
from streamspk.baselines.svm import fit_svm, gram, unit_length

WINDOW_CELLS = 5
_MAX_WINDOWS = 60  # of one speaker
_MAX_RIVALS = 300  # windows of other enrolled speakers, and as many of strangers


@dataclass(frozen=True, eq=False)
class SpeakerSvms:
    """Each speaker's SVM and Platt's sigmoid, folded into one row."""

    weights: Floats  # (speakers, D)
    biases: Floats

    def log_posteriors(self, window: Floats) -> Floats:
        """Of each speaker and, last, of none of them."""
        odds = self.weights @ unit_length(window) + self.biases
        return np.append(scipy.special.log_expit(odds), scipy.special.log_expit(-odds).sum())


def _windows(cells: Floats) -> Floats:
    parts = np.array_split(cells, max(len(cells) // WINDOW_CELLS, 2))
    return np.array([part.sum(0) for part in parts[:: -(-len(parts) // _MAX_WINDOWS)]])


def fit_speaker_svms(speakers: Iterable[Floats], cohort: Floats) -> SpeakerSvms:
    """Each speaker is the (cells, D) vectors of their speech; `cohort` holds strangers' directions."""
    windows = [_windows(cells) for cells in speakers]
    rng = np.random.default_rng(0)
    everyone = np.concatenate(windows)
    owners = np.repeat(np.arange(len(windows)), list(map(len, windows)))
    centres = np.array([own.mean(0) for own in windows])
    # The cohort comes from long speech. A stranger's window is their direction with a real window's scatter.
    scatter = rng.choice(everyone - centres[owners], _MAX_RIVALS)
    strangers = rng.choice(cohort, _MAX_RIVALS) * np.linalg.norm(centres, axis=1).mean() + scatter
    rows = []
    for speaker, own in enumerate(windows):
        examples = unit_length(
            np.concatenate(
                (own, rng.permutation(everyone[owners != speaker])[:_MAX_RIVALS], strangers)
            )
        )
        machine = fit_svm(gram("linear", examples, examples), np.arange(len(examples)) < len(own))
        slope, offset = machine.sigmoid
        rows.append(
            np.append(slope * machine.weights[:-1] @ examples, slope * machine.weights[-1] + offset)
        )
    folded = np.array(rows, np.float32)
    return SpeakerSvms(folded[:, :-1], folded[:, -1])
