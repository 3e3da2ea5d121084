"""How long a feed has carried nothing but silence."""

from streamspk.arrays import Samples
from streamspk.units import RATE

# -50 dBFS: above the hiss and hum of an idle line, and far below a programme's quiet passages.
_MAX_SILENT_RMS = 10 ** (-50 / 20)


class DeadAir:
    """Counts the seconds of audio since the last that had any sound, however it is cut up."""

    def __init__(self) -> None:
        self.seconds = 0
        self._count = 0
        self._sum = 0.0
        self._squares = 0.0

    def push(self, samples: Samples, has_speech: bool) -> None:
        """Speech counts as sound at any level. A constant offset is none."""
        while len(samples):
            part, samples = samples[: RATE - self._count], samples[RATE - self._count :]
            self._count += len(part)
            self._sum += float(part.sum())
            self._squares += float(part @ part)
            if self._count == RATE:
                variance = self._squares / RATE - (self._sum / RATE) ** 2
                self.seconds = 0 if variance > _MAX_SILENT_RMS**2 else self.seconds + 1
                self._count = 0
                self._sum = self._squares = 0.0
        if has_speech:
            self.seconds = 0
