"""Changes a state's model or verifier, deriving the speakers again if need be. All or nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamspk.arrays import Samples
from streamspk.calibration.calibrate import calibrate_verifier
from streamspk.calibration.people import Person
from streamspk.errors import StreamspkError
from streamspk.model.background import Model, load_model
from streamspk.model.recogniser import Recogniser, recogniser_id
from streamspk.state import files, profiles
from streamspk.state.clips import load_clips
from streamspk.state.directory import State
from streamspk.store import lessons, setup
from streamspk.store.setup import Setup
from streamspk.store.speakers import list_speakers

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier

People = Iterable[Sequence[Samples]]  # each person's clips
# Is told who has no clips and would be recognised no more, before anything changes. It may raise.
OnLoss = Callable[[Sequence[str]], None]


def describe_loss(names: Sequence[str]) -> str:
    return (
        f"No audio is kept of {', '.join(names)}, named on air. After this change they get no"
        " turns until `enroll --name` gives them clips."
    )


def _refuse_loss(names: Sequence[str]) -> None:
    raise StreamspkError(f"{describe_loss(names)} `model use --yes` goes on without them")


def use_model(
    state: State, path: Path | None, cohort: People | None = None, on_loss: OnLoss = _refuse_loss
) -> None:
    """None is the built-in model. A verifier in use is calibrated again, as in `use_verifier`."""
    was = state.setup()
    model = load_model(path)
    content = path.read_bytes() if path else None
    file = _file_name(files.MODEL, content)
    _mend(state, file, content)
    verifier = state.verifier()
    if file != was.model:
        _tell_of_loss(state, model, verifier, on_loss)
    _switch(state, was, replace(was, model=file), model, verifier, cohort, file, content)


def use_verifier(
    state: State,
    verifier: Verifier | None,
    cohort: People | None = None,
    on_loss: OnLoss = _refuse_loss,
) -> None:
    """A network that is not known is calibrated on the cohort, or else on the enrolled."""
    content = verifier.network if verifier else None
    file = _file_name(files.VERIFIER, content)
    _mend(state, file, content)
    if file != state.setup().verifier:
        _tell_of_loss(state, state.model(), verifier, on_loss)
    if verifier is None:
        with state.transaction() as db:
            setup.decline_verifier(db)  # first, so that no other command adds CAM++ meanwhile
    was = state.setup()
    _switch(state, was, replace(was, verifier=file), state.model(), verifier, cohort, file, content)


def _tell_of_loss(state: State, model: Model, verifier: Verifier | None, on_loss: OnLoss) -> None:
    known = lessons.voiceprints(
        state.db, recogniser_id(model.id, verifier.id if verifier else None)
    )
    speakers = list_speakers(state.db)
    if lost := [s.name for s in speakers if s.live_samples and not s.clips and s.id not in known]:
        on_loss(lost)


def _mend(state: State, file: str | None, content: bytes | None) -> None:
    """Puts back a file that the state already uses, if its copy is missing or damaged."""
    with state.transaction():
        now = state.setup()
        if file and content and file in (now.model, now.verifier):
            files.mend(state.path / file, content)


def _enrolled_clips(state: State) -> Iterator[list[Samples]]:
    for speaker in list_speakers(state.db):
        if speaker.clips:
            yield list(load_clips(state.db, speaker.id).values())


def _file_name(pattern: str, content: bytes | None) -> str | None:
    return None if content is None else files.name_for(pattern, content)


def _switch(
    state: State,
    was: Setup,
    wanted: Setup,
    model: Model,
    verifier: Verifier | None,
    cohort: People | None,
    file: str | None,
    content: bytes | None,
) -> None:
    people = map(Person, cohort or _enrolled_clips(state))
    calibration = calibrate_verifier(model, verifier, people) if verifier else None
    is_fitted = verifier and not verifier.known  # else each release brings its own
    stored = calibration.to_bytes() if calibration and is_fitted else None
    wanted = replace(wanted, calibration=stored)
    if wanted == was:
        return
    recogniser = Recogniser(model, verifier, calibration)
    derived = profiles.derive(state.db, recogniser)
    try:
        with state.transaction() as db:
            if state.setup() != was:
                raise StreamspkError(
                    "another command has just changed the model or the verifier; try again"
                )
            if file and content and file not in (was.model, was.verifier):
                files.write(state.path / file, content)
            setup.write(db, wanted)
            profiles.store(db, recogniser, derived)
    finally:
        with state.transaction():
            now = state.setup()
            for name in filter(None, {file, was.model, was.verifier} - {now.model, now.verifier}):
                (state.path / name).unlink(missing_ok=True)
    state.update_index()
