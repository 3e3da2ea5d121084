"""Made-up recordings with chosen doubts, and a file in which browsers seek badly."""

import av
import numpy as np

from streamspk.store.index import recordings
from streamspk.store.index.rows import StoredTurn
from streamspk.store.index.turns import add_turns
from streamspk.units import RATE, to_samples
from tests.archive.made import add_recording

AWKWARD = '<img src=x onerror=alert(1)> & "Zoë" O\'Neil $HOME'
LEAD_S = 300


def add_doubtful(state, path, turns, voices, seconds=None):
    """`turns` are (start, end, voice, membership), in seconds. `voices` are (speaker, posterior).

    If the file exists, the recording is up to date with it.
    """
    length = to_samples(seconds or max(end for _, end, *_ in turns))
    with state.transaction() as db:
        number = add_recording(state, str(path), [], samples=length).id
        stored = [
            StoredTurn(to_samples(start), to_samples(end), *rest) for start, end, *rest in turns
        ]
        add_turns(db, number, stored)
        db.executemany(
            "UPDATE voices SET speaker_id = (SELECT id FROM speakers WHERE name = ?),"
            " posterior = ?2, stranger = 1 - ?2 WHERE recording_id = ? AND number = ?",
            [(*match, number, voice) for voice, match in enumerate(voices, 1)],
        )
        if path.exists():
            found = (path.stat().st_size, path.stat().st_mtime_ns, number)
            db.execute("UPDATE recordings SET size = ?, mtime_ns = ? WHERE id = ?", found)
    return recordings.by_ids(state.db, [number])[0]


def variable_mp3(path, talk):
    """Writes five minutes of silence and then the talk, at a variable rate. Gives the samples."""
    samples = np.r_[np.zeros(LEAD_S * RATE, np.float32), talk]
    with av.open(str(path), "w") as out:
        quality = {"flags": "+qscale", "global_quality": "0", "compression_level": "9"}
        track = out.add_stream("libmp3lame", RATE, quality, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.rate = RATE
        out.mux([*track.encode(frame), *track.encode(None)])
    return samples


def add_crowded(state, path):
    """An hour of 45 voices, with a turn of half a second at 0:40:00."""
    turns = [(5 * n, 5 * n + (0.5 if n == 480 else 4), n * 7 % 45 + 1, 1) for n in range(720)]
    return add_doubtful(state, path, turns, [("Ada", 0.99), ("Ben", 0.99)])
