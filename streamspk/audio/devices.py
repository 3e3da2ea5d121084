"""Lists sound cards and records from them, through PortAudio."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamspk.arrays import Floats
from streamspk.audio.resampling import finite
from streamspk.errors import StreamspkError

_BUFFER_S = 0.5  # how long reading may stall before the device overflows
_ALSA_ADDRESS = re.compile(r" \(hw:\d+,(?P<device>\d+)\)$")  # ` (hw:CARD,DEVICE)`


@dataclass(frozen=True, slots=True)
class Device:
    """A sound card's input, as PortAudio describes it."""

    index: int
    name: str
    channels: int
    rate: int  # the device's default sample rate
    default: bool  # whether it is the system's default input


class Piece(NamedTuple):
    """The result of one read from a device."""

    samples: Floats  # (channels, n)
    rate: int
    overflowed: bool  # whether audio was lost before these samples


def _portaudio() -> Any:
    """The module `sounddevice`. It is imported late, because that needs PortAudio installed."""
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
    default_input = portaudio.default.device[0]
    return [
        Device(
            index=info["index"],
            name=info["name"],
            channels=info["max_input_channels"],
            rate=round(info["default_samplerate"]),
            default=info["index"] == default_input,
        )
        for info in portaudio.query_devices()
        if info["max_input_channels"] > 0
    ]


def find_device(name: str | None, channel: int | None = None) -> Device:
    """Finds a device by its name, its number, or a part of its name that no other has.

    None finds the system's default. If `channel` is given, the device must have it.
    """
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
        names = "; ".join(device.name for device in found)
        raise StreamspkError(f"'{name}' fits several devices: {names}")
    device = found[0]
    if channel is not None and not 1 <= channel <= device.channels:
        raise StreamspkError(f"{device.name} has no channel {channel}, of {device.channels}")
    return device


def find_device_again(known: Device) -> Device:
    """Finds a device that was listed earlier, and may have been unplugged since."""
    devices = list_devices()
    found = (
        [device for device in devices if (device.index, device.name) == (known.index, known.name)]
        or [device for device in devices if device.name == known.name]
        or [device for device in devices if _stable_name(device) == _stable_name(known)]
    )
    if len(found) != 1:
        raise StreamspkError(f"{known.name} is not there")
    return found[0]


def _stable_name(device: Device) -> str:
    """The name without ALSA's card number, which can change each time the card is plugged in."""
    return _ALSA_ADDRESS.sub(r" \g<device>", device.name)


def record(device: Device, channel: int | None, piece_s: float) -> Iterator[Piece]:
    """Records from a device at its own rate, for ever. `channel` is one that must be among them."""
    portaudio = _portaudio()
    # Open two channels, or as many as `channel` needs. ALSA's virtual devices claim dozens, and if
    # asked for one they would mix the first two themselves.
    channels = max(channel or 0, min(device.channels, 2))
    try:
        with portaudio.InputStream(
            samplerate=device.rate,
            device=device.index,
            channels=channels,
            dtype="float32",
            latency=_BUFFER_S,
        ) as stream:
            while True:
                frames, overflowed = stream.read(round(piece_s * device.rate))
                yield Piece(finite(frames.T), device.rate, bool(overflowed))
    except portaudio.PortAudioError as error:
        raise StreamspkError(f"cannot record from {device.name}: {error.args[0]}") from error
