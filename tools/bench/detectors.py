"""Compare the segmentation net with Silero VAD, cell by cell, and print a Markdown table.

usage: python -m tools.bench.detectors DATA PROGRAMMES

Silero comes from tools/peers/setup.sh and decides at 0.5. Neither side gets any smoothing.
"""

import os
import sys
from pathlib import Path

import numpy as np

from streamspk.audio.media import read_audio
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.model.background import load_model
from streamspk.model.extractor import whole_clip
from streamspk.nets.runtime import open_session
from tools.bench.accuracy import reference_of

PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/streamspk-peers"))
SILERO_HOP = 512


def silero(session, samples):
    """Whether Silero takes each cell for speech."""
    cells = (len(samples) + CELL_SAMPLES // 2) // CELL_SAMPLES
    padded = np.pad(samples, (64, CELL_SAMPLES))
    frames = np.lib.stride_tricks.sliding_window_view(padded, SILERO_HOP + 64)[::SILERO_HOP]
    state = np.zeros((1, 1, 128), np.float32)
    chances = session.run(None, {"input": np.ascontiguousarray(frames), "h": state, "c": state})[0]
    return chances[: cells * CELL_SAMPLES // SILERO_HOP].reshape(cells, -1).mean(1) > 0.5


def main(data: Path, programmes: Path) -> None:
    session = open_session((PEERS / "models" / "silero_vad_16k_sequence.onnx").read_bytes())
    print("| Audio | Speech missed, ours / Silero | The rest taken for speech, ours / Silero |")
    print("|---|---|---|")
    folders = [programmes / name for name in ("studio", "room", "phone", "music-bed")]
    for folder in (
        *folders,
        data / "conversations",
        data / "dev" / "music",
        data / "dev" / "noise",
    ):
        rows = []
        for path in sorted(path for path in folder.iterdir() if path.suffix in {".flac", ".opus"}):
            samples = read_audio(path)
            ours = whole_clip(load_model(), samples).is_speech
            truth = np.zeros_like(ours)
            for span in reference_of(path) if path.with_suffix(".rttm").exists() else ():
                truth[round(span.start / CELL_SAMPLES) : round(span.end / CELL_SAMPLES)] = True
            rows.append(np.column_stack((truth, ours, silero(session, samples))))
        cells = np.concatenate(rows)
        is_speech = cells[:, 0]
        decisions = cells[:, 1:]
        errors = (~decisions[is_speech], decisions[~is_speech])
        shown = (
            " / ".join(f"{100 * share:.1f}" for share in wrong.mean(0)) if len(wrong) else ""
            for wrong in errors
        )
        print(f"| {folder.name} | {' | '.join(shown)} |")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
