"""The background models of the papers' systems."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from streamspk.arrays import Floats
from streamspk.asm.hmm import Asm
from streamspk.baselines.sigmoid import Sigmoid
from streamspk.features.cepstra import CepstraSettings


@dataclass(frozen=True, eq=False)
class BaselineModels:
    """A model's front end and ASM, with what only the baselines need."""

    cepstra: CepstraSettings
    asm: Asm
    gmm: Asm  # one state, with as many Gaussians as the whole ASM
    supervector_gmm: Asm  # one state, and smaller
    cohort: Floats  # (impostors, rows, D): Z-norm's tests and the SVMs' negative examples
    calibrations: Mapping[str, Sigmoid] = field(default_factory=dict)  # by system name
