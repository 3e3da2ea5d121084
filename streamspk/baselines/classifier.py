"""Classifiers of utterances (Prasad et al., section 7), and their file."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.gmm import Gmm
from streamspk.baselines.names import KernelName
from streamspk.baselines.svm import Svm, gram, supervector, unit_length
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings

FORMAT = "streamspk classifier 1"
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
    machines: tuple[Svm, ...] = ()

    def posteriors(self, features: Floats) -> Floats:
        if self.kernel is None:
            # Eq. 6 divides by the number of frames, which are far from independent.
            return np.asarray(scipy.special.softmax(self.gmm.likelihoods(features).mean(0)))
        kernels = gram(
            self.kernel, unit_length(supervector(self.gmm, features, self.kernel)), self.examples
        )
        return np.asarray(
            scipy.special.softmax(
                [scipy.special.log_expit(m.log_odds(kernels)) for m in self.machines]
            )
        )


@dataclass(frozen=True)
class Classified:
    label: str
    confidence: float
    sex: str | None


@dataclass(frozen=True, eq=False)
class Classifier:
    """One stage; or, with `by_sex`, a first stage that chooses the sex and a second for each of its labels."""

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


def _stage_arrays(stage: Stage) -> Iterator[tuple[str, NDArray[Any]]]:
    yield from (
        ("weights", stage.gmm.weights),
        ("means", stage.gmm.means),
        ("variances", stage.gmm.variances),
    )
    yield "examples", stage.examples
    yield (
        "machines",
        np.array([np.append(machine.weights, machine.sigmoid) for machine in stage.machines]),
    )


def _stage_from(header: Mapping[str, Any], arrays: Mapping[str, Floats], prefix: str) -> Stage:
    gmm = Gmm(*(arrays[prefix + name] for name in ("weights", "means", "variances")))
    machines = tuple(Svm(row[:-2], row[-2:]) for row in arrays[prefix + "machines"])
    return Stage(
        tuple(header["labels"]), gmm, header["kernel"], arrays[prefix + "examples"], machines
    )


def save_classifier(classifier: Classifier, path: Path) -> None:
    stages = (classifier.first, *classifier.by_sex)
    header = {
        "format": FORMAT,
        "cepstra": asdict(classifier.cepstra),
        "stages": [{"labels": stage.labels, "kernel": stage.kernel} for stage in stages],
    }
    arrays = {
        f"{i}.{name}": array
        for i, stage in enumerate(stages)
        for name, array in _stage_arrays(stage)
    }
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)


def load_classifier(path: Path) -> Classifier:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(str(arrays["header"]))
            if header["format"] != FORMAT:
                raise ValueError(header["format"])
            first, *by_sex = (
                _stage_from(stage, arrays, f"{i}.") for i, stage in enumerate(header["stages"])
            )
        return Classifier(first, tuple(by_sex), CepstraSettings(**header["cepstra"]))
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise StreamspkError(
            f"{path} is not a file of this version's `streamspk classify train`"
        ) from error
