"""streamspk says who is speaking, in live audio and in archives.

From Python, `streamspk.diarize()` does one file, and `streamspk.open()` is the way to all the rest.
"""

from typing import TYPE_CHECKING, Any

from streamspk.errors import StreamspkError
from streamspk.numba_cache import allow_read_only_install

if TYPE_CHECKING:
    from streamspk.api import SpeakerTurn, Stream, Streamspk, diarize, open

__all__ = ["SpeakerTurn", "Stream", "Streamspk", "StreamspkError", "diarize", "open"]

allow_read_only_install()  # here, since every way to the engine imports this module first


def __getattr__(name: str) -> Any:
    # Every command imports this package, and most must start without NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'streamspk' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("streamspk.api"), name)
