"""Keeps names such as Zoë working in a locale that is not UTF-8."""

import codecs
import io
import os
import sys


def use_utf8() -> None:
    """Call it first: in an ASCII locale it starts the process again, in Python's UTF-8 mode.

    Only that mode reads arguments and file names as UTF-8. Child processes inherit it.
    """
    if _codec(sys.getfilesystemencoding()) == "ascii" and not sys.flags.utf8_mode:
        environment = os.environ | {"PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], environment)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            _let_print_anything(stream)


def _let_print_anything(stream: io.TextIOWrapper) -> None:
    """Files and pipes get UTF-8. A terminal with a legacy encoding keeps it, with escapes."""
    codec = _codec(stream.encoding)
    if codec == "utf-8":
        return
    is_legacy_terminal = stream.isatty() and codec != "ascii"
    stream.reconfigure(encoding=codec if is_legacy_terminal else "utf-8", errors="backslashreplace")


def _codec(encoding: str) -> str:
    return codecs.lookup(encoding).name
