"""The stored forms of a classifier and of the baselines' models.

Both are written by `streamspk.npz` as version 2. The two `_format_1` functions read version 1.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.gmm import Gmm
from streamspk.asm.hmm import Asm
from streamspk.baselines.background import BaselineModels
from streamspk.baselines.classifier import Classifier, Stage
from streamspk.baselines.sigmoid import Sigmoid
from streamspk.baselines.svm import Svm
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.npz import from_npz, halved, to_npz

CLASSIFIER_VERSION = 2
EXTRAS_VERSION = 2
_EXTRAS_KEY = "baselines"

Arrays: TypeAlias = Mapping[str, NDArray[Any]]


def save_classifier(classifier: Classifier, path: Path) -> None:
    path.write_bytes(to_npz(classifier, CLASSIFIER_VERSION))


def load_classifier(path: Path) -> Classifier:
    content = path.read_bytes()
    try:
        arrays = np.load(io.BytesIO(content), allow_pickle=False)
        if "0.machines" in arrays:
            return _classifier_format_1(arrays)
        return from_npz(content, Classifier, CLASSIFIER_VERSION)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise StreamspkError(
            f"{path} is not a file of this version's `streamspk classify train`"
        ) from error


@dataclass(frozen=True, eq=False)
class _StoredBaselines:
    """`BaselineModels` less what the model has anyway. cohort = low + step * codes."""

    gmm: Asm
    supervector_gmm: Asm
    cohort_codes: NDArray[np.uint8]
    cohort_low: Floats
    cohort_step: Floats
    calibrations: dict[str, Sigmoid]


def to_extras(models: BaselineModels) -> dict[str, NDArray[Any]]:
    """A model's `extras`. To keep it small, mixtures are in half precision, the cohort in bytes."""

    def rounded(mixture: Asm) -> Asm:
        return replace(mixture, means=halved(mixture.means), variances=halved(mixture.variances))

    low = models.cohort.min((0, 1))
    step = np.maximum(models.cohort.max((0, 1)) - low, 1e-6) / 255
    stored = _StoredBaselines(
        gmm=rounded(models.gmm),
        supervector_gmm=rounded(models.supervector_gmm),
        cohort_codes=np.rint((models.cohort - low) / step).astype(np.uint8),
        cohort_low=low,
        cohort_step=step,
        calibrations=dict(models.calibrations),
    )
    return {_EXTRAS_KEY: np.frombuffer(to_npz(stored, EXTRAS_VERSION), np.uint8)}


def from_extras(cepstra: CepstraSettings, asm: Asm, extras: Arrays) -> BaselineModels:
    """The baselines' models, from those three fields of a model."""
    if "cohort.codes" in extras:
        stored = _extras_format_1(extras)
    elif _EXTRAS_KEY in extras:
        try:
            stored = from_npz(extras[_EXTRAS_KEY].tobytes(), _StoredBaselines, EXTRAS_VERSION)
        except ValueError as error:
            raise StreamspkError(f"cannot read this model's baseline systems: {error}") from error
    else:
        raise StreamspkError(
            "this model was trained without the papers' systems: see `systems` in its recipe"
        )
    cohort = np.asarray(stored.cohort_low + stored.cohort_step * stored.cohort_codes, np.float32)
    return BaselineModels(
        cepstra, asm, stored.gmm, stored.supervector_gmm, cohort, stored.calibrations
    )


def _classifier_format_1(arrays: Arrays) -> Classifier:
    header = json.loads(str(arrays["header"]))
    if header["format"] != "streamspk classifier 1":
        raise ValueError(header["format"])
    stages = []
    for number, stage in enumerate(header["stages"]):
        gmm = Gmm(*(arrays[f"{number}.{field.name}"] for field in fields(Gmm)))
        svms = tuple(
            Svm(np.array(weights, np.float32), bias, slope, offset)
            for *weights, bias, slope, offset in arrays[f"{number}.machines"].tolist()
        )
        examples = arrays[f"{number}.examples"]
        stages.append(Stage(tuple(stage["labels"]), gmm, stage["kernel"], examples, svms))
    first, *by_sex = stages
    return Classifier(first, tuple(by_sex), CepstraSettings(**header["cepstra"]))


def _extras_format_1(extras: Arrays) -> _StoredBaselines:
    def mixture(name: str) -> Asm:
        return Asm(*(extras[f"{name}.{field.name}"].astype(np.float32) for field in fields(Asm)))

    calibrations = {}
    for name, array in extras.items():
        if name.startswith("calibration."):
            *slopes, bias = array.tolist()
            system = name.removeprefix("calibration.")
            calibrations[system] = Sigmoid(np.array(slopes, np.float32), bias)
    low, step = extras["cohort.scale"]
    return _StoredBaselines(
        mixture("gmm"), mixture("supervector_gmm"), extras["cohort.codes"], low, step, calibrations
    )
