"""The daemon's Prometheus series. docs/operating.md lists them."""

import errno
import logging
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from wsgiref.simple_server import WSGIServer

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily

from streamspk import events
from streamspk.errors import StreamspkError
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import host_and_port, netloc
from streamspk.service.protocol.counts import STAGES

log = logging.getLogger(__name__)

DEFAULT_ADDRESS = "127.0.0.1:10470"
_LAG_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    """One daemon's series, and the HTTP server that Prometheus scrapes."""

    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = prometheus.CollectorRegistry()
        self.release = version("streamspk")
        # Replaced whole, since another thread reads it.
        self.feed_silence_s: Mapping[str, float] = {}
        self.feed_dead_air_s: Mapping[str, float] = {}
        self.url: str | None = None
        self._server: WSGIServer | None = None
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"streamspk_{name}", text, labels, registry=registry)

        def counters(
            name: str, text: str, label: str, values: tuple[str, ...]
        ) -> dict[str, prometheus.Counter]:
            family = counter(name, text, label)
            return {value: family.labels(value) for value in values}

        def gauge(name: str, text: str) -> prometheus.Gauge:
            return prometheus.Gauge(f"streamspk_{name}", text, registry=registry)

        self.audio = counter("audio_seconds", "Audio that the engine has heard.")
        self.speech = counter("speech_seconds", "Speech in that audio.")
        self.turns = counters(
            "turn_seconds", "Time in final turns.", "naming", ("named", "unknown")
        )
        self.events = counters("events", "Events stored and published.", "type", events.TYPES)
        self.gaps = counter("gap_seconds", "Audio that was lost.")
        self.rejected = counters(
            "rejected_messages", "Messages answered with an error.", "code", wire.CODES
        )
        self.stages = counters(
            "stage_seconds", "Time that the daemon's loop has spent.", "stage", STAGES
        )
        self.store_failures = counter("store_failures", "Commits that failed.")
        self.engine_failures = counter("engine_failures", "Streams ended by a fault in the engine.")
        self.lag = prometheus.Histogram(
            "streamspk_lag_seconds",
            "From the arrival of audio until it is judged and its events are stored.",
            buckets=_LAG_BUCKETS_S,
            registry=registry,
        )
        self.worst_lag = gauge(
            "worst_lag_seconds", "The longest lag of the last second, audio still waiting included."
        )
        self.realtime_factor = gauge(
            "realtime_factor", "Working time per second of audio, over the last second."
        )
        self.streams = gauge("streams", "Open streams.")
        self.speakers = gauge("speakers", "Enrolled speakers.")
        self.journal_events = gauge("journal_events", "Events in the journal.")
        self.latest_seq = gauge("journal_latest_seq", "The seq of the last event stored.")
        self.database_bytes = gauge(
            "database_bytes", "Size of the database, with the journal and the index."
        )
        self.store_up = gauge("store_up", "0 while events cannot be stored.")
        self.model_current = gauge(
            "model_current", "0 while the state's model, verifier or speakers fail to load."
        )
        self.config_current = gauge(
            "config_current", "0 if the last reload failed and older settings hold."
        )
        self.model = prometheus.Info(
            "streamspk_model", "What recognises voices.", registry=registry
        )
        prometheus.Info("streamspk_build", "The release.", registry=registry).info(
            {"version": self.release}
        )
        for healthy in (self.store_up, self.model_current, self.config_current):
            healthy.set(1)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The series whose labels come and go. The registry calls it at each scrape."""
        for name, text, by_stream in (
            ("silence", "Time since a feed's last audio.", self.feed_silence_s),
            ("dead_air", "Audio since a feed last carried any sound.", self.feed_dead_air_s),
        ):
            family = GaugeMetricFamily(f"streamspk_feed_{name}_seconds", text, labels=["stream"])
            for stream, seconds in by_stream.items():
                family.add_metric([stream], seconds)
            yield family

    def count(self, event: events.Event) -> None:
        """Counts an event that has been stored."""
        self.events[event.type].inc()
        if isinstance(event, events.Turn):
            naming = "unknown" if event.speaker is None else "named"
            self.turns[naming].inc(max(event.end - event.start, 0))
        elif isinstance(event, events.Gap):
            self.gaps.inc(event.end - event.start)

    def totals(self) -> dict[str, float]:
        """Every series, named as Prometheus prints it."""
        totals = {}
        for family in self.registry.collect():
            if family.type == "info":
                continue
            for sample in family.samples:
                labels = "".join(f'{{{key}="{value}"}}' for key, value in sample.labels.items())
                totals[sample.name + labels] = float(sample.value)
        return totals

    def serve(self, setting: str | bool) -> None:
        """Starts the HTTP server. True means the default address, and no server if it is taken."""
        address = listen_address(setting)
        if address is None:
            return
        host, port = address
        try:
            self._server, _ = prometheus.start_http_server(port, host, self.registry)
        except OSError as error:
            if setting is not True or error.errno != errno.EADDRINUSE:
                raise StreamspkError(
                    f"metrics: cannot listen on {netloc(host, port)}: {error.strerror}"
                ) from None
            log.warning(
                "no metrics: %s is in use; choose another address with --metrics", DEFAULT_ADDRESS
            )
            return
        self.url = f"http://{netloc(host, self._server.server_port)}/metrics"


def listen_address(setting: str | bool) -> tuple[str, int] | None:
    """The host and port that the `metrics` setting stands for, or None if it is off."""
    if setting is False or setting == "off":
        return None
    return host_and_port(DEFAULT_ADDRESS if setting is True else setting, "metrics")
