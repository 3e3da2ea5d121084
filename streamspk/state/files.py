"""A state's own copies of its model and its verifier."""

import hashlib
import os
from pathlib import Path

from streamspk.store.database import file_mode

MODEL = "model-{}.npz"
VERIFIER = "verifier-{}.onnx"


def name_for(pattern: str, content: bytes) -> str:
    return pattern.format(hashlib.sha256(content).hexdigest()[:16])


def write(path: Path, content: bytes) -> None:
    """Nothing refers to the file until the commit, and by then it must be on the disk."""
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        os.fchmod(file.fileno(), file_mode(path.parent))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
