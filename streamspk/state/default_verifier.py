"""Gives a new state CAM++, or settles it on its model alone if CAM++ cannot be had."""

import logging
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.state import files
from streamspk.store import setup
from streamspk.store.database import transaction

log = logging.getLogger(__name__)

NAME = "campplus"
PATIENCE_S = 3.5  # with the hub's library to load first, a command goes on within 5 s
_COST = (
    "people who share a microphone are told apart less well,"
    " and people on unfamiliar equipment often stay unknown"
)
_REMEDY = f"`streamspk verifier use {NAME}`"
ADVICE = (
    f"This state runs without CAM++, so {_COST}."
    f" {_REMEDY} adds it; `streamspk verifier off` ends this note."
)


def settle(db: sqlite3.Connection, directory: Path, on_move: Callable[[], None]) -> None:
    """Nothing is written before the outcome is known, so an interruption leaves the state new."""
    try:
        network = _fetch(on_move)
    except (StreamspkError, ImportError, OSError) as error:
        with transaction(db):
            setup.settle(db)
        if setup.lacks_verifier(db):
            log.warning(
                "Going on with the %s model alone, since CAM++ cannot be had (%s): %s."
                " Add it later with %s.",
                "state's" if setup.read(db).model else "built-in",
                " ".join(str(getattr(error, "reason", error)).split()),
                _COST,
                _REMEDY,
            )
        return
    with transaction(db):
        if not setup.is_new(db):  # another command has been quicker
            return
        name = files.name_for(files.VERIFIER, network)
        files.write(directory / name, network)
        setup.write(db, replace(setup.read(db), verifier=name))
        setup.settle(db)
        setup.raise_revision(db)


def _fetch(on_move: Callable[[], None]) -> bytes:
    """The prepared network."""
    from streamspk.nets.verifier.cache import load_verifier

    verifier = load_verifier(NAME, PATIENCE_S, on_move).verifier
    if verifier.known != NAME:
        raise StreamspkError("the hub's file is not the tested network, and needs calibrating")
    return verifier.network
