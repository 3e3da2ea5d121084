#!/usr/bin/env python3
"""Record what a tested verifier makes of the demo voices, by which `verifier use` knows it.

usage: verifier_fingerprint.py NAME MODEL.onnx
"""

import sys
from pathlib import Path

import numpy as np

from streamspk.nets.verifier.network import Verifier
from streamspk.nets.verifier.prepare import FINGERPRINTS, fingerprint

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    verifier = Verifier(Path(sys.argv[2]).read_bytes())
    np.save(FINGERPRINTS / f"{sys.argv[1]}.npy", fingerprint(verifier))
