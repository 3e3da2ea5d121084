"""The table `recording_changes`: which recordings have changed since a reader last looked."""

import sqlite3


def latest_tick(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce(max(tick), 0) FROM recording_changes").fetchone()[0])


def since(db: sqlite3.Connection, tick: int) -> list[int]:
    """The ids of the recordings that have changed or gone after that tick."""
    query = "SELECT recording_id FROM recording_changes WHERE tick > ?"
    return [recording_id for (recording_id,) in db.execute(query, (tick,))]
