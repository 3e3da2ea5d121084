"""What could not be read of a source, in one line."""

_MIN_MISSING_S = 0.3  # in all; less may be the jitter of timestamps


class Damage:
    """Collects a source's faults as it is read."""

    def __init__(self) -> None:
        self._first: str | None = None
        self._gaps = 0
        self._missing_s = 0.0
        self._missing_from_s = 0.0

    def note(self, fault: str) -> None:
        self._first = self._first or fault

    def note_missing(self, start_s: float, seconds: float) -> None:
        if not self._gaps:
            self._missing_from_s = start_s
        self._gaps += 1
        self._missing_s += seconds

    @property
    def summary(self) -> str | None:
        """The first fault, and how much audio is missing. None if all was read."""
        faults = [self._first] if self._first else []
        if self._missing_s >= _MIN_MISSING_S:
            where = f"in {self._gaps} places from" if self._gaps > 1 else "at"
            faults.append(
                f"{self._missing_s:.1f} s of audio are missing {where} {self._missing_from_s:.0f} s"
            )
        return "; ".join(faults) or None
