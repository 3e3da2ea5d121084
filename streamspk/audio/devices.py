"""Sound cards, through PortAudio."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.resampling import Mixer, Resampler, finite
from streamspk.errors import StreamspkError

_BUFFER_S = 0.5  # the stall that a device rides out before it overflows
_CARD_NUMBER = re.compile(
    r" \(hw:\d+,(\d+)\)$"
)  # ALSA numbers a card anew each time it is plugged in


@dataclass(frozen=True, slots=True)
class Device:
    index: int
    name: str
    channels: int
    rate: int
    default: bool


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise StreamspkError(
            f"sound cards need PortAudio (on Debian: apt install libportaudio2): {error}"
        ) from error
    return sounddevice


def list_devices() -> list[Device]:
    """The devices that can record."""
    portaudio = _portaudio()
    default = portaudio.default.device[0]
    return [
        Device(
            d["index"],
            d["name"],
            d["max_input_channels"],
            round(d["default_samplerate"]),
            d["index"] == default,
        )
        for d in portaudio.query_devices()
        if d["max_input_channels"] > 0
    ]


def find_device(name: str | None, channel: int | None = None) -> Device:
    """By its name, its number, or a part of its name that no other has. None is the system's default."""
    devices = list_devices()
    if name is None:
        found = [device for device in devices if device.default]
    else:
        found = (
            [device for device in devices if device.name == name][:1]
            or [device for device in devices if str(device.index) == name]
            or [device for device in devices if name.casefold() in device.name.casefold()]
        )
    if not found:
        wanted = "default input device" if name is None else f"input device '{name}'"
        raise StreamspkError(
            f"there is no {wanted}, or it is in use; `streamspk devices` lists the free ones"
        )
    if len(found) > 1:
        raise StreamspkError(
            f"'{name}' fits several devices: {'; '.join(device.name for device in found)}"
        )
    if channel is not None and not 1 <= channel <= found[0].channels:
        raise StreamspkError(f"{found[0].name} has no channel {channel}, of {found[0].channels}")
    return found[0]


def find_device_again(lost: Device) -> Device:
    """Looks at the hardware anew, which stops any other recording in this process."""
    portaudio = _portaudio()
    portaudio._terminate()
    portaudio._initialize()
    devices = list_devices()
    found = [device for device in devices if device.name == lost.name] or [
        device
        for device in devices
        if _CARD_NUMBER.sub(r" \1", device.name) == _CARD_NUMBER.sub(r" \1", lost.name)
    ]
    if len(found) != 1:
        raise StreamspkError(f"{lost.name} is not there")
    return found[0]


class Recorder:
    """Records at the device's own rate, and gives 16 kHz mono: one channel, counted from 1, or the first two mixed."""

    def __init__(self, device: Device, channel: int | None, piece_s: float) -> None:
        self._portaudio = _portaudio()
        self._rate = device.rate
        self._channel = channel
        self._frames = round(piece_s * device.rate)
        self._mix = Mixer()
        self._resampler = Resampler()
        # ALSA's virtual devices claim dozens of channels. Asked for one, they would mix the two.
        channels = max(channel or 0, min(device.channels, 2))
        try:
            self._stream = self._portaudio.InputStream(
                device.rate,
                device=device.index,
                channels=channels,
                dtype="float32",
                latency=_BUFFER_S,
            )
            self._stream.start()
        except self._portaudio.PortAudioError as error:
            raise StreamspkError(f"cannot record from {device.name}: {error.args[0]}") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close(ignore_errors=True)

    def read(self) -> tuple[Samples, bool]:
        """The next piece, and whether audio was lost before it."""
        try:
            frames, overflowed = self._stream.read(self._frames)
        except self._portaudio.PortAudioError as error:
            raise StreamspkError(f"cannot read: {error.args[0]}") from error
        block = finite(frames.T)
        mono = (
            self._mix(block)
            if self._channel is None
            else np.ascontiguousarray(block[self._channel - 1])
        )
        return self._resampler.push(mono, self._rate), bool(overflowed)
