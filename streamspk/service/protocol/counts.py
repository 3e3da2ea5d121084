"""The daemon's counters and gauges, as the typed part of a status report."""

from collections.abc import Iterable, Mapping
from typing import Self

import msgspec

from streamspk import events

STAGES = ("receive", "engine", "store", "publish")


class StatusCounts(msgspec.Struct, frozen=True, kw_only=True):
    """What the daemon holds now, and what it has done since it started."""

    speakers: int
    audio_s: float
    speech_s: float
    named_s: float
    unknown_s: float
    gap_s: float
    worst_lag_s: float
    stage_s: dict[str, float]  # by stage of the loop
    events: dict[str, int]  # by type
    refused: dict[str, int]  # by error code
    journal_events: int
    latest_seq: int
    database_bytes: int

    @classmethod
    def from_totals(cls, totals: Mapping[str, float], codes: Iterable[str]) -> Self:
        """Looks each field up by the exact name of its Prometheus series."""

        def total(name: str) -> float:
            return totals.get(f"streamspk_{name}", 0.0)

        def labelled(name: str, label: str, values: Iterable[str]) -> dict[str, float]:
            return {value: total(f'{name}{{{label}="{value}"}}') for value in values}

        turn_s = labelled("turn_seconds_total", "naming", ("named", "unknown"))
        by_type = labelled("events_total", "type", events.TYPES)
        by_code = labelled("rejected_messages_total", "code", codes)
        return cls(
            speakers=round(total("speakers")),
            audio_s=total("audio_seconds_total"),
            speech_s=total("speech_seconds_total"),
            named_s=turn_s["named"],
            unknown_s=turn_s["unknown"],
            gap_s=total("gap_seconds_total"),
            worst_lag_s=total("worst_lag_seconds"),
            stage_s=labelled("stage_seconds_total", "stage", STAGES),
            events={kind: round(count) for kind, count in by_type.items()},
            refused={code: round(count) for code, count in by_code.items()},
            journal_events=round(total("journal_events")),
            latest_seq=round(total("journal_latest_seq")),
            database_bytes=round(total("database_bytes")),
        )
