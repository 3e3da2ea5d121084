"""Makes a verifier of a user's ONNX file: checked, recognised, and 8-bit where that is safe."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import soundfile

from streamspk import bundled
from streamspk.arrays import Floats
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BAND_CENTRES_HZ, band_powers_of
from streamspk.nets.runtime import open_session
from streamspk.nets.verifier.int8_campplus import rewritten
from streamspk.nets.verifier.network import ID_KEY, KNOWN_KEY, Verifier
from streamspk.npz import digest

log = logging.getLogger(__name__)

FINGERPRINTS = bundled.VERIFIERS  # <name>.npy: a tested network's `fingerprint`
SAME_NETWORK_COSINE = 0.995
MIN_AGREEMENT = 0.98  # mean cosine between the 8-bit network and the given one
MIN_SPEED_UP = 1.0  # the 8-bit form also takes a third of the memory
_WINDOW_FRAMES = 250
_TELEPHONE = np.asarray(  # a line's power gain in each band
    1 / (1 + (300 / BAND_CENTRES_HZ) ** 8) / (1 + (BAND_CENTRES_HZ / 3400) ** 40), np.float32
)


@dataclass(frozen=True)
class PreparedVerifier:
    """A verifier, and how it compares with its file. Both figures are 1 if it is unchanged."""

    verifier: Verifier
    agreement: float = 1.0
    speed_up: float = 1.0


def prepare(network: bytes, source: str = "the verifier") -> PreparedVerifier:
    """Checks a network, and picks its fastest form that agrees. `source` names it in errors."""
    try:
        given = Verifier(network)
        prints = fingerprint(given)
    except StreamspkError as error:
        raise StreamspkError(f"{source}: {error}") from error
    if not np.isfinite(prints).all() or (prints @ prints.T).min() > 0.999 or not prints.any():
        raise StreamspkError(f"{source}: the network does not tell the three demo voices apart")
    with tempfile.TemporaryDirectory() as folder:
        model = _simplified(network, Path(folder))
        about = {
            "framework": given.convention,
            KNOWN_KEY: _recognised(prints) or "",
            ID_KEY: _weights_id(given),
        }
        onnx.helper.set_model_props(model, about)
        plain = Verifier(model.SerializeToString())
        calibration = [
            plain.features(window) for window in _windows(bundled.ADA, bundled.BEN, bundled.GUEST)
        ]
        trial = _windows(bundled.CONVERSATION)
        for candidate in _in_8_bits(model, calibration, Path(folder)):
            agreement, speed_up = _compare(candidate, plain, trial)
            if agreement >= MIN_AGREEMENT and speed_up >= MIN_SPEED_UP:
                return PreparedVerifier(candidate, agreement, speed_up)
    return PreparedVerifier(plain)


def _weights_id(verifier: Verifier) -> str:
    """A digest of the network's operators and numbers, whatever they are called in the file."""
    graph = onnx.load_from_string(verifier.network).graph
    constants = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
    weights = (onnx.numpy_helper.to_array(tensor) for tensor in (*graph.initializer, *constants))
    operators = [(node.op_type, [list(a.ints) for a in node.attribute]) for node in graph.node]
    return digest(verifier.convention, operators, sorted(map(digest, weights)))


def fingerprint(verifier: Verifier) -> Floats:
    """(3, dim): what the network makes of the first 4 s of each demo voice."""
    voices = (bundled.ADA, bundled.BEN, bundled.GUEST)
    return np.array([verifier.embed(_band_powers(path)[:400]) for path in voices])


def _recognised(prints: Floats) -> str | None:
    """The name of the tested network with this fingerprint, if there is one."""
    for path in sorted(FINGERPRINTS.glob("*.npy")):
        tested = np.load(path)
        if tested.shape == prints.shape and (tested * prints).sum(1).min() > SAME_NETWORK_COSINE:
            return path.stem
    return None


def _band_powers(path: Path) -> Floats:
    return band_powers_of(soundfile.read(path, dtype="float32")[0])


def _windows(*paths: Path) -> list[Floats]:
    """A window from every 5 s, one in three as if by telephone."""
    windows = [
        powers[at : at + _WINDOW_FRAMES]
        for powers in map(_band_powers, paths)
        for at in range(0, len(powers) - _WINDOW_FRAMES, 2 * _WINDOW_FRAMES)
    ]
    return [
        window * _TELEPHONE if number % 3 == 2 else window for number, window in enumerate(windows)
    ]


def _simplified(network: bytes, folder: Path) -> onnx.ModelProto:
    open_session(network, folder / "simplified.onnx")
    model = onnx.load(folder / "simplified.onnx")
    for node in model.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        padded = "pads" in attributes and any(attributes["pads"].ints)
        if node.op_type == "AveragePool" and "count_include_pad" in attributes and not padded:
            # PyTorch averages a short last segment over its real length; its export says otherwise.
            attributes["count_include_pad"].i = 0
    return model


def _in_8_bits(
    model: onnx.ModelProto, calibration: Sequence[Floats], folder: Path
) -> Iterator[Verifier]:
    """The network's 8-bit forms, fastest first."""
    for quantise in (rewritten, partial(_quantised, folder=folder)):
        try:
            if result := quantise(model, calibration):
                yield Verifier(result.SerializeToString())
        except Exception:  # any graph may come here, and the float network remains
            log.debug("could not quantise the verifier", exc_info=True)


def _quantised(
    model: onnx.ModelProto, calibration: Sequence[Floats], folder: Path
) -> onnx.ModelProto:
    """The network as onnxruntime's own quantiser makes it."""
    from onnxruntime import quantization

    feeds = iter([{model.graph.input[0].name: features} for features in calibration])

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        """Hands the calibration inputs to the quantiser."""

        def get_next(self) -> dict[str, Floats] | None:
            return next(feeds, None)

    onnx.save(model, folder / "float.onnx")
    logging.disable(logging.WARNING)  # it gives its advice through the root logger
    try:
        quantization.quantize_static(
            folder / "float.onnx",
            folder / "int8.onnx",
            Reader(),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Relu"],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # see int8_graph.WEIGHT_LIMIT
        )
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(folder / "int8.onnx")


def _compare(
    candidate: Verifier, plain: Verifier, windows: Sequence[Floats]
) -> tuple[float, float]:
    """The mean cosine of their embeddings, and how many times faster the candidate is."""
    cosines = []
    ratios = []
    for window in windows:
        began = time.process_time()
        expected = plain.embed(window)
        between = time.process_time()
        cosines.append(candidate.embed(window) @ expected)
        ratios.append((between - began) / max(time.process_time() - between, 1e-9))
    return float(np.mean(cosines)), float(np.median(ratios))
