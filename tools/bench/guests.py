"""Compare people who are enrolled from a live voiceprint with the same people enrolled from clips.

    python -m tools.bench.guests ENROLL RECORDINGS... [--verifier FILE] [--seconds 15 60]

Each host's enrollment audio goes through the online engine, as if they spoke on air for so many
seconds and were then named. Each folder of recordings, with its reference RTTMs, is then scored.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import streamspk
from streamspk.archive.export.destination import Destination
from streamspk.archive.export.files import export
from streamspk.audio.clips import read_clips, speaker_folders
from streamspk.diarization.decisions import FinalTurn
from streamspk.diarization.online import Engine
from streamspk.nets.verifier.prepare import prepare
from streamspk.speakers.enroll import add_speaker
from streamspk.speakers.live import learn_voiceprint
from streamspk.speakers.switch import use_verifier
from streamspk.state.directory import State
from streamspk.store.index import voice_names
from streamspk.store.index.voice_names import Learns
from streamspk.units import RATE


def name_on_air(state: State, name: str, speech: np.ndarray) -> None:
    """Enrolls the voice that speaks most, unless that has too little speech."""
    pipeline = state.pipeline()
    engine = Engine(pipeline)
    turns = [turn for turn in engine.push(speech) + engine.finish() if isinstance(turn, FinalTurn)]
    main = max(turns, key=lambda turn: turn.voiceprint.seconds)
    with state.transaction() as db:
        voice_names.add(db, name, main.voice, name, 0)
        given = voice_names.of_run(db, name)[main.voice]._replace(learns=Learns.YES)
        learn_voiceprint(db, pipeline, given, main.voiceprint)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("enroll", type=Path)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--verifier", type=Path)
    parser.add_argument("--seconds", type=int, nargs="+", default=[15, 60])
    given = parser.parse_args()
    people = {name: read_clips(files) for name, files in speaker_folders(given.enroll).items()}
    print("| Enrolled from | Recordings | Hosts' speech named | Wrong names |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with State(scratch / "indexed") as state:
            verifier = given.verifier and prepare(given.verifier.read_bytes()).verifier
            use_verifier(state, verifier)
        with streamspk.open(scratch / "indexed") as opened:
            opened.index(*given.recordings, jobs=1)
        for seconds in (0, *given.seconds):
            with State(shutil.copytree(scratch / "indexed", scratch / str(seconds))) as state:
                for name, clips in people.items():
                    if seconds:
                        name_on_air(state, name, np.concatenate(clips)[: seconds * RATE])
                    else:
                        add_speaker(state, name, clips)
                with Destination(state, scratch / f"out{seconds}") as out:
                    export(state, state.index().recordings(), out, "rttm", 0.8)
            for recordings in given.recordings:
                command = [sys.executable, "-m", "tools.bench.score", recordings, out.folder]
                score = json.loads(subprocess.check_output(command))
                way = f"{seconds} s on air" if seconds else "clips"
                cells = (way, recordings.name, f"{score['named']}%", f"{score['wrong_name']}%")
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
