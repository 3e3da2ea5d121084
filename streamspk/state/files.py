"""A state's own copies of its model and its verifier."""

import hashlib
import os
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.store.folder import file_mode

MODEL = "model-{}.npz"
VERIFIER = "verifier-{}.onnx"


def name_for(pattern: str, content: bytes) -> str:
    return pattern.format(hashlib.sha256(content).hexdigest()[:16])


def held_in(directory: Path) -> list[Path]:
    """The models and verifiers that a state has copied into a directory."""
    digest = "[0-9a-f]" * 16
    return [path for kind in (MODEL, VERIFIER) for path in directory.glob(kind.format(digest))]


def read(path: Path) -> bytes:
    """A file's content, checked against the digest in its name."""
    is_model = path.match(MODEL.format("*"))
    try:
        content = path.read_bytes()
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
    else:
        if name_for(MODEL if is_model else VERIFIER, content) == path.name:
            return content
        fault = "is damaged"
    kind, default = ("model", "builtin") if is_model else ("verifier", "campplus")
    raise StreamspkError(
        f"the state's {kind} {path} {fault}:"
        f" `streamspk {kind} use` with its source, such as `{default}`, puts it back"
    )


def mend(path: Path, content: bytes) -> None:
    """Writes a file again, unless it is whole."""
    try:
        read(path)
    except StreamspkError:
        write(path, content)


def write(path: Path, content: bytes) -> None:
    """Nothing refers to the file until the commit, and by then it must be on the disk."""
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        os.fchmod(file.fileno(), file_mode(path.parent))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
