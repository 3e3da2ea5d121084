"""Changes a state's model or verifier, deriving every speaker again from the stored audio. All or nothing."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streamspk.arrays import Samples
from streamspk.errors import StreamspkError
from streamspk.model.background import load_model
from streamspk.model.calibrate import calibrate_verifier
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.state.directory import Setup, State
from streamspk.store.clips import clip_ids, load_clips
from streamspk.store.database import file_mode
from streamspk.store.index_names import refresh_names
from streamspk.store.speakers import list_speakers

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier


@dataclass(frozen=True)
class _Derived:
    speaker_id: int
    clips: list[int]
    profile: bytes


def profile_of(recogniser: Recogniser, clips: Sequence[Samples]) -> bytes:
    return np.asarray(derive_profile(recogniser, clips), np.float32).tobytes()


def use_model(
    state: State, path: Path | None, cohort: Iterable[Sequence[Samples]] | None = None
) -> None:
    """None is the built-in model. A verifier in use is calibrated again, as in `use_verifier`."""
    was = state.setup()
    model = load_model(path)
    verifier = state.verifier()
    content = path.read_bytes() if path else None
    calibration = (
        calibrate_verifier(model, verifier, cohort or _enrolled_clips(state)) if verifier else None
    )
    setup = replace(was, model=_file_name("model-{}.npz", content), calibration=calibration)
    _switch(state, was, setup, Recogniser(model, verifier, calibration), setup.model, content)


def use_verifier(
    state: State, verifier: Verifier | None, cohort: Iterable[Sequence[Samples]] | None = None
) -> None:
    """A network that is not known is calibrated on the cohort, each person's clips, or else on the enrolled."""
    was = state.setup()
    model = state.model()
    content = verifier.network if verifier else None
    calibration = (
        calibrate_verifier(model, verifier, cohort or _enrolled_clips(state)) if verifier else None
    )
    setup = replace(was, verifier=_file_name("verifier-{}.onnx", content), calibration=calibration)
    _switch(state, was, setup, Recogniser(model, verifier, calibration), setup.verifier, content)


def derive_again(state: State) -> None:
    """Brings up to date the speakers whose profiles are not the current recogniser's."""
    recogniser = state.recogniser()
    derived = _derive(state, recogniser)
    with state.transaction():
        _store(state, recogniser, derived)


def _enrolled_clips(state: State) -> Iterator[list[Samples]]:
    for speaker in list_speakers(state.db):
        yield list(load_clips(state.db, speaker.id).values())


def _file_name(pattern: str, content: bytes | None) -> str | None:
    return None if content is None else pattern.format(hashlib.sha256(content).hexdigest()[:16])


def _derive(state: State, recogniser: Recogniser) -> list[_Derived]:
    """The slow part, so it holds no lock."""
    derived = []
    query = "SELECT id, name FROM speakers WHERE recogniser != ?"
    for speaker_id, name in state.db.execute(query, (recogniser.id,)).fetchall():
        if clips := load_clips(state.db, speaker_id):
            try:
                derived.append(
                    _Derived(speaker_id, list(clips), profile_of(recogniser, list(clips.values())))
                )
            except StreamspkError as error:
                raise StreamspkError(
                    f"cannot derive {name} from the stored audio: {error}"
                ) from error
    return derived


def _store(state: State, recogniser: Recogniser, derived: Iterable[_Derived]) -> None:
    """A speaker whose clips have changed meanwhile stays behind, and `State.roster` catches them up."""
    rows = [
        (recogniser.id, d.profile, d.speaker_id)
        for d in derived
        if clip_ids(state.db, d.speaker_id) == d.clips
    ]
    state.db.executemany("UPDATE speakers SET recogniser = ?, profile = ? WHERE id = ?", rows)
    state.raise_revision()


def _switch(
    state: State,
    was: Setup,
    setup: Setup,
    recogniser: Recogniser,
    file: str | None,
    content: bytes | None,
) -> None:
    if setup == was:
        return
    derived = _derive(state, recogniser)
    try:
        with state.transaction() as db:
            if state.setup() != was:
                raise StreamspkError(
                    "another command has just changed the model or the verifier; try again"
                )
            if file and content and file not in (was.model, was.verifier):
                _write(state.path / file, content)
            db.execute("UPDATE setup SET model = ?, verifier = ?, calibration = ?", astuple(setup))
            _store(state, recogniser, derived)
    finally:
        with state.transaction():
            unused = {file, was.model, was.verifier} - set(astuple(state.setup()))
            for name in filter(None, unused):
                (state.path / name).unlink(missing_ok=True)
    refresh_names(state)


def _write(path: Path, content: bytes) -> None:
    """Nothing refers to the file until the commit, and by then it must be on the disk."""
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        os.fchmod(file.fileno(), file_mode(path.parent))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
