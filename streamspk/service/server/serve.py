"""The daemon as a process: start, signals, reload and stop."""

import gc
import logging
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.service.server import systemd
from streamspk.service.server.metrics import Metrics, listen_address
from streamspk.service.server.sockets import Sockets, listening
from streamspk.service.server.tcp import TcpListeners, tcp_listeners
from streamspk.state.directory import State
from streamspk.store.folder import require_writable

log = logging.getLogger(__name__)


def check(config: Config) -> TcpListeners:
    """Raises if the daemon cannot take these settings. Gives where it would listen on TCP."""
    listen_address(config.metrics)
    return tcp_listeners(config.tcp)


def serve(
    directory: Path, read_config: Callable[[], Config], feed_folder: Path | None = None
) -> None:
    """Runs until SIGTERM or SIGINT. SIGHUP reads the settings again."""
    signals: set[int] = set()
    signal.signal(signal.SIGHUP, lambda number, _: signals.add(number))
    config = read_config()
    listeners = check(config)
    systemd.log_to_stderr(config.log_level)
    _allow_many_connections()
    require_writable(directory)
    with State(directory) as state, listening(state.path, listeners, feed_folder) as sockets:
        # The sockets come first: a client that finds them waits for the engine to load.
        from streamspk.service.server.daemon import Daemon

        metrics = Metrics()
        metrics.serve(config.metrics)
        state.settle(on_move=systemd.StartExtender())
        daemon = Daemon(state, sockets, metrics, config)
        gc.freeze()  # the libraries' objects would make every full collection a pause
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: signals.add(number))
        log.info("ready: state %s, metrics %s", state.path, metrics.url or "off")
        systemd.notify("READY=1")
        while not signals - {signal.SIGHUP}:
            daemon.step()
            if signal.SIGHUP in signals:
                signals.discard(signal.SIGHUP)
                fresh = _reload(read_config, config, sockets)
                metrics.config_current.set(fresh is not None)
                config = fresh or config
                daemon.configure(config)
        systemd.notify("STOPPING=1")
        daemon.stop()
        log.info("stopped")


def _reload(read_config: Callable[[], Config], old: Config, sockets: Sockets) -> Config | None:
    """The settings read again and applied to the sockets and the log. None if they are bad."""
    try:
        config = read_config()
        sockets.listen_on_tcp(check(config))
    except StreamspkError as error:
        log.error("keeping the old settings: %s", error)
        return None
    systemd.log_to_stderr(config.log_level)
    log.info("settings reloaded")
    for key in ("state", "metrics"):
        if getattr(config, key) != getattr(old, key):
            log.warning("%s changes only with a restart", key)
    return config


def _allow_many_connections() -> None:
    """Raises the limit on open files, usually 1024: every client holds one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 16_384 if hard == resource.RLIM_INFINITY else min(hard, 16_384)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling below its stated hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
