"""The shapes of the two networks, and how long and how they are trained."""

from dataclasses import dataclass

from streamspk.audio.codecs import BIT_RATES
from streamspk.errors import StreamspkError
from streamspk.nets.layers import Shape

EMBEDDING_SHAPES = (
    Shape(16, steps=4, stride=2, bands=5, band_stride=2),
    Shape(32, steps=4, stride=2, bands=3, band_stride=2),
    Shape(48, steps=3, bands=3, band_stride=2),
    Shape(192),
    Shape(192, steps=3, dilation=2, residual=True),
    Shape(512),
)
EMBEDDING_DIMENSIONS = 192
SEGMENTATION_SHAPES = (
    Shape(16, steps=4, stride=2, bands=5, band_stride=2),
    Shape(32, steps=4, stride=2, bands=3, band_stride=2),
    Shape(32, steps=3, bands=3, band_stride=2),
    Shape(128),
    Shape(128, steps=3, residual=True),
    Shape(160, steps=4, stride=4),
)
SEGMENTATION_MEMORY = 160


@dataclass(frozen=True)
class NetworkSettings:
    """How the networks are trained. The field names are the keys of a recipe."""

    voice_steps: int = 7500  # of the embedding net
    crops: int = 768  # of 2.8 s, in a step
    detector_steps: int = 7000  # of the segmentation net
    conversations: int = 128  # of 16 s, in a step
    speeds: tuple[float, ...] = (0.84, 0.92, 1.0, 1.08, 1.16)  # each makes another speaker
    codecs: tuple[str, ...] = ("gsm", "mp3", "aac", "opus")  # and "amr", which needs sox
    teacher: str | None = None  # a pyannote segmentation model: an ONNX file, or its hub repository

    def __post_init__(self) -> None:
        counts = (self.voice_steps, self.crops, self.detector_steps, self.conversations)
        if min(counts) < 1 or not self.speeds:
            raise StreamspkError(
                "network: every setting must be at least 1, with at least one speed"
            )
        if unknown := set(self.codecs) - set(BIT_RATES):
            raise StreamspkError(
                f"network: there is no codec {min(unknown)}, only {', '.join(BIT_RATES)}"
            )
