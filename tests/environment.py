"""The one environment in which every test, and every process that it starts, runs."""

import locale
import os
import signal
import time
from contextlib import suppress

_FIXED = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "LANG": "C.UTF-8",
    "TERM": "xterm",
    "TZ": "UTC",
}
_REMOVED_PREFIXES = ("HF_", "HUGGINGFACE_", "HUGGING_FACE_", "LC_", "OPENBLAS_", "WATCHDOG_")
_REMOVED = {
    "COLORTERM",
    "COLUMNS",
    "FORCE_COLOR",
    "JOURNAL_STREAM",
    "LANGUAGE",
    "LINES",
    "NO_COLOR",
    "NOTIFY_SOCKET",
    "PYTHONCOERCECLOCALE",
    "PYTHONIOENCODING",
    "PYTHONUNBUFFERED",
    "PYTHONUTF8",
    "STREAMSPK_CONFIG",
    "STREAMSPK_STATE",
    "TRANSFORMERS_OFFLINE",
    "TTY_COMPATIBLE",
    "TTY_INTERACTIVE",
}


def standardise() -> None:
    """Replaces what this process has inherited: variables, time zone, locale, umask and Ctrl-C."""
    for name in list(os.environ):
        is_proxy = name.lower().endswith("_proxy")
        if is_proxy or name in _REMOVED or name.startswith(_REMOVED_PREFIXES):
            del os.environ[name]
    os.environ.update(_FIXED)
    time.tzset()
    with suppress(locale.Error):
        locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    os.umask(0o022)
    # A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
