"""Linear SVMs that tell the enrolled speakers apart on short windows of embeddings."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.special

from streamspk.arrays import Floats, unit_rows
from streamspk.baselines.svm import fit_svm, gram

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
        odds = self.weights @ unit_rows(window) + self.biases
        return np.append(scipy.special.log_expit(odds), scipy.special.log_expit(-odds).sum())


def _windows(cells: Floats) -> Floats:
    """The sums of short runs of cells, spread over all of them."""
    parts = np.array_split(cells, max(len(cells) // WINDOW_CELLS, 2))
    return np.array([part.sum(0) for part in parts[:: -(-len(parts) // _MAX_WINDOWS)]])


def fit_speaker_svms(speakers: Iterable[Floats], cohort: Floats) -> SpeakerSvms:
    """Each speaker is their speech's (cells, D) vectors. `cohort` holds strangers' directions."""
    windows = [_windows(cells) for cells in speakers]
    rng = np.random.default_rng(0)
    everyone = np.concatenate(windows)
    owners = np.repeat(np.arange(len(windows)), list(map(len, windows)))
    centres = np.array([own.mean(0) for own in windows])
    # The cohort comes from long speech, so a stranger's window gets a real window's scatter.
    scatter = rng.choice(everyone - centres[owners], _MAX_RIVALS)
    strangers = rng.choice(cohort, _MAX_RIVALS) * np.linalg.norm(centres, axis=1).mean() + scatter
    weights = []
    biases = []
    for speaker, own in enumerate(windows):
        rivals = rng.permutation(everyone[owners != speaker])[:_MAX_RIVALS]
        examples = unit_rows(np.concatenate((own, rivals, strangers)))
        svm = fit_svm(gram("linear", examples, examples), np.arange(len(examples)) < len(own))
        weights.append(svm.slope * svm.weights @ examples)
        biases.append(np.float32(svm.slope) * svm.bias + svm.offset)
    return SpeakerSvms(np.array(weights, np.float32), np.array(biases, np.float32))
