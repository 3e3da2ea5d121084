"""Classifiers of utterances (Prasad et al., section 7)."""

from dataclasses import dataclass, field

import numpy as np
import scipy.special

from streamspk.arrays import Floats, unit_rows
from streamspk.asm.gmm import Gmm
from streamspk.baselines.names import KernelName
from streamspk.baselines.svm import Svm, gram, supervector
from streamspk.features.cepstra import CepstraSettings

CEPSTRA = CepstraSettings(count=13, derivatives=2, stride=1)


@dataclass(frozen=True, eq=False)
class Stage:
    """One choice among labels.

    With a kernel, `gmm` is the background of supervector SVMs, one for each label against the rest.
    Without, it holds a mixture for each label, and the likeliest wins.
    """

    labels: tuple[str, ...]
    gmm: Gmm
    kernel: KernelName | None = None
    examples: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))
    svms: tuple[Svm, ...] = ()

    def posteriors(self, features: Floats) -> Floats:
        """The probability of each label, for an utterance's (T, D) features."""
        if self.kernel is None:
            # Eq. 6 divides by the number of frames, which are far from independent.
            return np.asarray(scipy.special.softmax(self.gmm.likelihoods(features).mean(0)))
        vector = unit_rows(supervector(self.gmm, features, self.kernel))
        kernels = gram(self.kernel, vector, self.examples)
        log_chances = [scipy.special.log_expit(svm.log_odds(kernels)) for svm in self.svms]
        return np.asarray(scipy.special.softmax(log_chances))


@dataclass(frozen=True)
class Classified:
    """A classifier's answer. Only a two-stage classifier gives a `sex`."""

    label: str
    confidence: float
    sex: str | None


@dataclass(frozen=True, eq=False)
class Classifier:
    """Labels an utterance. With `by_sex`, the first stage chooses the sex and so the second."""

    first: Stage
    by_sex: tuple[Stage, ...] = ()
    cepstra: CepstraSettings = CEPSTRA

    def __call__(self, features: Floats) -> Classified:
        stage = self.first
        posteriors = self.first.posteriors(features)
        sex = None
        if self.by_sex:
            stage = self.by_sex[posteriors.argmax()]
            sex = self.first.labels[posteriors.argmax()]
            posteriors = stage.posteriors(features)
        return Classified(stage.labels[posteriors.argmax()], float(posteriors.max()), sex)
