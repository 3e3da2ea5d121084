"""The pipeline for someone who has no state: what a new state would have, with nobody enrolled."""

import logging
import time
from contextlib import suppress
from functools import cache

import platformdirs

from streamspk.diarization.pipeline import Pipeline
from streamspk.errors import StreamspkError
from streamspk.model.background import load_model
from streamspk.model.recogniser import Recogniser, shipped_calibration
from streamspk.nets.verifier.cache import load_verifier
from streamspk.nets.verifier.hub import DownloadError, is_offline
from streamspk.nets.verifier.network import Verifier
from streamspk.state.default_verifier import NAME, PATIENCE_S

log = logging.getLogger(__name__)

_RETRY_S = 600  # so that a loop over files does not wait for an unreachable hub each time


def default_pipeline() -> Pipeline:
    """With CAM++ from the user's cache or the hub or else, after a warning, without it."""
    model = load_model()
    try:
        return Pipeline(Recogniser(model, _verifier(), shipped_calibration(NAME, model)))
    except (StreamspkError, ImportError, OSError) as error:
        log.warning(
            "Going on with the built-in model alone, since CAM++ cannot be had (%s): people who"
            " share a microphone are told apart less well. `streamspk verifier use %s` adds it.",
            " ".join(str(getattr(error, "reason", error)).split()),
            NAME,
        )
        return Pipeline(Recogniser(model))


@cache
def _verifier() -> Verifier:
    failure = platformdirs.user_cache_path("streamspk") / "verifiers" / f"{NAME}.unreachable"
    with suppress(OSError):
        is_fetched = any(failure.parent.glob("*.onnx"))  # by another command, since
        if not is_fetched and 0 <= time.time() - failure.stat().st_mtime < _RETRY_S:
            raise StreamspkError("its download failed a few minutes ago")
    try:
        verifier = load_verifier(NAME, PATIENCE_S).verifier
    except DownloadError:
        if not is_offline():
            with suppress(OSError):
                failure.touch()
        raise
    if verifier.known != NAME:
        raise StreamspkError("the hub's file is not the tested network, and needs calibrating")
    return verifier
