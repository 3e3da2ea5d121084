"""Migrates the recognisers' ids in a state of format 1.

Those ids were digests of a zip file's bytes, which differ between Pythons, and of the verifier's
file and calibration. They are worked out again here, in each form that they could take. Format 1
also stored a verifier's embeddings with the calibration's centre taken off; it is put back.
"""

import hashlib
import io
import logging
import sqlite3
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamspk.errors import StreamspkError
from streamspk.model.background import load_model
from streamspk.model.recogniser import Recogniser, VerifierCalibration, recogniser_id
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.store import setup
from streamspk.store.database import transaction

log = logging.getLogger(__name__)

# The built-in model of format 1: its ids there, and what they stand for now.
_BUILTIN_OLD_IDS = ("c6df7ab6c7136f75", "951c6bd1dea4712f")
_BUILTIN_ID = "e250c6ba36d41788"


def migrate_ids(db: sqlite3.Connection, directory: Path) -> None:
    """If the state's files cannot be read now, the next command tries again."""
    try:
        with transaction(db):
            if setup.has_format_1_ids(db):
                _migrate(db, directory)
    except (StreamspkError, OSError, ImportError) as error:
        log.warning("cannot bring the state up to this release yet: %s", error)


def _migrate(db: sqlite3.Connection, directory: Path) -> None:
    files = setup.read(db)
    model = load_model(directory / files.model if files.model else None)
    new_ids = dict.fromkeys(_BUILTIN_OLD_IDS, _BUILTIN_ID)
    if files.model:
        new_ids |= dict.fromkeys(_old_model_ids(directory / files.model), model.id)
    if files.verifier and files.calibration:
        from streamspk.nets.verifier.network import Verifier

        verifier = Verifier((directory / files.verifier).read_bytes())
        calibration = VerifierCalibration.from_bytes(files.calibration)
        for old_id, new_id in list(new_ids.items()):
            ids = f"{old_id} {_digest(verifier.network)} ".encode()
            with_verifier = _digest(ids + files.calibration)
            new_ids[with_verifier] = recogniser_id(new_id, verifier.id)
            made_by = Recogniser(
                model if new_id == model.id else load_model(), verifier, calibration
            )
            _restore_centre(db, with_verifier, made_by, calibration)
    for old_id, new_id in new_ids.items():
        setup.rename_recogniser(db, old_id, new_id)
    # Voices that another Python had made were passed over whenever the speakers changed.
    setup.write(db, files)
    setup.raise_revision(db)
    setup.clear_format_1_ids(db)


def _restore_centre(
    db: sqlite3.Connection, old_id: str, recogniser: Recogniser, calibration: VerifierCalibration
) -> None:
    layout = recogniser.layout
    for blob in setup.open_vectors(db, old_id):
        for start in range(0, len(blob), layout.stored_bytes):
            blob.seek(start)
            voiceprint = Voiceprint.from_bytes(layout, [blob.read(layout.embeddings_bytes)])
            voiceprint.verifier.vector[:] += voiceprint.verifier.seconds * calibration.centre
            blob.seek(start)
            blob.write(voiceprint.to_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _old_model_ids(path: Path) -> list[str]:
    """The digest of the model's file without its extras, as each kind of Python wrote it."""
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    header: Any = msgspec.json.decode(np.load(io.BytesIO(members.pop("header.npy"))).tobytes())
    model = header["value"]
    for name, _ in model["extras"].values():
        del members[f"{name}.npy"]
    model["extras"] = {}
    for scale in model["scales"].values():
        scale.update({key: float(value) for key, value in scale.items()})
    np.save(packed := io.BytesIO(), np.frombuffer(msgspec.json.encode(header), np.uint8))
    members["header.npy"] = packed.getvalue()
    return [_digest(_zipped(members, hides_sizes)) for hides_sizes in (False, True)]


def _zipped(members: dict[str, bytes], hides_sizes: bool) -> bytes:
    """The bytes of `numpy.savez`. From Python 3.11.4 on, sizes are in the ZIP64 field alone."""
    version = 45 if hides_sizes else 20
    body = b""
    directory = b""
    for name, content in members.items():
        size = len(content)
        shared = struct.pack("<5HI", version, 0, 0, 0, 33, zlib.crc32(content))
        directory += b"PK\1\2" + bytes((version, 3)) + shared
        directory += struct.pack(
            "<2I5H2I", size, size, len(name), 0, 0, 0, 0, 0o600 << 16, len(body)
        )
        directory += name.encode()
        shown = 0xFFFFFFFF if hides_sizes else size
        body += b"PK\3\4" + shared + struct.pack("<2I2H", shown, shown, len(name), 20)
        body += name.encode() + struct.pack("<2H2Q", 1, 16, size, size) + content
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end
