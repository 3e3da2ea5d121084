"""Index each file that `make_awkward.sh` made, and print its status and errors, in percent.

usage: python -m tools.bench.awkward AWKWARD ENROLL [--verifier ONNX]

A file passes if it is within 5 points of control.wav on naming_error (GSM and AMR: 25), and within
3 on wrong_name. The exit status is 1 if any does not.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tools.bench import score
from tools.bench.rig import STREAMSPK

NARROW_CODINGS = ("gsm", "comfort-noise")


def streamspk(state: Path, *arguments, check: bool = True) -> str:
    command = [*STREAMSPK, *arguments, "--state", state]
    return subprocess.run(command, check=check, capture_output=True, text=True).stdout


def scored(reference: Path, outputs: Path) -> dict[str, float]:
    """`score.py`'s figures for one file."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:
        shutil.copy(reference, folder)
        score.main(Path(folder), outputs)
    return json.loads(printed.getvalue())


def measure(awkward: Path, state: Path, outputs: Path) -> bool:
    """Prints the table. Gives whether every file passes."""
    streamspk(state, "index", awkward, "--out", outputs, "--jobs", "1", check=False)
    rows = map(json.loads, streamspk(state, "recordings", "--json").splitlines())
    mains = {Path(row["recording"]).stem: row for row in rows if row["channel"] is None}
    control = scored(awkward / "control.rttm", outputs)
    all_pass = True
    print(
        "| File | naming_error | wrong_name | Passes | Status | Mixing |\n|---|---|---|---|---|---|"
    )
    for reference in sorted(awkward.glob("*.rttm")):
        figures = scored(reference, outputs)
        naming = figures["naming_error"]
        wrong = figures["wrong_name"]
        slack = 25 if reference.stem in NARROW_CODINGS else 5
        passes = naming <= control["naming_error"] + slack and wrong <= control["wrong_name"] + 3
        all_pass &= passes
        row = mains.get(reference.stem, {"recording": reference.stem, "status": "passed over"})
        status = ": ".join(filter(None, (row["status"], row.get("cause"))))
        cells = (Path(row["recording"]).name, f"{naming:.1f}", f"{wrong:.1f}")
        cells += ("yes" if passes else "no", status, row.get("mixing") or "")
        print("|", " | ".join(cells), "|")
    return all_pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("awkward", type=Path)
    parser.add_argument("enroll", type=Path)
    parser.add_argument("--verifier", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")
        streamspk(state, "verifier", *(("use", options.verifier) if options.verifier else ("off",)))
        streamspk(state, "enroll", options.enroll)
        sys.exit(not measure(options.awkward, state, Path(folder, "out")))


if __name__ == "__main__":
    main()
