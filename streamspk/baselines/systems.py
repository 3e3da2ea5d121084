"""The papers' speaker recognition systems, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamspk.arrays import Floats
from streamspk.asm.adaptation import adapt
from streamspk.asm.decoder import align
from streamspk.asm.hmm import Asm
from streamspk.asm.llr import exact_llr, fast_llr
from streamspk.baselines.background import BaselineModels
from streamspk.baselines.names import KERNELS, KernelName
from streamspk.baselines.svm import Svm, fit_svm, gram, supervector, unit_length
from streamspk.baselines.vq import codebook_of, nearest

CODEWORDS = 128
BIGRAM_WEIGHT = 1.0
SVM_RELEVANCE = 4.0  # its examples are a few seconds long
_MAX_EXAMPLES = 32  # of one speaker, for an SVM; more speech makes them longer


class System(ABC):
    @abstractmethod
    def enroll(self, utterances: Sequence[Floats]) -> Any:
        """A speaker's model, from (T, D) features."""

    @abstractmethod
    def scores(self, speakers: Sequence[Any], features: Floats) -> Floats:
        """One score for each of those models; higher is more alike."""

    def impostor_scores(self, speakers: Sequence[Any], cohort: Floats) -> Floats:
        """(cohort, speakers), for Z-norm."""
        return np.array([self.scores(speakers, features) for features in cohort])


class Codebooks(System):
    """Vector quantisation: by how much a speaker's codebook distorts less than one of the impostors'."""

    def __init__(self, cohort: Floats) -> None:
        self._scale = 1 / cohort.std((0, 1))
        self._anyone = self.enroll(list(cohort))

    def enroll(self, utterances: Sequence[Floats]) -> Floats:
        return codebook_of(
            np.concatenate(utterances) * self._scale, CODEWORDS, np.random.default_rng(0)
        )

    def scores(self, speakers: Sequence[Floats], features: Floats) -> Floats:
        vectors = features * self._scale
        distortions = np.array(
            [np.sqrt(nearest(book, vectors)[1]).mean() for book in (self._anyone, *speakers)]
        )
        return np.asarray(distortions[0] - distortions[1:])


@dataclass(frozen=True)
class Adapted(System):
    """GMM-UBM or ASM-UBM."""

    background: Asm
    bigram_weight: float = 0.0
    fast: bool = False

    def enroll(self, utterances: Sequence[Floats]) -> Asm:
        return adapt(self.background, utterances, bigram_weight=self.bigram_weight)

    def scores(self, speakers: Sequence[Asm], features: Floats) -> Floats:
        if self.fast:
            alignment = align(self.background, features, bigram_weight=self.bigram_weight)
            return fast_llr(self.background, speakers, features, alignment)
        return exact_llr(self.background, speakers, features, self.bigram_weight)


class SupervectorSvms(System):
    """One SVM for each speaker: pieces of the enrollment against the cohort. A score is Platt's log odds."""

    def __init__(self, background: BaselineModels, kernel: KernelName) -> None:
        self._gmm = background.supervector_gmm.gmm
        self._kernel = kernel
        self._rows = background.cohort.shape[1]
        self._impostors = self._vectors(list(background.cohort))
        self._among_impostors = gram(kernel, self._impostors, self._impostors)

    def _vectors(self, utterances: Sequence[Floats]) -> Floats:
        return unit_length(
            np.array([supervector(self._gmm, x, self._kernel, SVM_RELEVANCE) for x in utterances])
        )

    def enroll(self, utterances: Sequence[Floats]) -> tuple[Floats, Svm]:
        speech = np.concatenate(utterances)
        own = self._vectors(
            np.array_split(speech, np.clip(len(speech) // self._rows, 2, _MAX_EXAMPLES))
        )
        across = gram(self._kernel, own, self._impostors)
        kernels = np.block(
            [[gram(self._kernel, own, own), across], [across.T, self._among_impostors]]
        )
        return own, fit_svm(kernels, np.arange(len(kernels)) < len(own))

    def scores(self, speakers: Sequence[tuple[Floats, Svm]], features: Floats) -> Floats:
        vector = self._vectors([features])[0]
        shared = gram(self._kernel, vector, self._impostors)
        return np.array(
            [
                svm.log_odds(np.append(gram(self._kernel, vector, own), shared))
                for own, svm in speakers
            ]
        )

    def impostor_scores(self, speakers: Sequence[tuple[Floats, Svm]], cohort: Floats) -> Floats:
        """The cohort trained these machines, and so lies on their margins, with no spread."""
        return np.array([np.asarray(svm.held_out)[-len(cohort) :] for _, svm in speakers]).T


def system_of(name: str, background: BaselineModels) -> System:
    """One of PAPER_SYSTEMS."""
    if name == "vq":
        return Codebooks(background.cohort)
    if name == "gmm":
        return Adapted(background.gmm)
    if name in ("asm", "asm-bigram", "asm-fast"):
        return Adapted(
            background.asm, 0.0 if name == "asm" else BIGRAM_WEIGHT, fast=name == "asm-fast"
        )
    return SupervectorSvms(background, {f"svm-{kernel}": kernel for kernel in KERNELS}[name])
