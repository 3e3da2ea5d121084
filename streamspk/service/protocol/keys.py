"""CURVE keys, in ZeroMQ's own certificate files."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import zmq

from streamspk.errors import StreamspkError

_Z85_KEY_CHARACTERS = 40


@dataclass(frozen=True, slots=True)
class KeyPair:
    """Both keys as Z85 text."""

    public: bytes
    secret: bytes = field(repr=False)


def make_keys(stem: Path) -> tuple[Path, Path]:
    """Writes STEM.key, to hand out, and STEM.key_secret, which only its owner can read."""
    from zmq.auth.certs import create_certificates

    public = Path(f"{stem}.key")
    secret = Path(f"{stem}.key_secret")
    for file in (public, secret):
        if os.path.lexists(file):
            raise StreamspkError(f"{file} exists already; keys are never overwritten")
    secret.touch(0o600, exist_ok=False)
    create_certificates(stem.parent, stem.name)
    return public, secret


def read_public_key(file: Path) -> bytes:
    public, _ = _read(file)
    return public


def read_key_pair(file: Path) -> KeyPair:
    public, secret = _read(file)
    if secret is None:
        raise StreamspkError(f"{file} holds no secret key: give the .key_secret file")
    return KeyPair(public, secret)


def _read(file: Path) -> tuple[bytes, bytes | None]:
    """A certificate's public key, and its secret key if it has one."""
    from zmq.auth.certs import load_certificate
    from zmq.utils import z85

    try:
        public, secret = load_certificate(file)
        for key in (public, secret or public):
            if len(key) != _Z85_KEY_CHARACTERS or not z85.decode(key):
                raise ValueError(file)
        if secret and zmq.curve_public(secret) != public:
            raise ValueError(file)
    except OSError as error:
        raise StreamspkError(
            f"cannot read the key {file}: {error.strerror or 'no such file'}"
        ) from None
    except Exception:
        raise StreamspkError(f"{file} is not a key made by `streamspk keys`") from None
    return public, secret
