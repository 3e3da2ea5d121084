"""Lets the engine load where numba has nowhere to keep its compiled code.

numba tries $NUMBA_CACHE_DIR, the package's `__pycache__` and the user's cache directory, and raises
if it can write to none. The engine then uses a private folder in the temporary directory, or if no
such folder is safe, compiles anew in every process. In a writable install, nothing here acts.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


def allow_read_only_install() -> None:
    """Arranges for the fallback, without importing numba."""
    package = Path(__file__).parent
    folders = (entry for entry in package.iterdir() if entry.is_dir())
    if all(_can_hold_pycache(folder) for folder in folders):
        return
    if "numba" in sys.modules:
        _add_fallback()
    else:
        sys.meta_path.insert(0, _AfterNumbaImport())


def private_folder() -> Path | None:
    """A folder in the temporary directory that only this user can change, if there can be one.

    numba unpickles its cache, so whoever can write there can run code as this user.
    """
    import tempfile

    user = os.geteuid()
    try:
        folder = Path(tempfile.gettempdir(), f"streamspk-numba-{user}")
        folder.mkdir(0o700, exist_ok=True)
    except OSError:
        return None
    found = folder.lstat()
    is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == user and not found.st_mode & 0o077
    parent = folder.parent.stat()
    is_shared = parent.st_mode & 0o022 and not parent.st_mode & stat.S_ISVTX
    others_can_replace_it = is_shared or parent.st_uid not in (0, user)
    return folder if is_ours and not others_can_replace_it else None


def _can_hold_pycache(folder: Path) -> bool:
    cache = folder / "__pycache__"
    if os.path.lexists(cache):
        return cache.is_dir() and os.access(cache, os.W_OK)
    return os.access(folder, os.W_OK)


def _add_fallback() -> None:
    """Wraps what `njit(cache=True)` calls. Other packages' functions behave as before."""
    import numba
    from numba.core.dispatcher import Dispatcher

    config: Any = numba.config
    enable_caching = Dispatcher.enable_caching

    def enable_caching_or_fall_back(dispatcher: Any) -> None:
        try:
            enable_caching(dispatcher)
            return
        except RuntimeError:
            if not dispatcher.py_func.__module__.startswith("streamspk."):
                raise
        folder = private_folder()
        if folder is None:
            return
        configured = config.CACHE_DIR
        config.CACHE_DIR = str(folder)
        try:
            with suppress(RuntimeError):
                enable_caching(dispatcher)
        finally:
            config.CACHE_DIR = configured

    Dispatcher.enable_caching = enable_caching_or_fall_back  # type: ignore[method-assign,assignment]


class _AfterNumbaImport:
    """An import hook that adds the fallback as soon as numba has loaded, and then goes."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "numba":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_and_add_fallback(module: ModuleType) -> None:
            load(module)
            sys.meta_path.remove(self)
            _add_fallback()

        spec.loader.exec_module = load_and_add_fallback
        return spec  # type: ignore[no-any-return]
