"""The two tokens. They are kept in the state, so that a caption's URL outlives a restart."""

import hashlib
import secrets
from enum import IntEnum
from pathlib import Path

from streamspk.store import folder

FILE = "web.tokens"


class Right(IntEnum):
    """What a request may do."""

    NONE = 0
    READ_LIVE = 1  # events, who is speaking, and the caption page
    ALL = 2


class Tokens:
    """A state's tokens, which are made if it has none. `renew` replaces them, in every server."""

    def __init__(self, state: Path, renew: bool = False) -> None:
        folder.require_writable(state)
        self._path = state / FILE
        with folder.locked(state):
            folder.create_file(self._path)
            if renew or not self._read():
                self._path.write_text(f"{secrets.token_hex(20)}\n{secrets.token_hex(20)}\n")
        # Browsers share cookies among the ports of a host, which may serve several states.
        self.cookie_name = f"streamspk-{hashlib.sha256(bytes(state)).hexdigest()[:8]}"

    def _read(self) -> list[bytes]:
        tokens = self._path.read_bytes().split() if self._path.exists() else []
        return tokens if len(tokens) == 2 else []

    @property
    def full(self) -> str:
        return self._read()[0].decode()

    @property
    def read_only(self) -> str:
        return self._read()[1].decode()

    def right_of(self, token: str) -> Right:
        given = token.encode(errors="replace")
        for right, known in zip((Right.ALL, Right.READ_LIVE), self._read(), strict=False):
            if secrets.compare_digest(given, known):
                return right
        return Right.NONE
