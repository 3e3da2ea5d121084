"""What the papers' systems need besides a model's ASM, and its form as a model's `extras`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.hmm import Asm
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings

_CALIBRATION = "calibration."


@dataclass(frozen=True, eq=False)
class BaselineModels:
    cepstra: CepstraSettings
    asm: Asm
    gmm: Asm  # one state, with as many Gaussians as the whole ASM
    supervector_gmm: Asm  # one state, and smaller
    cohort: Floats  # (impostors, rows, D): Z-norm's tests and the SVMs' negative examples
    calibrations: Mapping[str, Floats] = field(default_factory=dict)

    def to_extras(self) -> dict[str, NDArray[Any]]:
        """Mixtures in half precision and the cohort in bytes, to keep a model file small."""
        mixtures = self.gmm.to_arrays("gmm.") | self.supervector_gmm.to_arrays("supervector_gmm.")
        low = self.cohort.min((0, 1))
        step = np.maximum(self.cohort.max((0, 1)) - low, 1e-6) / 255
        return {
            **{name: a.astype(np.float16) if a.ndim == 3 else a for name, a in mixtures.items()},
            **{_CALIBRATION + name: weights for name, weights in self.calibrations.items()},
            "cohort.codes": np.rint((self.cohort - low) / step).astype(np.uint8),
            "cohort.scale": np.stack((low, step)),
        }

    @classmethod
    def from_extras(
        cls, cepstra: CepstraSettings, asm: Asm, extras: Mapping[str, NDArray[Any]]
    ) -> "BaselineModels":
        if "cohort.codes" not in extras:
            raise StreamspkError(
                "this model was trained without the papers' systems: see `systems` in its recipe"
            )
        low, step = extras["cohort.scale"]
        return cls(
            cepstra,
            asm,
            Asm.from_arrays(extras, "gmm."),
            Asm.from_arrays(extras, "supervector_gmm."),
            np.asarray(low + step * extras["cohort.codes"], np.float32),
            {
                name.removeprefix(_CALIBRATION): a
                for name, a in extras.items()
                if name.startswith(_CALIBRATION)
            },
        )
