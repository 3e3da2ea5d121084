"""The verifiers that have a short name, and what can stand in the way of having one."""

import os
from dataclasses import dataclass

from streamspk.errors import StreamspkError


@dataclass(frozen=True)
class HubFile:
    """A file on Hugging Face, pinned by its revision and its checksum."""

    repository: str
    file: str
    revision: str
    sha256: str


HUB = {
    "campplus": HubFile(
        "csukuangfj/speaker-embedding-models",
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        "0743f301363dec56491a490f6d6cbc9d67f9a3bf",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
    ),
}


class DownloadError(StreamspkError):
    """A file could not be had from the hub. `reason` says why in a few words."""

    def __init__(self, wanted: HubFile, reason: str) -> None:
        super().__init__(
            f"could not download {wanted.file} from {wanted.repository} on Hugging Face:"
            f" {reason}. Fetch the file some other way and give its path"
        )
        self.reason = reason


def is_offline() -> bool:
    """Reads $HF_HUB_OFFLINE as the hub's library does, without loading that."""
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in {"1", "ON", "YES", "TRUE"}
