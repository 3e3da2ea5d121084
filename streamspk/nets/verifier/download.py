"""Finds a verifier's file: on disk, or by its short name on Hugging Face."""

import hashlib
import logging
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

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


def read_network(model: str) -> bytes:
    """The content of that file, or else of the download with that short name."""
    if Path(model).is_file():
        return Path(model).read_bytes()
    if model not in HUB:
        raise StreamspkError(
            f"{model} is neither a file nor the short name of a model ({', '.join(HUB)})"
        )
    return download(HUB[model])


def download(wanted: HubFile) -> bytes:
    """Fetches and checks a file. It honours $HF_ENDPOINT, and leaves nothing in the hub's cache."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_DISABLE_TELEMETRY = True  # the variable is too late if it was imported before
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as cache:
        try:
            path = hf_hub_download(
                wanted.repository,
                wanted.file,
                revision=wanted.revision,
                cache_dir=cache,
                token=False,
                endpoint=os.environ.get("HF_ENDPOINT"),
            )
        except Exception as error:  # the hub's, its HTTP library's and the system's
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise StreamspkError(
                f"could not download {wanted.file} from {wanted.repository} on Hugging Face:"
                f" {cause}. Fetch the file some other way and give its path"
            ) from error
        network = Path(path).read_bytes()
    if hashlib.sha256(network).hexdigest() != wanted.sha256:
        raise StreamspkError(
            f"the download of {wanted.file} has the wrong checksum, and was discarded"
        )
    return network
