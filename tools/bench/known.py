"""Measure what `--speakers` and `--catalogue` gain, and what a wrong catalogue costs.

usage: python -m tools.bench.known DATA WORK FOLDER... --verifier ONNX

DATA is the development audio. Each FOLDER comes from tools/data/make_programmes.py, whose `room`
programmes are used, or from make_interviews.py, whose two-person interviews are. WORK keeps a state
for each. A true catalogue lists everyone who speaks. A wrong one lists only the absent host who
sounds most like any of the recording's voices.
"""

import argparse
import csv
import logging
import subprocess
import sys
import warnings
from collections import defaultdict
from pathlib import Path

from pyannote.core import Annotation, Segment
from pyannote.metrics.diarization import DiarizationErrorRate

import streamspk
from streamspk.evaluation.timelines import Span, Tally, tally
from streamspk.state.directory import State
from streamspk.state.matching import load_voiceprints
from streamspk.store.index import recordings, voices
from streamspk.units import RATE, to_samples
from tools.bench.accuracy import reference_of

CALLS = ("gecko-*.opus", "spokenwoz-*.opus")


def prepared(state: Path, folder: Path | None, verifier: Path) -> Path:
    if not state.exists():
        commands = [("verifier", "use", verifier)]
        commands += [("enroll", folder / "enroll")] if folder else []
        for command in commands:
            words = [sys.executable, "-m", "streamspk", *command, "--state", state]
            subprocess.run(words, check=True, capture_output=True)
    return state


def people_in(path: Path) -> set[str]:
    return {span.label for span in reference_of(path)}


def annotation(spans) -> Annotation:
    turns = Annotation()
    for track, span in enumerate(spans):
        turns[Segment(span.start / RATE, span.end / RATE), track] = span.label
    return turns


def spans_of(hits, path: Path) -> list[Span]:
    own = (hit for hit in hits if hit.recording == str(path))
    return [Span(to_samples(hit.start), to_samples(hit.end), hit.label) for hit in own]


def likeliest_absent(state: Path, path: Path) -> list[str]:
    with State(state) as opened:
        pipeline = opened.pipeline()
        (row,) = recordings.by_path(opened.db, str(path))
        ids = [voice.id for voice in voices.at_least(opened.db, 0) if voice.recording_id == row.id]
        ((_, voiceprints),) = load_voiceprints(opened.db, pipeline.recogniser, ids)
    scores = pipeline.roster.scores(voiceprints, range(len(ids))).max(0)
    ranked = (pipeline.roster.speakers[place].name for place in scores.argsort()[::-1])
    return [next(name for name in ranked if name not in people_in(path))]


def naming(state: Path, paths: list[Path], people_of, speakers) -> list[Tally]:
    """Indexes with a catalogue, and scores."""
    catalogue = state.with_suffix(".csv")
    with catalogue.open("w", newline="") as file:
        rows = [(path, "; ".join(people_of(path))) for path in paths]
        csv.writer(file).writerows([("file", "people"), *rows])
    with streamspk.open(state) as api:
        hits = api.index(*paths, jobs=1, catalogue=catalogue, speakers=speakers)
    return [
        tally(reference_of(path), spans_of(hits, path), lambda name: name.startswith("host-"))
        for path in paths
    ]


def add_confusion(metric, state: Path, paths: list[Path], speakers) -> None:
    """With nobody enrolled, as `diarize` is first run."""
    with streamspk.open(state) as api:
        for path in paths:
            turns = api.diarize(path, speakers)
            found = [Span(to_samples(t["start"]), to_samples(t["end"]), t["label"]) for t in turns]
            metric(annotation(reference_of(path)), annotation(found))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--verifier", type=Path, required=True)
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # the guests are not enrolled
    warnings.filterwarnings("ignore", message="'uem' was approximated")
    calls = [path for name in CALLS for path in (given.data / "conversations").glob(name)]
    of_two = {"calls": calls, "interviews": []}
    tallies = defaultdict(list)
    for folder in map(Path.resolve, given.folders):
        state = prepared(given.work / folder.name, folder, given.verifier)
        kind = "room" if (folder / "room").exists() else "interviews"
        paths = sorted((folder / kind).glob("*.flac"))
        speakers = None
        if kind == "interviews":
            paths = [path for path in paths if len(people_in(path)) == 2]
            of_two[kind] += paths
            speakers = 2
        tallies[kind, "no"] += naming(state, paths, lambda _: [], speakers)
        tallies[kind, "a true"] += naming(state, paths, people_in, speakers)
        wrong = {path: likeliest_absent(state, path) for path in paths}
        tallies[kind, "a wrong"] += naming(state, paths, wrong.get, speakers)
    for (kind, catalogue), own in tallies.items():
        total = Tally.sum(own)
        figures = total.figures()
        result = f"`naming_error` {figures['naming_error']}, `wrong_name` {figures['wrong_name']}"
        if catalogue == "a wrong":
            result = f"{100 * total.named / total.speech:.2f}% of speech named"
        print(f"{len(own)} {kind}, {catalogue} catalogue: {result}", flush=True)
    nobody = prepared(given.work / "nobody", None, given.verifier)
    for kind, paths in of_two.items():
        if not paths:
            continue
        metric = DiarizationErrorRate(collar=0.5)
        add_confusion(metric, nobody, paths, 2)
        share = 100 * metric["confusion"] / metric["total"]
        print(f"{len(paths)} {kind}, --speakers 2: {share:.2f}% given to the wrong speaker")


if __name__ == "__main__":
    main()
