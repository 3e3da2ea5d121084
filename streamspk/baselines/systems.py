"""The papers' speaker recognition systems, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamspk.arrays import Floats, unit_rows
from streamspk.asm.adaptation import adapt
from streamspk.asm.decoder import align
from streamspk.asm.hmm import Asm
from streamspk.asm.llr import exact_llr, fast_llr
from streamspk.baselines.background import BaselineModels
from streamspk.baselines.names import KERNELS, KernelName
from streamspk.baselines.svm import Svm, fit_svm, gram, supervector
from streamspk.baselines.vq import codebook_of, nearest

CODEWORDS = 128
BIGRAM_WEIGHT = 1.0
SVM_RELEVANCE = 4.0  # its examples are a few seconds long
_MAX_EXAMPLES = 32  # of one speaker, for an SVM; more speech makes them longer


class System(ABC):
    """A way to model speakers and to score an utterance against their models."""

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
    """Vector quantisation. score = distortion under the impostors' codebook - the speaker's."""

    def __init__(self, cohort: Floats) -> None:
        self._scale = 1 / cohort.std((0, 1))
        self._anyone = self.enroll(list(cohort))

    def enroll(self, utterances: Sequence[Floats]) -> Floats:
        vectors = np.concatenate(utterances) * self._scale
        return codebook_of(vectors, CODEWORDS, np.random.default_rng(0))

    def scores(self, speakers: Sequence[Floats], features: Floats) -> Floats:
        vectors = features * self._scale

        def distortion(codebook: Floats) -> np.float32:
            _, squared_distances = nearest(codebook, vectors)
            return np.float32(np.sqrt(squared_distances).mean())

        return distortion(self._anyone) - np.array([distortion(book) for book in speakers])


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


class _SvmSpeaker(NamedTuple):
    """A speaker's supervectors, and the SVM that was trained on them and then the cohort's."""

    examples: Floats
    svm: Svm


class SupervectorSvms(System):
    """One SVM a speaker: pieces of the enrollment against the cohort. Scores are log odds."""

    def __init__(self, background: BaselineModels, kernel: KernelName) -> None:
        self._gmm = background.supervector_gmm.gmm
        self._kernel = kernel
        self._rows = background.cohort.shape[1]
        self._impostors = self._vectors(list(background.cohort))
        self._among_impostors = gram(kernel, self._impostors, self._impostors)

    def _vectors(self, utterances: Sequence[Floats]) -> Floats:
        vectors = [supervector(self._gmm, x, self._kernel, SVM_RELEVANCE) for x in utterances]
        return unit_rows(np.array(vectors))

    def enroll(self, utterances: Sequence[Floats]) -> _SvmSpeaker:
        speech = np.concatenate(utterances)
        pieces = np.clip(len(speech) // self._rows, 2, _MAX_EXAMPLES)
        own = self._vectors(np.array_split(speech, pieces))
        among_own = gram(self._kernel, own, own)
        across = gram(self._kernel, own, self._impostors)
        kernels = np.block([[among_own, across], [across.T, self._among_impostors]])
        return _SvmSpeaker(own, fit_svm(kernels, np.arange(len(kernels)) < len(own)))

    def scores(self, speakers: Sequence[_SvmSpeaker], features: Floats) -> Floats:
        vector = self._vectors([features])[0]
        with_impostors = gram(self._kernel, vector, self._impostors)
        scores = []
        for speaker in speakers:
            with_own = gram(self._kernel, vector, speaker.examples)
            scores.append(speaker.svm.log_odds(np.append(with_own, with_impostors)))
        return np.array(scores)

    def impostor_scores(self, speakers: Sequence[_SvmSpeaker], cohort: Floats) -> Floats:
        """Held-out scores. The cohort trained these SVMs, so it lies on their margins."""
        held_out = [np.asarray(speaker.svm.held_out)[-len(cohort) :] for speaker in speakers]
        return np.array(held_out).T


def system_of(name: str, background: BaselineModels) -> System:
    """One of PAPER_SYSTEMS."""
    if name == "vq":
        return Codebooks(background.cohort)
    if name == "gmm":
        return Adapted(background.gmm)
    if name == "asm":
        return Adapted(background.asm)
    if name in ("asm-bigram", "asm-fast"):
        return Adapted(background.asm, BIGRAM_WEIGHT, fast=name == "asm-fast")
    return SupervectorSvms(background, {f"svm-{kernel}": kernel for kernel in KERNELS}[name])
