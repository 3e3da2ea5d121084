"""streamspk says who is speaking, in live audio and in archives.

`streamspk.open()` is the way in from Python.
"""

from typing import TYPE_CHECKING, Any

from streamspk.errors import StreamspkError
from streamspk.numba_cache import allow_read_only_install

if TYPE_CHECKING:
    from streamspk.api import Stream, Streamspk, open

__all__ = ["Stream", "Streamspk", "StreamspkError", "open"]

allow_read_only_install()  # here, since every way to the engine imports this module first


def __getattr__(name: str) -> Any:
    # Every command imports this package, and most must start without NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'streamspk' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("streamspk.api"), name)
